"""A plan as text that a person edits, and the merging of that edit with what changed meanwhile."""

import re
from collections.abc import Sequence
from typing import Literal, TypeVar

from msgspec.structs import replace

from smolforge.events import Plan, PlanStep
from smolforge.planning.rules import MAX_CRITERIA, MAX_STEPS, PlanError, terms

T = TypeVar("T")

HELP = """\
# One step is:
#   [ ] 3. Its title              [x] is done, [~] is begun. A new step needs no number.
#       - a criterion             Any number of them.
#       check: a command          It must pass before the step is done.
#       after: 1, 2               The steps that come first.
# Move, add and delete steps as you like. Lines that start with # are ignored.
"""

_MARKS = {"todo": " ", "doing": "~", "done": "x"}
_STATUSES: dict[str, Literal["todo", "doing", "done"]] = {"": "todo", "~": "doing", "x": "done"}
_STEP = re.compile(r"(?:[-*]\s)?\[(?P<mark>[ xX~]?)\]\s*(?:(?P<id>[0-9]+)[.)](?:\s+|$))?|(?P<bare>[0-9]+)[.)]\s+")
_FIELD = re.compile(r"(goal|check|after)\s?:", re.I)
_CRITERION = re.compile(r"[-*•](?:\s|$)")


def as_text(plan: Plan) -> str:
    parts = [f"goal: {plan.goal}".strip()]
    for step in plan.steps:
        # A criterion that starts with a box would read as a step after a dash.
        details = [f"{'•' if _STEP.match(f'- {text}') else '-'} {text}" for text in step.criteria]
        details += [f"{key}: {text}" for key, text in (("check", step.check), ("after", ", ".join(step.after))) if text]
        parts.append("\n    ".join([f"[{_MARKS[step.status]}] {step.id}. {step.title}", *details]))
    return "\n\n".join(parts) + "\n"


def from_text(name: str, text: str) -> Plan:
    """The plan that decoded text describes. Steps without a number have no id yet."""
    goal, steps, given = "", list[PlanStep](), set[str]()
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        field = _FIELD.match(line)
        key, value = (field[1].lower(), line[field.end() :].strip()) if field else ("", "")
        if start := _STEP.match(line):
            status = _STATUSES[(start["mark"] or "").strip().lower()]
            steps.append(PlanStep((start["id"] or start["bare"] or "").lstrip("0"), line[start.end() :], status=status))
            given &= {"goal"}
        elif key in given:
            raise PlanError(f"Line {number} is a second `{key}:`. Join the two in one line.")
        elif key == "goal":
            goal = value
        elif not (steps and (key or _CRITERION.match(line))):
            raise PlanError(
                f"Line {number} is not understood: {line[:60]!r}. Start a step with `[ ]`, and the lines below it "
                "with `-`, `check:` or `after:`."
            )
        elif key == "check":
            steps[-1] = replace(steps[-1], check=value)
        elif key == "after":
            steps[-1] = replace(steps[-1], after=ids_in(value))
        else:
            steps[-1] = replace(steps[-1], criteria=(*steps[-1].criteria, line[1:].strip()))
        if key:
            given.add(key)
        if len(steps) > MAX_STEPS or (steps and len(steps[-1].criteria) > MAX_CRITERIA):
            raise PlanError(f"Line {number}: a plan has at most {MAX_STEPS:,} steps of {MAX_CRITERIA} criteria each.")
    if not (steps or given):
        raise PlanError(f"The text is empty. To delete the plan: smolforge plan remove {name}")
    return Plan(name, goal, tuple(steps))


def ids_in(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\s,;]+", text))


def merged(base: Plan, mine: Plan, theirs: Plan) -> tuple[Plan, list[str]]:
    """Both changes to `base`, and where they clash. There `mine` wins."""
    clashes: list[str] = []

    def pick(what: str, old: T, my: T, their: T) -> T:
        if my != old and their not in (old, my):
            clashes.append(what)
        return their if my == old else my

    was, now = ({step.id: step for step in plan.steps} for plan in (base, theirs))
    own = _labelled(mine.steps, now.keys() - was.keys())
    steps = {id: step for id, step in now.items() if id not in was}
    for id, my in own.items():
        old, their = was.get(id), now.get(id)
        if old and their:
            status = pick(f"the status of step {id}", old.status, my.status, their.status)
            steps[id] = PlanStep(
                id,
                pick(f"the title of step {id}", old.title, my.title, their.title),
                pick(f"the criteria of step {id}", old.criteria, my.criteria, their.criteria),
                pick(f"the check of step {id}", old.check, my.check, their.check),
                pick(f"what step {id} comes after", old.after, my.after, their.after),
                status,
                their.run if status == their.status else "",
            )
        elif not old or _content(my) != _content(old):
            steps[id] = my
            clashes += [f"step {id}, which was removed"] * bool(old)
    clashes += [f"step {id}, which you removed" for id in was if id in now and id not in own and now[id] != was[id]]
    shared = [[id for id in side if id in was and id in own and id in now] for side in (was, own, now)]
    first, second = (now, own) if pick("the order", *shared) == shared[2] else (own, now)
    gone = was.keys() - steps.keys()
    kept = (steps[id] for id in _interleaved(list(first), list(second)) if id in steps)
    result = tuple(replace(step, after=tuple(id for id in step.after if id not in gone)) for step in kept)
    return Plan(theirs.name, pick("the goal", base.goal, mine.goal, theirs.goal), result), clashes


def _content(step: PlanStep) -> object:
    return terms(step), step.after, step.status


def _labelled(steps: Sequence[PlanStep], taken: set[str]) -> dict[str, PlanStep]:
    """New steps get labels, if they have no number or one that somebody else has just used."""
    labels = {step.id: f"new {step.id}" for step in steps if step.id in taken}
    found: dict[str, PlanStep] = {}
    for index, step in enumerate(steps):
        id = labels.get(step.id, step.id) or f"new at {index}"
        if id in found:
            raise PlanError(f"Two steps have the number {step.id[:40]}. Leave the number out of the new one.")
        found[id] = replace(step, id=id, after=tuple(labels.get(each, each) for each in step.after))
    return found


def _interleaved(first: list[str], second: list[str]) -> list[str]:
    """The first order, with what only the second has behind its neighbour there."""
    known, behind, anchor = set(first), dict[str, list[str]](), ""
    for id in second:
        if id in known:
            anchor = id
        else:
            behind.setdefault(anchor, []).append(id)
    return [*behind.get("", ()), *(each for id in first for each in (id, *behind.get(id, ())))]
