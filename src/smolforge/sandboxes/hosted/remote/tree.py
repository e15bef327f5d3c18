"""One end of a folder that exists on two machines: what changed here, and taking in what changed there."""

import hashlib
import os
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, NamedTuple

from smolforge.sandboxes.guest import wire
from smolforge.sandboxes.hosted.remote.folder import Folder

# A file travels as any number of PARTs and then a FILE. LEFT names what is too large or too deep to travel.
FOLDER, LINK, FILE, PART, GONE, LEFT = b"folder", b"link", b"file", b"part", b"gone", b"left"
BLOCK = 4096  # what any entry costs at least, so that a limit on size is also one on number
_PIECE = 1 << 20
_DEEPEST, _LONGEST = 100, 3000
_KINDS = {stat.S_IFDIR: FOLDER, stat.S_IFLNK: LINK, stat.S_IFREG: FILE}
_DRAFT = ".smolforge-tmp"
_CACHE_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")

_Stamp = tuple[int, int, int, int]


class Change(NamedTuple):
    kind: bytes
    path: str
    mode: int = 0
    data: bytes = b""


class Entry(NamedTuple):
    kind: bytes
    mode: int = 0
    size: int = 0
    digest: bytes = b""


def cost(entry: Entry | None) -> int:
    return max(entry.size, BLOCK) if entry else 0


def can_travel(path: str) -> bool:
    return path.count("/") < _DEEPEST and len(os.fsencode(path)) <= _LONGEST


def plain_mode(mode: int) -> int:
    """No set-id bits, and its owner can read it."""
    return mode & 0o777 | 0o400


def take_batch(changes: Iterator[Change]) -> list[wire.Field]:
    """A few megabytes of changes as a message's fields, and first whether more may follow."""
    fields: list[wire.Field] = []
    size = 0
    for change in changes:
        fields += change
        size += len(change.data) + len(change.path) + 100
        if size >= 4 * _PIECE:
            return [1, *fields]
    return [0, *fields]


def read_batch(fields: Sequence[bytes]) -> Iterator[Change]:
    """Raises ValueError."""
    for kind, path, mode, data in zip(*(fields[start::4] for start in range(1, 5)), strict=True):
        yield Change(kind, os.fsdecode(path), int(mode), data)


