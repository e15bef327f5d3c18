"""What the server itself must not forget when it is killed."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakValueDictionary

import msgspec

from smolforge.seams import StoreError
from smolforge.worker import KeyReusedError, StateError

KEY_SECONDS = 7 * 24 * 3600

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS keys (key TEXT PRIMARY KEY, time REAL NOT NULL, digest TEXT NOT NULL, answer BLOB);
CREATE INDEX IF NOT EXISTS keys_by_time ON keys (time);
CREATE TABLE IF NOT EXISTS announced (run TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS deliveries (
    number INTEGER PRIMARY KEY, receiver TEXT NOT NULL, run TEXT NOT NULL, id TEXT NOT NULL, body BLOB NOT NULL,
    tries INTEGER NOT NULL, due REAL NOT NULL
);
CREATE TABLE IF NOT EXISTS tasks (id TEXT PRIMARY KEY, dir TEXT NOT NULL, body BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS steps (id TEXT PRIMARY KEY, task TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS steps_by_task ON steps (task);
"""


class Ledger:
    def __init__(self, home: Path) -> None:
        self._path, self._lock = home / "server.db", threading.Lock()
        self._turns: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        with self._errors():
            self._path.touch(mode=0o600)
            self._db = sqlite3.connect(self._path, timeout=30, check_same_thread=False)
            self._db.executescript(_SCHEMA)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._errors(), self._lock, self._db:
            yield self._db

    @contextmanager
    def turn(self, subject: str, patience: float = 30) -> Iterator[None]:
        """One request at a time acts on a subject."""
        with self._lock:
            lock = self._turns.setdefault(subject, threading.Lock())
        if not lock.acquire(timeout=patience):
            raise StateError(f"Another request is still working on {subject}. Try again when it has finished.")
        try:
            yield
        finally:
            lock.release()

    def once(self, key: str | None, request: object, work: Callable[[], object]) -> msgspec.Raw:
        """The first answer to this key, as JSON. After a kill halfway `work` runs again, and must bear that."""
        if key is None:
            return msgspec.Raw(msgspec.json.encode(work()))
        digest = hashlib.sha256(msgspec.json.encode(_given(msgspec.to_builtins(request)), order="sorted")).hexdigest()
        with self.turn(f"the Idempotency-Key {key}"):
            with self.transaction() as db:
                db.execute("DELETE FROM keys WHERE time < ?", (time.time() - KEY_SECONDS,))
                is_new = db.execute(
                    "INSERT OR IGNORE INTO keys VALUES (?, ?, ?, NULL)", (key, time.time(), digest)
                ).rowcount
                known, answer = db.execute("SELECT digest, answer FROM keys WHERE key = ?", (key,)).fetchone()
            if known != digest:
                raise KeyReusedError("This Idempotency-Key was used for a different request. Make a new key.")
            if answer is None:
                try:
                    answer = msgspec.json.encode(work())
                except Exception:
                    if is_new:  # a refused request may be mended and sent again
                        with self.transaction() as db:
                            db.execute("DELETE FROM keys WHERE key = ?", (key,))
                    raise
                with self.transaction() as db:
                    db.execute("UPDATE keys SET answer = ? WHERE key = ?", (answer, key))
            return msgspec.Raw(answer)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"Cannot use {self._path}: {error}. Check its permissions and the free space.") from error


def _given(value: object) -> object:
    """Without nulls, so that a request is still the same one when a later release has more options."""
    if isinstance(value, dict):
        return {name: _given(item) for name, item in value.items() if item is not None}
    return [*map(_given, value)] if isinstance(value, list | tuple) else value
