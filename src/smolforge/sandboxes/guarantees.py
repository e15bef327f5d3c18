"""What a sandbox can promise, and how a backend says which of those promises it keeps."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from smolforge.events import SandboxReport
from smolforge.seams import Emit, Images, OpenSandbox

GUARANTEES = {
    "reads": "read your files",
    "writes": "change files outside the copy",
    "metadata": "change modes or times outside the copy",
    "secrets": "see keys in your environment or processes",
    "network": "reach the network",
    "sockets": "reach this machine's ports and sockets",
    "signals": "signal or trace your processes",
    "time": "outlast its time",
    "memory": "exceed its memory",
    "disk": "fill the disk",
    "processes": "start unbounded processes",
    "lifetime": "outlive the run",
}


class Backend(Struct, frozen=True):
    """Every guarantee holds unless `lacks` names it. A sandbox's report may take more away, for its machine."""

    name: str
    open: OpenSandbox  # raises SandboxError if it cannot launch
    place: Literal["local", "hosted"] = "local"
    mounts: bool = True  # the copy and the mounts appear at their target paths, and a read mount is read-only
    host_toolchains: bool = True  # False: it brings its own, so nothing that was built on the host runs in it
    own_ports: bool = True  # two sandboxes can listen on the same port
    lacks: Mapping[str, str] = field(default_factory=dict)  # guarantee: why it does not hold
    caveats: Mapping[str, str] = field(default_factory=dict)  # guarantee: how far it holds
    untested: str = ""  # what it has never been run against
    images: Callable[[Path, Emit], Images] | None = None  # given SMOLFORGE_HOME; for one without host toolchains
    require: Callable[[], object] = tuple  # launches nothing; raises SandboxError if a program, extra or key is missing

    def __post_init__(self) -> None:
        _require_known((*self.lacks, *self.caveats))

    def report(
        self,
        network: str,
        *,
        readable: Iterable[str] = (),
        writable: Iterable[str] = (),
        lacks: Mapping[str, str] | None = None,
        gaps: Iterable[str] = (),
    ) -> SandboxReport:
        """`lacks` are further guarantees that fail here. `gaps` are further remarks, each "topic: why"."""
        lacking = {**self.lacks, **(lacks or {})}
        _require_known(lacking)
        remarks = {**self.caveats, **lacking}
        return SandboxReport(
            self.name,
            network,
            tuple(readable),
            tuple(writable),
            not_enforced=(*(f"{name}: {remarks[name]}" for name in GUARANTEES if name in remarks), *gaps),
            holds=tuple(name for name in GUARANTEES if name not in lacking),
            lacks=tuple(name for name in GUARANTEES if name in lacking),
        )


def untested_gap(where: str) -> str:
    return f"testing: this backend has not yet been run on {where}"


def _require_known(names: Iterable[str]) -> None:
    if unknown := set(names) - set(GUARANTEES):
        raise ValueError(f"There is no guarantee called {min(unknown)!r}.")
