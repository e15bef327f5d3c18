"""How a run stands, as a function of its log and of its latest job."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from smolforge import runs
from smolforge.events import (
    Answered,
    Applied,
    Asked,
    Continued,
    Discarded,
    Event,
    PlanAdopted,
    PlanAsked,
    PlanClosed,
    PlanProposed,
    Rebased,
    RunEnded,
    RunStarted,
    Told,
    Undone,
    applied_trees,
    base_of,
    every,
    last,
    mode_of,
    planning_of,
    start_of,
)
from smolforge.worker.status import State, Status

if TYPE_CHECKING:
    from smolforge.worker.jobs import Job

# The events that a status depends on.
KINDS = (
    *(RunStarted, Continued, Asked, Answered, RunEnded, Rebased, Applied, Undone, Discarded),
    *(PlanAsked, PlanProposed, PlanAdopted, PlanClosed),
)


def status_of(run: str, created: float, events: Sequence[Event], job: "Job | None") -> Status:
    """`job` is None unless it is open or is the last thing that happened to the run."""
    origin = job.order if job else start_of(events)
    known = (origin.request, origin.dir, created, bool(events))
    is_applied, is_discarded = bool(applied_trees(events)), bool(last(events, Discarded))
    if job and not job.closed:
        asked = None if job.cancelled or job.answered == len(every(events, Asked)) else open_question(events)
        state: State = "waiting_for_answer" if asked else "running" if job.worker or job.finished else "queued"
        return Status(run, state, *known, question=asked, worker=job.worker, applied=is_applied)
    ended = last(events, RunEnded, after=(Continued,))
    if is_discarded:
        state = "succeeded" if is_applied else "canceled"  # a part was applied, and the rest discarded
    elif job and job.cancelled:
        state = "canceled"
    elif job and job.failed:
        state = "failed"
    elif ended:
        state = _after(events, ended)
    else:
        state = "running" if runs.is_held(run) else "failed"
    error, verdict = job.error if job else "", ended.judgement.verdict if ended else None
    if state == "failed" and not (ended or error):
        error = "The run was cut off before its verdict. Resume it to go on."
    return Status(run, state, *known, error, verdict=verdict, applied=is_applied, discarded=is_discarded)


def open_question(events: Sequence[Event]) -> Asked | None:
    return last(events, Asked, after=(Answered, Continued, RunEnded))


def delivered(events: Sequence[Event]) -> int:
    """How many of the user's messages the model was given in mid-run."""
    return sum(event.by_user for event in every(events, Told))


def _after(events: Sequence[Event], ended: RunEnded) -> State:
    if applied_trees(events)[-1:] == [ended.tree]:
        return "succeeded"
    if ended.stopped in ("cancelled", "provider"):
        return "canceled" if ended.stopped == "cancelled" else "failed"
    if isinstance(planning_of(events), PlanProposed):
        return "waiting_for_review"
    if ended.tree == base_of(events) and ended.stopped != "done":
        return "failed"
    if ended.tree == base_of(events) and mode_of(events) != "task":
        return "succeeded"
    return "failed" if ended.judgement.verdict == "failed" else "waiting_for_review"
