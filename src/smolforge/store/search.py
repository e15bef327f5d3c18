"""A full-text index of the log. It catches up when it is asked, so appending an event costs nothing more."""

import json
import sqlite3
import time
from collections.abc import Collection
from contextlib import closing, suppress
from typing import Literal, NamedTuple

import msgspec

from smolforge.events import Answered, Asked, Continued, Event, Replied, RunStarted, ToolStarted
from smolforge.store import Store, has_table, words

Kind = Literal["request", "message", "reply", "command", "file"]

MAX_PHRASES = 64  # of a query; further ones are ignored
MATCHES_PER_RUN = 3
OPEN, CLOSE = "\x01", "\x02"  # around the matched words of a snippet

_BATCH = 2000  # events that are indexed under one write lock
_SAID = {kind.__name__: kind for kind in (RunStarted, Continued, Asked, Answered, Replied, ToolStarted)}
_ORDER = ("request", "message", "reply", "file", "command")
_SCHEMA = (
    f"CREATE VIRTUAL TABLE IF NOT EXISTS said USING fts5(text, kind UNINDEXED, tokenize = '{words.TOKENIZER}')",
    "CREATE TABLE IF NOT EXISTS said_upto AS SELECT 0 AS event",
    # SQLite gives the ids of deleted last rows out again. As a trigger, this binds older releases too.
    """CREATE TRIGGER IF NOT EXISTS unsay AFTER DELETE ON events BEGIN
        DELETE FROM said WHERE rowid = old.id;
        UPDATE said_upto SET event = min(event, (SELECT coalesce(max(id), 0) FROM events));
    END""",
)


class Passage(NamedTuple):
    kind: Kind
    snippet: str


def search(store: Store, query: str, among: Collection[str], limit: int) -> dict[str, list[Passage]]:
    """Those of the runs that have a passage with all the query's words, by their latest such passage."""
    if wanted := words.phrases(query)[:MAX_PHRASES]:
        value = " ".join(words.term(phrase, prefix=True) for phrase in wanted)
        condition, snippet = "said MATCH :query", "snippet(said, 0, :open, :close, '…', 20)"
    else:  # only signs, which the index does not hold
        value, condition = words.document(query).strip(), "instr(text, :query)"
        snippet = "replace(substr(text, max(instr(text, :query) - 40, 1), 120), :query, :open || :query || :close)"
    if not value or not among:
        return {}
    _catch_up(store)
    with store.transaction(write=False) as db:
        found = _matching(db, condition, value, among, limit)
        ids = [event for events in found.values() for event in events]
        rows = db.execute(
            f"SELECT rowid, kind, {snippet} FROM said WHERE {condition} "
            "AND rowid >= :first AND +rowid IN (SELECT value FROM json_each(:ids))",
            {"query": value, "open": OPEN, "close": CLOSE, "first": min(ids, default=2**62), "ids": json.dumps(ids)},
        )
        passages = {event: Passage(kind, " ".join(words.original(text).split())) for event, kind, text in rows}
    return {run: _best([passages[event] for event in reversed(events)]) for run, events in found.items()}


def _matching(
    db: sqlite3.Connection, condition: str, value: str, among: Collection[str], limit: int
) -> dict[str, list[int]]:
    """The ids of the matching events of each run, latest first. Events before those runs began are never read."""
    query = f"SELECT id, run FROM said CROSS JOIN events ON id = said.rowid WHERE {condition} ORDER BY said.rowid DESC"
    found: dict[str, list[int]] = {}
    first = 2**62
    with closing(db.execute(query, {"query": value})) as rows:
        for event, run in rows:
            if run in found:
                found[run].append(event)
            elif len(found) < limit and run in among:
                found[run] = [event]
                first = min(first, db.execute("SELECT min(id) FROM events WHERE run = ?", (run,)).fetchone()[0])
            elif len(found) >= min(limit, len(among)) and event < first:
                break
    return found


def _best(passages: list[Passage]) -> list[Passage]:
    return sorted(dict.fromkeys(passages), key=lambda passage: _ORDER.index(passage.kind))[:MATCHES_PER_RUN]


def _catch_up(store: Store) -> None:
    with store.transaction(write=False) as db:
        if has_table(db, "said_upto") and not _backlog(db):
            return
    store.copy_if_unwritable()
    while True:
        with store.transaction() as db:
            for statement in _SCHEMA:
                db.execute(statement)
            if not _index(db):
                return
        time.sleep(0.01)  # SQLite has no queue: without a gap, a run that waits to append would starve


def _backlog(db: sqlite3.Connection) -> range:
    """The ids that are not indexed yet."""
    done, end = db.execute("SELECT event, (SELECT coalesce(max(id), 0) FROM events) FROM said_upto").fetchone()
    return range(done + 1, end + 1)


def _index(db: sqlite3.Connection) -> bool:
    """Index one batch, and say whether more is left. Of several attempts only the one kept is in the run's log."""
    backlog = _backlog(db)
    if not (batch := backlog[:_BATCH]):
        return False
    kinds = ", ".join("?" * len(_SAID))
    query = f"""
        SELECT id, type, CAST(body AS BLOB) FROM events
        WHERE id BETWEEN ? AND ? AND +type IN ({kinds}) AND NOT instr(run, '/')
    """
    for event, name, body in db.execute(query, (batch[0], batch[-1], *_SAID)).fetchall():
        with suppress(msgspec.DecodeError, ValueError):  # one damaged event must not hide all the others
            kind, text = _said(msgspec.json.decode(body, type=_SAID[name]))
            if text:
                db.execute("INSERT INTO said (rowid, text, kind) VALUES (?, ?, ?)", (event, words.document(text), kind))
    db.execute("UPDATE said_upto SET event = ?", (batch[-1],))
    return len(backlog) > _BATCH


def _said(event: Event) -> tuple[Kind, str]:
    match event:
        case RunStarted(request=text):
            return "request", text
        case Continued(feedback=text) | Answered(text):
            return "message", text
        case Asked(text):
            return "reply", text
        case Replied(reply):
            return "reply", reply.text
        case ToolStarted(call):
            with suppress(ValueError, RecursionError):
                match json.loads(call.arguments):
                    case {"command": str(command)}:
                        return "command", command
                    case {"path": str(path)}:
                        return "file", path
    return "reply", ""
