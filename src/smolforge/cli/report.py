"""A result as text for a terminal."""

import shlex
from collections.abc import Iterator, Sequence

from smolforge.cli.terminal import VERDICT_STYLES, Terminal, one_line, uncoloured
from smolforge.events import Attempts, Plan, Usage
from smolforge.result import Check, Review

MAX_DIFF_LINES = 400
MAX_OUTPUT_LINES = 25

Line = tuple[str, ...]  # the text, then its styles


def show_review(terminal: Terminal, review: Review, *, full: bool = False, diff: bool = True) -> None:
    """The verdict comes first, and again last if the diff has pushed it off the screen."""
    if review.awaits_approval and review.plan:
        lines = [*plan_lines(review.plan), *_choices(review), ("",), (usage_line(review.usage, review.model), "dim")]
        terminal.write("".join(terminal.paint(*line) + "\n" for line in lines))
        return
    lines = [*_verdict(review), *_summary(review)]
    if diff:
        lines += _diff(review, full)
    lines += [*_checks(review), *_findings(review), *_criteria(review), *_attempts(review)]
    lines += [*_progress(review), *_memory(review), *_setup(review), *_conditions(review, full)]
    if len(lines) > 24:
        lines += [("",), *_verdict(review)]
    terminal.write("".join(terminal.paint(*line) + "\n" for line in lines))


def show_evidence(terminal: Terminal, review: Review) -> None:
    lines = [*_verdict(review), *_checks(review), *_findings(review), ("",)]
    terminal.write("".join(terminal.paint(*line) + "\n" for line in lines))


def diff_lines(diff: str) -> Iterator[Line]:
    in_hunk = False
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        line = line.removesuffix("\r")
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff "))
        yield line, {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "") if in_hunk else "bold"


def plan_lines(plan: Plan) -> Iterator[Line]:
    done = sum(step.status == "done" for step in plan.steps)
    yield f"Plan {plan.name}: {done} of {len(plan.steps)} done", "bold"
    if plan.goal:
        yield f"  {one_line(plan.goal, 300)}", "dim"
    for step in plan.steps:
        mark, style = {"todo": ("○", ""), "doing": ("◐", "yellow"), "done": ("✓", "green")}[step.status]
        after = f" (after {', '.join(step.after)})" if step.after else ""
        yield f"  {mark} {step.id}  {step.title}{after}", style
        for criterion in step.criteria:
            yield f"      - {criterion}", "dim"
        if step.check:
            yield f"      check: {step.check}", "cyan"


def counts(check: Check) -> str:
    if not check.counted:
        return f"exit {check.exit}, no per-test results"
    return f"{check.passed} passed, {check.failed} failed, {check.skipped} skipped, exit {check.exit}"


def place(path: str, line: int | None) -> str:
    return f"{path}:{line}" if line else path


def tally(attempts: Attempts) -> str:
    alike = f", {attempts.agreeing} of them behave alike" if attempts.green > 1 and attempts.agreeing > 1 else ""
    if attempts.green > 1 and attempts.agreeing == 1:
        alike = ", no other behaves like the one kept"
    return f"{attempts.tried} attempts tried, {attempts.green} passed the checks{alike}"


def _verdict(review: Review) -> Iterator[Line]:
    yield f"{review.verdict.upper()}  {review.reason}", "bold", VERDICT_STYLES[review.verdict]
    if review.stopped != "done":
        yield f"Stopped ({review.stopped.replace('_', ' ')}): {review.stop_reason}", "yellow"


def _summary(review: Review) -> Iterator[Line]:
    yield from (("",), (review.summary,))
    if review.pending:
        changes = _few([f"{file.path} ({file.status})" for file in review.pending])
        yield f"Your folder has another state of this work. Applying this one changes {changes}.", "yellow"
    yield from _choices(review)


def _choices(review: Review) -> Iterator[Line]:
    for each in review.questions:
        yield f"Asked: {each.question} " + (f"You said: {each.answer}" if each.answer else "Nobody answered."), "dim"
    for assumption in review.assumptions:
        yield (f"Assumed: {assumption}",)


def _progress(review: Review) -> Iterator[Line]:
    if review.plan:
        yield from (("",), *plan_lines(review.plan))
    if review.checkpoints:
        yield from _heading("Checkpoints")
    for checkpoint in review.checkpoints:
        yield (f"  {checkpoint.number}. {one_line(checkpoint.message.splitlines()[0], 100)}",)


def _memory(review: Review) -> Iterator[Line]:
    kinds = (("Was given", review.recalled), ("Remembered", review.remembered), ("Forgot", review.forgotten))
    if any(entries for _, entries in kinds):
        yield from _heading("Memory")
    for verb, entries in kinds:
        for entry in entries:
            yield f"  {verb} {entry.id}: {' '.join(entry.text.split())}", "dim" if verb == "Was given" else ""


