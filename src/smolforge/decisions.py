"""Taking a run's change into the user's folder, and out again."""

from collections.abc import Sequence

from smolforge.events import Applied, Event, Rebased, Undone, base_of, every, since
from smolforge.review import commit_message, ending, review
from smolforge.runs import OpenRun, applied_trees, kept


def apply(run: OpenRun, *, commit: bool) -> tuple[str, ...]:
    events, recent = kept(run), since(run.log.events, Rebased)
    base, tree, applied = base_of(events), ending(events).tree, applied_trees(recent)
    old = next((earlier for earlier in reversed(applied) if earlier != tree), base)
    commits = [event.tree for event in every(recent, Applied) if event.commit and event.tree != tree]
    committed = next((earlier for earlier in reversed(applied) if earlier in commits), base)
    # A revision is written on top of what was applied, and committed with all that is not yet committed.
    steps: list[tuple[str, str | None]] = [(old, None)] if not commit or old != committed else []
    if commit:
        steps.append((committed, commit_message(review(run.log.run, events, run.workspace))))
    changed: tuple[str, ...] = ()
    for start, message in steps:
        done = run.workspace.apply(start, tree, message=message)
        changed += done.changed
        if done.changed or done.commit:
            run.log.emit(Applied(tree, done.commit))
    return changed


def undo(run: OpenRun) -> tuple[str, ...]:
    changed = run.workspace.undo()
    run.log.emit(Undone())
    return changed


def delivered(events: Sequence[Event]) -> str:
    """The state of the work that the user's folder has."""
    return [base_of(events), *applied_trees(since(events, Rebased))][-1]
