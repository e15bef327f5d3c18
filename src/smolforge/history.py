"""Looking back at stored runs: searching them, and reading one out whole."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing

import msgspec

from smolforge import config, runs
from smolforge.events import Event, Record, RunStarted, base_of, every
from smolforge.result import Review
from smolforge.seams import DamagedRunError, SmolforgeError
from smolforge.store import Store
from smolforge.store import search as index

_BINARY = r"(?m)^GIT binary patch\n(?:(?!diff --git ).*\n)*"


class Match(Record, frozen=True):
    kind: index.Kind
    snippet: str
    spans: tuple[tuple[int, int], ...]  # where the query's words are in the snippet


class Hit(Record, frozen=True):
    run: str
    started: float
    dir: str
    request: str
    matches: tuple[Match, ...]


def search(query: str, folder: runs.Folder | None, limit: int) -> list[Hit]:
    """The runs in or around a folder, or all, in which the words were said. The latest come first."""
    with closing(Store(config.home())) as store:
        near = runs.around(store.runs(), None if folder is None else runs.project(folder))
        known = {run: (started, at) for run, started, at in near}
        return [
            Hit(run, *known[run], start.request, tuple(map(_match, passages)))
            for run, passages in index.search(store, query, known, limit).items()
            for start in _starts(store, run)
        ]


def timeline(name: str, folder: runs.Folder | None) -> list[tuple[float, Event]]:
    """A run's own events, each after its time."""
    run, trace = _trace(name, folder)
    return [(when, event) for log, when, event in trace if log == run]


def export(name: str, folder: runs.Folder | None) -> Iterator[str]:
    """A line of JSON for each event of the run and of its attempts, and one for its change. None holds a secret."""
    from smolforge.redaction import Redactor

    run, trace = _trace(name, folder)
    redactor = Redactor()
    for log, when, event in trace:
        head = {"type": type(event).__name__, "run": log, "time": when}
        yield json.dumps(redactor.value(head | msgspec.to_builtins(event)))
    change: dict[str, str | None]
    try:
        patch = _patch(run, [event for log, _, event in trace if log == run]).decode("utf-8", "replace")
        change = {"diff": re.sub(_BINARY, "Binary files differ\n", patch)}  # a secret in one could not be seen
    except SmolforgeError as error:
        change = {"diff": None, "error": str(error)}
    yield json.dumps(redactor.value({"type": "Diff", "run": run, "time": trace[-1][1], **change}))


def _starts(store: Store, run: str) -> list[RunStarted]:
    try:
        return every(store.read(run, RunStarted), RunStarted)
    except DamagedRunError:
        return []


def _trace(name: str, folder: runs.Folder | None) -> tuple[str, list[tuple[str, float, Event]]]:
    run = runs.find(name, None if folder is None else runs.project(folder))
    with closing(Store(config.home())) as store:
        return run, store.trace(run)


def _patch(run: str, events: Sequence[Event]) -> bytes:
    from smolforge.review import ending

    if left := runs.remains(run):
        kept = msgspec.json.decode(left[0], type=Review)
        return kept.diff.encode() if kept.pending else left[1]
    with runs.opened(run, runs.ignore, hold=False) as opened:
        return opened.workspace.diff(base_of(events), ending(events).tree)


def _match(passage: index.Passage) -> Match:
    pieces, spans, length = re.split(f"[{index.OPEN}{index.CLOSE}]", passage.snippet), [], 0
    for number, piece in enumerate(pieces):
        if number % 2:
            spans.append((length, length + len(piece)))
        length += len(piece)
    return Match(passage.kind, "".join(pieces), tuple(spans))
