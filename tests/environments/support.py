"""A project with its environments, and package registries on loopback, for the tests."""

import base64
import hashlib
import io
import json
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Mapping
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from smolforge.environments import Environment
from smolforge.environments.installer import write_files
from smolforge.environments.manager import Environments
from smolforge.events import Event, Stack
from smolforge.sandboxes import open_backend
from smolforge.seams import Limits, Mount, Sandbox, SandboxSpec

PYTHON = Stack("python", check="python -m unittest")
PYTEST = Stack("python", check="pytest")
NODE = Stack("node")


class Tree:
    def __init__(self, files: Mapping[str, str | bytes]) -> None:
        self.files = {path: data.encode() if isinstance(data, str) else data for path, data in files.items()}
        self.paths = sorted(files)

    def read(self, path: str) -> bytes | None:
        return self.files.get(path)

    def __or__(self, changed: Mapping[str, str | bytes]) -> "Tree":
        return Tree({**self.files, **changed})


class Bench:
    """Opens environments for one project folder, and runs commands in them as the verifier would."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.root, self.home = folder, folder / "project", folder / "store"
        self.root.mkdir()
        self.backend = "bwrap"
        self.own: list[Mount] = []
        self.events: list[Event] = []
        self.installs: list[list[str]] = []  # the files that each install sandbox was given

    def open(self, base: Tree, **options: Any) -> Environments:
        options = {"allow_hosts": (), "timeout": 120} | options
        return Environments(
            home=self.home, root=self.root, own=self.own, base=base, open_sandbox=self._install, limits=Limits(),
            emit=self.events.append, **options,
        )  # fmt: skip

    def _install(self, spec: SandboxSpec) -> Sandbox:
        self.installs.append(sorted(str(p.relative_to(spec.copy)) for p in spec.copy.rglob("*") if p.is_file()))
        return open_backend(self.backend)(spec)

    def run(self, environment: Environment, tree: Tree, command: str) -> str:
        copy = self.folder / f"copy{len(list(self.folder.iterdir()))}"
        copy.mkdir()
        write_files(copy, tree.files)
        mounts = tuple({mount.target: mount for mount in (*self.own, *environment.mounts)}.values())
        with closing(
            open_backend(self.backend)(SandboxSpec(copy, self.root, mounts, environment.env, environment.path))
        ) as box:
            outcome = box.run(command, 120)
        assert outcome.exit == 0, outcome.output
        return outcome.output.strip()

    def own_virtualenv(self, packages: Mapping[str, str]) -> Path:
        """Make the project's .venv, with these files in its site-packages."""
        self.own.append(Mount(self.root / ".venv", self.root / ".venv"))
        return virtualenv(self.root / ".venv", packages)


def virtualenv(folder: Path, packages: Mapping[str, str]) -> Path:
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    write_files(next(folder.glob("lib/*/site-packages")), Tree(packages).files)
    return folder


def distribution(name: str, version: str, module: str = "", requires: str = "") -> dict[str, str]:
    info, module = f"{name}-{version}.dist-info", module or name
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    return {
        f"{module}.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": metadata + (f"Requires-Dist: {requires}\n" if requires else ""),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": f"{module}.py,,\n",
    }


def snapshot(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and not path.is_symlink()}


def zipped(files: Mapping[str, str]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return buffer.getvalue()


def tarred(files: Mapping[str, str]) -> bytes:
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for path, data in Tree(files).files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


class Registry(ThreadingHTTPServer):
    """Speaks just enough of the protocols of PyPI, npm, crates.io and the Go module proxy."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.pages: dict[str, bytes] = {}
        self.requests: list[str] = []
        self.authorization: str | None = None

    def python(self, name: str, filename: str, data: bytes) -> None:
        self.pages[f"/files/{filename}"] = data
        page = self.pages.get(f"/simple/{name}/", b"<!DOCTYPE html>")
        self.pages[f"/simple/{name}/"] = page + f'<a href="/files/{filename}">{filename}</a>'.encode()

    def wheel(self, name: str, version: str, module: str = "", requires: str = "") -> None:
        self.python(name, f"{name}-{version}-py3-none-any.whl", zipped(distribution(name, version, module, requires)))

    def npm(self, name: str, version: str, **fields: Any) -> None:
        package = {"name": name, "version": version, **fields}
        data = tarred({"package/package.json": json.dumps(package), "package/index.js": f"exports.version='{version}'"})
        path = f"/npm/{name}/-/{name}-{version}.tgz"
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode()
        versions = json.loads(self.pages.get(f"/npm/{name}", b"{}")).get("versions", {})
        versions[version] = package | {"dist": {"tarball": self.url + path, "integrity": integrity}}
        index = {"name": name, "dist-tags": {"latest": version}, "versions": versions}
        self.pages |= {path: data, f"/npm/{name}": json.dumps(index).encode()}

    def crate(self, name: str, version: str, code: str) -> None:
        manifest = f'[package]\nname = "{name}"\nversion = "{version}"\n'
        data = tarred({f"{name}-{version}/Cargo.toml": manifest, f"{name}-{version}/src/lib.rs": code})
        entry = {"name": name, "vers": version, "deps": [], "features": {}, "cksum": hashlib.sha256(data).hexdigest()}
        self.pages["/cargo/config.json"] = json.dumps({"dl": f"{self.url}/crates"}).encode()
        self.pages[f"/cargo/{name[:2]}/{name[2:4]}/{name}"] = json.dumps(entry).encode()
        self.pages[f"/crates/{name}/{version}/download"] = data

    def module(self, path: str, version: str, code: str) -> None:
        at, manifest = f"/go/{path}/@v", f"module {path}\n"
        self.pages[f"{at}/list"] = version.encode()
        self.pages[f"{at}/{version}.info"] = json.dumps({"Version": version}).encode()
        self.pages[f"{at}/{version}.mod"] = manifest.encode()
        self.pages[f"{at}/{version}.zip"] = zipped(
            {f"{path}@{version}/go.mod": manifest, f"{path}@{version}/a.go": code}
        )


class _Handler(BaseHTTPRequestHandler):
    server: Registry

    def do_GET(self) -> None:
        self.server.requests.append(self.path)
        page = self.server.pages.get(self.path, b"")
        allowed = self.server.authorization in (None, self.headers["Authorization"])
        self.send_response(401 if not allowed else 200 if page else 404)
        self.send_header("Content-Type", "text/html" if self.path.startswith("/simple") else "application/json")
        self.send_header("Content-Length", str(len(page) * allowed))
        self.end_headers()
        self.wfile.write(page * allowed)

    def log_message(self, format: str, *args: Any) -> None:
        pass
