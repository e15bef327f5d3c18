"""What the user does to a project's plans."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from smolforge import config, intent, runs
from smolforge.events import CheckRun, Plan, PlanStep, RunStarted
from smolforge.planning.document import merged
from smolforge.planning.rules import (
    PlanError,
    UnprovenError,
    fault,
    is_finished,
    numbered,
    reopened,
    step_of,
    with_step,
    without,
)
from smolforge.plans.custody import current, pending
from smolforge.runs import Folder
from smolforge.seams import Emit
from smolforge.store import Store
from smolforge.store.plans import Kept, Plans
from smolforge.text import shorten
from smolforge.workspace import Workspace


class ClashError(PlanError):
    """An edit changes what was also changed meanwhile."""

    def __init__(self, clashes: list[str], stored: Plan, wanted: Plan) -> None:
        super().__init__(f"While you were editing, somebody else also changed {'; '.join(clashes[:10])}.")
        self.stored = stored
        self.wanted = wanted  # both changes, with the edit winning


def all_plans(folder: Folder) -> list[Plan]:
    """Oldest first."""
    with _opened(folder) as plans:
        return [current(plans, kept).plan for kept in plans.all()]


def get(folder: Folder, name: str) -> Plan:
    with _opened(folder) as plans:
        return current(plans, plans.get(name)).plan


def create(folder: Folder, plan: Plan) -> Plan:
    with _opened(folder) as plans:
        return plans.create(plan)


def change(
    folder: Folder,
    name: str,
    edit: Callable[[Plan], Plan],
    show: Emit = runs.ignore,
    options: Mapping[str, object] | None = None,
    *,
    claim: str | None = None,
) -> Plan:
    """Store what `edit` makes of the plan. The check of each step that it marks done is first run on the folder.

    `claim` is a step that must earn being done, even if it already is.
    """
    proven: set[str] = set()

    def update(kept: Kept) -> Kept:
        before = (
            kept if claim is None else replace(kept, plan=with_step(kept.plan, reopened(step_of(kept.plan, claim))))
        )
        return before.with_plan(edit(kept.plan), proven=proven)

    with _opened(folder) as plans:
        current(plans, plans.get(name))
        while True:
            try:
                return plans.update(name, update).plan
            except UnprovenError as error:  # a check takes long, so it runs between transactions
                _prove(Path(plans.project), error.step, options or {}, show)
                proven.add(error.step.check)


def save(
    folder: Folder, base: Plan, edited: Plan, show: Emit = runs.ignore, options: Mapping[str, object] | None = None
) -> Plan:
    """Store an edit of `base`, beside whatever has changed since. Raises ClashError."""

    def merge(stored: Plan) -> Plan:
        plan, clashes = merged(base, edited, stored)
        if clashes:
            raise ClashError(clashes, stored, numbered(plan, 0)[0])
        return plan

    return change(folder, base.name, merge, show, options)


def remove(folder: Folder, name: str) -> Plan:
    with _opened(folder) as plans:
        removed = plans.remove(name)
        assert removed
        return removed


def prune(folder: Folder) -> tuple[list[str], list[str]]:
    """Remove the finished plans. Names those, and the ones that stay because their work is not applied."""
    removed, kept = [], []
    with _opened(folder) as plans:
        for plan in filter(is_finished, (current(plans, each).plan for each in plans.all())):
            if pending(plans.store, plan):
                kept.append(plan.name)
            elif plans.remove(plan.name, if_still=plan):
                removed.append(plan.name)
    return removed, kept


def prune_steps(folder: Folder, name: str) -> tuple[list[str], list[str]]:
    """The same for one plan's done steps, by their ids."""
    with _opened(folder) as plans:
        plan = current(plans, plans.get(name)).plan
        waiting = pending(plans.store, plan)
        done = {step for step in plan.steps if step.status == "done"}.difference(waiting)
        removed: list[str] = []

        def drop(now: Plan) -> Plan:
            removed.extend(step.id for step in now.steps if step in done)
            return without(now, removed)

        plans.change(name, drop)
    return removed, [step.id for step in waiting]


@contextmanager
def _opened(folder: Folder) -> Iterator[Plans]:
    with closing(Store(config.home())) as store:
        yield Plans(store, str(runs.project(folder)))


def _prove(root: Path, step: PlanStep, options: Mapping[str, object], show: Emit) -> None:
    check = _run(root, step.check, options, show)
    if why := fault(check):
        output = shorten(check.output.strip(), 3000)
        raise PlanError(f"Step {step.id} is not done: {why} Mend that, or change the check.\n{output}".strip())


def _run(root: Path, command: str, options: Mapping[str, object], show: Emit) -> CheckRun:
    """Run a check in a sandbox, on a copy of the folder as it is now."""
    from smolforge.sandboxes import open_backend
    from smolforge.verifier import Trial
    from smolforge.workshop import Workshop

    if not root.is_dir():
        raise PlanError(f"There is no folder {root} to run the check in. Name the project with -C.")
    settings, home = config.load(root, config.read(root / config.PROJECT_FILE), options, show), config.home()
    with (
        runs.scratch("verify-") as state,
        closing(Workspace.create(root, Path(state), include=settings.include, max_mb=settings.max_project_mb)) as copy,
    ):
        start = RunStarted("", "", str(root), settings, copy.base)
        stack = intent.choose_checks(copy.files(copy.base), settings).stack
        with closing(Workshop(copy, open_backend(settings.sandbox), start, settings, home, show, stack)) as workshop:
            return Trial(workshop, show, settings, stack, (command,), "", copy.base, copy.base).check(copy.base)[0]
