"""The event log: one append-only SQLite table."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from smolforge.events import Event, Progress, TextStreamed
from smolforge.seams import DamagedRunError, Emit
from smolforge.store import trouble

FORMAT = 1

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    id INTEGER PRIMARY KEY, run TEXT NOT NULL, time REAL NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS events_by_run ON events (run, id);
CREATE INDEX IF NOT EXISTS run_starts ON events (id) WHERE type = 'RunStarted';
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_FAMILY = "run = :run OR (run > :run || '/' AND run < :run || '0')"  # RUN and RUN/N, in a form that uses the index
_KINDS = {kind.__name__: kind for kind in Event.__subclasses__()}


class Store:
    """On a disk that is full or read-only it opens all the same, and only writing to it fails."""

    _db: sqlite3.Connection

    def __init__(self, home: Path) -> None:
        self._path = home / "events.db"
        self._lock = threading.Lock()
        self._is_writable = True
        with self._errors():
            if is_new := not self._path.exists():
                home.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.touch(mode=0o600)  # it holds the user's code
            address = self._path.absolute().as_uri()
            try:
                self._open(address)
            except sqlite3.OperationalError as error:
                if is_new or not trouble.bars_only_writing(error):
                    raise
                # A reader too must write the index of the WAL, unless it keeps that in memory or there is no WAL.
                wal = Path(f"{self._path.resolve()}-wal")
                way = "readonly_shm=1" if wal.exists() and wal.stat().st_size else "immutable=1"
                self._is_writable = False
                self._open(f"{address}?mode=ro&{way}")

    def append(self, run: str, *events: Event) -> None:
        """Store all of them or none."""
        rows = [(run, time.time(), type(event).__name__, msgspec.json.encode(event).decode()) for event in events]
        with self._errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.executemany("INSERT INTO events (run, time, type, body) VALUES (?, ?, ?, ?)", rows)

    def read(self, run: str, *kinds: type[Event]) -> list[Event]:
        """A run's events in order: all of them, or those of the kinds given."""
        only = f"AND type IN ({', '.join('?' * len(kinds))})" if kinds else ""
        query = f"SELECT type, CAST(body AS BLOB) FROM events WHERE run = ? {only} ORDER BY id"
        with self._errors():
            rows = self._db.execute(query, (run, *(kind.__name__ for kind in kinds))).fetchall()
            return [self.decode(kind, body, run) for kind, body in rows]

    def trace(self, run: str) -> list[tuple[str, float, Event]]:
        """The events of a run and of its attempts as they happened, each after the name of its log and its time."""
        query = f"SELECT run, time, type, CAST(body AS BLOB) FROM events WHERE {_FAMILY} ORDER BY id"
        with self._errors():
            rows = self._db.execute(query, {"run": run})
            return [(log, when, self.decode(kind, body, run)) for log, when, kind, body in rows.fetchall()]

    def updated(self, run: str) -> float | None:
        """The time of a run's latest event, if it has any."""
        query = "SELECT time FROM events WHERE run = ? ORDER BY id DESC LIMIT 1"
        with self._errors():
            return next((when for (when,) in self._db.execute(query, (run,)).fetchall()), None)

    def runs(self) -> list[tuple[str, float, str]]:
        """The id, start time and project folder of every run, newest first. A folder that cannot be read is empty."""
        folder = "coalesce(CASE WHEN json_valid(body) THEN json_extract(body, '$.dir') END, '')"
        query = f"SELECT run, time, {folder} FROM events WHERE type = 'RunStarted' ORDER BY id DESC"
        with self._errors():
            return self._db.execute(query).fetchall()

    def remove(self, run: str) -> None:
        """Delete a run with its attempts."""
        with self._errors():
            self._db.execute(f"DELETE FROM events WHERE {_FAMILY}", {"run": run})

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sqlite3.Connection]:
        """For the tables beside the log. Other processes see all of it or none. It cannot be nested."""
        with self._errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield self._db

    def copy_if_unwritable(self) -> None:
        """Go on in a temporary copy if the store cannot be written. For an index, which can be made again."""
        if not self._is_writable or trouble.is_read_only(self._path) or trouble.is_full(self._path):
            with self._errors(), closing(self._db) as stored:
                self._db = _connect("")
                stored.backup(self._db)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _open(self, address: str) -> None:
        self._db = _connect(address)
        try:
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise trouble.too_new(self._path)
            if found < FORMAT:
                self._create()
            self._db.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            self._db.close()
            raise

    def _create(self) -> None:
        # Switching to WAL does not wait for other processes as every other statement does.
        for tries_left in reversed(range(100)):
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not tries_left:
                    raise
                time.sleep(0.05)
        self._db.executescript(_SCHEMA)

    def decode(self, kind: str, body: str | bytes, run: str = "") -> Event:
        try:
            return msgspec.json.decode(body, type=_KINDS[kind])
        except (KeyError, ValueError, msgspec.DecodeError) as error:
            cause = "is damaged" if kind in _KINDS else "was written by a newer smolforge"
            raise DamagedRunError(
                f"{f'Run {run}' if run else 'A run'} cannot be read: one of its events in {self._path} {cause}. "
                "Other runs are not affected. `smolforge doctor` says what to do."
            ) from error

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            raise trouble.explained(self._path, error) from error


def _connect(address: str) -> sqlite3.Connection:
    return sqlite3.connect(address, timeout=30, isolation_level=None, check_same_thread=False, uri=True)


def has_table(db: sqlite3.Connection, name: str) -> bool:
    """Tables beside the log are made by the first write to them, so that reading takes no write lock."""
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall())


class RunLog:
    """One run's events, in memory and in the store."""

    def __init__(self, store: Store, run: str, show: Emit) -> None:
        self.run = run
        self.events = store.read(run)
        self._store = store
        self.show = show

    def emit(self, event: Event) -> None:
        if not isinstance(event, TextStreamed | Progress):
            self._store.append(self.run, event)
            self.events.append(event)
        self.show(event)

    def emit_all(self, *events: Event) -> None:
        """Events that a kill must not part."""
        self._store.append(self.run, *events)
        self.events += events
        for event in events:
            self.show(event)

    def branch(self, number: int, shared: Sequence[Event]) -> "RunLog":
        """A log that goes on from these events. Its own are stored under RUN/NUMBER, and are not shown."""
        branch = RunLog(self._store, f"{self.run}/{number}", lambda event: None)
        branch.events[:0] = shared
        return branch

    def adopt(self, events: Iterable[Event], then: Event) -> None:
        """Take over a branch's events, all or none. Only the event that follows them is news."""
        adopted = [*events, then]
        self._store.append(self.run, *adopted)
        self.events += adopted
        self.show(then)
