"""Walks a folder and sorts what it finds into the project's files and the rest."""

import errno
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct, field

from smolforge.workspace.folder import Folder
from smolforge.workspace.ignore import DOTENV, LITTER, Layer, is_ignored, patterns
from smolforge.workspace.paths import folders_of, shown

MEGABYTE = 1 << 20
MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")  # a folder that holds one was made by a tool
_BUILD_INTO_TARGET = ("Cargo.toml", "pom.xml")
_DEEPEST = 200  # each level holds a descriptor open

Stamp = tuple[int, int, int, int, int]
stamp_of: Callable[[os.stat_result], Stamp] = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode")
_Visit = tuple[str, tuple[Layer, ...], bool]  # a folder, the rules from above it, and whether it is itself ignored


class TooLargeError(Exception):
    """Says how much was found before the walk gave up."""


class Look(NamedTuple):
    """What a walk found in one folder. A name cannot come or go there without changing the folder's own stamp."""

    visit: _Visit
    own: Stamp
    stamps: dict[str, Stamp]  # by name: of its files, and of its .gitignore even if that is ignored
    below: list[_Visit]
    size: int
    newest: int  # of the change times in all these stamps

    def holds(self, folder: Folder) -> bool:
        try:
            descriptor = folder.descriptor(self.visit[0])
            for name, stamp in self.stamps.items():
                if stamp_of(os.lstat(name, dir_fd=descriptor)) != stamp:
                    return False
            return stamp_of(os.fstat(descriptor)) == self.own
        except OSError:
            return False


class Scan(Struct):
    files: dict[str, os.stat_result] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    litter: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    size: int = 0
    looks: dict[str, Look] = field(default_factory=dict)


class Scanner:
    """`outer` has the ignore files from beyond the folder, nearest first, each with the way from it to the folder."""

    def __init__(self, outer: Sequence[Sequence[str]], hidden: Collection[str], max_mb: int) -> None:
        self._outer = tuple((patterns(text), 0, lead) for lead, text in outer)
        self._litter, self._dotenv = patterns(LITTER), patterns(DOTENV)
        self._hidden = frozenset(hidden)
        self._max_size = max_mb * MEGABYTE
        self._max_files = max(200_000, max_mb * 100)
        self._tracked: set[str] = set()
        self._tracked_folders: set[str] = set()

    def track(self, paths: Collection[str]) -> None:
        """These count whatever the ignore rules say."""
        self._tracked.update(paths)
        self._tracked_folders |= folders_of(paths)

    def scan(
        self,
        folder: Folder,
        tracked_in: Callable[[str], Iterable[str]] | None = None,
        known: Mapping[str, Look] | None = None,
        quiet: Collection[str] = (),
    ) -> Scan:
        """`tracked_in` lists the files that a nested repository tracks.

        A folder that is still as a `known` look has it is not listed, and adds only to `looks` and `size`.
        One that is `quiet` is taken to be so.
        """
        found, unlisted = Scan(), 0
        pending: list[_Visit] = [("", self._outer, False)]
        while pending:
            visit = pending.pop()
            look = known.get(visit[0]) if known else None
            if look and look.visit == visit and (visit[0] in quiet or look.holds(folder)):
                unlisted += 1 + len(look.stamps)
            elif not (look := self._list(folder, visit, found, tracked_in)):
                continue
            found.looks[visit[0]] = look
            found.size += look.size
            pending += look.below
            if found.size > self._max_size or len(found.files) + len(found.folders) + unlisted > self._max_files:
                if unlisted:  # the message needs every file
                    return self.scan(folder, tracked_in)
                raise TooLargeError(self._describe(found))
        return found

    def _list(
        self, folder: Folder, visit: _Visit, found: Scan, tracked_in: Callable[[str], Iterable[str]] | None
    ) -> Look | None:
        here, layers, shut = visit
        lead, stamps, below, size = f"{here}/" if here else "", dict[str, Stamp](), list[_Visit](), 0
        try:
            own = stamp_of(os.fstat(descriptor := folder.descriptor(here)))
            with os.scandir(descriptor) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            note_unreadable(found, here, error)
            return None
        if here and here not in self._tracked_folders and any(name in entries for name in MARKERS):
            found.litter.append(here)
            return None
        found.folders.append(here)
        if here and tracked_in and ".git" in entries:
            self.track([lead + path for path in tracked_in(here)])
        if ".gitignore" in entries:
            with suppress(OSError):  # the entry keeps this stamp, which is from before the rules are read
                stamps[".gitignore"] = stamp_of(entries[".gitignore"].stat(follow_symlinks=False))
            layers = ((patterns(_text(folder, f"{lead}.gitignore")), len(lead), ""), *layers)
        for name, entry in entries.items():
            path = lead + name
            if path in self._hidden or name.lower() == ".git":
                continue
            try:
                is_folder = entry.is_dir(follow_symlinks=False)
                aside = None
                if is_folder or path not in self._tracked:
                    built = name == "target" and is_folder and any(map(entries.__contains__, _BUILD_INTO_TARGET))
                    if built or self._litter.decide(name, is_folder):
                        aside = found.litter
                    elif shut or self._dotenv.decide(name, False) or is_ignored(layers, path, is_folder):
                        aside = found.ignored
                if aside is not None and not (is_folder and path in self._tracked_folders):
                    aside.append(path)
                elif is_folder and path.count("/") >= _DEEPEST:
                    found.unreadable.append(path)
                elif is_folder:
                    below.append((path, layers, aside is not None))
                elif entry.is_file(follow_symlinks=False) or entry.is_symlink():
                    status = found.files[path] = entry.stat(follow_symlinks=False)
                    stamps[name] = stamp_of(status)
                    size += status.st_size
            except OSError as error:
                note_unreadable(found, path, error)
        return Look(visit, own, stamps, below, size, max([own, *stamps.values()])[0])

    def _describe(self, found: Scan) -> str:
        by_size = found.size > self._max_size
        shares: Counter[str] = Counter()
        for path, status in found.files.items():
            shares["".join(path.partition("/")[:2])] += status.st_size if by_size else 1
        most = "".join(f", most of all in {shown(name)}" for name, _ in shares.most_common(1))
        limit = f"{self._max_size // MEGABYTE:,} MB" if by_size else f"{self._max_files:,} files and folders"
        return f"at least {found.size / MEGABYTE:,.0f} MB in {len(found.files):,} files{most}; the limit is {limit}"


def note_unreadable(found: Scan, path: str, error: OSError) -> None:
    """Pass over what has vanished or is forbidden. Any other failure must not be taken for a deletion."""
    if isinstance(error, PermissionError):
        found.unreadable.append(path)
    elif error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO):
        raise error


def _text(folder: Folder, path: str) -> str:
    try:
        with folder.reader(path) as file:
            return os.fsdecode(file.read(MEGABYTE))
    except OSError:
        return ""
