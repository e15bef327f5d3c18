"""The event log: one append-only SQLite table."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from smolforge.events import Event, Progress, TextStreamed
from smolforge.seams import Emit, StoreError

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
    def __init__(self, home: Path) -> None:
        self._path = home / "events.db"
        self._lock = threading.Lock()
        with self._errors():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)  # it holds the user's code
            self._db = sqlite3.connect(self._path, timeout=30, isolation_level=None, check_same_thread=False)
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise self._too_new()
            if found < FORMAT:
                self._create()
            self._db.execute("PRAGMA synchronous = NORMAL")

    def append(self, run: str, *events: Event) -> None:
        """Store all of them or none."""
        rows = [(run, time.time(), type(event).__name__, msgspec.json.encode(event).decode()) for event in events]
        with self._errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.executemany("INSERT INTO events (run, time, type, body) VALUES (?, ?, ?, ?)", rows)

    def read(self, run: str, *kinds: type[Event]) -> list[Event]:
        """A run's events in order: all of them, or those of the kinds given."""
        only = f"AND type IN ({', '.join('?' * len(kinds))})" if kinds else ""
        query = f"SELECT type, body FROM events WHERE run = ? {only} ORDER BY id"
        with self._errors():
            rows = self._db.execute(query, (run, *(kind.__name__ for kind in kinds))).fetchall()
            return [self.decode(kind, body) for kind, body in rows]

    def trace(self, run: str) -> list[tuple[str, float, Event]]:
        """The events of a run and of its attempts as they happened, each after the name of its log and its time."""
        query = f"SELECT run, time, type, body FROM events WHERE {_FAMILY} ORDER BY id"
        with self._errors():
            rows = self._db.execute(query, {"run": run})
            return [(log, when, self.decode(kind, body)) for log, when, kind, body in rows.fetchall()]

    def updated(self, run: str) -> float | None:
        """The time of a run's latest event, if it has any."""
        query = "SELECT time FROM events WHERE run = ? ORDER BY id DESC LIMIT 1"
        with self._errors():
            return next((when for (when,) in self._db.execute(query, (run,)).fetchall()), None)

    def runs(self) -> list[tuple[str, float, str]]:
        """The id, start time and project folder of every run, newest first."""
        query = "SELECT run, time, json_extract(body, '$.dir') FROM events WHERE type = 'RunStarted' ORDER BY id DESC"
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

    def close(self) -> None:
        with self._lock:
            self._db.close()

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

    def decode(self, kind: str, body: str) -> Event:
        if kind not in _KINDS:
            raise self._too_new()
        return msgspec.json.decode(body, type=_KINDS[kind])

    def _too_new(self) -> StoreError:
        return StoreError(f"{self._path} was written by a newer smolforge. Upgrade, or set another SMOLFORGE_HOME.")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            raise StoreError(
                f"Cannot use the store {self._path}: {error}. "
                "Check its permissions and the free space, or set SMOLFORGE_HOME to another folder."
            ) from error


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
