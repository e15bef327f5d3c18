"""The project's files of code, kept in step with the disk for a few milliseconds a request."""

import os
import time
from collections import OrderedDict, deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from smolforge.completion.privacy import Privacy
from smolforge.completion.source import Source
from smolforge.outline import imports
from smolforge.outline.cards import Card, is_readable
from smolforge.outline.graph import Graph
from smolforge.outline.kinds import is_code
from smolforge.syntax import MAX_SOURCE_BYTES
from smolforge.text import decode
from smolforge.workspace.folder import Folder
from smolforge.workspace.scan import MARKERS

MAX_ENTRIES = 200_000  # files and folders; the walk goes breadth first, and leaves the rest out
MAX_KEPT = 16 << 20  # characters of text in memory
MAX_SKIMMED, SKIM_BYTES = 10_000, 3000  # files whose first lines are searched for imports
SWEEP_SECONDS = 0.001  # before a request; the rest is done while the model writes
RECENT_SECONDS = 3600
_SETTLED = 2 * 10**9  # nanoseconds; on a coarse clock, a younger stamp may hide a second change

Stamp = tuple[int, int, int, int]


@dataclass
class _Listing:
    stamp: Stamp | None = None
    files: dict[str, int] = field(default_factory=dict)  # with the time of each one's last change
    folders: list[str] = field(default_factory=list)


