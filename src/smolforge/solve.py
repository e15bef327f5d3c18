"""Carries a run from its request to its verdict: do what the strategy says, and let only the verifier judge."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, assert_never

import msgspec

from smolforge import stacks
from smolforge.briefing import brief
from smolforge.budget import Budget
from smolforge.edit import rewrite
from smolforge.events import (
    BaselineChecked,
    Continued,
    CriterionSet,
    Disputed,
    Equipped,
    Judgement,
    ModelOpened,
    Notice,
    PlanAdopted,
    PlanAsked,
    PlanProposed,
    Progress,
    RunEnded,
    Stage,
    StageEnded,
    StageStarted,
    StepStarted,
    Stopped,
    TestsLocked,
    ToolFinished,
    Verified,
    every,
    last,
    planning_of,
    since,
    tree_of,
    work_of,
)
from smolforge.loop import Loop, close_open_calls
from smolforge.referee import Referee
from smolforge.seams import ContextOverflowError, Log, Model, ProviderError, Stop, Tool
from smolforge.services import Services
from smolforge.strategies import Finish, Lock, Put, Verify, View, is_question, next_step
from smolforge.tools import Bench, toolbox
from smolforge.workshop import Workshop

if TYPE_CHECKING:
    from smolforge.attempts import Team
    from smolforge.planner import Planner


@dataclass
class Solver:
    log: Log
    workshop: Workshop
    open_model: Callable[[], Model]
    services: Services
    team: "Team | None" = None  # None: there is only one attempt, or this is one of several
    budget: Budget | None = None  # set: it is shared with the other attempts
    model: Model | None = None  # once it is open
    _began: float = field(default_factory=time.monotonic)
    _loop: Loop | None = None
    _cleanup: ExitStack = field(default_factory=ExitStack)

    def solve(self) -> None:
        """Go on from wherever the log stands. After an error of the machine's, that is where it can go on from."""
        self._began, self._loop = time.monotonic(), None
        try:
            try:
                close_open_calls(self.log)
                self._prepare()
                finish = self._work()
            except Stop as stop:
                finish = Finish(stop.stopped, stop.reason)
            except ContextOverflowError as error:
                finish = Finish("budget", str(error))
            except ProviderError as error:
                finish = Finish("provider", str(error))
            self._end(finish)
        except KeyboardInterrupt:
            self.cancel()
            raise

    def cancel(self) -> None:
        if last(self.log.events, RunEnded, after=(Continued,)) is None:
            self._end(Finish("cancelled", "Interrupted."))

    def verify(self) -> None:
        """Judge the work as it is, with no model."""
        self._began, ended = time.monotonic(), last(self.log.events, RunEnded)
        if self._view.mode == "task":
            self.referee.baseline()
        is_unfinished = ended is not None and ended.stopped in ("budget", "gave_up")
        self._end(Finish(ended.stopped, ended.reason) if ended and is_unfinished else Finish())

    def compact(self) -> bool:
        """Start the working conversation anew from a summary, if there is one to summarise."""
        self._loop = None
        started = last(self.log.events, StageStarted)
        return bool(started and not started.stage.slot and self._open_loop().compact(started.stage))

    def settle(self) -> None:
        """Close the books of attempts that were cut off. This comes before the user's next word."""
        if self.team:
            self.team.settle(self.referee.trial())

    def close(self) -> None:
        self._cleanup.close()

    @property
    def referee(self) -> Referee:
        return Referee(self.log, self.workshop)

    @property
    def _view(self) -> View:
        return self.referee.view

    @property
    def _planner(self) -> "Planner":
        from smolforge.planner import Planner

        return Planner(self.referee, self.services.store)

    @cached_property
    def _toolbox(self) -> tuple[dict[str, Tool], Equipped]:
        return toolbox(
            Bench(self.workshop, self.log, self.services, lambda: self._open_loop().budget.deadline, self._cleanup)
        )

    def _prepare(self) -> None:
        view, workspace = self._view, self.workshop.workspace
        if is_question(view):
            return
        # In a chat, the checks wait until there is a change to judge, unless the strategy goes by their failures.
        if view.mode == "task" or view.settings.strategy != "free":
            # A check of the user's own presumes a layout of their own.
            wants_scaffold = view.is_new and (view.settings.stack or not view.settings.check)
            if wants_scaffold and view.stack and last(work_of(view.events), BaselineChecked) is None:
                files = stacks.scaffold(view.stack, view.project_name)
                missing = {path: text.encode() for path, text in files.items() if path not in view.files.paths}
                self.referee.restore(workspace.derive(tree_of(view.events), missing))
                self.log.emit(BaselineChecked(()))
            self.referee.baseline()
        self.workshop.equip_when_used(view.stack, tree_of(view.events))

    def _work(self) -> Finish:
        if self.team and self.team.is_due():
            return self._attempt(self.team)
        if (equipped := self._toolbox[1]) != last(self.log.events, Equipped):
            self.log.emit(equipped)
        while True:
            view = self._view
            if view.stage and last(view.events, StageEnded, after=(StageStarted,)) is None:
                self._run(view.stage)
                continue
            planning = planning_of(view.events)
            if not isinstance(planning, PlanAdopted) or isinstance(view.round[0], StepStarted):
                brief(view, self.log, self.services)
            match step := self._planner.next() if planning else next_step(self.referee.told):
                case None:  # the plan has moved on
                    pass
                case Stage() if self.team and not planning and self.team.takes(view, step):
                    return self._attempt(self.team)
                case Stage():
                    if step.start_from:
                        self.referee.restore(step.start_from)
                    self.log.emit(StageStarted(step))
                case Verify():
                    self.referee.verify()
                    if not view.stage or not view.stage.slot:  # the model may have edited a manifest
                        self.workshop.equip(view.stack, tree_of(view.events))
                case Lock():
                    self._lock(view)
                case Put():
                    self._put(step)
                case Disputed() | CriterionSet():
                    self.log.emit(step)
                case Finish():
                    return step
                case _:
                    assert_never(step)

    def _open_loop(self) -> Loop:
        if self.model is None:
            self.model = self.open_model()
            self.log.emit(ModelOpened(self.model.name))
        if self._loop is None:
            # The clock starts here, so that a download is not charged to the run.
            settings, tools = self._view.settings, self._toolbox[0]
            budget = self.budget or Budget(self.log, settings, time.monotonic() + settings.max_seconds)
            snapshot = partial(self.referee.snapshot, quick=True)  # each stage ends with a full one
            self._loop = Loop(self.log, self.model, tools, snapshot, budget, self.services.inbox)
        return self._loop

    def _attempt(self, team: "Team") -> Finish:
        def solve(log: Log, workshop: Workshop, model: Model, budget: Budget) -> None:
            services = replace(self.services, ask=None, inbox=tuple)
            with closing(Solver(log, workshop, lambda: model, services, budget=budget)) as one:
                one.solve()

        loop = self._open_loop()
        finish = team.run(loop.model, loop.budget, solve, self.referee.trial())
        self.workshop.equip(self._view.stack, tree_of(self.log.events))  # the review names its dependencies
        return finish

    def _run(self, stage: Stage) -> None:
        loop = self._open_loop()
        if stage.samples:
            from smolforge.sampling import Sampler

            self.referee.restore(Sampler(self.log, loop.model, loop.budget, self.referee.trial()).run(stage))
        else:
            loop.run(stage)
        self.referee.snapshot()
        self.log.emit(StageEnded())

    def _put(self, put: Put) -> None:
        workspace, tree = self.workshop.workspace, put.start_from or tree_of(self.log.events)
        if locked := [path for path in put.files if not workspace.may_change(path)]:
            raise Stop("stuck", f"The next step would change {', '.join(locked)}, which --read or --write rules out.")
        before = workspace.files(tree)
        self.log.emit(Progress(put.title))
        self.referee.restore(
            workspace.derive(tree, {path: rewrite(before.read(path), text) for path, text in put.files.items()})
        )

    def _lock(self, view: View) -> None:
        """Only new test files are locked, so that writing tests is no way to rewrite the user's own."""
        workspace = self.workshop.workspace
        if view.locked and view.dispute:
            wrote = any(event.ok for event in every(since(view.events, StageStarted), ToolFinished))
            rewritten = view.files.read(view.dispute.path) if wrote else None
            reference = workspace.derive(view.locked.reference, {view.dispute.path: rewritten} if rewritten else {})
            self.log.emit(TestsLocked(reference, view.locked.paths, view.locked.blind))
            return
        changes = workspace.changes(view.base, tree_of(view.events))
        added = [file.path for file in changes if file.status == "added"]
        kept = [
            path for path in added if view.role(path) in (("test", "setup", "manifest") if view.is_new else ("test",))
        ]
        code = [file.path for file in changes if view.role(file.path) == "source" and view.files.read(file.path)]
        reference = workspace.derive(view.base, {path: view.files.read(path) for path in kept})
        self.log.emit(TestsLocked(reference, tuple(path for path in kept if view.role(path) == "test"), not code))

    def _end(self, finish: Finish) -> None:
        close_open_calls(self.log)
        self.referee.snapshot()
        if planning_of(self.log.events):  # spares other runs the planner's import
            self._planner.tidy()
        view = self._view
        had_passed = any(verified.judgement.verdict == "passed" for verified in view.verdicts)
        if had_passed and view.stages("strengthen") and finish.stopped not in ("done", "cancelled"):
            self.log.emit(Notice(f"The optional round of stronger tests ended early. {finish.reason}"))
            finish = Finish()
        final = self._final(view, finish.stopped)
        report, environment = self.workshop.report(), self.workshop.environment.description
        report = self.team.with_hosts(report) if self.team else report
        seconds = time.monotonic() - self._began
        self.log.emit(
            RunEnded(finish.stopped, finish.reason, final.tree, final.judgement, report, seconds, environment)
        )

    def _final(self, view: View, stopped: Stopped) -> Verified:
        """The work that is handed back, with its verdict."""
        tree, planning = tree_of(view.events), planning_of(view.events)
        is_paused = stopped in ("provider", "cancelled")
        if view.mode != "task" and tree == view.base:
            return Verified(tree, Judgement("unverified", "Nothing changed."))
        if is_paused or isinstance(planning, PlanAsked | PlanProposed):
            why = "The run stopped before it was verified." if is_paused else "No plan has been approved yet."
            return self.referee.known(tree) or Verified(tree, Judgement("unverified", why))
        if (final := self.referee.known(tree)) is None or final not in view.verdicts:
            final = self.referee.verify()
        best = self._view.best
        # A guided try that came no closer is noise, whereas a capable model's last state is its considered one.
        has_regressed = best.judgement.verdict == "passed" != final.judgement.verdict
        if best.tree != tree and (has_regressed or view.settings.strategy == "guided"):
            self.referee.restore(best.tree)
            final = best
        if final.judgement.verdict != "passed":
            return final
        if planning:
            return _doubted(final, "The plan is not finished.")
        if stopped != "done" and not self.referee.trial().change(final.tree).alters_behaviour:
            return _doubted(final, "The run stopped before it changed any code.")
        return final


def _doubted(verified: Verified, why: str) -> Verified:
    reason = f"{why} So far: {verified.judgement.reason}"
    return Verified(verified.tree, msgspec.structs.replace(verified.judgement, verdict="unverified", reason=reason))
