"""The result of a run, as a function of its log."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec

from smolforge.events import (
    Answered,
    Applied,
    Asked,
    Attempts,
    Briefed,
    Checkpointed,
    CheckRun,
    ChecksChosen,
    Chosen,
    Continued,
    CriterionSet,
    Disputed,
    Event,
    FileChange,
    Forgotten,
    Judgement,
    ModelOpened,
    PlanChanged,
    PlanProposed,
    Reached,
    Remembered,
    Replied,
    Rewound,
    RunEnded,
    SandboxReport,
    SetUp,
    Snapshot,
    StageStarted,
    TestsLocked,
    base_of,
    every,
    last,
    locked_of,
    planning_of,
    request_of,
    spent,
    start_of,
    tree_of,
    work_of,
)
from smolforge.lineage import Lineage
from smolforge.result import Check, Checkpoint, Criterion, Dispute, Question, Review
from smolforge.text import shorten

if TYPE_CHECKING:
    from smolforge.workspace import Workspace

_ASSUMPTION = re.compile(r"(?im)^[-* ]*\**assumption\**:\**[ \t]*(.+)\n?")


def review(run: str, events: Sequence[Event], workspace: "Workspace") -> Review:
    start, ended = start_of(events), ending(events)
    judgement, locked, base = ended.judgement, locked_of(events), base_of(events)
    files = workspace.changes(base, ended.tree)
    standing, delivered = standing_of(events), Lineage(events, workspace).delivered
    said = _closing_words(standing, ended.tree)
    words = said[-1]
    planned = last(events, PlanChanged)
    model = opened.name if (opened := last(events, ModelOpened)) else None
    chosen = last(events, ChecksChosen)
    seconds = sum(event.seconds for event in every(events, RunEnded))
    return Review(
        run=run,
        verdict=judgement.verdict,
        reason=judgement.reason,
        stopped=ended.stopped,
        stop_reason=ended.reason,
        summary=_ASSUMPTION.sub("", words).strip() or _describe(files),
        assumptions=tuple(dict.fromkeys(line.strip() for line in _ASSUMPTION.findall("\n".join(said)))),
        files=files,
        diff=workspace.diff(base, ended.tree).decode("utf-8", "replace"),
        checks=tuple(map(_check, judgement.checks)),
        findings=judgement.findings,
        mutants=judgement.mutants,
        sandbox=ended.sandbox,
        usage=msgspec.structs.replace(spent(events), seconds=round(seconds, 2)),
        request=request_of(events),
        dir=start.dir,
        model=model,
        checks_chosen_by=chosen.chosen_by if chosen else None,
        environment=ended.environment,
        excused=judgement.excused,
        left_out=start.left_out,
        criteria=tuple(
            _criterion(event, judgement, _author(model, locked)) for event in every(work_of(events), CriterionSet)
        ),
        disputes=tuple(_disputes(work_of(standing), workspace)),
        attempts=_attempts(standing, ended.tree),
        questions=tuple(_questions(events)),
        remembered=tuple({e.memory.id: e.memory for e in every(events, Remembered)}.values()),
        forgotten=tuple(event.memory for event in every(events, Forgotten)),
        recalled=tuple(dict.fromkeys(memory for event in every(events, Briefed) for memory in event.memories)),
        checkpoints=tuple(Checkpoint(n, e.message) for n, e in enumerate(every(standing, Checkpointed), 1)),
        plan=planned.plan if planned else None,
        awaits_approval=isinstance(planning_of(events), PlanProposed),
        outside=tuple(dict.fromkeys(every(events, Reached))),
        pending=workspace.changes(delivered, ended.tree) if delivered != base else (),
        setup=tuple(dict.fromkeys(every(events, SetUp))),
    )


def patch(events: Sequence[Event], workspace: "Workspace") -> bytes:
    """The change for `git apply`. A rewind takes applied work back, which a diff from the base would not show."""
    tree, delivered = ending(events).tree, Lineage(events, workspace).delivered
    takes_back = delivered != tree and last(events, Rewound, after=(Applied,))
    return workspace.diff(delivered if takes_back else base_of(events), tree)


def ending(events: Sequence[Event]) -> RunEnded:
    """How the run ended. One that is still going, or was killed, has no verdict yet."""
    if ended := last(events, RunEnded, after=(StageStarted, Continued)):
        return ended
    judgement = Judgement("unverified", "The run has not reached a verdict.")
    return RunEnded("cancelled", "It is still going, or was killed.", tree_of(events), judgement, SandboxReport(""), 0)


def commit_message(review: Review) -> str:
    """A subject from the model's summary or else the request, then what was asked and what the verifier found."""
    summary = "" if review.summary == _describe(review.files) else review.summary
    first, _, rest = summary.partition("\n")
    if not 10 <= len(first) <= 72:
        first, rest = review.request.strip().partition("\n")[0], summary
    subject = textwrap.shorten(first.strip("#*` ").rstrip("."), 72, placeholder="…")
    request = "" if first == review.request.strip() else f"Request: {shorten(review.request.strip(), 1000)}"
    checks = ", ".join(check.command for check in review.checks)
    evidence = f"smolforge verdict: {review.verdict}. {review.reason}" + (f" Checks: {checks}." if checks else "")
    lines = "\n\n".join(part for part in (rest.strip() or _describe(review.files), request, evidence) if part)
    body = "\n".join(textwrap.fill(line, 72, break_long_words=False) for line in lines.split("\n"))
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", "", f"{subject[:1].upper()}{subject[1:]}\n\n{body}\n")


