"""Works out what a change does to the user's folder as it is now, without writing to it."""

import stat
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from smolforge.workspace.folder import Folder, mode_of
from smolforge.workspace.git import GitError
from smolforge.workspace.snapshots import EXECUTABLE, LINK, Entry, Snapshots, Writer, blob_id


@dataclass(frozen=True)
class Step:
    path: str
    before: Entry | None
    after: Entry | None
    permissions: int | None = None  # of the file before, if there was one

    def reversed(self) -> "Step":
        return Step(self.path, self.after, self.before, self.permissions)

    def permissions_after(self) -> int | None:
        if self.permissions is None or self.after is None:
            return None
        if (self.after.mode == EXECUTABLE) == bool(self.permissions & stat.S_IXUSR):
            return self.permissions
        if self.after.mode == EXECUTABLE:
            return self.permissions | stat.S_IXUSR | (self.permissions & 0o444) >> 2
        return self.permissions & ~0o111


class ClashError(Exception):
    """Both sides changed the same thing."""


@dataclass(frozen=True)
class Merger:
    snapshots: Snapshots
    read: Callable[[str], bytes]
    store: Callable[[bytes], str]

    def merge(self, base: Entry | None, ours: Entry | None, theirs: Entry | None, *options: str) -> Entry | None:
        if ours in (base, theirs):
            return theirs
        if base == theirs:
            return ours
        if base is None or ours is None or theirs is None or LINK in (base.mode, ours.mode, theirs.mode):
            raise ClashError
        mode = theirs.mode if ours.mode == base.mode else ours.mode
        if ours.blob in (base.blob, theirs.blob):
            return Entry(mode, theirs.blob)
        if theirs.blob == base.blob:
            return Entry(mode, ours.blob)
        with tempfile.TemporaryDirectory(dir=self.snapshots.objects.parent) as scratch:
            sides = {Path(scratch, str(number)): entry for number, entry in enumerate((ours, base, theirs))}
            for path, entry in sides.items():
                path.write_bytes(self.read(entry.blob))
            try:
                merged = self.snapshots.git.run("merge-file", "--stdout", *options, *map(str, sides))
            except GitError:  # overlapping lines, or a binary file
                raise ClashError from None
        return Entry(mode, self.store(merged))

    def settle(self, base: Entry | None, ours: Entry | None, theirs: Entry | None) -> Entry | None:
        """Merge, and let `theirs` have the lines that clash, or the whole file where there are no lines to go by."""
        try:
            return self.merge(base, ours, theirs, "--theirs")
        except ClashError:
            return theirs


def current(folder: Folder, path: str) -> Entry | None:
    status = folder.status(path)
    mode = status and mode_of(status)
    return Entry(mode, blob_id(folder.read(path, mode))) if mode else None


def plan(folder: Folder, snapshots: Snapshots, wanted: Iterable[Step]) -> tuple[list[Step], list[str]]:
    """The steps that carry out `wanted` over any later edits, and the paths where that is impossible."""
    steps: list[Step] = []
    conflicts: list[str] = []
    removed: set[str] = set()
    found: dict[str, bytes] = {}
    with Writer(snapshots) as writer:
        merger = Merger(snapshots, lambda blob: found[blob] if blob in found else snapshots.read(blob), writer.add)
        for step in sorted(wanted, key=lambda step: step.after is not None):
            status = None if _is_respelled(folder, step.path, removed) else folder.status(step.path)
            ours, permissions = None, step.permissions
            if status and (mode := mode_of(status)):
                data = folder.read(step.path, mode)
                ours, permissions = Entry(mode, blob_id(data)), None if mode == LINK else stat.S_IMODE(status.st_mode)
                found = {ours.blob: data}
            try:
                merged = merger.merge(step.before, ours, step.after)
                if merged and not ours and _is_blocked(folder, step.path, removed, occupied=status is not None):
                    raise ClashError
            except ClashError:
                conflicts.append(step.path)
                continue
            if merged != ours:
                if ours and ours != step.before:  # kept for a roll-back and for undo
                    writer.add(found[ours.blob])
                if merged is None:
                    removed.add(step.path)
                steps.append(Step(step.path, ours, merged, permissions))
    return steps, sorted(conflicts)


def _is_blocked(folder: Folder, path: str, removed: set[str], *, occupied: bool) -> bool:
    if occupied:
        return any(not is_folder and found not in removed for found, is_folder in folder.below(path))
    obstacle = folder.obstacle(path)
    return obstacle is not None and obstacle not in removed


def _is_respelled(folder: Folder, path: str, removed: set[str]) -> bool:
    """Where case is ignored, the new name of a renamed file seems to be taken by the file itself."""
    if not folder.status(path):
        return False
    above, _, name = path.rpartition("/")
    folded = path.casefold()
    return any(other.casefold() == folded for other in removed) and name not in folder.names(above)
