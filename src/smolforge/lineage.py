"""How a run's checkpoints follow from one another, and what each holds once the user's later edits are in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec import Struct

from smolforge.events import (
    Applied,
    Checkpointed,
    Continued,
    Event,
    Rebased,
    Rewound,
    RunEnded,
    StageStarted,
    Undone,
    start_of,
)

if TYPE_CHECKING:
    from smolforge.workspace import Workspace

VERDICT = "smolforge verdict:"  # how a commit message begins to give the verifier's word


@dataclass(frozen=True, eq=False)
class Mark:
    """A checkpoint, or with number 0 the start."""

    number: int
    message: str
    tree: str
    at: int  # the index of its event, here and below
    parent: "Mark | None" = field(repr=False)

    def line(self) -> Iterator["Mark"]:
        """Itself and those that led to it, latest first."""
        mark: Mark | None = self
        while mark:
            yield mark
            mark = mark.parent


class Delivery(Struct, frozen=True):
    """An apply that is not undone."""

    old: str
    new: str
    at: int
    head: Mark
    is_committed: bool
    is_partial: bool


class Lineage:
    def __init__(self, events: Sequence[Event], workspace: "Workspace") -> None:
        self._workspace = workspace
        self.base = start_of(events).base
        self.marks = [Mark(0, "", self.base, 0, None)]
        self.head = self.marks[0]  # the one that the present work goes on from
        self.deliveries: list[Delivery] = []
        self._rebased_at = self._moved_at = 0
        self._edits: list[tuple[int, str, str]] = []  # when the user changed the folder, from what and to what
        self._read(events)

    @property
    def absorbed(self) -> Delivery | None:
        """The latest apply that has become part of the base."""
        return next((each for each in reversed(self.deliveries) if each.at < self._rebased_at), None)

    @property
    def recent(self) -> list[Delivery]:
        return [each for each in self.deliveries if each.at > self._rebased_at]

    @property
    def delivered(self) -> str:
        return self.recent[-1].new if self.recent else self.base

    def now(self, mark: Mark) -> str:
        tree = mark.tree
        for at, before, after in self._edits:
            if at > mark.at:
                tree, _ = self._workspace.merge(before, tree, after)
        return tree

    def last(self) -> str:
        """What the next checkpoint is a change to."""
        return self.base if self.absorbed and self.absorbed.at > self._moved_at else self.now(self.head)

    def after(self, delivery: Delivery | None) -> list[Mark]:
        """The checkpoints of the present line of work that this apply did not hold, oldest first."""
        held = set((delivery.head if delivery else self.marks[0]).line())
        return [mark for mark in self.head.line() if mark not in held][::-1]

    def _read(self, events: Sequence[Event]) -> None:
        turn = self.head, 0
        turns: dict[int, tuple[Mark, int]] = {}  # where each turn began, by the index of its end
        fork: tuple[int, Mark] | None = None
        for at, event in enumerate(events):
            match event:
                case Checkpointed(tree, message):
                    self.marks.append(Mark(len(self.marks), message, tree, at, self.head))
                    self.head, self._moved_at = self.marks[-1], at
                case Rewound(checkpoint=int(number)):
                    self.head, self._moved_at = self.marks[number], at
                case Rewound(undoes=int(end)):
                    self.head, self._moved_at = turns.get(end, turn)
                case Continued():
                    if event.afresh:  # nothing was pending, so what was not applied has been given up
                        self.head = self.deliveries[-1].head if self.deliveries else self.marks[0]
                    turn = self.head, self._moved_at
                case RunEnded():
                    turns[at] = turn
                case StageStarted(stage) if stage.name == "attempts":  # the attempt kept so far is dropped
                    count, self.head = fork = fork or (len(self.marks), self.head)
                    del self.marks[count:]
                case Applied():
                    self._deliver(event, at)
                case Undone():
                    del self.deliveries[-1:]
                case Rebased(base):
                    # Before an Undone it makes applied work pending again, which is no edit of the user's.
                    if base != self.delivered and list(events[at + 1 : at + 2]) != [Undone()]:
                        self._edits.append((at, self.delivered, base))
                    self.base, self._rebased_at = base, at

    def _deliver(self, event: Applied, at: int) -> None:
        old = self.delivered
        if self.deliveries and self.deliveries[-1].new == event.tree:  # written, and now committed
            repeated = self.deliveries.pop()
            old = repeated.old if old == event.tree else old
        self.deliveries.append(Delivery(old, event.tree, at, self.head, bool(event.commit), event.is_partial))
