"""What a chat says of its own: the state of the change, the status line, and where a conversation left off."""

import os
import re
from collections.abc import Iterator, Sequence

from smolforge.cli.report import Line, counts, diff_lines, place, tally
from smolforge.cli.terminal import VERDICT_STYLES, one_line
from smolforge.conversation import Status, is_spoken
from smolforge.events import Continued, Event, Forgotten, Remembered, Replied, RunStarted, Stage, StageStarted
from smolforge.result import Review
from smolforge.text import plural

MAX_LISTED = 12
RECAPPED = 3  # exchanges


def verdict(review: Review, diff: str) -> Iterator[Line]:
    yield f"{review.verdict.upper()}  {review.reason}", "bold", VERDICT_STYLES[review.verdict]
    yield from _some([(f"  {path}  {size}",) for path, size in sizes(diff).items()])
    for check in review.checks:
        is_bad = bool(check.exit or check.failed)
        said = f"{check.passed} passed" if check.counted and not (is_bad or check.skipped) else counts(check)
        yield f"  {'✗' if is_bad else '✓'} {one_line(check.command, 200)}: {said}", "red" if is_bad else "dim"
        yield from _some([(f"    {one_line(name, 200)}", "red") for name in check.failures], 5)
        if is_bad and not check.failures and check.output.strip():
            yield f"    {one_line(check.output.rstrip().rpartition(chr(10))[2], 200)}", "dim"
    if review.checks and review.checks_chosen_by == "model":
        yield "  The checks follow from the model's own files.", "dim"
    if review.excused:
        yield f"  Excused, since they failed before too: {plural(len(review.excused), 'test')}", "yellow"
    yield from _some(list(_doubts(review)))
    if review.attempts.tried > 1:
        yield f"  {tally(review.attempts)}", "dim"
    if review.sandbox.backend == "none":
        yield "  Commands ran with no sandbox.", "yellow"
    elif review.sandbox.lacks:
        yield f"  Sandbox: {review.sandbox.backend}, not enforcing {', '.join(review.sandbox.lacks)}", "yellow"
    elif review.sandbox.passed_over:
        yield f"  Sandbox: {review.sandbox.backend} ({review.sandbox.passed_over[0].partition(': ')[2]})", "dim"
    for assumption in review.assumptions:
        yield f"  Assumed: {assumption}", "yellow"


def memory(events: Sequence[Event]) -> Iterator[Line]:
    for event in events:
        if isinstance(event, Remembered | Forgotten):
            verb = "Remembered" if isinstance(event, Remembered) else "Forgot"
            yield f"  {verb} {event.memory.id}: {' '.join(event.memory.text.split())}", "dim"


def sizes(diff: str) -> dict[str, str]:
    """Each file of a patch, with the lines that it gains and loses."""
    found = {}
    for patch in re.split(r"(?m)^diff --git ", diff)[1:]:
        names, _, rest = patch.partition("\n")
        name = names[: len(names) // 2]  # there are no renames, so the two are alike
        if name.startswith('"'):
            name = os.fsdecode(name[1:-1].encode().decode("unicode_escape").encode("latin-1"))
        styles = [line[1] for line in diff_lines(rest)]
        size = "binary" if "\nGIT binary patch\n" in rest else f"+{styles.count('green')} -{styles.count('red')}"
        note = {"new file": " (new)", "deleted ": " (deleted)"}.get(rest[:8], "")
        found[name[2:].replace("\n", "\\n")] = size + note
    return found


def status_line(status: Status, width: int) -> str:
    """On a narrow screen the words go first, and then the end of the model's name."""
    usage, used = status.usage, _short(status.tokens)
    cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:.{2 if usage.cost_usd >= 0.1 else 4}f}"
    cost = "" if not usage.requests else "no cost" if usage.cost_usd == 0 else cost
    share = f"{status.tokens / status.window:.0%}" if status.window else ""
    context = f"context {used} of {_short(status.window)} ({share})" if status.window else f"context {used}"
    pending = f"{plural(status.pending, 'file')} pending" if status.pending else ""
    line = " · ".join(filter(None, (status.model, context, cost, pending)))
    if len(line) < width:
        return line
    parts = (share or used, cost.replace(" unknown", " ?"), pending and f"{status.pending} pending")
    rest = " · ".join(filter(None, parts))
    name = re.split("[:/]", status.model, maxsplit=1)[-1].rpartition("/")[2]
    return f"{one_line(name, max(width - len(rest) - 4, 4))} · {rest}"[: width - 1]


def recap(events: Sequence[Event], width: int) -> Iterator[Line]:
    exchanges: list[list[str]] = []
    stage: Stage | None = None
    for event in events:
        match event:
            case RunStarted(request=text) | Continued(feedback=text) if text:
                exchanges.append([text, ""])
            case StageStarted():
                stage = event.stage
            case Replied(reply) if is_spoken(stage) and reply.text.strip():
                exchanges[-1][1] = reply.text
    if len(exchanges) > RECAPPED:
        yield f"… {plural(len(exchanges) - RECAPPED, 'earlier message')}", "dim"
    for said, answer in exchanges[-RECAPPED:]:
        yield f"> {one_line(said, width - 3)}", "bold"
        if answer:
            yield one_line(answer, 2 * width - 10), "dim"


def _doubts(review: Review) -> Iterator[Line]:
    for finding in sorted(review.findings, key=lambda finding: finding.advice):
        where = f"{place(finding.path, finding.line)}: " if finding.path else ""
        yield f"  ! {where}{finding.message}", "yellow" if finding.advice else "red"
    for mutant in review.mutants.survivors:
        yield f"  ! {place(mutant.path, mutant.line)}: the tests still pass with {mutant.description}", "yellow"


def _some(lines: Sequence[Line], most: int = MAX_LISTED) -> Iterator[Line]:
    yield from lines[:most]
    if len(lines) > most:
        yield f"  … and {len(lines) - most:,} more", "dim"


def _short(tokens: int) -> str:
    if tokens >= 999_500:
        return f"{tokens / 1e6:.3g}M"
    return f"{tokens / 1000:.{1 if tokens < 10_000 else 0}f}k" if tokens >= 1000 else str(tokens)
