"""Mounts for a backend that cannot mount: links in the copy, which git does not see and closing removes."""

import os
import shutil
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Lock

from smolforge.sandboxes.mountpoints import parent_folder
from smolforge.sandboxes.paths import entries, real
from smolforge.seams import Mount

_IGNORE_ALL = b"# A stand-in for a mount, made by smolforge.\n*\n"
_NODE_CACHES = (".cache", ".tmp", ".vite", ".vite-temp")  # left out, so that tools can make their own
_users: Counter[Path] = Counter()  # sandboxes that are open on one copy share its stand-ins
_lock = Lock()


def stand_in(mount: Mount, root: Path, relative: Path, cleanup: ExitStack) -> bool:
    """False if something of the project's is in the way."""
    path = root / relative
    with _lock:
        if not _users[path]:
            if path.is_symlink() and real(path) == real(mount.source):  # the project's own link
                return True
            try:
                with parent_folder(root, relative, create=True):
                    _place(mount, path)
            except OSError:
                return False
        _users[path] += 1
    cleanup.callback(_release, root, relative)
    return True


def _place(mount: Mount, path: Path) -> None:
    source = real(mount.source)
    _remove(path)
    if mount.mode == "write" or not source.is_dir():
        path.symlink_to(source)
        return
    # A folder of links can ignore itself, whereas a link to a folder escapes a pattern such as `.venv/`.
    path.mkdir()
    (path / ".gitignore").write_bytes(_IGNORE_ALL)
    _fill(path, source, is_node=path.name == "node_modules")


def _fill(folder: Path, source: Path, *, is_node: bool) -> None:
    for entry in entries(source):
        place = folder / entry.name
        if entry.name == ".gitignore" or (is_node and entry.name in _NODE_CACHES):
            continue
        if entry.is_symlink():  # a relative one, as to a workspace's package, must lead into the copy
            place.symlink_to(os.readlink(entry))
        elif entry.name == "HEAD" and entry.is_file():  # git rejects a repository whose HEAD is such a link
            shutil.copyfile(entry, place)
        elif is_node and entry.name.startswith(("@", ".bin")) and entry.is_dir():
            place.mkdir()
            _fill(place, Path(entry.path), is_node=False)
        else:
            place.symlink_to(entry.path)


def _release(root: Path, relative: Path) -> None:
    with _lock:
        _users[root / relative] -= 1
        if not _users[root / relative]:
            del _users[root / relative]
            with suppress(OSError), parent_folder(root, relative):
                _remove(root / relative)


def _remove(path: Path) -> None:
    """Remove a link, an empty folder or a stand-in, such as a killed run leaves. Raises OSError for anything else."""
    marker = path / ".gitignore"
    if path.is_symlink():
        path.unlink()
    elif marker.is_file() and marker.stat().st_size == len(_IGNORE_ALL) and marker.read_bytes() == _IGNORE_ALL:
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.rmdir()
