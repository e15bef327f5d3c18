"""What smolforge says of a change: its verdict with the evidence, and the requests that decide on it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from acp import schema

from smolforge.editor.acp.markdown import code, plain
from smolforge.editor.acp.standing import Pending
from smolforge.editor.acp.updates import diff, new_id, words
from smolforge.events import Plan
from smolforge.result import Check, Review
from smolforge.text import plural

MAX_LISTED = 12
YES = "yes"


def verdict(review: Review) -> str:
    evidence = "".join(f"\n- {item}" for item in _evidence(review))
    return f"**Verdict: {review.verdict.upper()}.** {plain(review.reason)}\n{evidence}".rstrip()


def application(review: Review, pending: Sequence[Pending], folder: Path, *, commit: bool) -> schema.ToolCallUpdate:
    """The verdict is in the title and comes first in the content, since some editors show only one of those."""
    diffs = [diff(str(folder / each.file.path), each.before, each.after) for each in pending if not each.unshown]
    remarks = [
        f"- {code(each.file.path)} is {each.file.status}" + f" ({each.unshown})" * bool(each.unshown)
        for each in pending
        if each.unshown or each.file.status == "deleted"
    ]
    what = f"Apply{' and commit' * commit} {plural(len(pending or review.files), 'file')}"
    return schema.ToolCallUpdate(
        tool_call_id=new_id(),
        title=f"{what}: PASSED" if review.verdict == "passed" else f"{what}: {review.verdict.upper()}, did not pass",
        kind="edit",
        status="pending",
        locations=[schema.ToolCallLocation(path=each.path) for each in diffs],
        content=[words(verdict(review)), *([words("\n".join(remarks))] if remarks else []), *diffs],
    )


def ways_to_apply(review: Review) -> list[schema.PermissionOption]:
    """There is no "always": each change has a verdict of its own. Editors tend to preselect the first."""
    if review.verdict == "passed":
        return choices("Apply", "Keep it pending")
    return choices(f"Apply anyway ({review.verdict})", "Keep it pending")[::-1]


def approval(plan: Plan) -> schema.ToolCallUpdate:
    lines = [f"Goal: {code(plan.goal, 1000)}\n"] if plan.goal else []
    for step in plan.steps:
        lines.append(f"- Step {plain(step.id)}: {code(step.title, 1000)}")
        lines += [f"  - Criterion: {code(criterion, 1000)}" for criterion in step.criteria]
        lines += [f"  - Check: {code(step.check, 2000)}"] if step.check else []
    return schema.ToolCallUpdate(
        tool_call_id=new_id(),
        title=f"Carry out the plan {code(plan.name)}",
        kind="switch_mode",
        status="pending",
        content=[words("\n".join(lines))],
    )


def choices(yes: str, no: str) -> list[schema.PermissionOption]:
    return [
        schema.PermissionOption(option_id=YES, name=yes, kind="allow_once"),
        schema.PermissionOption(option_id="no", name=no, kind="reject_once"),
    ]


def _evidence(review: Review) -> Iterator[str]:
    for check in review.checks:
        yield f"{'✗' if check.exit or check.failed else '✓'} {code(check.command)}: {_result(check)}"
        yield from _some([f"Fails: {code(name)}" for name in check.failures])
    if review.checks and review.checks_chosen_by == "model":
        yield "The checks follow from the model's own files."
    if review.excused:
        yield f"Excused, since they failed before too: {plural(len(review.excused), 'test')}"
    if (mutants := review.mutants).tried:
        yield f"The tests caught {mutants.killed} of {plural(mutants.tried, 'deliberate fault')}."
    yield from _some(
        [
            f"{_at(each.path, each.line)}the tests still pass with {plain(each.description)}"
            for each in mutants.survivors
        ]
    )
    yield from _some(
        [
            f"{'Advice' if each.advice else 'Finding'}: {_at(each.path, each.line)}{plain(each.message)}"
            for each in sorted(review.findings, key=lambda finding: finding.advice)
        ]
    )
    if review.attempts.tried > 1:
        yield f"Of {review.attempts.tried} attempts, {review.attempts.green} passed the checks."
    if review.sandbox.backend == "none":
        yield "Commands ran with no sandbox."
    elif review.sandbox.lacks:
        yield f"Sandbox: {review.sandbox.backend}, not enforcing {', '.join(review.sandbox.lacks)}"
    yield from _some([f"The model assumed: {code(assumption, 1000)}" for assumption in review.assumptions])


def _result(check: Check) -> str:
    if check.counted:
        return f"{check.passed} passed, {check.failed} failed, {check.skipped} skipped, exit {check.exit}"
    end = check.output.strip().rpartition("\n")[2] if check.exit else ""
    return f"exit {check.exit}" + (f", ending in {code(end)}" if end else "")


def _at(path: str, line: int | None) -> str:
    return f"{code(f'{path}:{line}' if line else path)}: " if path else ""


def _some(items: Sequence[str]) -> Iterator[str]:
    yield from items[:MAX_LISTED]
    if len(items) > MAX_LISTED:
        yield f"… and {len(items) - MAX_LISTED:,} more"
