"""Keeps what was learnt about each file's content. Any failure of it only costs time."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

FILE = "outlines/cards-1.db"  # a change in what a card holds needs a new name
MAX_ROWS = 100_000  # the oldest go first
_BATCH = 500


def load(home: Path | None, keys: Sequence[str]) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    if home and keys:
        with _forgiving(home / FILE), closing(_connect(home / FILE)) as db:
            for start in range(0, len(keys), _BATCH):
                batch = keys[start : start + _BATCH]
                marks = ",".join("?" * len(batch))
                found.update(db.execute(f"SELECT key, CAST(card AS BLOB) FROM cards WHERE key IN ({marks})", batch))
    return found


def save(home: Path | None, rows: Mapping[str, bytes]) -> None:
    if home and rows:
        with _forgiving(home / FILE), closing(_connect(home / FILE)) as db, db:
            db.executemany("INSERT OR REPLACE INTO cards VALUES (?, ?)", rows.items())
            db.execute("DELETE FROM cards WHERE rowid <= (SELECT max(rowid) FROM cards) - ?", (MAX_ROWS,))


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    db = sqlite3.connect(path, timeout=1)
    try:
        db.execute("PRAGMA synchronous = OFF")
        db.execute("CREATE TABLE IF NOT EXISTS cards (key TEXT PRIMARY KEY, card BLOB NOT NULL)")
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def _forgiving(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError):  # busy, read-only or full
        pass
    except sqlite3.DatabaseError:  # damaged
        with suppress(OSError):
            path.unlink()
