"""Sends what a job's process does to its worker, in order, from a thread that no interrupt reaches."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from queue import SimpleQueue
from typing import IO

from smolforge.events import Event, Progress, TextStreamed, ToolFinished
from smolforge.runs import OpenRun
from smolforge.seams import SmolforgeError
from smolforge.store import Store
from smolforge.store.plans import Plans
from smolforge.store.rows import Rows
from smolforge.worker import parcels
from smolforge.worker.wire import Parcel, frame

PAUSE = 0.05  # seconds between parcels that go through the database, so that streamed text is sent in pieces


@dataclass(frozen=True)
class _Mark:
    """The log is whole up to this event."""

    id: int
    ahead: tuple[int, str] | None = None


class Shipper:
    """Sends only marks and streamed text, which is all that a server needs of a job in its own store."""

    def __init__(self, output: IO[bytes]) -> None:
        self._output = output
        self._items: SimpleQueue[_Mark | TextStreamed | Progress | str] = SimpleQueue()
        self._last: Callable[[], int] = lambda: 0
        self._cargo: _Cargo | None = None
        self._thread = threading.Thread(target=self._ship, daemon=True)
        self._thread.start()

    def follow(self, store: Store, run: str) -> None:
        self._last = lambda: Rows(store).last(run)
        self._items.put(_Mark(self._last()))

    def carry(self, run: OpenRun) -> None:
        """From here on, send the run's events, snapshots and plans as well."""
        self._cargo, self._last = _Cargo(run), Rows(run.store).last

    def show(self, event: Event) -> None:
        if isinstance(event, TextStreamed | Progress):
            if self._cargo and isinstance(event, Progress):  # attempts show nothing else of their events
                self._items.put(_Mark(self._last()))
            self._items.put(event)
        elif self._cargo and isinstance(event, ToolFinished):
            # The log has a snapshot only after a reply's last call. Whoever takes over needs this call's effect too.
            run = self._cargo.run
            self._items.put(_Mark(self._last(), (len(run.log.events), run.workspace.snapshot())))
        else:
            self._items.put(_Mark(self._last()))

    def finish(self, outcome: str) -> None:
        if self._thread.is_alive():
            self._items.put(_Mark(self._last()))
            self._items.put(outcome)
            self._thread.join()

    def _ship(self) -> None:
        mark = _Mark(0)
        live: list[TextStreamed | Progress] = []
        try:
            while not isinstance(item := self._items.get(), str):
                if isinstance(item, _Mark):
                    if live:
                        self._send(mark, live)
                    mark = _Mark(item.id, item.ahead or mark.ahead)
                else:
                    live.append(item)
                if self._items.empty():
                    self._send(mark, live)
                    time.sleep(PAUSE if self._cargo else 0)
            self._send(mark, live)
            self._write(Parcel(outcome=item))
        except SmolforgeError as error:  # work that cannot be sent back is not worth going on with
            self._write(Parcel(outcome=str(error)))
            os._exit(1)
        except BrokenPipeError:
            os._exit(1)

    def _send(self, mark: _Mark, live: list[TextStreamed | Progress]) -> None:
        shown, live[:] = tuple(live), []
        parcel = self._cargo.load(mark, shown) if self._cargo else Parcel(live=shown, mark=mark.id)
        if parcel.rows or parcel.plans or parcel.live or parcel.mark:
            self._write(parcel)

    def _write(self, parcel: Parcel) -> None:
        self._output.write(frame(parcel))
        self._output.flush()


class _Cargo:
    """What the database has of a run, and what it lacks."""

    def __init__(self, run: OpenRun) -> None:
        self.run, self._rows, self._plans = run, Rows(run.store), Plans(run.store, str(run.workspace.root))
        self._sent, self._bodies = self._rows.last(), self._plans.bodies()
        self._trees = dict.fromkeys([run.workspace.base, *parcels.trees_in(run.log.events)])

    def load(self, mark: _Mark, live: tuple[TextStreamed | Progress, ...]) -> Parcel:
        if not (rows := self._rows.family(self.run.log.run, self._sent, mark.id)):
            return Parcel(live=live)
        named = parcels.trees_in(parcels.decoded(self.run.store, rows), mark.ahead)
        trees, known = [tree for tree in named if tree not in self._trees], list(self._trees)
        pack = self.run.workspace.pack(trees, [known[0], known[-1]])
        old, new = self._bodies, self._plans.bodies()
        plans = {name: (old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)}
        self._sent, self._bodies = rows[-1].id, new
        self._trees.update(dict.fromkeys(trees))
        return Parcel(tuple(rows), pack, plans, mark.ahead, live)
