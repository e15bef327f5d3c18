"""The environment of a stack from configuration, filled by its own `install` command."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from smolforge.environments.cache import key
from smolforge.environments.installer import Installer, write_files
from smolforge.environments.records import Environment, InstallError, Undeclared
from smolforge.environments.registry import Registry
from smolforge.events import Notice, Stack
from smolforge.seams import Files, Mount
from smolforge.text import matcher


class Configured:
    def __init__(self, installer: Installer) -> None:
        self._installer = installer

    def prepare(self, stack: Stack, files: Files) -> Environment:
        paths = filter(matcher(stack.manifests), files.paths)
        manifests = {path: data for path in paths if (data := files.read(path)) is not None}
        name = key(
            "stack",
            stack.install,
            manifests,
            self._installer.toolchain(*stack.install.split()[:1]),
            self._installer.root,
        )
        folder = self._installer.cache.ensure(name, lambda new: self._install(new, stack, manifests))
        return replace(_environment(Mount(folder, folder, "scratch")), description=f"built by `{stack.install}`")

    def add(self, stack: Stack, files: Files, packages: Sequence[str], dev: bool) -> dict[str, bytes]:
        where = " or ".join(stack.manifests) or "the project's manifest"
        raise InstallError(f"For {stack.name}, add the package to {where}. It is installed before the next command.")

    def undeclared(self, files: Files, paths: Sequence[str]) -> list[Undeclared]:
        return []  # nothing is known about this language's imports

    def _install(self, folder: Path, stack: Stack, manifests: dict[str, bytes]) -> None:
        what = f"the dependencies for {stack.name}"
        with self._installer.cache.temporary() as work:
            write_files(work, manifests)
            self._installer.run(what, stack.install, work, Registry(), _environment(Mount(folder, folder, "write")))
        self._installer.emit(Notice(f"Installed {what} in a cached environment."))


def _environment(mount: Mount) -> Environment:
    return Environment((mount,), {"SMOLFORGE_ENV": str(mount.target)}, (str(mount.target / "bin"),))
