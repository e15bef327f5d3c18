"""Refuses a worker's events unless they are the work that it was given."""

import math
import re
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from smolforge import events as kinds
from smolforge.events import Continued, Event, RunStarted, Settings
from smolforge.seams import SmolforgeError, StoreError
from smolforge.store import Store
from smolforge.store.rows import Row
from smolforge.worker.parcels import decoded
from smolforge.worker.wire import Order

_DECISIONS = (kinds.Applied, kinds.Undone, kinds.Discarded, kinds.Rebased, kinds.Rewound, kinds.SelectionVerified)


def vetted(store: Store, rows: Sequence[Row], order: Order, base: str, *, is_started: bool) -> list[Event]:
    try:
        events = decoded(store, rows)
    except (StoreError, msgspec.DecodeError):
        raise SmolforgeError("An event cannot be read. Give the server and its workers the same version.") from None
    for row, event in zip(rows, events, strict=True):
        if not re.fullmatch(rf"{order.run}(/[0-9]{{1,4}})?", row.log) or not math.isfinite(row.time):
            raise SmolforgeError("An event belongs to another run, or has no time.")
        if isinstance(event, _DECISIONS):
            raise SmolforgeError(f"{row.type} is the user's decision, not a worker's.")
        if isinstance(event, RunStarted) == is_started:
            raise SmolforgeError("The run does not start exactly once.")
        if isinstance(event, RunStarted):
            is_started, found = True, (row.log, event.run, event.dir, event.request, event.base)
            if found != (order.run, order.run, order.dir, order.request, base):
                raise SmolforgeError("The run has another project or request.")
        if isinstance(event, RunStarted | Continued) and not _follows(event.settings, order.settings):
            raise SmolforgeError("The run has other settings than it was given.")
    return events


def _follows(used: Settings, given: Settings) -> bool:
    """They would hold when the run is taken up here. A worker may only fill in defaults, and hide more."""
    defaults = {name: getattr(given, name) or getattr(used, name) for name in ("model", "strategy", "tool_calls")}
    return set(given.hide) <= set(used.hide) and used == replace(given, hide=used.hide, **defaults)
