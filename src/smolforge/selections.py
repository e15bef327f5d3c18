"""Applying only some files of a change. They are judged by themselves first."""

import dataclasses
import posixpath
from collections.abc import Sequence

from smolforge import decisions, runs, sidelines
from smolforge.events import (
    Continued,
    Finding,
    Mutants,
    Rebased,
    Record,
    SelectionVerified,
    Verdict,
    base_of,
    delivered_of,
    every,
    since,
)
from smolforge.referee import Referee
from smolforge.result import Check
from smolforge.review import ending
from smolforge.runs import OpenRun
from smolforge.seams import Emit, UsageError
from smolforge.verifier.images import judge_with_layers
from smolforge.workspace.paths import listed, parents


class Selection(Record, frozen=True):
    paths: tuple[str, ...]  # what was judged: the files chosen, and those applied earlier
    left_out: tuple[str, ...]
    verdict: Verdict
    reason: str
    checks: tuple[Check, ...]
    findings: tuple[Finding, ...]
    mutants: Mutants
    applied: bool
    changed: tuple[str, ...]  # the files that this call wrote or removed


def apply(
    run: str,
    paths: Sequence[str],
    *,
    force: bool = False,
    commit: bool = False,
    tree: str | None = None,
    on_event: Emit | None = None,
) -> Selection:
    """Write these files or folders if they pass, or with `force`. `tree` is the snapshot that they were chosen from."""
    show = on_event or runs.ignore
    with runs.opened(run, show) as opened:
        decisions.settle(opened)
        events, workspace = runs.kept(opened), opened.workspace
        base, whole, before = base_of(events), ending(events).tree, delivered_of(events)
        if tree not in (None, whole):
            raise UsageError(f"Run {run} has been revised since these files were chosen. Review it again.")
        offered = {file.path for start in (base, before) for file in workspace.changes(start, whole)}
        selected = workspace.pick(before, whole, _chosen(paths, offered, str(workspace.root)))
        is_there = selected == before and not commit
        part = _known(opened, selected, any_verdict=force or is_there) or _verify(opened, selected, show)
        is_wanted = force or part.judgement.verdict == "passed"
        changed = decisions.apply(opened, commit=commit, part=part) if is_wanted and not is_there else ()
        review = decisions.review_of(opened, part)
        return Selection(
            paths=tuple(file.path for file in review.files),
            left_out=tuple(file.path for file in workspace.changes(selected, whole)),
            verdict=review.verdict,
            reason=review.reason,
            checks=review.checks,
            findings=review.findings,
            mutants=review.mutants,
            applied=is_wanted or is_there,
            changed=changed,
        )


def _chosen(paths: Sequence[str], offered: set[str], root: str) -> set[str]:
    if not paths:
        raise UsageError("No file is chosen. Choose at least one of the change's files.")
    names = {posixpath.normpath(path).removeprefix(f"{root}/") if path else "''" for path in paths}
    places = {path: {path, ".", root, *parents(path)} for path in offered}
    if unknown := sorted(names.difference(*places.values())):
        choice = f"Its files, from the top of the project: {listed(sorted(offered))}." if offered else "It is empty."
        raise UsageError(f"Not part of the change: {listed(unknown)}. {choice}")
    return {path for path, within in places.items() if not within.isdisjoint(names)}


def _known(run: OpenRun, tree: str, *, any_verdict: bool) -> SelectionVerified | None:
    """A part that did not pass gets another chance, since a check or an install may have failed by accident."""
    if (ended := ending(run.log.events)).tree == tree:
        return SelectionVerified(tree, ended.judgement)
    earlier = [
        part for part in every(since(run.log.events, Continued, Rebased), SelectionVerified) if part.tree == tree
    ]
    return next((part for part in earlier[-1:] if any_verdict or part.judgement.verdict == "passed"), None)


def _verify(run: OpenRun, tree: str, show: Emit) -> SelectionVerified:
    with sidelines.workshop(run, show) as workshop:
        referee = Referee(run.log, workshop)
        referee.baseline()
        trial = referee.trial()
        # Acceptance tests that the user leaves out are not tests that the model removed.
        paths = {file.path for file in run.workspace.changes(trial.base, tree)}
        trial = dataclasses.replace(trial, reference=run.workspace.pick(trial.base, trial.reference, paths))
        part = SelectionVerified(tree, judge_with_layers(trial, tree, referee.view.baseline.checks))
    run.log.emit(part)
    return part
