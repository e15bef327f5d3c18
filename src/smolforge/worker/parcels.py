"""Puts a run into parcels, and takes parcels into a store."""

from collections.abc import Sequence
from contextlib import suppress

from smolforge.events import Event, Forgotten, Remembered, Snapshot, StageStarted, last
from smolforge.seams import UsageError
from smolforge.store import Store
from smolforge.store.memory import Memories
from smolforge.store.plans import Plans
from smolforge.store.rows import Receipt, Row, Rows
from smolforge.worker.wire import Parcel
from smolforge.workspace import Workspace


def first(store: Store, workspace: Workspace, run: str) -> Parcel:
    """All that a worker needs to go on with a run, or to start it."""
    rows, project = Rows(store).family(run), str(workspace.root)
    return Parcel(
        tuple(rows),
        workspace.pack([workspace.base, *trees_in(decoded(store, rows))]),
        {name: (None, body) for name, body in Plans(store, project).bodies().items()},
        workspace=workspace.description(),
        memories=tuple(reversed(Memories(store, project).all())),
    )


def take_in(store: Store, project: str, run: str, parcel: Parcel, before: Receipt, number: int) -> Receipt:
    """Store a worker's parcel, whose pack is already taken in."""
    memories = Memories(store, project)
    for event in decoded(store, parcel.rows):  # first, since doing this twice does no harm
        if isinstance(event, Remembered):
            with suppress(UsageError):  # other runs have filled the memory meanwhile
                memories.add(event.memory.id, event.memory.text)
        elif isinstance(event, Forgotten):
            memories.forget(event.memory.id)
    return Rows(store).take_in(run, parcel.rows, project, parcel.plans, before, number)


def ahead(parcels: Sequence[Parcel], events: Sequence[Event]) -> str:
    """The last known state of a lost copy, if the log has no snapshot of it."""
    at, tree = next((parcel.ahead for parcel in reversed(parcels) if parcel.ahead), (0, ""))
    return "" if last(events[at:], Snapshot) else tree


def decoded(store: Store, rows: Sequence[Row]) -> list[Event]:
    return [store.decode(row.type, row.body) for row in rows]


def trees_in(events: Sequence[Event], ahead: tuple[int, str] | None = None) -> list[str]:
    """The snapshots that a parcel names."""
    trees: list[str] = []
    for event in events:
        trees += (getattr(event, name) for name in ("tree", "base", "reference") if hasattr(event, name))
        if isinstance(event, StageStarted) and event.stage.start_from:
            trees.append(event.stage.start_from)
    return [*trees, ahead[1]] if ahead else trees
