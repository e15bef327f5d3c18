"""Download a Go project's modules into a cache, so that it builds offline."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from smolforge.environments.cache import key
from smolforge.environments.documents import Overlay, encode_like
from smolforge.environments.installer import Installer, listing, read_result, write_files
from smolforge.environments.records import Environment, InstallError, Undeclared
from smolforge.environments.registry import Registry, hosts_of, read_setting, readable, redact, secrets_of
from smolforge.events import Notice, Stack
from smolforge.seams import Files, Mount
from smolforge.text import decode, read_text

_MODULE = re.compile(r"[a-z0-9][a-z0-9-]*(\.[a-z0-9-]+)+(/\w[\w.~-]*)*(@\w[\w.+-]*)?", re.ASCII)
_REQUIRED = re.compile(r'(?m)^\s*(?:require\s+)?"?([^\s"]+)"?\s+v\d\S*\s*(?://.*)?$')
_REPLACED_LOCALLY = re.compile(r"(?m)(\S+)(?:\s+v\S+)?\s+=>\s+\.")
_MANIFESTS = ("go.mod", "go.sum", "go.work", "go.work.sum")
_SETTINGS = ("GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE")
_OFFLINE = {"GOPROXY": "off", "GOTOOLCHAIN": "local", "GOCACHE": "/tmp/go-build"}


class Go:
    def __init__(self, installer: Installer) -> None:
        self._installer = installer

    def prepare(self, stack: Stack, files: Files) -> Environment:
        text = "\n".join(text for path, text in _manifests(files).items() if path.endswith("go.mod"))
        modules = sorted(set(_REQUIRED.findall(text)) - set(_REPLACED_LOCALLY.findall(text)))
        if not modules:
            return Environment(env=_OFFLINE, description="no dependencies")
        if "vendor/modules.txt" in files.paths:
            return Environment(env=_OFFLINE, description="the project's vendored modules")
        folder = self._installer.cache.ensure(self._key(files), lambda new: self._download(new, files, "", modules))
        cache = folder / "modules"
        return Environment((Mount(cache, cache),), _OFFLINE | {"GOMODCACHE": str(cache)}, (), "fetched from go.mod")

    def add(self, stack: Stack, files: Files, packages: Sequence[str], dev: bool) -> dict[str, bytes]:
        for package in packages:
            if not _MODULE.fullmatch(package):
                raise InstallError(f"`{package}` is not a module. Give a path such as `github.com/google/uuid@v1.6.0`.")
        if "go.mod" not in files.paths:
            raise InstallError("There is no go.mod to add to. Write that first.")
        if "vendor/modules.txt" in files.paths:
            raise InstallError("This project vendors its modules. The user has to run `go get` and `go mod vendor`.")
        command = f"go get {shlex.join(packages)} && "
        name = key("go", self._key(files), command)
        folder = self._installer.cache.ensure(name, lambda new: self._download(new, files, command, list(packages)))
        texts = {path: decode(read_result(folder, path)) for path in ("go.mod", "go.sum")}
        # Go saw no source, so it took what was asked for as something that no code imports.
        for module in set(_REQUIRED.findall(texts["go.mod"])):
            if any(f"{package.partition('@')[0]}/".startswith(f"{module}/") for package in packages):
                texts["go.mod"] = re.sub(rf"(\s{re.escape(module)} v\S+) // indirect", r"\1", texts["go.mod"])
        changed = {path: encode_like(files.read(path), text) for path, text in texts.items()}
        self._installer.cache.publish(self._key(Overlay(files, changed)), folder)
        return changed

    def undeclared(self, files: Files, paths: Sequence[str]) -> list[Undeclared]:
        return []  # the compiler refuses them

    @cached_property
    def _registry(self) -> Registry:
        saved = dict(re.findall(r"(?m)^(\w+)=(.*)", read_setting(_settings_file())))
        found = {"GOPROXY": "https://proxy.golang.org,direct", "GOSUMDB": "sum.golang.org"} | saved
        found |= {name: value for name, value in os.environ.items() if value}
        env = {name: found[name] for name in _SETTINGS if name in found}
        proxies = [
            p if "://" in p or p in ("direct", "off") else f"https://{p}" for p in re.split("[,|]", env["GOPROXY"])
        ]
        database = env["GOSUMDB"].split()[-1]
        sums = [] if database == "off" else [database if "://" in database else f"https://{database.partition('+')[0]}"]
        hosts, identity = hosts_of([*proxies, *sums]), tuple(redact(f"{name}={value}") for name, value in env.items())
        # The user's own downloads are laid out as a proxy is, so they can be asked first.
        workspace = found.get("GOPATH", "").partition(os.pathsep)[0] or Path.home() / "go"
        downloads = Path(found.get("GOMODCACHE") or Path(workspace, "pkg", "mod"), "cache", "download")
        folders = [
            downloads,
            *(Path(proxy.removeprefix("file://")) for proxy in proxies if proxy.startswith("file://")),
        ]
        if downloads.is_dir():
            env["SMOLFORGE_DOWNLOADS"] = f"{downloads.absolute().as_uri()},"
        return Registry(hosts, env, readable(folders), secrets_of(proxies), identity)

    def _key(self, files: Files) -> str:
        return key("go", _manifests(files), self._installer.toolchain("go"), self._registry.identity)

    def _download(self, folder: Path, files: Files, before: str, modules: list[str]) -> None:
        cache = folder / "modules"
        cache.mkdir()
        env = {"GOMODCACHE": str(cache), "GOFLAGS": "-modcacherw", "GOTOOLCHAIN": "local"}
        # Not for `go get`, which would take the newest version among the downloads for the newest there is.
        command = f'{before}GOPROXY="$SMOLFORGE_DOWNLOADS$GOPROXY" go mod download'
        with self._installer.cache.temporary() as work:
            write_files(work, {path: text.encode() for path, text in _manifests(files).items()})
            tools = Environment((Mount(cache, cache, "write"),), env)
            self._installer.run(listing(modules), command, work, self._registry, tools)
            write_files(folder, {path: read_result(work, path) for path in ("go.mod", "go.sum")})
        self._installer.emit(Notice(f"Fetched {listing(modules)} into a cached environment."))


def _settings_file() -> Path:
    """Where `go env -w` writes."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    if sys.platform == "darwin":
        config = Path.home() / "Library" / "Application Support"
    return Path(os.environ.get("GOENV") or config / "go" / "env")


def _manifests(files: Files) -> dict[str, str]:
    paths = (path for path in files.paths if path.rpartition("/")[2] in _MANIFESTS and "testdata/" not in path)
    return {path: read_text(files, path) for path in paths}
