"""Words for the model about a judgement: the part that matters, and no more."""

from collections.abc import Sequence

from smolforge.events import Judgement, Memory, Settings
from smolforge.text import shorten

MAX_FAILURES = 4
MAX_ITEMS = 12


def failures(judgement: Judgement, budget: int = 6000) -> str:
    """The first few distinct failures, or the end of the output where tests cannot be told apart."""
    failed = judgement.failures
    distinct = list({test.message: test for test in reversed(failed) if test.message}.values())[::-1][:MAX_FAILURES]
    parts = [f"FAILED {test.id}\n{shorten(test.message.strip(), budget // len(distinct))}" for test in distinct]
    if distinct and (others := [test.id for test in failed if test not in distinct]):
        more = f", and {len(others) - MAX_ITEMS} more" if len(others) > MAX_ITEMS else ""
        parts.append(f"Also failing: {', '.join(others[:MAX_ITEMS])}{more}.")
    for check in judgement.checks:
        explained = any(test.status == "failed" and test.message for test in check.tests or ())
        if check.limit or (check.exit and not explained):
            parts.append(f"$ {check.command}\n{shorten(check.output.strip(), budget // 2)}")
    return "\n\n".join(parts)


def findings(judgement: Judgement) -> str:
    found = judgement.findings[:MAX_ITEMS]
    return "\n".join(f"- {f.path}{f':{f.line}' if f.line else ''}: {f.message}" for f in found)


def survivors(judgement: Judgement) -> str:
    found = judgement.mutants.survivors[:MAX_ITEMS]
    return "\n".join(f"- {m.path}:{m.line}: the tests still pass with {m.description}" for m in found)


def memories(entries: Sequence[Memory]) -> str:
    lines = "\n".join(f"- {entry.id}: {entry.text}" for entry in entries)
    return lines and f"Remembered about this project, and possibly out of date:\n{lines}"


def scope(settings: Settings) -> str:
    seen = f"You see only these files: {', '.join((*settings.read, *settings.write))}." if settings.read else ""
    return f"{seen} You may change only: {', '.join(settings.write)}.".strip() if settings.write else seen
