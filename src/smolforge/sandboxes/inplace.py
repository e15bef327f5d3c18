"""For backends that cannot mount: commands work in the copy where it lies, and paths into the project are moved."""

import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from smolforge.sandboxes import environment
from smolforge.sandboxes.guest.files import remove_tree
from smolforge.sandboxes.paths import entries, inside, real
from smolforge.sandboxes.session import Setup
from smolforge.sandboxes.standins import stand_in
from smolforge.sandboxes.toolchains import Toolchains
from smolforge.sandboxes.view import mount_source
from smolforge.seams import SandboxError, SandboxSpec

# Python runs this after the .pth files, in which an editable install names folders or sets up a finder.
_REDIRECT = """
import os, sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

def below(path, folders):
    return next((folder for folder in folders if (path + "/").startswith(folder + "/")), None)

def moved(path):
    if isinstance(path, list):
        return [moved(each) for each in path]
    project = isinstance(path, str) and not below(path, KEPT) and below(path, PROJECTS)
    return COPY + path[len(project):] if project else path

def only_in_copy():
    for site in [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]:
        for name in sorted(name for name in os.listdir(site) if name.endswith(".pth")):
            with open(os.path.join(site, name), "rb") as file:
                lines = os.fsdecode(file.read()).splitlines()
            yield from (line for line in lines if moved(line) != line and not os.path.exists(line))

sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
try:
    hidden = PathFinder.find_spec("sitecustomize")
    if hidden:
        hidden.loader.exec_module(module_from_spec(hidden))
finally:
    sys.path[:] = moved(sys.path)
    try:
        sys.path += moved(list(only_in_copy()))
    except OSError:
        pass
    finders = [module for name, module in list(sys.modules.items()) if name.startswith("__editable__")]
    for finder in finders + sys.meta_path:
        for name in ("MAPPING", "NAMESPACES", "_redirections"):
            table = getattr(finder, name, None)
            if isinstance(table, dict):
                table.update({key: moved(path) for key, path in table.items()})
"""
_UNSEALED = "--write: a command can change other files in the copy, which are then put back"


@dataclass(frozen=True)
class Placement:
    setup: Setup
    private: Path  # holds the home and temporary folders
    gaps: tuple[str, ...]


def place(spec: SandboxSpec, tools: Toolchains, cleanup: ExitStack) -> Placement:
    root = real(spec.copy)
    if not os.path.isdir(root):
        raise SandboxError(f"The working copy {spec.copy} is gone. Start a new run.")
    usual = os.path.realpath(tempfile.gettempdir())
    private = private_folder(usual if re.fullmatch(r"[\w./-]+", usual) else "/tmp", cleanup)
    gaps, moves, writable = [], {str(spec.root): str(root)}, [root, private]
    read_only: list[Path] = []
    for mount in sorted(spec.mounts, key=lambda mount: mount.target.parts):
        target, source = Path(os.path.normpath(spec.root / mount.target)), mount_source(mount.source, spec.copy)
        (writable if mount.mode == "write" else read_only).append(source)
        if target == spec.root or not inside(target, spec.root):
            moves[str(target)] = str(mount.source)
        elif source == root / (relative := target.relative_to(spec.root)):
            gaps += [_UNSEALED] * (mount.mode != "write")
        elif not stand_in(mount, root, relative, cleanup):
            gaps.append(f"mount: {target} is left out, as something is in its way")
        elif mount.mode == "read":
            read_only.append(root / relative)
    _redirect_borrowed_history(root, moves)
    caches = (Path(value) for value in spec.env.values() if os.path.dirname(value) == "/tmp")  # as Go's and Cargo's
    moves = {str(cache): str(private / "tmp" / cache.name) for cache in caches} | moves
    env = _variables(spec, tools, root, private, moves)
    setup = Setup(root, env, on_disk=writable, read_only=read_only, temporary=private / "tmp")
    return Placement(setup, private, tuple(dict.fromkeys(gaps)))


def private_folder(within: str, cleanup: ExitStack) -> Path:
    folder = os.path.realpath(tempfile.mkdtemp(prefix="smolforge-", dir=within))
    cleanup.callback(remove_tree, folder)
    return Path(folder)


def _variables(
    spec: SandboxSpec, tools: Toolchains, root: Path, private: Path, moves: Mapping[str, str]
) -> dict[str, str]:
    home, temporary = private / "home", private / "tmp"
    temporary.mkdir()
    for name, text in {".gitconfig": environment.GITCONFIG, **tools.home_files}.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text, encoding="utf-8")
    path = (*(_moved(folder, moves) for folder in spec.path), *tools.path)
    env = environment.variables(root, home, temporary, path) | tools.env
    env["GIT_CEILING_DIRECTORIES"] = str(root.parent)  # git must not find a repository that holds the copy
    env["GIT_CONFIG_NOSYSTEM"] = env["GIT_ATTR_NOSYSTEM"] = "1"
    if "MISE_TRUSTED_CONFIG_PATHS" in env:
        env["MISE_TRUSTED_CONFIG_PATHS"] = str(root)
    if spec.hosts is not None:
        env |= environment.certificates(os.environ)
    env |= {name: _moved(value, moves) for name, value in spec.env.items()}
    if root != spec.root and ("PYTHONPATH" in env or any(_has_packages(mount.source) for mount in spec.mounts)):
        env["PYTHONPATH"] = ":".join(filter(None, (_redirect_imports(spec, root, private), env.get("PYTHONPATH"))))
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


def _has_packages(folder: Path) -> bool:
    return any(os.path.isdir(f"{entry.path}/site-packages") for entry in entries(folder / "lib"))


def _redirect_imports(spec: SandboxSpec, root: Path, private: Path) -> str:
    """A folder for PYTHONPATH, which turns an editable install of the project towards the copy."""
    projects = list(dict.fromkeys((str(spec.root), str(real(spec.root)))))
    kept = [str(root), *(str(mount.source) for mount in spec.mounts if not inside(spec.root, mount.source))]
    (folder := private / "imports").mkdir()
    settings = f"PROJECTS, COPY, KEPT = {projects!a}, {str(root)!a}, {kept!a}\n"
    (folder / "sitecustomize.py").write_text(settings + _REDIRECT, encoding="utf-8")
    return str(folder)
