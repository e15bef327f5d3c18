"""Fetch a Rust project's crates into a cached Cargo home, so that it builds offline."""

import os
import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from smolforge.environments.cache import key
from smolforge.environments.documents import Overlay, broken, encode_like, items, read_toml, table
from smolforge.environments.installer import Installer, listing, read_result, write_files
from smolforge.environments.records import Environment, InstallError, Undeclared
from smolforge.environments.registry import Registry, hosts_of, read_setting, readable, redact, secrets_of
from smolforge.events import Notice, Stack
from smolforge.seams import Files, Mount
from smolforge.text import decode, read_text

_CRATE = re.compile(r"([A-Za-z][\w-]*)(@[\d^~<>=*][\w.^~<>=*,+ -]*)?", re.ASCII)
_SECTIONS = ("dependencies", "dev-dependencies", "build-dependencies")
_OFFLINE = {"CARGO_NET_OFFLINE": "true", "CARGO_TARGET_DIR": "/tmp/cargo-target"}


class Rust:
    def __init__(self, installer: Installer) -> None:
        self._installer = installer

    def prepare(self, stack: Stack, files: Files) -> Environment:
        crates = _remote_crates(files)
        if not crates:
            return Environment(env=_OFFLINE, description="no dependencies")
        if re.search(r"(?m)^directory\s*=", read_text(files, ".cargo/config.toml")):
            return Environment(env=_OFFLINE, description="the project's vendored crates")
        name = self._key(files)
        folder = self._installer.cache.ensure(name, lambda new: self._fetch(new, files, "", crates))
        # Cargo locks files in its home even when it only reads.
        mounts = (Mount(folder / "home", folder / "home", "scratch"), *self._registry.mounts)
        return Environment(mounts, _OFFLINE | {"CARGO_HOME": str(folder / "home")}, (), "fetched from Cargo.toml")

    def add(self, stack: Stack, files: Files, packages: Sequence[str], dev: bool) -> dict[str, bytes]:
        for package in packages:
            if not _CRATE.fullmatch(package):
                raise InstallError(f"`{package}` is not a crate. Give a name with an optional version: `serde@1`.")
        if "Cargo.toml" not in files.paths:
            raise InstallError("There is no Cargo.toml to add to. Write that first.")
        command = f"cargo add {'--dev ' * dev}{shlex.join(packages)} && "
        name = key("rust", self._key(files), read_text(files, "Cargo.toml"), command)
        folder = self._installer.cache.ensure(name, lambda new: self._fetch(new, files, command, list(packages)))
        texts = {path: decode(read_result(folder, path)) for path in ("Cargo.toml", "Cargo.lock")}
        changed = {path: encode_like(files.read(path), text) for path, text in texts.items() if path in files.paths}
        self._installer.cache.publish(self._key(Overlay(files, changed)), folder)
        return changed

    def undeclared(self, files: Files, paths: Sequence[str]) -> list[Undeclared]:
        return []  # the compiler refuses them

    @cached_property
    def _config(self) -> dict[str, Any]:
        """The tables of the user's configuration that say where crates come from."""
        config = _read_user_file("config.toml") or _read_user_file("config")
        for name, value in os.environ.items():
            if found := re.fullmatch(r"CARGO_REGISTRIES_(\w+)_INDEX", name):
                config.setdefault("registries", {}).setdefault(found[1].lower().replace("_", "-"), {})["index"] = value
        places = ("registry", "local-registry", "directory", "replace-with", "index")
        return {
            kind: {
                name: {k: v for k, v in table(entry).items() if k in places}
                for name, entry in table(config, kind).items()
            }
            for kind in ("source", "registries")
        }

    @cached_property
    def _registry(self) -> Registry:
        entries = [entry for kind in self._config.values() for entry in kind.values()]
        places = [str(value) for entry in entries for name, value in entry.items() if name != "replace-with"]
        replaced = "replace-with" in table(self._config, "source", "crates-io")
        env = {name: value for name, value in os.environ.items() if re.fullmatch(r"CARGO_REGISTRIES_\w+_TOKEN", name)}
        for name, entry in table(_read_user_file("credentials.toml"), "registries").items():
            env.setdefault(
                f"CARGO_REGISTRIES_{name.upper().replace('-', '_')}_TOKEN", str(table(entry).get("token", ""))
            )
        secrets = (*env.values(), *secrets_of(places))
        env |= {"CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS": "cargo:token", "CARGO_NET_RETRY": "1"}
        authority = os.environ.get("CARGO_HTTP_CAINFO") or table(_read_user_file("config.toml"), "http").get("cainfo")
        if authority:
            env["CARGO_HTTP_CAINFO"] = str(authority)
        return Registry(
            hosts=hosts_of(places) + (() if replaced else ("index.crates.io", "static.crates.io")),
            env=env,
            mounts=readable(Path(place) for place in (*places, str(authority)) if place.startswith("/")),
            secrets=secrets,
            identity=(redact(repr(self._config)),),
        )

    def _key(self, files: Files) -> str:
        steering = (*_SECTIONS, "target", "workspace", "patch", "features")
        wanted = {path: [document.get(name) for name in steering] for path, document in _manifests(files).items()}
        versions = [read_text(files, path) for path in ("Cargo.lock", "rust-toolchain.toml", "rust-toolchain")]
        return key("rust", wanted, versions, self._installer.toolchain("cargo"), self._registry.identity)

    def _fetch(self, folder: Path, files: Files, before: str, crates: list[str]) -> None:
        import tomlkit

        home, manifests = folder / "home", _manifests(files)
        write_files(home, {"config.toml": redact(tomlkit.dumps(self._config)).encode()})
        _copy_downloads(files, home)
        texts = {target: "" for path, document in manifests.items() for target in _targets(files, path, document)}
        texts |= {path: read_text(files, path) for path in (*manifests, "Cargo.lock") if path in files.paths}
        tools = Environment((Mount(home, home, "write"),), {"CARGO_HOME": str(home)})
        with self._installer.cache.temporary() as work:
            write_files(work, {path: text.encode() for path, text in texts.items()})
            self._installer.run(listing(crates), before + "cargo fetch", work, self._registry, tools)
            write_files(folder, {path: read_result(work, path) for path in ("Cargo.toml", "Cargo.lock")})
        self._installer.emit(Notice(f"Fetched {listing(crates)} into a cached environment."))


