"""One attempt's log: the events that all attempts share, and then its own."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from smolforge.attempts.brake import Brake
from smolforge.events import (
    AttemptEnded,
    Billed,
    Compacted,
    Continued,
    Event,
    Judgement,
    ModelOpened,
    Notice,
    Progress,
    Replied,
    Retried,
    RunEnded,
    SandboxReport,
    Settings,
    Snapshot,
    StageStarted,
    TestsLocked,
    TimedOut,
    ToolFinished,
    ToolStarted,
    Usage,
    Verified,
    every,
    last,
    settings_of,
    spent,
    tree_of,
)
from smolforge.seams import Emit
from smolforge.store import RunLog

_UNJUDGED = Judgement("unverified", "The attempt stopped before it was verified.")


class Attempt:
    def __init__(self, number: int, shared: Sequence[Event], run: RunLog, brake: Brake, show: Emit) -> None:
        self.number = number
        self._shared, self._brake, self._show = shared, brake, show
        self._log = run.branch(number, shared)

    @property
    def events(self) -> Sequence[Event]:
        return self._log.events

    def emit(self, event: Event) -> None:
        # Once its sandboxes are shut, what an attempt sees says nothing about its work. What it paid for still counts.
        if not self._brake.is_pulled or isinstance(event, Replied | Compacted | Billed):
            self._log.emit(event)
            if shown := self._labelled(event):
                self._show(shown)
        self._brake.check()

    def abandon(self, tree: str, reason: str) -> None:
        """End an attempt that could not end by itself."""
        if tree != tree_of(self.events):
            self._log.emit(Snapshot(tree))
        self._log.emit(RunEnded("cancelled", reason, tree, _UNJUDGED, SandboxReport(""), 0))

    @property
    def own(self) -> Sequence[Event]:
        return self.events[len(self._shared) :]

    @property
    def has_begun(self) -> bool:
        return last(self.own, StageStarted) is not None

    @property
    def is_open(self) -> bool:
        return self.has_begun and last(self.own, RunEnded, after=(Continued,)) is None

    @property
    def ended(self) -> RunEnded:
        return every(self.own, RunEnded)[-1]

    @property
    def is_finished(self) -> bool:
        return self.has_begun and not self.is_open and self.ended.stopped in ("done", "gave_up", "stuck")

    def was_judged_by(self, settings: Settings) -> bool:
        own = settings_of(self.events)
        return (own.allow_test_changes, own.ignore_failing) == (settings.allow_test_changes, settings.ignore_failing)

    @property
    def reference(self) -> str:
        """The tests that it is judged by, if a dispute made them differ from the shared ones."""
        own, shared = last(self.own, TestsLocked), last(self._shared, TestsLocked)
        return own.reference if own and shared and own.reference != shared.reference else ""

    @property
    def standing(self) -> tuple[object, ...]:
        """The least is kept. No work is not better than failing work, and of equal verdicts the harder won counts."""
        ended = self.ended
        is_idle, distance = ended.tree == tree_of(self._shared), ended.judgement.distance
        is_void = not self._is_judged or (is_idle and not self.is_finished)
        return is_void, distance[0], bool(self.reference), distance, ended.stopped != "done", is_idle, self.number

    def unreported(self, run: Sequence[Event]) -> AttemptEnded | None:
        """Its latest ending with what was spent on the way there, unless the run's log has that already."""
        reported = sum(event.number == self.number for event in every(run, AttemptEnded))
        ends = [n for n, event in enumerate(self.own) if isinstance(event, RunEnded)]
        if len(ends) <= reported:
            return None
        usage, ended = spent(self.own[ends[reported - 1] if reported else 0 :]), self.ended
        return AttemptEnded(self.number, ended.tree, ended.judgement, ended.stopped, ended.reason, usage)

    def bequest(self) -> Iterator[Event]:
        """Its events as the run's own. They cost nothing there, since AttemptEnded has counted them."""
        # An attempt that was kept earlier may have left other files and other tests.
        yield Snapshot(tree_of(self._shared))
        yield from every(self._shared, TestsLocked)[-1:]
        for event in self.own:
            match event:
                case Replied(reply):
                    yield Replied(replace(reply, usage=Usage()))
                case Compacted():
                    yield replace(event, usage=Usage())
                case Billed() | Continued() | RunEnded() | ModelOpened():
                    pass
                case _:
                    yield event
        if self._is_judged:
            yield Verified(self.ended.tree, self.ended.judgement)

    @property
    def _is_judged(self) -> bool:
        return Verified(self.ended.tree, self.ended.judgement) in every(self.own, Verified)

    def _labelled(self, event: Event) -> Event | None:
        """What the user sees of an event. Streams from several attempts would run into each other."""
        label = f"Attempt {self.number}: "
        match event:
            case StageStarted(stage):
                return StageStarted(replace(stage, title=label + stage.title))
            case Notice(text) | Retried(text) | Progress(text):
                return replace(event, text=label + text)
            case ToolStarted(call):
                return Progress(label + call.name)
            case Replied() | ToolFinished() | TimedOut() | Compacted():
                return event
        return None


def forks(events: Sequence[Event]) -> list[int]:
    """Where in the user's latest round the attempts began, and where they were taken up again."""
    found: list[int] = []
    for index, event in enumerate(events):
        if isinstance(event, Continued) and event.feedback:
            found.clear()
        elif isinstance(event, StageStarted) and event.stage.name == "attempts":
            found.append(index)
    return found
