"""Give a Node project its own node_modules, or one installed from its manifests."""

import json
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from smolforge.environments.cache import key
from smolforge.environments.documents import Overlay, encode_like, table
from smolforge.environments.installer import Installer, Project, inside, listing, read_result, write_files
from smolforge.environments.node.manifests import (
    dependencies,
    read_package,
    read_packages,
    with_sections,
    without_mirrors,
)
from smolforge.environments.node.settings import (
    addresses,
    npm_registry,
    npm_settings,
    project_npmrc,
    without_credentials,
)
from smolforge.environments.records import Environment, InstallError, Undeclared
from smolforge.events import Notice, Stack
from smolforge.seams import Files, Mount
from smolforge.text import decode, read_text

_PACKAGE = re.compile(r"(?P<name>(@[a-z0-9][\w.-]*/)?[a-zA-Z0-9][\w.-]*)(@[\w^~<>=*][\w.^~<>=*|+ -]*)?", re.ASCII)


@dataclass(frozen=True)
class _Tool:
    """A package manager's commands. Only `rebuild` runs install scripts, and it gets no credentials."""

    name: str
    lock: str
    install: str
    add: str
    rebuild: str

    @property
    def staged(self) -> str:
        """The lock file's name during an install. npm 12 ignores npm-shrinkwrap.json, which has the same format."""
        return "package-lock.json" if self.name == "npm" else self.lock


_NPM = _Tool("npm", "package-lock.json", "npm install", "npm install", "npm rebuild")
_TOOLS = (
    _Tool("npm", "npm-shrinkwrap.json", _NPM.install, _NPM.add, _NPM.rebuild),
    _NPM,
    _Tool("pnpm", "pnpm-lock.yaml", "pnpm install --no-frozen-lockfile", "pnpm add", "pnpm rebuild"),
    _Tool("yarn", "yarn.lock", "yarn install", "yarn add", _NPM.rebuild),
)
_QUIET = {"npm_config_audit": "false", "npm_config_fund": "false", "npm_config_update_notifier": "false"}
_BLOCKED = (
    "npm skipped install scripts that the project has not approved, so a package that needs one may not work. "
    'To run one, add the package to package.json: "allowScripts": {"NAME": true}, then install again.'
)