def _setup(review: Review) -> Iterator[Line]:
    if review.setup:
        yield from _heading("Added to the image by the model (not part of the diff)")
    for step in review.setup:
        if step.packages:
            yield (f"  Packages: {' '.join(step.packages)}",)
        else:
            yield f"  --setup {shlex.quote(step.command)}", "yellow"


def _diff(review: Review, full: bool) -> Iterator[Line]:
    lines = list(diff_lines(review.diff))
    if lines:
        yield ("",)
        yield from lines if full else lines[:MAX_DIFF_LINES]
    if len(lines) > MAX_DIFF_LINES and not full:
        yield f"… {len(lines) - MAX_DIFF_LINES:,} more lines: smolforge diff {review.run}", "yellow"


def _checks(review: Review) -> Iterator[Line]:
    if review.checks:
        yield from _heading("Checks" + (" (proposed by the model)" if review.checks_chosen_by == "model" else ""))
    for check in review.checks:
        is_bad = bool(check.exit or check.failed)
        yield f"  {'✗' if is_bad else '✓'} {check.command}: {counts(check)}", "red" if is_bad else ""
        if is_bad and review.verdict == "failed":
            for line in uncoloured(check.output).rstrip().split("\n")[-MAX_OUTPUT_LINES:]:
                yield f"    {line[:300]}", "dim"
    if review.excused:
        yield f"  Excused, since they failed before too: {_few(review.excused)}", "yellow"
    if review.mutants.tried:
        yield (f"  The tests caught {review.mutants.killed} of {review.mutants.tried} deliberate faults.",)
    for mutant in review.mutants.survivors:
        yield f"    {place(mutant.path, mutant.line)}: they still pass with {mutant.description}", "yellow"


def _findings(review: Review) -> Iterator[Line]:
    if review.findings:
        yield from _heading("Findings")
    for finding in review.findings:
        where = f"{place(finding.path, finding.line)}: " if finding.path else ""
        yield f"  {where}{finding.message} [{finding.kind}]", "yellow" if finding.advice else "red"


def _criteria(review: Review) -> Iterator[Line]:
    if review.criteria:
        yield from _heading(f"Acceptance criteria (tests by {review.criteria[0].written_by})")
    for criterion in review.criteria:
        yield f"  {'✓' if criterion.met else '✗'} {criterion.text}", "" if criterion.met else "yellow"
        yield f"    {_few(criterion.tests) or 'No test covers it.'}", "dim"
    if review.disputes:
        yield from _heading("Disputed tests")
    for dispute in review.disputes:
        yield (f"  {dispute.test} was {'rewritten' if dispute.diff else 'upheld'}. {dispute.reason}",)
        yield from ((f"    {text}", style) for text, style in diff_lines(dispute.diff) if style in ("red", "green"))


def _attempts(review: Review) -> Iterator[Line]:
    if review.attempts.tried > 1:
        yield from _heading(tally(review.attempts))
        for each in review.attempts.disagreements:
            what = f"{each.call} gives {each.chosen} here, but {each.other} in another attempt"
            yield f"  {place(each.path, each.line)}  {one_line(what, 400)}", "yellow"


def _conditions(review: Review, full: bool) -> Iterator[Line]:
    sandbox = review.sandbox
    if sandbox.backend:
        yield from _heading(f"Sandbox: {sandbox.backend}, network: {sandbox.network}")
    for label, items, style in (
        ("Image", (sandbox.image,) if sandbox.image else (), "dim"),
        ("Writable", sandbox.writable, "dim"),
        ("Readable", sandbox.readable, "dim"),
        ("Dependencies", (review.environment,) if review.environment else (), "dim"),
        ("Hosts reached to install", sandbox.hosts_reached, "dim"),
        ("Hosts refused", (*sandbox.hosts_refused, *(e.target for e in review.outside if e.refused)), "yellow"),
        ("Outside the sandbox", [f"{e.tool} ({e.target})" for e in review.outside if not e.refused], "yellow"),
        ("Ignored files left out (see --include)", review.left_out, "dim"),
    ):
        if items:
            yield f"  {label}: {', '.join(items) if full else _few(items)}", style
    for label, remark in sandbox.remarks():
        yield f"  {label}: {remark}", "dim" if label in ("Holds", "Caveat") else "yellow"
    yield from (("",), (usage_line(review.usage, review.model), "dim"))


def usage_line(usage: Usage, model: str | None) -> str:
    if not usage.requests:
        return f"{usage.seconds:.1f} s"
    cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}" if usage.cost_usd else "no cost"
    tokens = f"{usage.input_tokens:,} tokens in ({usage.cached_tokens:,} cached), {usage.output_tokens:,} out"
    return f"{model}: {usage.requests} request{'s' * (usage.requests != 1)}, {tokens}, {cost}, {usage.seconds:.1f} s"


def _heading(text: str) -> Iterator[Line]:
    yield from (("",), (text, "bold"))


def _few(items: Sequence[str], most: int = 5) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
