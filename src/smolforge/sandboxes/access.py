"""Which host paths a command may read and write, for backends that filter access instead of mounting."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from smolforge.events import SandboxReport
from smolforge.sandboxes.guarantees import Backend
from smolforge.sandboxes.inplace import Placement, place
from smolforge.sandboxes.paths import inside, real
from smolforge.sandboxes.toolchains import VERSION_FILES
from smolforge.sandboxes.view import exposure, hidden_paths
from smolforge.seams import SandboxError, SandboxSpec

Rules = dict[Path, Literal["read", "write", "deny"]]  # by real path; the nearest one above a file decides

# What a mounting backend generates for itself. None holds a secret.
_ETC = ("/etc/passwd", "/etc/group", "/etc/hosts", "/etc/nsswitch.conf", "/etc/host.conf", "/etc/gai.conf")
_CARGO_SETTINGS = (".cargo/config.toml", ".cargo/config")
_SECRET = re.compile(rb"token|secret|password|://[^/\s]*@|\benv\b", re.IGNORECASE)
_GAPS = (
    "paths: the copy is not at the project's path, so absolute paths into the project are refused",
    "scratch: dependencies are read-only",
)


@dataclass(frozen=True)
class Access:
    placed: Placement
    rules: Rules
    gaps: tuple[str, ...]

    def report(self, backend: Backend, spec: SandboxSpec, *gaps: str) -> SandboxReport:
        etc = real(Path("/etc"))
        readable = (path for path, right in self.rules.items() if right == "read")
        writable = (path for path, right in self.rules.items() if right == "write")
        return backend.report(
            "none" if spec.hosts is None else "allow-list",
            readable=dict.fromkeys("/etc (parts)" if inside(path, etc) else str(path) for path in readable),
            writable=("home and temporary folders" if path == self.placed.private else str(path) for path in writable),
            gaps=(*gaps, *self.gaps),
        )


def plan(spec: SandboxSpec, cleanup: ExitStack) -> Access:
    tools, shown, private = exposure(spec)
    hidden = hidden_paths(spec)
    placed = place(spec, tools, cleanup)
    root, writable = placed.setup.root, list(placed.setup.on_disk)
    if exposed := [path for path in hidden if inside(path, *writable)]:
        raise SandboxError(f"This sandbox cannot hide {exposed[0]} within a writable folder. Use --sandbox bwrap.")
    gaps = [*_GAPS, *placed.gaps]
    shown += [real(Path(name)) for name in _ETC if os.path.exists(name)]
    shown += _settings_above(root, gaps)
    rules: Rules = {path: "read" for path in shown if not inside(path, *hidden)}
    rules |= dict.fromkeys(private, "deny")
    rules |= dict.fromkeys(placed.setup.read_only, "read")
    rules |= dict.fromkeys(hidden, "deny")
    rules = {path: right for path, right in rules.items() if not inside(path, *writable)}
    open_to_change = (path for path in placed.setup.read_only if inside(path, *writable) and not inside(path, root))
    gaps += [f"mount: {path} can be changed, as it lies in a writable folder" for path in open_to_change]
    return Access(placed, rules | dict.fromkeys(writable, "write"), tuple(gaps))


def _settings_above(root: Path, gaps: list[str]) -> Iterator[Path]:
    """Tools look for these in every folder above their own, and fail on one that they can see but not read."""
    for folder in root.parents:
        yield from (real(folder / name) for name in VERSION_FILES if os.path.isfile(folder / name))
        for file in (folder / name for name in _CARGO_SETTINGS):
            with suppress(OSError):
                if not _SECRET.search(file.read_bytes()):
                    yield real(file)
                elif os.path.exists(root / "Cargo.toml"):
                    gaps.append(f"cargo: it will fail on {file}, which stays unreadable as it may hold a secret")