class Node:
    def __init__(self, project: Project, installer: Installer) -> None:
        self._project = project
        self._installer = installer
        self._warned = ""

    def prepare(self, stack: Stack, files: Files) -> Environment:
        root, packages = self._project.root, read_packages(files)
        path = (str(root / "node_modules" / ".bin"),)
        if self._own_will_do(files):
            return Environment(path=path, env=_QUIET, description="the project's node_modules")
        if not any(map(dependencies, packages.values())) and len(packages) == 1:
            return Environment(env=_QUIET, description="no dependencies")
        folder = self._installer.cache.ensure(self._key(files), lambda new: self._install(new, files, (), False))
        places = (str(PurePosixPath(manifest).with_name("node_modules")) for manifest in packages)
        mounts = tuple(Mount(found, root / place, "scratch") for place in places if (found := inside(folder, place)))
        tool = self._tool(files)
        origin = tool.lock if tool.lock in files.paths else "package.json"
        if (warning := decode(read_result(folder, "result.warning"))) and warning != self._warned:
            self._installer.emit(Notice(warning))
        self._warned = warning
        return Environment(mounts, _QUIET, path, f"built from {origin} with {tool.name}", warning)

    def add(self, stack: Stack, files: Files, packages: Sequence[str], dev: bool) -> dict[str, bytes]:
        for package in packages:
            if not _PACKAGE.fullmatch(package) or re.search(r"\.(tgz|tar|tar\.gz)$", package, re.IGNORECASE):
                raise InstallError(f"`{package}` is not a package. Give a name with an optional version: `react@19`.")
        cache, tool = self._installer.cache, self._tool(files)
        name = key("node", self._key(files), sorted(packages), dev)
        folder = cache.ensure(name, lambda new: self._install(new, files, packages, dev))
        result = read_package(Overlay(files, {"package.json": read_result(folder, "result.json")}), "package.json")
        texts = {"package.json": with_sections(read_text(files, "package.json"), result)}
        others = [other.lock for other in _TOOLS if other.lock in files.paths and other is not tool]
        lock = decode(read_result(folder, "result.lock"))
        if lock and (tool.lock in files.paths or self._project.fresh):
            texts[tool.lock] = without_mirrors(lock, read_text(files, tool.lock), addresses(self._settings))
        if others:
            self._installer.emit(Notice(f"{listing(others)} was not updated, since {tool.name} did the install."))
        changed = {path: encode_like(files.read(path), text) for path, text in texts.items()}
        cache.publish(self._key(Overlay(files, changed)), folder)
        return changed

    def undeclared(self, files: Files, paths: Sequence[str]) -> list[Undeclared]:
        from smolforge.environments.node.imports import undeclared

        return undeclared(files, paths)

    @cached_property
    def _settings(self) -> dict[str, str]:
        return npm_settings()

    def _own_will_do(self, files: Files) -> bool:
        own = next((m.source for m in self._project.own if m.target == self._project.root / "node_modules"), None)
        if not own:
            return False
        try:
            before = _wanted(self._project.base)
        except InstallError:
            before = _wanted(files)  # the change may be what mends the manifest
        root = read_package(files, "package.json")
        # One that is out of date, as it is just after a change with a new dependency was applied, will not do.
        needed = {*table(root, "dependencies"), *table(root, "devDependencies")}
        return _wanted(files) <= before and all((own / name).is_symlink() or (own / name).exists() for name in needed)

    def _key(self, files: Files) -> str:
        tool = self._tool(files)
        inputs = (read_packages(files), _side_files(files, tool), npm_registry(self._settings).identity)
        return key("node", inputs, self._installer.toolchain("node", tool.name))

    def _install(self, folder: Path, files: Files, new: Sequence[str], dev: bool) -> None:
        tool, packages = self._tool(files), read_packages(files)
        if not self._installer.has(tool.name):
            if self._installer.survey:
                raise InstallError("The image has no npm. Name one that has with --image, or add it in a set-up step.")
            raise InstallError("npm is not on PATH. Install Node.js with npm, for example: apt install nodejs npm")
        about = read_package(files, "package.json")
        packages["package.json"] |= {
            name: about[name] for name in ("name", "version", "license", "engines") if name in about
        }
        texts = {path: json.dumps(package, indent=2) + "\n" for path, package in packages.items()}
        write_files(folder, {path: text.encode() for path, text in (texts | _side_files(files, tool)).items()})
        what = listing(list(new) or sorted({name for package in packages.values() for name in dependencies(package)}))
        flags = " --ignore-scripts" + (" --ignore-pnpmfile" if tool.name == "pnpm" else "")
        if new:
            flags += " -D" if dev else ""
            flags += " -w" if tool.name == "pnpm" and "pnpm-workspace.yaml" in files.paths else ""
            flags += " -W" if tool.name == "yarn" and about.get("workspaces") else ""
            command = f"{tool.add}{flags} {shlex.join(new)}"
        elif tool.name == "npm" and tool.lock in files.paths:
            command = f"npm ci{flags} >/dev/null 2>&1 || npm install{flags}"
        else:
            command = tool.install + flags
        self._run(what, command, folder, self._settings)
        # Taken before any package's script can touch them.
        results = {"result.json": read_result(folder, "package.json"), "result.lock": read_result(folder, tool.staged)}
        scripted, results["result.warning"] = _with_scripts(folder), b""
        if scripted != []:
            said = self._run(what, tool.rebuild, folder, without_credentials(self._settings))
            if "install scripts blocked" in said:  # npm 12 still reports success
                names = f" These have a script: {listing(scripted)}." if scripted else ""
                results["result.warning"] = (_BLOCKED + names).encode()
        for name in results:
            (folder / name).unlink(missing_ok=True)
        write_files(folder, results)
        self._installer.emit(Notice(f"Installed {what or 'the workspace'} in a cached environment."))

    def _run(self, what: str, command: str, folder: Path, settings: dict[str, str]) -> str:
        registry = npm_registry(settings, has_yarn=self._installer.has("yarn"))
        with self._installer.cache.temporary() as private:
            (private / "npmrc").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
            env = _QUIET | {"npm_config_userconfig": str(private / "npmrc"), "npm_config_include": "dev", "CI": "1"}
            env["YARN_REGISTRY"] = without_credentials(settings)["registry"]
            # Native add-ons then compile against the local headers, which node-gyp would otherwise download.
            if prefix := self._installer.survey.node_headers if self._installer.survey else _node_headers():
                env["npm_config_nodedir"] = prefix
            return self._installer.run(what, command, folder, registry, Environment((Mount(private, private),), env))

    def _tool(self, files: Files) -> _Tool:
        # Yarn 2 and later run from a file in the project, which is code, and need not make a node_modules.
        modern = "__metadata:" in read_text(files, "yarn.lock")[:500]
        usable = (tool for tool in _TOOLS if tool.lock in files.paths and self._installer.has(tool.name))
        return next((tool for tool in usable if not (modern and tool.name == "yarn")), _NPM)


def _node_headers() -> str:
    prefix = Path(shutil.which("node") or "node").resolve().parent.parent
    return str(prefix) if (prefix / "include" / "node" / "node.h").is_file() else ""


def _side_files(files: Files, tool: _Tool) -> dict[str, str]:
    paths: list[str] = []
    if tool.name == "pnpm":
        paths += ["pnpm-workspace.yaml", *(p for p in files.paths if p.startswith("patches/") and p.endswith(".patch"))]
    texts = {path: read_text(files, path) for path in paths} | {".npmrc": project_npmrc(read_text(files, ".npmrc"))}
    texts[tool.staged] = read_text(files, tool.lock)
    return {path: text for path, text in texts.items() if text}


def _wanted(files: Files) -> set[tuple[str, str, str]]:
    packages = read_packages(files)
    wanted = {(path, *entry) for path, package in packages.items() for entry in dependencies(package).items()}
    overrides = [packages["package.json"].get(name) for name in ("overrides", "resolutions")]
    return wanted | {("", "", json.dumps(each, sort_keys=True)) for each in overrides if each}


def _with_scripts(folder: Path) -> list[str] | None:
    """The packages that have an install script, by npm's own record. None if there is no such record."""
    try:
        packages = table(json.loads(read_result(folder, "node_modules/.package-lock.json")), "packages")
    except ValueError:
        return None
    paths = (path for path in packages if "hasInstallScript" in table(packages, path))
    return sorted({path.rpartition("node_modules/")[2] for path in paths})
