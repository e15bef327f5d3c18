"""Decides when a run's work goes to the verifier, and what it is compared with."""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from smolforge.events import (
    BaselineChecked,
    ChecksChosen,
    Chosen,
    Continued,
    Judgement,
    PlanClosed,
    Rebased,
    Snapshot,
    TestsLocked,
    Verified,
    every,
    last,
    since,
    tree_of,
)
from smolforge.seams import Log
from smolforge.stacks import detect
from smolforge.strategies import View
from smolforge.text import unquoted
from smolforge.workshop import Workshop

if TYPE_CHECKING:
    from smolforge.verifier import Trial


class Referee(Struct, frozen=True):
    log: Log
    workshop: Workshop

    @property
    def view(self) -> View:
        return View(self.log.events, self.workshop.visible)

    @property
    def told(self) -> View:
        """The run as the model may know it. Prompts are built from this."""
        return View(self.workshop.heard(self.log.events), self.workshop.visible)

    @property
    def has_baseline(self) -> bool:
        """One from another backend or image does not count, or the change would get credit for what that mended."""
        checked = last(self.log.events, BaselineChecked, after=(Rebased,))
        if checked is None or not checked.checks:
            return checked is not None
        backend, image = self.workshop.ground(self.view.stack)
        return checked.backend in ("", backend) and checked.image == image

    def baseline(self) -> None:
        if not self.has_baseline:
            view = self.view
            checks = () if view.is_new or not view.commands else self.trial().check(view.base)
            self.log.emit(BaselineChecked(checks, *self.workshop.ground(view.stack)))

    def trial(self) -> "Trial":
        from smolforge.verifier import Trial

        view = self.view
        reference = view.locked.reference if view.locked else view.base
        request = unquoted(view.request)
        return Trial(
            self.workshop, self.log.emit, view.settings, view.stack, view.commands, request, view.base, reference
        )

    def verify(self) -> Verified:
        """Judge the work as it is. The same files are not judged twice by the same tests and options."""
        tree = tree_of(self.log.events)
        verified = self.known(tree) or Verified(tree, self._judge(tree))
        self.log.emit(verified)
        return verified

    def known(self, tree: str) -> Verified | None:
        is_chat = self.view.mode == "chat"
        for event in reversed(since(self.log.events, TestsLocked, ChecksChosen, Rebased, PlanClosed)):
            if isinstance(event, Verified) and event.tree == tree:
                return event
            # A chat's next message changes no option, and is often only a question.
            if isinstance(event, Continued) and not (is_chat and event.feedback):
                break
        return None

    def snapshot(self, *, quick: bool = False) -> None:
        tree = self.workshop.workspace.snapshot(quick=quick)
        if tree != tree_of(self.log.events):
            self.log.emit(Snapshot(tree))

    def restore(self, tree: str) -> None:
        self.workshop.workspace.restore(tree)
        self.snapshot()

    def _judge(self, tree: str) -> Judgement:
        from smolforge.verifier.agreement import weighed
        from smolforge.verifier.images import judge_with_layers

        self._find_checks(tree)
        self.baseline()
        view = self.view
        judgement = judge_with_layers(self.trial(), tree, view.baseline.checks)
        is_feedback = view.mode == "task" and view.feedback and isinstance(view.round[0], Continued)
        if is_feedback and judgement.verdict == "passed" and not view.has_changed:
            judgement = replace(judgement, verdict="unverified", reason="Nothing changed since the feedback.")
        if view.settings.strategy == "guided":
            judgement = weighed(judgement, tree, every(view.round, Chosen))
        return judgement

    def _find_checks(self, tree: str) -> None:
        """A project that was begun without a scaffold is tested the way that its own files suggest."""
        view = self.view
        is_bare = view.is_new and (view.mode == "chat" or view.settings.minimal)
        if is_bare and not (view.commands or view.settings.no_check):
            stack = detect(self.workshop.workspace.files(tree), view.settings.stacks)
            if stack and stack.check:
                self.log.emit(ChecksChosen((stack.check,), stack, "model"))