class Tree:
    """`known` is what both ends last agreed on. `apart` are paths that each end keeps for itself.

    Unless `whole`, so are repositories and bytecode, and the `remote` end keeps the caches that were made there.
    """

    def __init__(self, folder: Folder, apart: Iterable[str] = (), *, whole: bool = False, remote: bool = False) -> None:
        self.folder = folder
        self.known: dict[str, Entry] = {}
        self._apart = frozenset(apart)
        self._apart_names = (_DRAFT,) if whole else (_DRAFT, ".git", "__pycache__")
        self._keeps_caches = remote and not whole
        self._stamps: dict[str, _Stamp] = {}
        self._draft: _Draft | None = None

    def is_apart(self, path: str) -> bool:
        return path in self._apart or path.rpartition("/")[2].lower() in self._apart_names

    def changes(self, room: float, only: str = "") -> Iterator[Change]:
        """What makes the other end like this one, while it grows by at most `room`. `only` names one entry."""
        began = time.time_ns()
        found = self._scan(only)
        for path in sorted(self.known, reverse=True):
            if path not in found or _kind(found[path]) != self.known[path].kind:
                room += cost(self.known.pop(path))
                self._stamps.pop(path, None)
                yield Change(GONE, path)
        for path, status in sorted(found.items()):
            stamp, old = (status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino), self.known.get(path)
            above = path.rpartition("/")[0]
            if (old and self._stamps.get(path) == stamp) or (above and above not in self.known):
                continue
            size = status.st_size if _kind(status) == FILE else 0
            if not can_travel(path) or max(size, BLOCK) - cost(old) > max(room, 0):
                yield Change(LEFT, path)
                continue
            try:
                yield from self._send(path, status, old)
            except OSError:  # a running command has taken it away, and the next look will tell
                continue
            room -= cost(self.known[path]) - cost(old)
            # A file that was changed in the clock's present tick could change again and look the same.
            if began - status.st_ctime_ns > (0.05e9 if status.st_ctime_ns % 10**9 else 2e9):
                self._stamps[path] = stamp

    def apply(self, change: Change) -> None:
        """Raises OSError."""
        kind, path, mode, data = change
        if self._draft and (self._draft.path != path or kind not in (PART, FILE)):
            self.abandon()
        self._stamps.pop(path, None)
        if kind == GONE:
            self.folder.remove(path)
            self.known.pop(path, None)
        elif kind == FOLDER:
            self.folder.make_folder(path)
            self.known[path] = Entry(FOLDER)
        elif kind == LINK:
            self.folder.make_link(path, data)
            self.known[path] = Entry(LINK, digest=data)
        elif kind in (PART, FILE):
            self._draft = self._draft or _Draft(self.folder, path, plain_mode(mode))
            self._draft.add(data)
            if kind == FILE:
                self.known[path] = self._draft.finish()
                self._draft = None

    def drafted(self, path: str) -> int:
        """How many bytes of that file have arrived, if it is on its way."""
        return self._draft.size if self._draft and self._draft.path == path else 0

    def abandon(self) -> None:
        """Drop a file that arrived in part."""
        if draft := self._draft:
            self._draft = None
            draft.discard()

    def _scan(self, only: str) -> dict[str, os.stat_result]:
        found: dict[str, os.stat_result] = {}
        filled = {path.rpartition("/")[0] for path in self.known} if self._keeps_caches else set()
        pending = [only] if only else self._names("")
        while pending:
            if self.is_apart(path := pending.pop()):
                continue
            try:
                status = os.lstat(f"{self.folder.path}/{path}")
            except OSError:
                continue
            if _kind(status) == FOLDER and can_travel(path):
                below = self._names(path)
                if not (self._keeps_caches and path not in filled and _is_cache(path, below)):
                    pending += below
                elif path not in self.known:
                    continue
            if _kind(status):
                found[path] = status
        return found

    def _names(self, folder: str) -> list[str]:
        try:
            return [f"{folder}/{name}" if folder else name for name in os.listdir(f"{self.folder.path}/{folder}")]
        except OSError:
            if not folder:  # which is not to be taken for the deletion of everything
                raise
            return []

    def _send(self, path: str, status: os.stat_result, old: Entry | None) -> Iterator[Change]:
        if _kind(status) != FILE:
            new = Entry(FOLDER) if _kind(status) == FOLDER else Entry(LINK, digest=self.folder.link_text(path))
            if new != old:
                yield Change(new.kind, path, 0, new.digest)
            self.known[path] = new
            return
        mode = plain_mode(status.st_mode)
        with self.folder.reader(path) as file:
            if old and (old.mode, old.size) == (mode, status.st_size):
                digest = hashlib.sha256()
                for piece in _pieces(file, status.st_size):
                    digest.update(piece)
                if digest.digest() == old.digest:
                    return
                file.seek(0)
            digest, size, held = hashlib.sha256(), 0, b""
            for piece in _pieces(file, status.st_size):
                if held:
                    yield Change(PART, path, mode, held)
                digest.update(piece)
                size, held = size + len(piece), piece
        yield Change(FILE, path, mode, held)
        self.known[path] = Entry(FILE, mode, size, digest.digest())


class _Draft:
    """A file that takes its place only when it is whole."""

    def __init__(self, folder: Folder, path: str, mode: int) -> None:
        self.path, self.size = path, 0
        self._folder, self._mode = folder, mode
        self._name = path.rpartition("/")[2]
        self._place = path.removesuffix(self._name) + _DRAFT
        folder.remove(self._place)
        self._file = folder.make_file(self._place, mode)
        self._digest = hashlib.sha256()

    def add(self, data: bytes) -> None:
        self._file.write(data)
        self._digest.update(data)
        self.size += len(data)

    def finish(self) -> Entry:
        self._file.close()
        self._folder.rename(self._place, self._name)
        return Entry(FILE, self._mode, self.size, self._digest.digest())

    def discard(self) -> None:
        try:
            self._file.close()
        finally:
            self._folder.remove(self._place)


def _kind(status: os.stat_result) -> bytes:
    """Empty for a pipe, a socket or a device, which do not travel."""
    return _KINDS.get(stat.S_IFMT(status.st_mode), b"")


def _is_cache(folder: str, below: list[str]) -> bool:
    return folder.rpartition("/")[2] == "node_modules" or any(f"{folder}/{mark}" in below for mark in _CACHE_MARKS)


def _pieces(file: BinaryIO, size: int) -> Iterator[bytes]:
    while size and (piece := file.read(min(size, _PIECE))):
        size -= len(piece)
        yield piece
