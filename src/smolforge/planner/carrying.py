"""Carries an adopted plan out: the strategy works on one step at a time, and the step's check says when it is done."""

import re
import textwrap
from dataclasses import dataclass

from msgspec.structs import replace

from smolforge.events import (
    Checkpointed,
    CheckRun,
    Continued,
    Judgement,
    Plan,
    PlanAdopted,
    PlanChanged,
    PlanClosed,
    PlanStep,
    Rewound,
    Stage,
    StepEnded,
    StepStarted,
    Verified,
    every,
    last,
    since,
    start_of,
    tree_of,
)
from smolforge.planning.rules import fault, find, ready, reopened, terms, with_step
from smolforge.prompts import prompt
from smolforge.referee import Referee
from smolforge.store.plans import Kept, Plans
from smolforge.strategies import Finish, Step, Verify, View, feedback, next_step
from smolforge.strategies.free import work

MAX_LISTED = 12  # other steps in a step's brief


class _StepView(View, frozen=True):
    """A small model's questions each stand alone, so the step is their request."""

    @property
    def request(self) -> str:
        return self.feedback


@dataclass(frozen=True)
class Carrier:
    referee: Referee
    plans: Plans
    name: str

    def next(self) -> Step | None:
        view, log = self.referee.view, self.referee.log
        self._checkpoint(view)
        kept = self.plans.find(self.name)  # anew each time, since the user may have changed it
        if kept is None or not kept.carrier:
            log.emit(PlanClosed())
            return Finish("stuck", f"The plan {self.name} was removed.")
        if kept.carrier != self._run:
            return Finish("stuck", f"Run {kept.carrier} has taken over the plan {self.name}.")
        self._note(kept.plan)
        started = last(view.events, StepStarted, after=(StepEnded, PlanAdopted))
        begun = find(kept.plan, started.step.id) if started else None
        if begun and (begun.status, begun.run) == ("done", self._run):  # a kill came between the store and the log
            log.emit(StepEnded(begun))
        elif not (steps := ready(kept.plan)):
            log.emit(PlanClosed())
        elif begun is None or begun not in steps:
            self._start(view, steps[0])
        elif not (started and _still_stands(view, started, begun)):
            self._start(view, begun)
        else:
            return self._work(view, begun)
        return None

    @property
    def _run(self) -> str:
        return start_of(self.referee.log.events).run

    def _start(self, view: View, step: PlanStep) -> None:
        def begin(plan: Plan) -> Plan:
            steps = tuple(reopened(s) if s.status == "doing" and s.run else s for s in plan.steps)
            return with_step(replace(plan, steps=steps), replace(step, status="doing", run=self._run))

        def if_unchanged(kept: Kept) -> Kept:
            return kept.with_plan(begin(kept.plan)) if step in kept.plan.steps else kept

        plan = self._note(self.plans.update(self.name, if_unchanged).plan)
        if (begun := find(plan, step.id)) and (begun.status, begun.run) == ("doing", self._run):
            self.referee.log.emit(StepStarted(begun, _brief(view, plan, begun)))

    def _work(self, view: View, step: PlanStep) -> Step | None:
        is_free, told = view.settings.strategy == "free", self.referee.told
        wanted = next_step(told if is_free else _StepView(told.events, told.files_at))
        if isinstance(wanted, Stage) and wanted.name == "work":  # to the strategy, every later round is a revision
            return replace(wanted, title="Working")
        if wanted not in (Verify(), Finish()):
            return wanted
        if wanted == Finish() and (failed := told.verified):
            if not (is_free and view.stage and view.stage.name == "work"):
                return Finish("stuck", failed.judgement.reason)
            # In a chat, a reply that changes nothing would end the turn.
            details = feedback.failures(failed.judgement)
            return work(told, "repair", "Repairing", prompt("plan_failed", why=failed.judgement.reason, output=details))
        self._judge(view, step)
        return None

    def _judge(self, view: View, step: PlanStep) -> None:
        tree, log = tree_of(view.events), self.referee.log
        if known := next((v for v in every(since(view.round, Continued), Verified) if v.tree == tree), None):
            log.emit(known)
            return
        with self.referee.workshop.vetted_only():
            check = self.referee.trial().check(tree, commands=[step.check])[0] if step.check else None
        if view.stage and not view.stage.slot:  # the model may have edited a manifest
            self.referee.workshop.equip(view.stack, tree)
        if check and (why := fault(check)):
            log.emit(Verified(tree, Judgement("failed", f"Step {step.id} is not done: {why}", (check,))))
        else:
            self._finish(step, check)

    def _finish(self, step: PlanStep, check: CheckRun | None) -> None:
        done = replace(step, status="done", run=self._run)

        def if_unchanged(kept: Kept) -> Kept:
            is_due = kept.carrier == self._run and step in ready(kept.plan)
            return kept.with_plan(with_step(kept.plan, done), proven=[step.check]) if is_due else kept

        if self.plans.find(self.name) and done in self._note(self.plans.update(self.name, if_unchanged).plan).steps:
            self.referee.log.emit(StepEnded(done, check))

    def _checkpoint(self, view: View) -> None:
        """After a step that changed files, unless the model has just made one itself."""
        events, tree = view.events, tree_of(view.events)
        if ended := last(events, StepEnded, after=(StepStarted, PlanAdopted, Checkpointed, Rewound)):
            earlier = events[: len(events) - len(since(events, StepEnded)) - 1]
            during = since(earlier, StepEnded, PlanAdopted)
            made = last(during, Checkpointed)
            if tree != (made.tree if made else tree_of(earlier[: len(earlier) - len(during)])):
                self.referee.log.emit(Checkpointed(tree, _message(self.name, ended.step)))

    def _note(self, plan: Plan) -> Plan:
        if last(self.referee.log.events, PlanChanged) != PlanChanged(plan):
            self.referee.log.emit(PlanChanged(plan))
        return plan


