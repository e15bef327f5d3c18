"""Moves files between folders and snapshots."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from smolforge.seams import SmolforgeError
from smolforge.workspace import history
from smolforge.workspace.folder import READ, WRITE, Folder, mode_of
from smolforge.workspace.layout import Layout
from smolforge.workspace.paths import folders_of, parents
from smolforge.workspace.scan import MEGABYTE, Look, Scan, Scanner, Stamp, TooLargeError, note_unreadable, stamp_of
from smolforge.workspace.snapshots import FILE, LINK, Entry, Listing, Snapshots, Writer, blob_id, difference
from smolforge.workspace.stamps import last_seen

if TYPE_CHECKING:
    from smolforge.workspace.watch import Watch

WATCHED_FROM = 1000  # files; fewer are checked sooner than a watch could be set up
STREAMED = 8 * MEGABYTE  # a larger file is never held in memory whole
_ROUNDS = 10  # of a restore: each .gitignore that it puts back may bring more files to light


def take(source: Folder, scan: Scan, path: str, writer: Writer, known: Entry | None) -> Entry | None:
    """Store a scanned file unless it is `known`. None if it can no longer be read."""
    status = scan.files[path]
    mode = mode_of(status) or FILE
    try:
        opened = source.read(path, mode) if mode == LINK else source.reader(path)
    except OSError as error:
        note_unreadable(scan, path, error)
        return None
    if isinstance(opened, bytes):
        data = opened
    else:
        with opened:
            size = os.fstat(opened.fileno()).st_size
            if size > STREAMED:
                size = min(size, max(status.st_size, STREAMED))  # the size limit has seen no more than this
                return Entry(mode, writer.add_stream(size, _chunks(opened, size)))
            data = opened.read(size)
    return Entry(mode, known.blob if known and known.blob == blob_id(data) else writer.add(data))


def _chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    while size:
        # Git has been told the size. A file that shrinks meanwhile is padded, and read again by the next snapshot.
        chunk = file.read(min(size, MEGABYTE)) or bytes(min(size, MEGABYTE))
        size -= len(chunk)
        yield chunk


def furnish(folder: Folder, layout: Layout, state: Path) -> None:
    """Add what no snapshot holds: the throw-away .git, empty folders and mount points."""
    if not folder.status(".git"):
        history.install(state / "template", folder)
    for path, is_folder in (dict.fromkeys(layout.empty_folders, True) | layout.mount_points).items():
        if not folder.status(path) and not folder.obstacle(path):
            if is_folder:
                folder.descriptor(path, make=True)
            else:
                folder.create(path, FILE, b"")


class WorkingCopy:
    """The folder that commands change. It remembers how each file looked, so that only changed ones are read."""

    def __init__(self, state: Path, layout: Layout, snapshots: Snapshots, name: str = "copy") -> None:
        self.path = state / name
        self._state, self._layout, self._snapshots = state, layout, snapshots
        self._tree = layout.base
        self._stamps: dict[str, Stamp] = {}
        self._looks: dict[str, Look] = {}  # between them they hold every file of the tree, unless there are none
        self._looked_at = 0
        self._pinned: list[str] = []
        self._scanner: Scanner | None = None
        self._watch: Watch | None = None

    def fill(self) -> None:
        """Write the base into a copy that has none of it yet."""
        with Folder(self.path) as folder:
            for path, entry in self._snapshots.listing(self._tree).items():
                folder.create(path, entry.mode, self._snapshots.read(entry.blob))
        self.assume_base()

    def assume_base(self) -> None:
        """Record the files of a copy that has just been made and that nothing else has touched."""
        now = self._now()
        with Folder(self.path) as folder:
            scan = self._scan(folder)
        self._remember(scan, now, is_whole=scan.files.keys() == self._snapshots.listing(self._tree).keys())

    def snapshot(self) -> str:
        return self._snapshot()

    def glance(self) -> str:
        """A snapshot that may lack what a `Watch` misses, until the next real one."""
        if len(self._snapshots.listing(self._tree)) < WATCHED_FROM or not self.path.is_dir():
            return self._snapshot()
        from smolforge.workspace.watch import Watch

        watch, self._watch = self._watch or Watch(), None  # one that is cut off may have lost events
        with Folder(self.path, READ) as folder:
            quiet = watch.quiet(folder, self._looks)
        tree = self._snapshot(quiet)
        watch.looked()
        self._watch = watch
        return tree

    def unwatch(self) -> None:
        self._watch = None

    def _snapshot(self, quiet: Collection[str] = ()) -> str:
        if not self.path.is_dir():
            raise SmolforgeError(f"The run's copy of the project, {self.path}, is gone. Resume the run to remake it.")
        now = self._now()
        last = self._snapshots.listing(self._tree)
        with Folder(self.path, READ) as folder, Writer(self._snapshots) as writer:
            scan = self._scan(folder, quiet)
            edits: dict[str, Entry | None] = dict.fromkeys(self._vanished(scan, last))
            for path, status in scan.files.items():
                known = last.get(path)
                is_same = known and self._stamps.get(path) == stamp_of(status)
                if not is_same and (entry := take(folder, scan, path, writer, known)) != known:
                    edits[path] = entry
            is_whole = not scan.unreadable and all(edits.get(path, path in last) for path in scan.files)
            if forbidden := set(scan.unreadable):  # not known to have changed, let alone to be deleted
                edits = {p: entry for p, entry in edits.items() if entry or forbidden.isdisjoint((p, *parents(p)))}
            self._tree = writer.edited(self._tree, edits)
        for path in edits:
            self._stamps.pop(path, None)
        self._remember(scan, now, is_whole=is_whole)
        return self._tree

    def restore(self, tree: str) -> None:
        wanted = self._wanted(tree)
        self.path.mkdir(parents=True, exist_ok=True)
        self.unwatch()
        self._pinned, self._scanner = [], None  # the user's folder may have gained files
        for attempt in range(_ROUNDS):
            with Folder(self.path, WRITE) as folder:
                present = self._present(folder, wanted)
                edits = difference(present, wanted)
                for path, entry in edits.items():
                    self._put(folder, path, entry)
                self._furnish(folder)
            if not edits:
                return
            if attempt:  # written before and still not seen, so the rules ignore them
                self._pin([*self._pinned, *(path for path in wanted if path not in present)])
        raise SmolforgeError("A command keeps changing the project's files, so they cannot be restored. Stop it first.")

    def _wanted(self, tree: str) -> Listing:
        return self._placeable(self._snapshots.listing(tree))

    def _placeable(self, listing: Listing) -> Listing:
        if not (hidden := {*self._layout.private, *self._layout.mount_points}):
            return listing
        covered = {folder for folder in folders_of(listing) if not hidden.isdisjoint((folder, *parents(folder)))}
        return {
            path: entry
            for path, entry in listing.items()
            if path not in hidden and path.rpartition("/")[0] not in covered
        }

    def _furnish(self, folder: Folder) -> None:
        furnish(folder, self._layout, self._state)

    def _present(self, folder: Folder, wanted: Listing) -> dict[str, Entry]:
        """What is in the copy, without storing or even reading what is about to be removed."""
        last = self._snapshots.listing(self._tree)
        stale = Entry(FILE, "")
        present = {}
        for path, status in self._make_scanner(max_mb=1 << 40).scan(folder).files.items():
            present[path] = stale
            if path in last and self._stamps.get(path) == stamp_of(status):
                present[path] = last[path]
            elif path in wanted and status.st_size <= 2 * self._layout.max_mb * MEGABYTE:
                mode = mode_of(status) or FILE
                with suppress(OSError):
                    present[path] = Entry(mode, blob_id(folder.read(path, mode)))
        return present

    def _put(self, folder: Folder, path: str, entry: Entry | None) -> None:
        folder.remove(path)
        if path.endswith(".py"):  # Python would trust bytecode from a source of the same size and second
            folder.remove(os.path.join(os.path.dirname(path), "__pycache__"))
        if entry:
            if obstacle := folder.obstacle(path):
                folder.unlink(obstacle)
            with suppress(FileExistsError):  # a running command was quicker; the next round sees to it
                folder.create(path, entry.mode, self._snapshots.read(entry.blob))
        else:
            all(map(folder.remove_if_empty, parents(path)))

    def _pin(self, paths: list[str]) -> None:
        if paths != self._pinned:
            self._pinned, self._scanner = paths, None

    def _make_scanner(self, max_mb: int) -> Scanner:
        scanner = Scanner(self._layout.outer_ignores, [*self._layout.private, *self._layout.mount_points], max_mb)
        scanner.track(self._snapshots.listing(self._layout.base))
        if (seen := last_seen(self._state, self._layout)) != self._layout.base:
            scanner.track(self._snapshots.listing(seen))
        scanner.track(self._pinned)
        return scanner

    def _scan(self, folder: Folder, quiet: Collection[str] = ()) -> Scan:
        if self._scanner is None:  # other files may count now
            self._scanner, self._looks = self._make_scanner(2 * self._layout.max_mb), {}
        # What changed in the tick in which it was read could change again and look the same.
        known = {here: look for here, look in self._looks.items() if look.newest < self._looked_at}
        try:
            return self._scanner.scan(folder, known=known, quiet=quiet)
        except TooLargeError as error:
            raise SmolforgeError(
                f"The project has grown too large to record: {error}. Delete what is not needed or add it to "
                ".gitignore, or run again with a higher --max-project-mb."
            ) from None

    def _now(self) -> int:
        """The time by the file system's own clock, which is coarse."""
        clock = self._state / "clock"
        clock.touch()
        return clock.stat().st_ctime_ns

    def _vanished(self, scan: Scan, last: Listing) -> list[str]:
        """The files of the last snapshot that are in neither a folder that was listed nor one that is as it was."""
        if not self._looks:
            return [path for path in last if path not in scan.files]
        changed = ((here, look) for here, look in self._looks.items() if scan.looks.get(here) is not look)
        paths = (f"{here}/{name}" if here else name for here, look in changed for name in look.stamps)
        return [path for path in paths if path in last and path not in scan.files]

    def _remember(self, scan: Scan, now: int, *, is_whole: bool) -> None:
        """`is_whole`: the tree has just the files that the scan met. If not, the next one lists every folder."""
        self._looks, self._looked_at = scan.looks if is_whole else {}, now
        for path, status in scan.files.items():
            if status.st_ctime_ns < now:
                self._stamps[path] = stamp_of(status)
            else:
                self._stamps.pop(path, None)
