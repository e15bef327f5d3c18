"""What an environment is, and what each language provides to make one."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec import Struct, field

from smolforge.events import Record, Stack
from smolforge.seams import Files, Mount, SmolforgeError


class Environment(Struct, frozen=True):
    """What to add to a sandbox so that the project's dependencies are there."""

    mounts: tuple[Mount, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    path: tuple[str, ...] = ()
    description: str = ""
    warning: str = ""  # why a dependency may not work, and what to do about it


class Undeclared(Struct, frozen=True):
    """An import that no manifest accounts for, with the package that probably provides it."""

    path: str
    line: int
    module: str
    package: str


class Survey(Record, frozen=True):
    """What an image holds. Paths are its own, and mean nothing on the host."""

    programs: tuple[str, ...]
    sources: tuple[str, ...]  # the addresses of its system's package mirrors
    node_headers: str
    python: str
    base_python: str
    version: str
    prefix: str
    base_prefix: str
    sites: tuple[str, ...]
    distributions: tuple[str, ...]  # their metadata folders
    pip: str
    image: str = ""


class InstallError(SmolforgeError):
    """Dependencies could not be read from the manifests, or not be installed."""


class Ecosystem(Protocol):
    """One family of package managers. The methods are those of `Environments`."""

    def prepare(self, stack: Stack, files: Files) -> Environment: ...

    def add(self, stack: Stack, files: Files, packages: Sequence[str], dev: bool) -> dict[str, bytes]: ...

    def undeclared(self, files: Files, paths: Sequence[str]) -> list[Undeclared]: ...