class Index(Mapping[str, Card]):
    """Only paths and imports are gathered in advance. A file is read when wanted, and judged again each time."""

    def __init__(self, root: Path, privacy: Privacy) -> None:
        self._root, self._privacy = root, privacy
        self._listings: dict[str, _Listing] = {}
        self._round: deque[str] = deque()  # the folders that the sweep has yet to visit
        self._entries = 0
        self._changed: dict[str, int] = {}
        self._skimmed: set[str] = set()
        self._importers: dict[str, set[str]] = {}  # by name; a hint, which may outlive the import
        self._graph: Graph | None = None
        self._kept: OrderedDict[str, tuple[Stamp | None, Source]] = OrderedDict()
        self._size = 0
        self._buffers: Mapping[str, str] = {}
        self._checked: dict[str, Source] = {}

    def refresh(self, path: str, buffers: Mapping[str, str]) -> None:
        """Begin a request about this file. Its folders are looked at now, and the others in turn."""
        self._buffers, self._checked = buffers, {}
        parts = path.split("/")
        for folder in ("/".join(parts[:depth]) for depth in range(len(parts))):
            if not folder or folder in self._listings:
                self._visit(folder)
        end = time.monotonic() + SWEEP_SECONDS
        for _ in self.sweep():
            if time.monotonic() > end:
                break
        if self._graph:
            self._graph.forget_contents()

    def sweep(self) -> Iterator[str]:
        """Look for changes in each folder once, starting where the last sweep was broken off."""
        for _ in range(len(self._listings)):
            self._round = self._round or deque(self._listings)
            if (folder := self._round.popleft()) in self._listings:
                self._visit(folder)
                yield folder

    @property
    def graph(self) -> Graph:
        self._graph = self._graph or Graph(self)
        return self._graph

    def beside(self, path: str) -> list[str]:
        """The other files in its folder."""
        listing = self._listings.get(path.rpartition("/")[0], _Listing())
        return [each for each in listing.files if each != path]

    def importers(self, name: str) -> Collection[str]:
        return self._importers.get(name, ())

    def recent(self) -> list[str]:
        """Unsaved files, and then those changed in the last hour, the latest first."""
        since = time.time_ns() - RECENT_SECONDS * 10**9
        self._changed = {path: when for path, when in self._changed.items() if when > since}
        return list(dict.fromkeys([*self._buffers, *sorted(self._changed, key=lambda path: -self._changed[path])]))

    def source(self, path: str) -> Source:
        """Empty if the file is gone, withheld or not worth reading."""
        if path not in self._checked:
            self._checked[path] = Source(path, "") if self._privacy.objection(path) else self._load(path)
        return self._checked[path]

    def __getitem__(self, path: str) -> Card:
        return self.source(path).card

    def __contains__(self, path: object) -> bool:
        return path in self._listings.get(str(path).rpartition("/")[0], _Listing()).files

    def __iter__(self) -> Iterator[str]:
        return (path for listing in self._listings.values() for path in listing.files)

    def __len__(self) -> int:
        return sum(len(listing.files) for listing in self._listings.values())

    def _load(self, path: str) -> Source:
        stamp = None if path in self._buffers else self._stamp(path)
        known, source = self._kept.pop(path, (None, Source(path, "")))
        self._size -= len(source.text)
        if not stamp or stamp != known:
            data = b"" if path in self._buffers else self._read(path, MAX_SOURCE_BYTES + 1)
            text = self._buffers.get(path) or decode(data)
            text = text if max(len(data), len(text)) <= MAX_SOURCE_BYTES and is_readable(path, text) else ""
            text = self._privacy.without_keys(text)
            source = source if text == source.text else Source(path, text)
        self._kept[path] = stamp, source
        self._size += len(source.text)
        while self._size > MAX_KEPT:
            self._size -= len(self._kept.popitem(last=False)[1][1].text)
        return source

    def _read(self, path: str, most: int) -> bytes:
        """Through no link, whenever it was made."""
        try:
            with Folder(self._root) as folder, folder.reader(path) as file:
                return file.read(most)
        except OSError:
            return b""

    def _stamp(self, path: str) -> Stamp | None:
        try:
            status = os.lstat(f"{self._root}/{path}")
        except OSError:
            return None
        is_settled = abs(time.time_ns() - status.st_ctime_ns) > _SETTLED
        return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) if is_settled else None

    def _visit(self, top: str) -> None:
        """List the folder again if it has changed, and any new ones below it."""
        pending = deque([top])
        while pending:
            folder = pending.popleft()
            old, stamp = self._listings.get(folder, _Listing()), self._stamp(folder)
            if not stamp or stamp != old.stamp:
                new = self._listings[folder] = self._list(folder, stamp)
                new.files = {path: old.files.get(path, -1) for path in new.files}
                self._entries += len(new.files) + len(new.folders) - len(old.files) - len(old.folders)
                self._graph = self._graph if new.files.keys() == old.files.keys() else None
                for gone in set(old.folders).difference(new.folders):
                    self._forget(gone)
            listing = self._listings[folder]
            for below in listing.folders:
                if below not in self._listings and self._entries < MAX_ENTRIES and self._privacy.is_open(below):
                    pending.append(below)
            self._note_changes(listing)

    def _list(self, folder: str, stamp: Stamp | None) -> _Listing:
        listing, lead = _Listing(stamp), f"{folder}/" if folder else ""
        try:
            with os.scandir(f"{self._root}/{folder}") as found:
                entries = {entry.name: entry for entry in found}
            for name in () if folder and any(name in entries for name in MARKERS) else sorted(entries):
                if entries[name].is_dir(follow_symlinks=False):
                    listing.folders.append(lead + name)
                elif is_code(lead + name) and entries[name].is_file(follow_symlinks=False):
                    listing.files[lead + name] = 0
        except OSError:
            return _Listing()
        return listing

    def _note_changes(self, listing: _Listing) -> None:
        for path, known in listing.files.items():
            try:
                when = os.lstat(f"{self._root}/{path}").st_mtime_ns
            except OSError:
                continue
            if when != known:
                listing.files[path] = self._changed[path] = when
                self._skim(path)

    def _skim(self, path: str) -> None:
        if (path in self._skimmed or len(self._skimmed) < MAX_SKIMMED) and not self._privacy.objection(path):
            self._skimmed.add(path)
            for module, names in imports.written(path, decode(self._read(path, SKIM_BYTES))):
                for name in names.split() or [module.rpartition("/")[2]]:
                    self._importers.setdefault(name, set()).add(path)

    def _forget(self, folder: str) -> None:
        pending = [folder]
        while pending:
            listing = self._listings.pop(pending.pop(), _Listing())
            self._entries -= len(listing.files) + len(listing.folders)
            self._graph = None if listing.files else self._graph
            pending += listing.folders
