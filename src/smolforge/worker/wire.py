"""What passes between the server, a worker and a job's process. Queued jobs outlive an upgrade: only add fields."""

from collections.abc import Iterator
from typing import IO

import msgspec

from smolforge.events import Memory, Progress, Record, Settings, TextStreamed
from smolforge.store.rows import Row

_LENGTH = 4  # bytes in front of each frame


class Order(Record, frozen=True):
    """One job: the start of a run, or its next round."""

    run: str
    dir: str
    request: str
    settings: Settings
    at: int = 0  # events in the run's log before this job; 0: the job starts the run
    feedback: str = ""
    apply: bool = False
    plan: str | None = None
    plan_first: bool = False
    notices: tuple[str, ...] = ()


class Parcel(Record, frozen=True):
    """A stretch of a run with all that it refers to. A job's first comes from the server, the rest from workers."""

    rows: tuple[Row, ...] = ()
    pack: bytes = b""
    plans: dict[str, tuple[str | None, str | None]] = msgspec.field(default_factory=dict)  # each before and after
    ahead: tuple[int, str] | None = None  # the copy's state when the log had this many events
    live: tuple[TextStreamed | Progress, ...] = ()  # what was shown after these events
    mark: int = 0  # for a job that works in the server's own store: the id of the event that `live` follows
    outcome: str | None = None  # in a process's last only: why the job failed, or empty
    workspace: bytes = b""  # in the first only, as are the memories
    memories: tuple[Memory, ...] = ()


class Letter(Record, frozen=True):
    """The user's word to a run at work."""

    text: str
    answers: int = 0  # the number of the run's question that it answers; 0: it is a message


class Charge(Record, frozen=True):
    """The first thing that a job's process is told. Its parcels and then its letters follow."""

    order: Order
    state: str = ""  # a folder of its own to rebuild the run in; empty: it works in the server's store
    parcels: int = 0


def frame(value: Record | bytes) -> bytes:
    data = value if isinstance(value, bytes) else msgspec.msgpack.encode(value)
    return len(data).to_bytes(_LENGTH) + data


def frames(stream: IO[bytes]) -> Iterator[bytes]:
    """Up to the end of the stream, or to a frame that a kill cut short."""
    while len(head := stream.read(_LENGTH)) == _LENGTH:
        data = stream.read(length := int.from_bytes(head))
        if len(data) < length:
            return
        yield data