def standing_of(events: Sequence[Event]) -> Sequence[Event]:
    """Without the attempt that was kept only until the others were taken up again."""
    forks = [n for n, event in enumerate(events) if isinstance(event, StageStarted) and event.stage.name == "attempts"]
    return [*events[: forks[0]], *events[forks[-1] :]] if forks else events


def _attempts(events: Sequence[Event], tree: str) -> Attempts:
    asks = [n for n, event in enumerate(events) if isinstance(event, Continued) and event.feedback]
    choices = every(events[asks[-1] if asks else 0 :], Chosen)
    kept = next((choice.attempts for choice in reversed(choices) if choice.tree == tree), Attempts())
    return msgspec.structs.replace(kept, tried=sum(choice.attempts.tried for choice in choices) or 1)


def _questions(events: Sequence[Event]) -> Iterator[Question]:
    asked = None
    for event in events:
        if isinstance(event, Asked):
            asked = event
        elif isinstance(event, Answered) and asked:
            yield Question(asked.question, event.text)


def _closing_words(events: Sequence[Event], tree: str) -> list[str]:
    """What the model said of this change each time that it stopped, and last its summary of this state of it."""
    said: list[str] = []
    words, is_summary, current = "", False, start_of(events).base
    for event in events:
        match event:
            case StageStarted(stage):
                is_summary = stage.name == "answer" or (stage.slot is None and stage.name not in ("stack", "tests"))
            case Continued(afresh=True):
                said, words = [], ""
            case Snapshot():
                current = event.tree
            case Replied(reply) if is_summary and not (reply.calls or reply.cut):
                said.append(reply.text)
                words = reply.text if current == tree else words
    return [*said, words]


def _describe(files: Sequence[FileChange]) -> str:
    names = ", ".join(file.path for file in files[:5]) + (f" and {len(files) - 5} more" if len(files) > 5 else "")
    return f"Changed {names}." if files else "No file changed."


def _check(run: CheckRun) -> Check:
    statuses = [test.status for test in run.tests or ()]
    passed, failed, skipped = (statuses.count(status) for status in ("passed", "failed", "skipped"))
    failures = tuple(test.id for test in run.tests or () if test.status == "failed")
    return Check(run.command, run.exit, passed, failed, skipped, run.output, run.tests is not None, failures)


def _author(model: str | None, locked: TestsLocked | None) -> str:
    when = "before any implementation existed" if locked and locked.blind else "with implementation code in view"
    return f"{model or 'the model'}, {when}"


def _criterion(criterion: CriterionSet, judgement: Judgement, author: str) -> Criterion:
    """Only tests that the verifier saw are listed, whatever the model said."""
    names = {re.split(r"::| > ", name)[-1] for name in criterion.tests}
    tests = [t for check in judgement.checks for t in check.tests or () if t.name in names or t.id in criterion.tests]
    met = bool(tests) and all(test.status == "passed" for test in tests)
    return Criterion(criterion.text, tuple(test.id for test in tests), met, author)


def _disputes(events: Sequence[Event], workspace: "Workspace") -> Iterator[Dispute]:
    reference, pending = "", []
    for event in events:
        if isinstance(event, Disputed):
            pending.append(event)
        elif isinstance(event, TestsLocked):
            for dispute in pending:
                diff = workspace.diff(reference, event.reference).decode("utf-8", "replace")
                yield Dispute(dispute.path, dispute.test, dispute.reason, diff)
            reference, pending = event.reference, []
