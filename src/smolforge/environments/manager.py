"""The entry point: hands each request to the ecosystem of the project's stack."""

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from smolforge.environments.cache import Cache
from smolforge.environments.documents import Within
from smolforge.environments.installer import Installer, Project
from smolforge.environments.records import Ecosystem, Environment, InstallError, Survey, Undeclared
from smolforge.events import Stack
from smolforge.seams import Emit, Files, Limits, Mount, OpenSandbox
from smolforge.text import matcher


class Environments:
    """The environments of one project during one run.

    `own` are the workspace's mounts, among them the project's ignored environments, which are never changed.
    `base` is the project before the change. With `fresh`, everything comes from the manifests alone.
    `survey` tells of the image for a stack, where commands run on one.
    """

    def __init__(
        self,
        *,
        home: Path,
        root: Path,
        own: Sequence[Mount],
        base: Files,
        open_sandbox: OpenSandbox,
        limits: Limits,
        allow_hosts: Sequence[str],
        emit: Emit,
        fresh: bool = False,
        timeout: float = 600,
        survey: Callable[[Stack], Survey] | None = None,
    ) -> None:
        self._project = Project(root, () if fresh else tuple(own), base, fresh)
        cache = Cache(home.absolute() / "environments", emit, timeout)
        self._installer = Installer(cache, root, open_sandbox, limits, tuple(allow_hosts), emit, timeout)
        self._survey = survey
        self._ecosystems: dict[tuple[str, str, Survey | None], Ecosystem | None] = {}

    @property
    def hosts_reached(self) -> tuple[str, ...]:
        return tuple(sorted(self._installer.reached))

    @property
    def hosts_refused(self) -> tuple[str, ...]:
        return tuple(sorted(self._installer.refused))

    def prepare(self, stack: Stack | None, files: Files) -> Environment:
        """The environment for this state of the project, installed now unless it is cached. Raises InstallError."""
        folder, ecosystem = self._locate(stack, files)
        return ecosystem.prepare(stack, Within(files, folder)) if stack and ecosystem else Environment()

    def add(self, stack: Stack | None, files: Files, packages: Sequence[str], *, dev: bool = False) -> dict[str, bytes]:
        """Install packages, and return the manifests and lock files that change. Raises InstallError."""
        folder, ecosystem = self._locate(stack, files)
        if not stack or not ecosystem:
            raise InstallError(
                "No package manager is known for this project. Write its manifest first "
                "(pyproject.toml, package.json, Cargo.toml or go.mod), or configure a stack with `install`."
            )
        if not packages:
            raise InstallError("Name at least one package to install.")
        changed = ecosystem.add(stack, Within(files, folder), [package.strip() for package in packages], dev)
        return {folder + path: data for path, data in changed.items() if data != files.read(folder + path)}

    def undeclared(self, stack: Stack | None, files: Files, paths: Sequence[str]) -> list[Undeclared]:
        """The imports in `paths` that no manifest declares. Raises InstallError if a manifest is broken."""
        folder, ecosystem = self._locate(stack, files)
        inner = [path.removeprefix(folder) for path in paths if path.startswith(folder)]
        found = ecosystem.undeclared(Within(files, folder), inner) if ecosystem else []
        return [structs.replace(each, path=folder + each.path) for each in found]

    def _locate(self, stack: Stack | None, files: Files) -> tuple[str, Ecosystem | None]:
        if not stack:
            return "", None
        kind = "configured" if stack.install else "node" if stack.name in ("typescript", "react") else stack.name
        folder = "" if stack.install else _folder(stack, files)
        survey = self._survey(stack) if self._survey else None
        if (kind, folder, survey) not in self._ecosystems:
            root, base = self._project.root / folder, Within(self._project.base, folder)
            project = structs.replace(self._project, root=root, base=base)
            installer = replace(self._installer, root=root, survey=survey)
            self._ecosystems[kind, folder, survey] = _load(kind, project, installer)
        return folder, self._ecosystems[kind, folder, survey]


def _folder(stack: Stack, files: Files) -> str:
    """The folder that the check starts by entering, if it has a manifest of its own."""
    entered = re.match(r"""\s*cd\s+(['"]?)(.+?)\1\s*&&""", stack.check)
    if not entered:
        return ""
    folder = posixpath.normpath(entered[2]) + "/"
    manifests = (path for path in Within(files, folder).paths if "/" not in path)
    return folder if any(map(matcher(stack.manifests), manifests)) else ""


def _load(kind: str, project: Project, installer: Installer) -> Ecosystem | None:
    match kind:
        case "python":
            from smolforge.environments.python.ecosystem import Python

            return Python(project, installer)
        case "node":
            from smolforge.environments.node.ecosystem import Node

            return Node(project, installer)
        case "rust":
            from smolforge.environments.rust import Rust

            return Rust(installer)
        case "go":
            from smolforge.environments.go import Go

            return Go(installer)
        case "configured":
            from smolforge.environments.configured import Configured

            return Configured(installer)
    return None
