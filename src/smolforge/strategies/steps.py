"""What a strategy may look at, and what it may ask for."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import PurePath

from msgspec import Struct

from smolforge.events import (
    BaselineChecked,
    Briefed,
    ChecksChosen,
    Continued,
    CriterionSet,
    Disputed,
    Equipped,
    Event,
    Judgement,
    Mode,
    PlanAdopted,
    PlanClosed,
    Rebased,
    Replied,
    Rewound,
    Settings,
    Snapshot,
    Stack,
    Stage,
    StageStarted,
    StepStarted,
    Stopped,
    TestsLocked,
    Verified,
    base_of,
    every,
    footing_of,
    last,
    locked_of,
    mode_of,
    request_of,
    round_of,
    settings_of,
    since,
    start_of,
    tree_of,
    work_of,
)
from smolforge.roles import Roles
from smolforge.seams import Files


class Verify(Struct, frozen=True):
    """Have the verifier judge the work as it is."""


class Lock(Struct, frozen=True):
    """Make the tests just written the ones that the work is judged by."""


class Put(Struct, frozen=True):
    """Write files that take no model to write."""

    title: str
    files: Mapping[str, str]
    start_from: str | None = None


class Finish(Struct, frozen=True):
    stopped: Stopped = "done"
    reason: str = ""


Step = Stage | Verify | Lock | Put | Finish | Disputed | CriterionSet


class View(Struct, frozen=True, dict=True):
    events: Sequence[Event]
    files_at: Callable[[str], Files]  # snapshots never change, so reading them keeps a strategy pure

    @property
    def request(self) -> str:
        return request_of(self.events)

    @property
    def settings(self) -> Settings:
        return settings_of(self.events)

    @property
    def mode(self) -> Mode:
        return mode_of(self.events)

    @property
    def base(self) -> str:
        return base_of(self.events)

    @property
    def is_new(self) -> bool:
        return footing_of(self.events).new_project

    @property
    def project(self) -> str:
        return start_of(self.events).dir

    @property
    def project_name(self) -> str:
        return PurePath(self.project).name

    @cached_property
    def files(self) -> Files:
        return self.files_at(tree_of(self.events))

    @property
    def stack(self) -> Stack | None:
        chosen = last(self.events, ChecksChosen)
        return chosen.stack if chosen else None

    @property
    def commands(self) -> tuple[str, ...]:
        chosen = last(self.events, ChecksChosen)
        return chosen.commands if chosen else ()

    @cached_property
    def role(self) -> Roles:
        return Roles(self.stack, self.commands)

    @property
    def baseline(self) -> Judgement:
        checked = last(self.events, BaselineChecked, after=(Rebased,))
        checks = checked.checks if checked else ()
        return Judgement("failed" if any(check.exit for check in checks) else "unverified", "", checks)

    @property
    def locked(self) -> TestsLocked | None:
        return locked_of(self.events)

    @property
    def wants_tests_first(self) -> bool:
        wanted = self.settings.tests_first
        if wanted is None:  # a check of the user's own already says what is wanted
            wanted = self.is_new and not self.settings.check and self.mode == "task" and not self.settings.minimal
        is_planned = last(work_of(self.events), PlanAdopted) is not None  # its steps have their own checks
        return wanted and bool(self.commands) and self.locked is None and not is_planned

    @cached_property
    def round(self) -> Sequence[Event]:
        return round_of(self.events)

    @property
    def feedback(self) -> str:
        """What this round is about, if it is not the first."""
        first = self.round[0]
        return first.feedback if isinstance(first, Continued) else first.brief if isinstance(first, StepStarted) else ""

    @property
    def is_revision(self) -> bool:
        """Whether this round builds on the work of an earlier one."""
        return bool(self.feedback) and not (isinstance(first := self.round[0], Continued) and first.afresh)

    @property
    def has_changed(self) -> bool:
        """Whether the files differ from how this round found them."""
        return tree_of(self.events) != (tree_of(self.before(self.round)) if self.feedback else self.base)

    @property
    def equipment(self) -> Equipped:
        return last(self.events, Equipped) or Equipped(())

    @property
    def briefing(self) -> Briefed:
        return last(self.round, Briefed) or Briefed()

    @property
    def stage(self) -> Stage | None:
        """The stage of this round that ended last."""
        started = last(self.round, StageStarted)
        return started.stage if started else None

    @property
    def verified(self) -> Verified | None:
        """The verdict on the work since that stage, if there is one yet."""
        return last(self.round, Verified, after=(StageStarted, Snapshot, TestsLocked, Continued, PlanClosed))

    @property
    def verdicts(self) -> list[Verified]:
        """This round's verdicts by the tests as they now stand, in order."""
        return every(since(self.round, TestsLocked, PlanClosed, Rebased, Rewound), Verified)

    @property
    def best(self) -> Verified:
        """The candidate that came closest, and the earliest of equals. A later verdict on it replaces an earlier."""
        latest = {verified.tree: verified for verified in self.verdicts}
        return min(latest.values(), key=lambda verified: verified.judgement.distance)

    def before(self, tail: Sequence[Event]) -> Sequence[Event]:
        """What happened before these last events."""
        return self.events[: len(self.events) - len(tail)]

    @property
    def dispute(self) -> Disputed | None:
        """The dispute that is not settled yet."""
        return last(work_of(self.events), Disputed, after=(TestsLocked,))

    def stages(self, name: str, events: Sequence[Event] | None = None) -> list[Stage]:
        started = every(self.round if events is None else events, StageStarted)
        return [event.stage for event in started if event.stage.name == name]

    def answer(self, name: str, events: Sequence[Event] | None = None) -> str:
        """The model's last words in the latest stage of this name."""
        current, text = "", ""
        for event in self.round if events is None else events:
            if isinstance(event, StageStarted):
                current = event.stage.name
            elif isinstance(event, Replied) and current == name:
                text = event.reply.text
        return text
