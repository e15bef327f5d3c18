"""The `none` backend: commands run in the copy with a cleared environment, and nothing confines them."""

import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from smolforge.sandboxes import environment
from smolforge.sandboxes.channel import GUEST, Channel, guest_command, interpreter
from smolforge.sandboxes.guarantees import Backend
from smolforge.sandboxes.paths import inside, real
from smolforge.sandboxes.session import Session, Setup
from smolforge.sandboxes.standins import stand_in
from smolforge.sandboxes.toolchains import Finder
from smolforge.seams import SandboxError, SandboxSpec

_PATHS = "paths: absolute paths into the project lead to the real one, as may imports from an editable install"


def open_unconfined(spec: SandboxSpec) -> Session:
    if spec.hide:
        raise SandboxError(f"--sandbox none cannot hide {spec.hide[0]}. Use a real sandbox, or remove `hide`.")
    root = real(spec.copy)
    if not os.path.isdir(root):
        raise SandboxError(f"The working copy {spec.copy} is gone. Start a new run.")
    with ExitStack() as cleanup:
        scratch = tempfile.TemporaryDirectory(prefix="smolforge-", ignore_cleanup_errors=True)
        private = real(Path(cleanup.enter_context(scratch)))
        unwatched = () if os.path.exists("/proc/self/stat") else ("memory", "processes")
        gaps = [_PATHS]
        moves = {str(spec.root): str(root)}
        read_only = [real(mount.source) for mount in spec.mounts if mount.mode != "write"]
        for mount in sorted(spec.mounts, key=lambda mount: mount.target.parts):
            target = Path(os.path.normpath(spec.root / mount.target))
            if not os.path.exists(mount.source):
                raise SandboxError(f"{mount.source} should be in the sandbox but does not exist. Restore it.")
            if target == spec.root or not inside(target, spec.root):
                moves[str(target)] = str(mount.source)
            elif not stand_in(mount, root, target.relative_to(spec.root), cleanup):
                gaps.append(f"mount: {target} is left out, as something is in its way")
            elif mount.mode == "read":
                read_only.append(root / target.relative_to(spec.root))
        _redirect_borrowed_history(root, moves)
        setup = Setup(
            root,
            _variables(spec, root, private, moves),
            on_disk=[root, private, *(mount.source for mount in spec.mounts if mount.mode == "write")],
            read_only=read_only,
        )
        lacks = dict.fromkeys(unwatched, "this system has no /proc to sample")
        report = BACKEND.report("unrestricted", readable=("/",), writable=("/",), lacks=lacks, gaps=gaps)
        loader = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        session = Session(Channel(guest_command(interpreter(), GUEST), loader), spec, setup, report)
        session.cleanup.push(cleanup.pop_all())
        return session


BACKEND = Backend(
    "none",
    open_unconfined,
    mounts=False,
    own_ports=False,
    lacks={
        "reads": "commands can read all that you can",
        "writes": "commands can change all that you can, the real project and its dependencies included",
        "metadata": "commands run as you",
        "secrets": "commands can read keys from your files and from other processes",
        "network": "commands can reach any host",
        "sockets": "commands can reach every local service",
        "signals": "commands run as you",
        "lifetime": "a command that kills the supervisor can outlive the run",
    },
    caveats={
        "memory": "by sampling only",
        "disk": "only the copy and the temporary folders are watched, by sampling",
        "processes": "by sampling only",
    },
)


def _variables(spec: SandboxSpec, root: Path, private: Path, moves: Mapping[str, str]) -> dict[str, str]:
    finder = Finder(os.environ, spec.root)
    finder.search()
    home, temporary = private / "home", private / "tmp"
    temporary.mkdir()
    for name, text in {".gitconfig": environment.GITCONFIG, **finder.found.home_files}.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text, encoding="utf-8")
    path = (*(_moved(folder, moves) for folder in spec.path), *finder.found.path)
    env = environment.variables(root, home, temporary, path) | finder.found.env
    env["GIT_CEILING_DIRECTORIES"] = str(root.parent)  # git must not find a repository that holds the copy
    if spec.hosts is not None:
        env |= environment.certificates(os.environ)
    env |= {name: _moved(value, moves) for name, value in spec.env.items()}
    if editable := [_moved(folder, moves) for folder in _editable_folders(spec)]:
        env["PYTHONPATH"] = ":".join(filter(None, (env.get("PYTHONPATH"), *editable)))
    return env


def _moved(text: str, moves: Mapping[str, str]) -> str:
    """The text with each path that starts at one of the folders starting where that really is."""
    folders = "|".join(re.escape(folder) for folder in sorted(moves, key=len, reverse=True))
    return re.sub(rf"(?<![\w./])(?:{folders})(?![^/:\s'\",;])", lambda found: moves[found[0]], text)


def _redirect_borrowed_history(root: Path, moves: Mapping[str, str]) -> None:
    """The copy's repository names the objects that it borrows by their mount point, which does not exist here."""
    listing = root / ".git/objects/info/alternates"
    if real(listing) == listing and listing.is_file():
        lines = os.fsdecode(listing.read_bytes()).splitlines()
        if any(line in moves for line in lines):
            listing.write_bytes(os.fsencode("".join(f"{moves.get(line, line)}\n" for line in lines)))


def _editable_folders(spec: SandboxSpec) -> list[str]:
    """The project's folders that a mounted environment puts on sys.path, where the copy's have to come first."""
    folders = []
    for mount in spec.mounts:
        for listing in mount.source.glob("lib/python*/site-packages/*.pth"):
            with suppress(OSError):
                lines = listing.read_text(encoding="utf-8-sig", errors="replace").splitlines()
                folders += [line.strip() for line in lines if inside(line.strip(), spec.root)]
    return folders