def _user_home() -> Path:
    return Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")


def _copy_downloads(files: Files, home: Path) -> None:
    """Start from the locked crates that the user has already, so that Cargo fetches only the rest."""
    own = _user_home()
    for package in map(table, items(read_toml(files, "Cargo.lock").get("package"))):
        crate = f"{package.get('name')}-{package.get('version')}.crate"
        for found in own.glob(f"registry/cache/*/{crate}") if re.fullmatch(r"[\w.+-]+", crate) else ():
            write_files(home, {str(found.relative_to(own)): found.read_bytes()})


def _read_user_file(name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_setting(_user_home() / name))
    except tomllib.TOMLDecodeError as error:
        raise broken(str(_user_home() / name), error) from error


def _manifests(files: Files) -> dict[str, dict[str, Any]]:
    manifests = {"Cargo.toml": read_toml(files, "Cargo.toml")}
    for path in (path for path in files.paths if path.endswith("/Cargo.toml")):
        try:
            manifests[path] = read_toml(files, path)
        except InstallError:
            continue  # a fixture, perhaps; Cargo complains if it is really needed
    return manifests


def _remote_crates(files: Files) -> list[str]:
    crates = set()
    for document in _manifests(files).values():
        for parent in (document, table(document, "workspace"), *table(document, "target").values()):
            entries = (entry for section in _SECTIONS for entry in table(parent, section).items())
            crates |= {name for name, entry in entries if not {"path", "workspace"} & table(entry).keys()}
    return sorted(crates)


def _targets(files: Files, manifest: str, document: dict[str, Any]) -> Iterator[str]:
    """The source files that must exist, though empty, for Cargo to accept a manifest."""
    folder = posixpath.dirname(manifest)
    for path in files.paths:
        if re.fullmatch(
            r"(build|src/lib|src/main)\.rs|(src/bin|tests|examples|benches)/[^/]+(/main)?\.rs",
            posixpath.relpath(path, folder or "."),
        ):
            yield path
    named = [
        document.get("lib"),
        *(t for kind in ("bin", "test", "example", "bench") for t in items(document.get(kind))),
    ]
    for path in (posixpath.normpath(posixpath.join(folder, str(t["path"]))) for t in map(table, named) if "path" in t):
        if path in files.paths:
            yield path
    if "package" in document:
        yield posixpath.join(folder, "src/lib.rs")  # dependencies may be added before any code is written
