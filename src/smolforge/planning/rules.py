"""What makes a plan valid, in which order its steps go, and when one counts as done."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from smolforge.events import CheckRun, Plan, PlanStep
from smolforge.seams import UsageError

MAX_STEPS = 1000
MAX_CRITERIA = 100  # of a step
MAX_TEXT = 4000  # characters of a goal, a title, a criterion or a check

_NAME = re.compile(r"\w[\w.-]{0,63}")
_NUMBER = re.compile(r"[1-9][0-9]{0,8}")


class PlanError(UsageError):
    """A change to a plan is refused, and nothing was stored."""


class UnprovenError(PlanError):
    """A step is to be done, but its check has not been seen to pass."""

    def __init__(self, step: PlanStep) -> None:
        super().__init__(f"Step {step.id} is done only when `{step.check}` passes. Mark it done again.")
        self.step = step


def step_of(plan: Plan, id: str) -> PlanStep:
    if step := find(plan, id):
        return step
    raise PlanError(f"The plan {plan.name} has no step {id[:40]!r}. Its steps are: {_ids(plan.steps) or 'none'}.")


def find(plan: Plan, id: str) -> PlanStep | None:
    return next((step for step in plan.steps if step.id == id), None)


def terms(step: PlanStep) -> tuple[str, tuple[str, ...], str]:
    """What the step asks for."""
    return step.title, step.criteria, step.check


def is_finished(plan: Plan) -> bool:
    return bool(plan.steps) and all(step.status == "done" for step in plan.steps)


def ready(plan: Plan) -> list[PlanStep]:
    """The steps that wait for no other: those that are begun, and then the rest in the plan's order."""
    done = {step.id for step in plan.steps if step.status == "done"}
    found = [step for step in plan.steps if step.id not in done and done.issuperset(step.after)]
    return sorted(found, key=lambda step: step.status != "doing")


def with_step(plan: Plan, step: PlanStep) -> Plan:
    return replace(plan, steps=tuple(step if old.id == step.id else old for old in plan.steps))


def without(plan: Plan, ids: Iterable[str]) -> Plan:
    """A step that waited for a removed one waits for whatever that one did."""
    gone = {step_of(plan, id).id for id in set(ids)}
    graph = {step.id: step.after for step in plan.steps}
    for id in TopologicalSorter(graph).static_order():
        graph[id] = tuple(dict.fromkeys(at for each in graph[id] for at in (graph[each] if each in gone else (each,))))
    return replace(plan, steps=tuple(replace(s, after=graph[s.id]) for s in plan.steps if s.id not in gone))


def reordered(plan: Plan, ids: Sequence[str]) -> Plan:
    """These steps first, and the others behind them as they were."""
    first = {id: step_of(plan, id) for id in ids}
    return replace(plan, steps=(*first.values(), *(step for step in plan.steps if step.id not in first)))


def numbered(plan: Plan, issued: int) -> tuple[Plan, int]:
    """Steps with a label or no id get numbers past `issued`, the highest ever used. Returns the new highest too."""
    issued = max([issued, *(int(step.id) for step in plan.steps if _NUMBER.fullmatch(step.id))])
    if twice := [id for id, count in Counter(step.id for step in plan.steps if step.id).items() if count > 1]:
        raise PlanError(f"Two steps have the id {twice[0][:40]}. Leave the id out of the new one.")
    steps, labels = [], {}
    for step in plan.steps:
        if not _NUMBER.fullmatch(step.id):
            issued += 1
            labels[step.id] = str(issued)
            step = replace(step, id=str(issued))
        steps.append(step)
    if not _NUMBER.fullmatch(str(issued or 1)):
        raise PlanError("The plan has run out of step numbers. Start a new plan, and keep its numbers small.")
    steps = [replace(step, after=tuple(labels.get(id, id) for id in step.after if id)) for step in steps]
    return replace(plan, steps=tuple(steps)), issued


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise PlanError(f"{name[:80]!r} cannot name a plan. Use up to 64 letters, digits, '-', '_' and '.'.")
    return name


