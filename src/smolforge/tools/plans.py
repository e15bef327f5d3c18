"""The tool by which the model reads and changes the project's plans."""

from collections.abc import Callable, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from smolforge import stacks
from smolforge.environments import InstallError
from smolforge.events import (
    ChecksChosen,
    Plan,
    PlanAdopted,
    PlanAsked,
    PlanChanged,
    PlanStep,
    Progress,
    Snapshot,
    StepStarted,
    last,
    mode_of,
    planning_of,
    start_of,
    tree_of,
)
from smolforge.planning.drafts import SAVED, asked_for, draft_key, goal_for, name_for
from smolforge.planning.rules import PlanError, UnprovenError, fault, find, step_of, with_step, without
from smolforge.seams import ToolError, ToolSpec
from smolforge.store.plans import Kept, Plans
from smolforge.text import shorten
from smolforge.tools.bench import Bench, Offer
from smolforge.tools.function import FunctionTool

MAX_SHOWN = 12_000  # characters

Action = Literal["list", "show", "create", "add", "change", "remove", "done"]

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_STEP = {
    "type": "object",
    "properties": {"id": _TEXT, "title": _TEXT, "criteria": _TEXTS, "check": _TEXT, "after": _TEXTS},
}
_PARAMETERS = {
    "type": "object",
    "properties": {
        "action": {"type": "string", "enum": ["list", "show", "create", "add", "change", "remove", "done"]},
        "name": _TEXT,
        "goal": _TEXT,
        "steps": {"type": "array", "items": _STEP},
        "id": _TEXT,
    },
    "required": ["action"],
}


