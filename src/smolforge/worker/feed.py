"""Tells listeners what happens in the server's store, in the order of the log, whichever process wrote it."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from smolforge.events import Event
from smolforge.store import Store
from smolforge.store.rows import Rows
from smolforge.worker.states import KINDS
from smolforge.worker.status import Live, Logged, News, Status, UnknownRunError
from smolforge.worker.ticking import Ticker, log

POLL_SECONDS = 0.05
PATIENCE = 0.1  # seconds that an event waits for the streamed text before it
_AT_ONCE, _REMEMBERED = 1000, 10_000


@dataclass
class _Gate:
    """A job stores its events itself and sends its streamed text through a pipe, so either could overtake the other."""

    mark: int = 0  # all text before this event has arrived
    told: int = 0  # the run's latest event that listeners have


class Feed:
    def __init__(self, store: Store, status: Callable[[str], Status]) -> None:
        self._store, self._rows, self._status = store, Rows(store), status
        self._lock = threading.Lock()
        self._listeners: tuple[Callable[[News], None], ...] = ()
        self._marks: list[tuple[str, int | None, tuple[Event, ...]]] = []
        self._touched: set[str] = set()
        # The rest belongs to the thread.
        self._cursor = self._rows.last()
        self._gates: dict[str, _Gate] = {}
        self._live: list[tuple[int, Live]] = []
        self._stale: set[str] = set()
        self._statuses: dict[str, Status] = {}
        self.ticker = Ticker("feed", POLL_SECONDS, self._pump)

    def subscribe(self, listener: Callable[[News], None]) -> Callable[[], None]:
        def unsubscribe() -> None:
            with self._lock:
                self._listeners = tuple(each for each in self._listeners if each is not listener)

        with self._lock:
            self._listeners += (listener,)
        return unsubscribe

    def mark(self, run: str, id: int | None, live: tuple[Event, ...] = ()) -> None:
        """This was streamed after that event, and later events wait for the next mark. None: no more will come."""
        with self._lock:
            self._marks.append((run, id, live))
        self.ticker.wake()

    def touch(self, run: str) -> None:
        """The run's status may have changed."""
        with self._lock:
            self._touched.add(run)
        self.ticker.wake()

    def _pump(self) -> None:
        newest = self._rows.last()
        rows = self._rows.after(self._cursor, limit=_AT_ONCE) if newest > self._cursor else []
        self._cursor = min(self._cursor, newest)  # ids are used again after the latest run is deleted
        with self._lock:
            marks, self._marks, touched, self._touched = self._marks, [], self._touched, set()
        self._stale |= touched
        for run, id, live in marks:
            if id is None:
                self._gates.pop(run, None)
            elif (gate := self._gates.setdefault(run, _Gate())).told <= id:  # or else the whole reply is out already
                gate.mark = id
                self._live += [(id, Live(run, event)) for event in live]
        self._stream()
        for row in rows:
            if held := self._gates.get(row.log):
                if row.id > held.mark and 0 <= time.time() - row.time < PATIENCE:
                    break
                held.told = row.id
            self._cursor = row.id  # first, so that one event of a newer smolforge's does not stop the rest
            event = self._store.decode(row.type, row.body)
            self._tell(Logged(row.log, row.id, row.time, event))
            self._stream()
            if isinstance(event, KINDS):
                self._stale.add(row.log)
        if len(rows) == _AT_ONCE:
            self.ticker.wake()
        for run in list(self._stale):
            self._restate(run)

    def _stream(self) -> None:
        if self._live:
            due = [live for id, live in self._live if id <= self._cursor]
            self._live = [(id, live) for id, live in self._live if id > self._cursor]
            for live in due:
                self._tell(live)

    def _restate(self, run: str) -> None:
        try:
            status = self._status(run)
        except UnknownRunError:  # it was deleted
            self._stale.discard(run)
            return
        if status.state not in ("queued", "running") and self._rows.last(run) > self._cursor:
            return  # the events that led to it come first
        self._stale.discard(run)
        if self._statuses.pop(run, None) != status:
            self._tell(status)
        self._statuses[run] = status
        if len(self._statuses) > _REMEMBERED:
            del self._statuses[next(iter(self._statuses))]

    def _tell(self, news: News) -> None:
        for listener in self._listeners:
            try:
                listener(news)
            except Exception:
                log.exception("A listener failed.")
