"""What a run was allowed to do, what it ran, and how its tests went round by round."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Literal

import msgspec

from smolforge import config, intent, runs
from smolforge.events import (
    BaselineChecked,
    Call,
    CheckRun,
    Continued,
    Event,
    Reached,
    Record,
    RunEnded,
    RunStarted,
    SandboxReport,
    SelectionVerified,
    SetUp,
    StepEnded,
    ToolFinished,
    ToolStarted,
    Verdict,
    Verified,
    base_of,
    delivered_of,
    every,
    settings_of,
    start_of,
)
from smolforge.review import ending
from smolforge.seams import UsageError
from smolforge.store import Store
from smolforge.workspace import Workspace

_ENDING = re.compile(r"\[(?:exit (\d{1,3})|stopped at the limit on (\w+))\]")


class Command(Record, frozen=True):
    command: str
    by: Literal["model", "verifier"]
    exit: int | None  # None: it did not end by itself, or its status is not recorded
    limit: str | None = None  # the sandbox limit that ended it
    times: int = 1


class Permissions(Record, frozen=True):
    backend: str  # this and the next four are empty until the run has first ended
    network: str
    readable: tuple[str, ...]
    writable: tuple[str, ...]
    not_enforced: tuple[str, ...]
    hosts_allowed: tuple[str, ...]
    hosts_reached: tuple[str, ...]
    hosts_refused: tuple[str, ...]
    read_globs: tuple[str, ...]
    write_globs: tuple[str, ...]
    hidden: tuple[str, ...]
    shell: bool
    outside: tuple[Reached, ...]
    commands: tuple[Command, ...]
    holds: tuple[str, ...]  # the guarantees that every one of its sandboxes gave
    passed_over: tuple[str, ...]
    images: tuple[str, ...]
    setup: tuple[SetUp, ...]


class Round(Record, frozen=True):
    number: int  # 0: before the change
    verdict: Verdict | None
    passed: int
    failed: int
    skipped: int
    counted: bool  # False: no check gave per-test results


class Audit(Record, frozen=True):
    permissions: Permissions
    rounds: tuple[Round, ...]
    criteria: tuple[str, ...]  # the user's own
    applied: tuple[str, ...]  # the files of the change that the user's folder has in their present state


class _Arguments(msgspec.Struct):
    command: str = ""
    text: str = ""
    packages: tuple[str, ...] = ()


def of_run(run: str) -> Audit:
    with closing(Store(config.home())) as store:
        trace = store.trace(run)
    events = [event for log, _, event in trace if log == run]
    if not events:
        raise UsageError(f"There is no run {run!r}. `smolforge list --all` shows them all.")
    attempts = [event for log, _, event in trace if log != run]
    criteria = intent.split_criteria(start_of(events).request)[1]
    return Audit(permissions(events, attempts), rounds(events), criteria, _applied(run, events))


def permissions(events: Sequence[Event], attempts: Sequence[Event] = ()) -> Permissions:
    """All that the run could do at any time: a revision may have had another sandbox, or other hosts."""
    everything, settings = [*events, *attempts], settings_of(events)
    reports = [ended.sandbox for ended in every(everything, RunEnded)] or [SandboxReport("", "")]
    all_settings = [event.settings for event in events if isinstance(event, RunStarted | Continued)]
    return Permissions(
        backend=", ".join(_union([report.backend] for report in reports)),
        network=", ".join(_union([report.network] for report in reports)),
        readable=_union(report.readable for report in reports),
        writable=_union(report.writable for report in reports),
        not_enforced=_union(report.not_enforced for report in reports),
        hosts_allowed=_union(each.allow_host for each in all_settings),
        hosts_reached=_union(report.hosts_reached for report in reports),
        hosts_refused=_union(report.hosts_refused for report in reports),
        read_globs=settings.read,
        write_globs=settings.write,
        hidden=settings.hide,
        shell=not settings.no_shell,
        outside=tuple(dict.fromkeys(every(everything, Reached))),
        commands=_commands(events, attempts),
        holds=tuple(name for name in reports[0].holds if all(name in report.holds for report in reports)),
        passed_over=_union(report.passed_over for report in reports),
        images=_union([report.image] for report in reports if report.image),
        setup=tuple(dict.fromkeys(every(everything, SetUp))),
    )


def rounds(events: Sequence[Event]) -> tuple[Round, ...]:
    before = [_round(0, None, event.checks) for event in every(events, BaselineChecked)[:1] if event.checks]
    judgements = [verified.judgement for verified in _verdicts(events)]
    return (*before, *(_round(number, each.verdict, each.checks) for number, each in enumerate(judgements, 1)))


def _verdicts(events: Sequence[Event]) -> list[Verified]:
    """Without those that only repeat an earlier one, for which nothing ran."""
    return list(dict.fromkeys(every(events, Verified)))


def _round(number: int, verdict: Verdict | None, checks: Sequence[CheckRun]) -> Round:
    tally = Counter(test.status for check in checks for test in check.tests or ())
    is_counted = any(check.tests is not None for check in checks)
    return Round(number, verdict, tally["passed"], tally["failed"], tally["skipped"], is_counted)


def _commands(events: Sequence[Event], attempts: Sequence[Event]) -> tuple[Command, ...]:
    # The events of the attempt that was kept are in the run's own log as well.
    adopted = Counter(map(msgspec.json.encode, attempts))
    own = []
    for event in events:
        if attempts and adopted[key := msgspec.json.encode(event)]:
            adopted[key] -= 1
        else:
            own.append(event)
    counts = Counter(_ran([*own, *attempts]))
    return tuple(msgspec.structs.replace(command, times=times) for command, times in counts.items())


def _ran(events: Sequence[Event]) -> Iterator[Command]:
    unfinished: dict[Call, None] = {}
    judged: set[Event] = set()
    for event in events:
        checks: Sequence[CheckRun] = ()
        match event:
            case ToolStarted(call):
                unfinished[call] = None
            case ToolFinished(call):
                unfinished.pop(call, None)
                yield from () if event.malformed else _called(call, event.output if event.ok else None)
            case BaselineChecked():
                checks = event.checks
            case Verified() | SelectionVerified() if event not in judged:
                judged.add(event)
                checks = event.judgement.checks
            case StepEnded(check=CheckRun() as check):
                checks = (check,)
        yield from (Command(check.command, "verifier", check.exit, check.limit) for check in checks)
    for call in unfinished:
        yield from _called(call, None)


def _called(call: Call, output: str | None) -> Iterator[Command]:
    if call.name not in ("sh", "start", "send", "install"):
        return
    try:
        given = msgspec.json.decode(call.arguments, type=_Arguments)
    except ValueError:  # the tool is more forgiving, so it may have run all the same
        yield Command(f"{call.name} {call.arguments}", "model", None)
        return
    if call.name != "sh" or output is None:
        texts = {"send": f"(typed) {given.text}", "install": f"(install) {' '.join(given.packages)}"}
        yield Command(texts.get(call.name, given.command), "model", None)
        return
    status, limit = [("0", ""), *_ENDING.findall(output)][-1]
    yield Command(given.command, "model", int(status) if status else None, limit or None)


def _applied(run: str, events: Sequence[Event]) -> tuple[str, ...]:
    base, delivered = base_of(events), delivered_of(events)
    if delivered == base or runs.is_pruned(run):
        return ()
    with closing(Workspace.open(runs.folder(run))) as workspace:
        revised = {file.path for file in workspace.changes(delivered, ending(events).tree)}
        return tuple(file.path for file in workspace.changes(base, delivered) if file.path not in revised)


def _union(lists: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for items in lists for item in items))