class Given(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A step as the model gives it. What is left out stays as it is."""

    id: str | int | None = None
    title: str | None = None
    criteria: tuple[str, ...] | str | None = None
    check: str | None = None
    after: tuple[str | int, ...] | None = None

    def over(self, step: PlanStep) -> PlanStep:
        criteria = (self.criteria,) if isinstance(self.criteria, str) else self.criteria
        return replace(
            step,
            title=step.title if self.title is None else self.title,
            criteria=step.criteria if criteria is None else criteria,
            check=step.check if self.check is None else self.check,
            after=step.after if self.after is None else tuple(map(str, self.after)),
        )


def offers(bench: Bench) -> list[Offer]:
    if mode_of(bench.log.events) == "question":
        return []
    tool = FunctionTool(PlanTool(bench).plan)
    tool.spec = ToolSpec(tool.spec.name, tool.spec.description, _PARAMETERS)  # a third of the derived one's size
    return [Offer(tool, "prompt" if planning_of(bench.log.events) else "shelf")]


class PlanTool(msgspec.Struct, frozen=True):
    bench: Bench

    def plan(
        self, action: Action, name: str = "", goal: str = "", steps: tuple[Given | str, ...] = (), id: str | int = ""
    ) -> str:
        """The project's named plans, which the user shares. create, add and change take `steps`; remove and done take
        a step's `id`. Steps are numbered from 1, and `after` has the ids that come first. `check` is a shell command
        that must pass before the step is done."""
        given = [Given(title=step) if isinstance(step, str) else step for step in steps]
        # A check is any command on the whole project. The user sees a draft's before they run.
        is_draft = action == "create" and isinstance(planning_of(self.bench.log.events), PlanAsked)
        is_narrowed = self.bench.settings.no_shell or self.bench.settings.read
        if is_narrowed and any(step.check for step in given) and not is_draft:
            raise ToolError("In this task only the user can give a step a `check`. Leave it out.")
        try:
            if action == "list":
                return shorten("\n".join(_heading(kept.plan) for kept in self._plans.all()), MAX_SHOWN) or "No plans."
            if action == "create":
                return self._saved(self._create(name, goal, given))
            name = name or self._usual()
            if action == "show":
                return self._shown(self._plans.get(name).plan)
            if action == "done":
                return self._done(name, _only(id, given))
            return self._saved(self._change(name, lambda plan: _edited(plan, action, goal, given, id)))
        except PlanError as error:
            raise ToolError(str(error)) from None

    @property
    def _plans(self) -> Plans:
        return Plans(self.bench.services.store, start_of(self.bench.log.events).dir)

    def _usual(self) -> str:
        events = self.bench.log.events
        if isinstance(planning := planning_of(events), PlanAdopted):
            return planning.name
        if seen := last(events, PlanChanged):
            return seen.plan.name
        raise ToolError("Give the plan's `name`. The action list shows them all.")

    def _create(self, name: str, goal: str, given: Sequence[Given]) -> Plan:
        events = self.bench.log.events
        if not given:
            raise ToolError("A plan needs `steps`, each with a `title`.")
        steps = tuple(step.over(PlanStep(str(step.id or ""), "")) for step in given)
        if not isinstance(planning_of(events), PlanAsked):
            return self._plans.create(Plan(name, goal, steps), by_model=True)
        request = asked_for(events)
        return self._plans.draft(draft_key(events), Plan(name or name_for(request), goal or goal_for(request), steps))

    def _change(self, name: str, edit: Callable[[Plan], Plan], proven: Sequence[str] = ()) -> Plan:
        is_carried = planning_of(self.bench.log.events) == PlanAdopted(name)

        def change(kept: Kept) -> Kept:
            changed = kept.with_plan(edit(kept.plan), proven=proven, by_model=True)
            for old in kept.plan.steps if is_carried else ():
                new = find(changed.plan, old.id)
                if old.id not in kept.unapproved and (
                    not new or (new.check, new.criteria) != (old.check, old.criteria)
                ):
                    raise ToolError(
                        f"The user approved step {old.id}, so only they can remove it or change its check or "
                        "criteria. If it cannot be met, call give_up and say why."
                    )
            return changed

        return self._plans.update(name, change).plan

    def _done(self, name: str, id: str) -> str:
        events = self.bench.log.events
        planning, run = planning_of(events), start_of(events).run
        if isinstance(planning, PlanAsked):
            raise ToolError("No step is done while a plan is being drafted.")
        if planning == PlanAdopted(name):  # the planner has the last word, on the files as they are then
            started, step = last(events, StepStarted), step_of(self._plans.get(name).plan, id)
            if not started or started.step.id != id:
                raise ToolError(f"Step {id} is not the one in hand. Each step is given to you in its turn.")
            self._prove(step)
            return f"{'Its check passes. ' * bool(step.check)}Reply without a tool call to end step {id}."
        if (self.bench.settings.attempts or 1) > 1:
            raise ToolError("This attempt may not be the one that is kept, so it cannot mark a step done.")
        if id in self._plans.get(name).rewritten:
            raise ToolError(f"A model replaced the user's check of step {id}, so only the user can mark it done.")

        def finish(plan: Plan) -> Plan:
            step = step_of(plan, id)
            return plan if step.status == "done" else with_step(plan, replace(step, status="done", run=run))

        self._snapshot()
        try:
            return self._saved(self._change(name, finish))
        except UnprovenError as error:
            self._prove(error.step)
            return self._saved(self._change(name, finish, [error.step.check]))

    def _snapshot(self) -> str:
        if (tree := self.bench.workshop.workspace.snapshot()) != tree_of(self.bench.log.events):
            self.bench.log.emit(Snapshot(tree))
        return tree

    def _prove(self, step: PlanStep) -> None:
        if not step.check:
            return
        bench, tree = self.bench, self._snapshot()
        stack = chosen.stack if (chosen := last(bench.log.events, ChecksChosen)) else None
        bench.log.emit(Progress(f"Running {step.check}"))
        try:
            with bench.workshop.vetted_only(), bench.workshop.fresh(stack, tree) as sandbox:
                files, timeout = bench.workshop.workspace.files(tree), bench.time_for(bench.settings.command_timeout)
                check = stacks.run_check(sandbox, files, stack, step.check, timeout)
        except InstallError as error:
            raise ToolError(f"Step {step.id} is not done. {bench.workshop.censored(str(error))}") from None
        if why := fault(check):
            output = shorten(bench.workshop.censored(check.output).strip(), 4000)
            raise ToolError(f"Step {step.id} is not done: {why}\n{output}".strip())

    def _saved(self, plan: Plan) -> str:
        return f"{SAVED} {self._shown(plan)}"

    def _shown(self, plan: Plan) -> str:
        self.bench.log.emit(PlanChanged(plan))
        from smolforge.planning.document import as_text

        return shorten(f"The plan {plan.name}:\n{as_text(plan)}", MAX_SHOWN)


def _edited(plan: Plan, action: Action, goal: str, given: Sequence[Given], id: str | int) -> Plan:
    if action == "remove":
        return without(plan, [_only(id, given)])
    if not (given or goal):
        raise ToolError(f"The action {action} needs `steps`, or a `goal`.")
    if action == "add":
        plan = replace(plan, steps=(*plan.steps, *(step.over(PlanStep(str(step.id or ""), "")) for step in given)))
    for step in given if action == "change" else ():
        plan = with_step(plan, step.over(step_of(plan, str(step.id or id))))
    return replace(plan, goal=goal or plan.goal)


def _only(id: str | int, given: Sequence[Given]) -> str:
    if found := id or (given[0].id if len(given) == 1 else None):
        return str(found)
    raise ToolError("Give the `id` of one step.")


def _heading(plan: Plan) -> str:
    done = sum(step.status == "done" for step in plan.steps)
    return f"{plan.name}: {done} of {len(plan.steps)} done. {plan.goal[:200]}".strip()
