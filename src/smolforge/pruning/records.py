"""What gc is told, what it reports, and how it measures and removes files."""

import os
import stat
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from smolforge.events import Record
from smolforge.runs import MARKER
from smolforge.workspace.folder import delete

DAY = 86400
IN_USE, RECENT = "in use", "used recently"

Kind = Literal["run", "leftovers", "scratch", "environment", "outline", "layer"]


class Item(Record, frozen=True):
    kind: Kind
    name: str
    bytes: int
    freed: bool
    reason: str


@dataclass(frozen=True)
class Orders:
    cutoff: float  # what was last used after this time stays
    unapplied: bool
    dry_run: bool

    def free(self, kind: Kind, name: str, paths: Sequence[Path], reason: str) -> Item:
        before = size(paths)
        if self.dry_run:
            return Item(kind, name, before, True, reason)
        for path in paths:
            if path.is_symlink():
                path.unlink(missing_ok=True)
            delete(path)
        if left := [path for path in paths if os.path.lexists(path)]:
            return Item(kind, name, size(left), False, f"{left[0]} cannot be removed; check its permissions")
        return Item(kind, name, before, True, reason)

    def may_be_starting(self, folder: Path) -> bool:
        """A folder is locked just after it is made, and before anything but its marker is put in it."""
        changed, hour_ago = folder.stat().st_mtime, time.time() - 3600
        return changed > hour_ago and (changed > self.cutoff or os.listdir(folder) == [MARKER])


def size(paths: Iterable[Path]) -> int:
    """What these take up on the disk. A file with several names counts once."""
    blocks: dict[int, int] = {}
    waiting = list(map(str, paths))
    while waiting:
        with suppress(OSError):
            status = os.lstat(path := waiting.pop())
            blocks[status.st_ino] = status.st_blocks
            if stat.S_ISDIR(status.st_mode):
                waiting += [os.path.join(path, name) for name in os.listdir(path)]
    return 512 * sum(blocks.values())