def _still_stands(view: View, started: StepStarted, step: PlanStep) -> bool:
    """A step is begun again if the user has changed it, said more about it, or taken its work back."""
    return view.round[0] == started and terms(step) == terms(started.step) and not last(view.round, Rewound)


def _brief(view: View, plan: Plan, step: PlanStep) -> str:
    first = view.round[0]
    said = first.feedback if isinstance(first, Continued) and not view.stage else ""
    criteria = "\n".join(f"- {text}" for text in step.criteria)
    if view.settings.strategy != "free":
        goal = f"This is one step of: {textwrap.shorten(plan.goal, 600, placeholder='…')}" if plan.goal else ""
        return "\n".join(filter(None, (step.title, criteria, goal, said)))
    done = [other.title for other in plan.steps if other.status == "done"][-MAX_LISTED:]
    later = [other.title for other in plan.steps if other.status != "done" and other != step][:MAX_LISTED]
    return prompt(
        "plan_step",
        said=said,
        name=plan.name,
        goal=f" Its goal: {plan.goal}" if plan.goal else "",
        id=step.id,
        title=step.title,
        criteria=criteria and f"It must meet:\n{criteria}",
        check=step.check and f"It is done only when `{step.check}` passes on a clean checkout.",
        done=f"Done already: {'; '.join(done)}." if done else "",
        later=f"Leave these for later: {'; '.join(later)}." if later else "",
    )


def _message(plan: str, step: PlanStep) -> str:
    title = step.title.rstrip(".") or step.title
    subject = title if len(title) <= 72 else f"{title[:71].rpartition(' ')[0] or title[:71]}…"
    criteria = "\n".join(
        textwrap.fill(text, 72, initial_indent="- ", subsequent_indent="  ", break_long_words=False)
        for text in step.criteria
    )
    parts = (
        subject[:1].upper() + subject[1:] if subject.partition(" ")[0].isalpha() else subject,
        textwrap.fill(title, 72, break_long_words=False) * (subject != title),
        criteria,
        f"Step {step.id} of the plan {plan}." + f"\nIts check passes: {step.check}" * bool(step.check),
    )
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", "", "\n\n".join(filter(None, parts)) + "\n")
