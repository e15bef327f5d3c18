"""How the user's files looked when they were last read, so that only changed ones are read again."""

import json
import os
import time
from pathlib import Path

from msgspec import Struct, field, structs

from smolforge.workspace.layout import Layout, save_json
from smolforge.workspace.scan import Scan

_FILE = "folder.json"
# A file written twice in one tick of its file system's clock may look the same. The coarsest tick is two seconds.
SETTLED_NS = 3 * 10**9


class Stamps(Struct, frozen=True):
    tree: str
    files: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, state: Path, layout: Layout) -> "Stamps":
        try:
            return cls(**json.loads((state / _FILE).read_bytes()))
        except (OSError, ValueError, TypeError):
            return cls(layout.base)

    @classmethod
    def of(cls, tree: str, scan: Scan, began: int) -> "Stamps":
        """`began` is the `now` from before the scan."""
        unread, settled = set(scan.unreadable), began - SETTLED_NS
        found = ((path, status) for path, status in scan.files.items() if status.st_ctime_ns < settled)
        return cls(tree, {path: _stamp(status) for path, status in found if path not in unread})

    def match(self, path: str, status: os.stat_result) -> bool:
        return self.files.get(path) == _stamp(status)

    def save(self, state: Path) -> None:
        save_json(state / _FILE, structs.asdict(self))


def now() -> int:
    return time.time_ns()


def last_seen(state: Path, layout: Layout) -> str:
    """The latest snapshot of the user's folder."""
    return Stamps.load(state, layout).tree


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ctime_ns} {status.st_mtime_ns} {status.st_size} {status.st_ino} {status.st_mode}"
