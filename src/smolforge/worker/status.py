"""What the queue says about a run."""

from typing import Literal

from smolforge.events import Asked, Event, Record, Verdict
from smolforge.seams import UsageError

State = Literal["queued", "running", "waiting_for_answer", "waiting_for_review", "succeeded", "failed", "canceled"]
BUSY: tuple[State, ...] = ("queued", "running", "waiting_for_answer")


class Status(Record, frozen=True):
    run: str
    state: State
    request: str
    dir: str
    created: float  # seconds since the epoch
    started: bool = True  # False: it has no events yet, and so no result
    error: str = ""  # why the latest job ended without a verdict
    question: Asked | None = None  # set while it is waiting for an answer
    worker: str = ""  # the one that has it now
    verdict: Verdict | None = None  # None while it is busy
    applied: bool = False
    discarded: bool = False


class Logged(Record, frozen=True):
    """A stored event. Ids grow over all runs, with gaps, and are the same after a restart."""

    run: str
    id: int
    time: float
    event: Event


class Live(Record, frozen=True):
    """Streamed text or progress, which is not stored."""

    run: str
    event: Event


News = Logged | Live | Status


class UnknownRunError(UsageError):
    """No run has this id."""


class StateError(UsageError):
    """The run is in no state for this."""


class KeyReusedError(UsageError):
    """An idempotency key came back with another request."""
