"""The questions that every layer asks of a log."""

from collections.abc import Sequence
from itertools import count
from typing import TypeVar, cast

from smolforge.events.folds import fold
from smolforge.events.kinds import (
    Applied,
    AttemptEnded,
    Billed,
    Compacted,
    Continued,
    Event,
    PlanAdopted,
    PlanAsked,
    PlanClosed,
    PlanProposed,
    Rebased,
    Replied,
    RunStarted,
    Sampled,
    Snapshot,
    StepStarted,
    TestsLocked,
    Told,
    Undone,
)
from smolforge.events.orders import Settings
from smolforge.events.records import Mode, Usage

E = TypeVar("E", bound=Event)


def every(events: Sequence[Event], kind: type[E]) -> list[E]:
    return [event for event in events if isinstance(event, kind)]


def last(events: Sequence[Event], kind: type[E], *, after: Sequence[type[Event]] = ()) -> E | None:
    """The latest event of this kind, unless one of the kinds in `after` has come since."""
    index = _position(events, kind)
    return cast(E, events[index]) if index > _position(events, *after) else None


def since(events: Sequence[Event], *kinds: type[Event]) -> Sequence[Event]:
    """What came after the latest event of these kinds; everything if there is none."""
    index = _position(events, *kinds)
    return events[index + 1 :] if index >= 0 else events


def _position(events: Sequence[Event], *kinds: type[Event]) -> int:
    """The index of the latest event of these kinds, or -1."""
    latest = _latest(events)[1] if kinds else {}
    return max((index for kind, index in latest.items() if issubclass(kind, kinds)), default=-1)


_Latest = tuple[int, dict[type[Event], int]]  # how many events there are, and where each kind last occurs


@fold((0, dict[type[Event], int]()))
def _latest(before: _Latest, events: Sequence[Event]) -> _Latest:
    return before[0] + len(events), before[1] | dict(zip(map(type, events), count(before[0])))


def start_of(events: Sequence[Event]) -> RunStarted:
    return next(event for event in events if isinstance(event, RunStarted))


def settings_of(events: Sequence[Event]) -> Settings:
    return (last(events, Continued) or start_of(events)).settings


def mode_of(events: Sequence[Event]) -> Mode:
    return next((event.mode for event in reversed(every(events, Continued)) if event.mode), start_of(events).mode)


def footing_of(events: Sequence[Event]) -> RunStarted | Rebased:
    """The latest word on the state of the user's folder."""
    return last(events, Rebased) or start_of(events)


def base_of(events: Sequence[Event]) -> str:
    """What the work is a change to."""
    return footing_of(events).base


def applied_trees(events: Sequence[Event]) -> list[str]:
    """What has been applied and not undone, oldest first."""
    trees: list[str] = []
    for event in events:
        if isinstance(event, Applied) and trees[-1:] != [event.tree]:
            trees.append(event.tree)
        elif isinstance(event, Undone):
            del trees[-1:]
    return trees


def delivered_of(events: Sequence[Event]) -> str:
    """The state of the work that the user's folder has."""
    return [base_of(events), *applied_trees(since(events, Rebased))][-1]


def work_of(events: Sequence[Event]) -> Sequence[Event]:
    """What has happened since the request that began the present change. A conversation may hold many changes."""
    starts = [n for n, event in enumerate(events) if isinstance(event, Continued) and event.afresh]
    return events[starts[-1] :] if starts else events


def round_of(events: Sequence[Event]) -> Sequence[Event]:
    """What has happened since the user, or a step of the plan, last asked for something."""
    for index in range(len(events) - 1, -1, -1):
        if isinstance(event := events[index], StepStarted) or (isinstance(event, Continued) and event.feedback):
            return events[index:]
    return events


def locked_of(events: Sequence[Event]) -> TestsLocked | None:
    return last(work_of(events), TestsLocked)


def planning_of(events: Sequence[Event]) -> PlanAsked | PlanProposed | PlanAdopted | None:
    """How far the plan that steers this run has come, if one does."""
    for event in reversed(events):
        if isinstance(event, PlanAsked | PlanProposed | PlanAdopted | PlanClosed):
            return None if isinstance(event, PlanClosed) else event
    return None


def tree_of(events: Sequence[Event]) -> str:
    """The state of the work."""
    snapshot = last(events, Snapshot)
    return snapshot.tree if snapshot else start_of(events).base


def request_of(events: Sequence[Event]) -> str:
    """The request, with all that the user added to it."""
    work = work_of(events)
    feedback = [words_of(event) for event in work if not (isinstance(event, Continued) and event.aside)]
    return "\n\n".join([*(event.request for event in every(work, RunStarted)), *filter(None, feedback)])


def words_of(event: Event) -> str:
    """What the user added to the request with this event, if anything."""
    if isinstance(event, Told):
        return event.text if event.by_user else ""
    return event.feedback if isinstance(event, Continued) else ""


def spent(events: Sequence[Event]) -> Usage:
    usages = [usage for event in events for usage in _usages(event)]
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    return Usage(
        requests=sum(usage.requests for usage in usages),
        input_tokens=sum(usage.input_tokens for usage in usages),
        cached_tokens=sum(usage.cached_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cost_usd=sum(costs) if costs else None,
        seconds=sum(usage.seconds for usage in usages),
    )


def _usages(event: Event) -> Sequence[Usage]:
    match event:
        case Replied(reply):
            return (reply.usage,)
        case Sampled(replies):
            return [reply.usage for reply in replies]
        case Billed(usage=usage) | Compacted(usage=usage) | AttemptEnded(usage=usage):
            return (usage,)
    return ()
