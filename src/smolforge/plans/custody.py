"""Which run may carry a plan out, and whether the work of its done steps has reached the user's folder."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Literal

from msgspec.structs import replace

from smolforge import runs
from smolforge.events import (
    Applied,
    Continued,
    Discarded,
    Event,
    Plan,
    PlanAdopted,
    PlanAsked,
    PlanChanged,
    PlanClosed,
    PlanStep,
    Rebased,
    Rewound,
    RunStarted,
    Snapshot,
    Undone,
    every,
    last,
    mode_of,
    planning_of,
)
from smolforge.planning.rules import PlanError, is_finished, reopened
from smolforge.seams import StoreError, UsageError
from smolforge.store import Store
from smolforge.store.plans import Kept, Plans

Fate = Literal["delivered", "pending", "lost"]

_WORK = (RunStarted, Snapshot, Rebased, Rewound, Applied, Undone, Discarded, PlanChanged)


def adopt(store: Store, project: str, name: str, run: str) -> PlanAdopted:
    """Raises UsageError unless this run can carry the plan out."""
    plans = Plans(store, project)
    plan = current(plans, plans.get(name)).plan
    if not plan.steps:
        raise PlanError(f'The plan {name} has no steps. Add one: smolforge plan add {name} "what to do"')
    if is_finished(plan):
        _refuse_pending(plans, plan, run)
        raise PlanError(f"The plan {name} is finished. Add a step to it, or reopen one with `smolforge plan set`.")
    _claim(plans, name, run, approves=True)
    return PlanAdopted(name)


def take_up(store: Store, project: str, name: str, run: str) -> None:
    """Raises UsageError unless this run can go on with the plan that it had adopted."""
    if (plans := Plans(store, project)).find(name):
        _claim(plans, name, run, approves=False)


def news(store: Store, project: str, events: Sequence[Event]) -> list[Event]:
    """What brings a run's record of its plan up to date, once it has been rewound."""
    plans, seen = Plans(store, project), last(events, PlanChanged)
    kept = plans.find(seen.plan.name) if seen else None
    now = PlanChanged(current(plans, kept).plan) if kept else seen
    return [now] if now and now != seen else []


def current(plans: Plans, kept: Kept) -> Kept:
    """The plan, after reopening the steps whose work was discarded or rewound."""
    lost = {step for step, fate in fates(plans.store, kept.plan).items() if fate == "lost"}

    def reopen(now: Kept) -> Kept:
        return now.with_plan(replace(now.plan, steps=tuple(reopened(s) if s in lost else s for s in now.plan.steps)))

    return plans.update(kept.plan.name, reopen) if lost else kept


def pending(store: Store, plan: Plan) -> list[PlanStep]:
    """The done steps whose work is in a change that is not applied."""
    return [step for step, fate in fates(store, plan).items() if fate == "pending" and step.status == "done"]


def fates(store: Store, plan: Plan) -> dict[PlanStep, Fate]:
    """What became of the work of each step that a run has done or begun."""

    @cache
    def of(run: str) -> tuple[dict[str, Fate], Fate]:
        return _fates(store.read(run, *_WORK), plan.name, run)

    return {s: of(s.run)[0].get(s.id if s.status == "done" else "", of(s.run)[1]) for s in plan.steps if s.run}


def _fates(events: Sequence[Event], name: str, run: str) -> tuple[dict[str, Fate], Fate]:
    """The fate of each step that this log shows as done, and that of the run's other work."""
    trees: list[str] = []  # each state of the work
    applied: list[tuple[str, int]] = []  # each state of the folder, with how many states of the work lay before it
    done: dict[str, int] = {}
    undone: set[str] = set()
    for event in events:
        match event:
            case RunStarted(base=base):
                trees, applied = [base], [(base, 1)]
            case Snapshot(tree):
                trees.append(tree)
            case Applied(tree) if applied[-1][0] != tree:
                applied.append((tree, applied[-1][1] if event.is_partial else len(trees)))
            case Rebased(base):
                applied[-1] = base, applied[-1][1]
            case Undone() if len(applied) > 1:
                applied.pop()
            case Rewound(tree) if tree in trees:
                kept = max(len(trees) - trees[::-1].index(tree), applied[-1][1])
                undone |= {id for id, at in done.items() if at > kept}
            case PlanChanged(plan) if plan.name == name:
                ids = {step.id for step in plan.steps if (step.status, step.run) == ("done", run)}
                at = applied[-1][1] if trees[-1] == applied[-1][0] else len(trees)
                done, undone = {id: done.get(id, at) for id in ids}, undone & ids
    if not trees:  # the run was deleted, and with it all that could be known
        return {}, "delivered"
    waiting: Fate = "lost" if last(events, Discarded) else "pending"
    found: dict[str, Fate] = {id: "delivered" if at <= applied[-1][1] else waiting for id, at in done.items()}
    found.update(dict.fromkeys(undone, "lost"))
    return found, "delivered" if waiting == "pending" and trees[-1] == applied[-1][0] else waiting


def _claim(plans: Plans, name: str, run: str, *, approves: bool) -> None:
    def claim(seen: Kept, now: Kept) -> Kept:
        if now != seen:
            return now
        return replace(replace(now, unapproved=(), rewritten=()) if approves else now, carrier=run, draft="")

    # Other runs' logs cannot be read inside the transaction, so it takes effect only if the plan is as it was.
    while True:
        seen = current(plans, plans.get(name))
        if seen.carrier not in ("", run) and _is_carrying(plans.store, seen.carrier, name):
            raise PlanError(f"Run {seen.carrier} is carrying out the plan {name}. Wait for it, or stop it.")
        _refuse_pending(plans, seen.plan, run)
        _refuse_outdated(plans.store.read(run, RunStarted, Continued, PlanChanged), seen.plan, run)
        if plans.update(name, partial(claim, seen)) == claim(seen, seen):
            return


def _refuse_pending(plans: Plans, plan: Plan, run: str) -> None:
    if steps := [step for step in pending(plans.store, plan) if step.run != run]:
        other = steps[0].run
        ids = ", ".join(step.id for step in steps if step.run == other)
        go_on = "" if is_finished(plan) else f"Go on there with `smolforge resume {other}`. "
        raise PlanError(
            f"The work of step {ids} of the plan {plan.name} is in run {other}, which is not applied. {go_on}"
            f"Take it with `smolforge apply {other}`, or have it done again after `smolforge discard {other}`."
        )


def _refuse_outdated(events: Sequence[Event], plan: Plan, run: str) -> None:
    """Only a chat's copy follows the folder, so another run's copy lacks what was applied after it was made."""
    seen = [event.plan for event in every(events, PlanChanged) if event.plan.name == plan.name]
    if seen and mode_of(events) != "chat":
        known = {(step.id, step.run) for step in seen[0].steps if step.status == "done"}
        for step in plan.steps:
            if step.status == "done" and step.run not in ("", run) and (step.id, step.run) not in known:
                raise PlanError(
                    f"Run {step.run} did step {step.id} after this run's copy was made. "
                    f"Go on in a new run: smolforge run --plan {plan.name}"
                )


def _is_carrying(store: Store, run: str, name: str) -> bool:
    events = store.read(run, RunStarted, PlanAsked, PlanAdopted, PlanClosed)
    if events and planning_of(events) != PlanAdopted(name):  # a run with no events yet is making its copy
        return False
    try:
        with runs.held(run, patience=0):
            return False
    except (UsageError, StoreError) as error:
        return isinstance(error, UsageError)