def valid(plan: Plan) -> Plan:
    """The plan with its texts tidied. Raises PlanError."""
    if len(plan.steps) > MAX_STEPS:
        raise PlanError(f"A plan has at most {MAX_STEPS:,} steps. Split it, or prune the steps that are done.")
    plan = Plan(checked_name(plan.name), _line(plan.goal, "The goal"), tuple(map(_tidy, plan.steps)))
    graph = {step.id: step.after for step in plan.steps}
    for step in plan.steps:
        if unknown := [id for id in step.after if id not in graph]:
            raise PlanError(
                f"Step {step.id} is to come after {unknown[0][:40]!r}, but there is no such step. "
                f"Name one of: {_ids(plan.steps)}."
            )
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        circle = " after ".join(reversed(error.args[1]))
        raise PlanError(f"The steps wait for each other: {circle}. Drop one of these dependencies.") from None
    return plan


def earned(before: Plan, after: Plan, proven: Collection[str]) -> Plan:
    """Holds a change to the rule of done. `proven` has the checks that were just seen to pass."""
    old, steps, claimed = {step.id: step for step in before.steps}, [], []
    for step in after.steps:
        was = old.get(step.id)
        if step.status == "done" and not (was and (was.status, was.run) == ("done", step.run)):
            claimed.append(step)
        elif step.status == "done" and was and was.check != step.check and step.check not in proven:
            step = reopened(step)
        steps.append(step)
    done = {step.id for step in steps if step.status == "done"}
    for step in claimed:
        if waiting := [id for id in step.after if id not in done]:
            raise PlanError(f"Step {step.id} comes after {', '.join(waiting)}. Finish that, or drop the dependency.")
    for step in claimed:
        if step.check and step.check not in proven:
            raise UnprovenError(step)
    return replace(after, steps=tuple(steps))


def reopened(step: PlanStep) -> PlanStep:
    return replace(step, status="todo", run="")


def fault(check: CheckRun) -> str:
    """Why a step's check counts as failed; nothing if it passed."""
    if check.limit:
        return f"`{check.command}` was stopped at the limit on {check.limit}."
    if failed := sum(test.status == "failed" for test in check.tests or ()):
        return f"{failed} of {len(check.tests or ())} failed in `{check.command}`."
    return f"`{check.command}` exited with {check.exit}." if check.exit else ""


def _tidy(step: PlanStep) -> PlanStep:
    where = f"of step {step.id}"
    if len(step.criteria) > MAX_CRITERIA:
        raise PlanError(f"Step {step.id} has more than {MAX_CRITERIA} criteria. Split it.")
    if not (title := _line(step.title, f"The title {where}")):
        raise PlanError(f"Step {step.id} has no title. Say in a line what is to be done.")
    if re.search(r"[\r\n]", check := _text(step.check.strip(), f"The check {where}")):
        raise PlanError(f"The check {where} has several lines. Join them with &&, or put them in a script.")
    criteria = tuple(filter(None, (_line(text, f"A criterion {where}") for text in step.criteria)))
    return replace(step, title=title, criteria=criteria, check=check, after=tuple(dict.fromkeys(step.after)))


def _line(text: str, what: str) -> str:
    return _text(" ".join(text.split()), what)


def _text(text: str, what: str) -> str:
    if len(text) > MAX_TEXT:
        raise PlanError(f"{what} is over {MAX_TEXT:,} characters. Put long material in a file, and name that.")
    if "\0" in text:
        raise PlanError(f"{what} holds a NUL character. Give it as plain text.")
    return text.encode("utf-8", "replace").decode()


def _ids(steps: Sequence[PlanStep]) -> str:
    return ", ".join(step.id for step in steps[:40]) + ", …" * (len(steps) > 40)
