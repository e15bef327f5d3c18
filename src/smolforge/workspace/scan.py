"""Walks a folder and sorts what it finds into the project's files and the rest."""

import errno
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from smolforge.workspace.folder import Folder
from smolforge.workspace.ignore import DOTENV, LITTER, Layer, is_ignored, named, patterns
from smolforge.workspace.paths import folders_of, shown

MEGABYTE = 1 << 20
MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")  # a folder that holds one was made by a tool
_BUILD_INTO_TARGET = ("Cargo.toml", "pom.xml")
_DEEPEST = 200  # each level holds a descriptor open


class TooLargeError(Exception):
    """Says how much was found before the walk gave up."""


@dataclass
class Scan:
    files: dict[str, os.stat_result] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    litter: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    size: int = 0


class Scanner:
    """`outer` has the ignore files from beyond the folder, nearest first, each with the way from it to the folder."""

    def __init__(self, outer: Sequence[Sequence[str]], hidden: Collection[str], max_mb: int) -> None:
        self._outer = tuple((patterns(text), 0, lead) for lead, text in outer)
        self._hidden = frozenset(hidden)
        self._max_size = max_mb * MEGABYTE
        self._max_files = max(200_000, max_mb * 100)
        self._tracked: set[str] = set()
        self._tracked_folders: set[str] = set()

    def track(self, paths: Collection[str]) -> None:
        """These count whatever the ignore rules say."""
        self._tracked.update(paths)
        self._tracked_folders |= folders_of(paths)

    def scan(self, folder: Folder, tracked_in: Callable[[str], Iterable[str]] | None = None) -> Scan:
        """`tracked_in` lists the files that a nested repository tracks."""
        found = Scan()
        pending: list[tuple[str, tuple[Layer, ...], bool]] = [("", self._outer, False)]
        while pending:
            here, layers, shut = pending.pop()
            lead = f"{here}/" if here else ""
            try:
                with os.scandir(folder.descriptor(here)) as listing:
                    entries = {entry.name: entry for entry in listing}
            except OSError as error:
                note_unreadable(found, here, error)
                continue
            if here and here not in self._tracked_folders and any(name in entries for name in MARKERS):
                found.litter.append(here)
                continue
            found.folders.append(here)
            if here and tracked_in and ".git" in entries:
                self.track([lead + path for path in tracked_in(here)])
            if ".gitignore" in entries:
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
                        if built or named(LITTER, name, is_folder):
                            aside = found.litter
                        elif shut or named(DOTENV, name) or is_ignored(layers, path, is_folder):
                            aside = found.ignored
                    if aside is not None and not (is_folder and path in self._tracked_folders):
                        aside.append(path)
                    elif is_folder and path.count("/") >= _DEEPEST:
                        found.unreadable.append(path)
                    elif is_folder:
                        pending.append((path, layers, aside is not None))
                    elif entry.is_file(follow_symlinks=False) or entry.is_symlink():
                        status = found.files[path] = entry.stat(follow_symlinks=False)
                        found.size += status.st_size
                except OSError as error:
                    note_unreadable(found, path, error)
            if found.size > self._max_size or len(found.files) + len(found.folders) > self._max_files:
                raise TooLargeError(self._describe(found))
        return found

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
