"""What is known about a project from one run to the next."""

import re
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from smolforge.events import Memory
from smolforge.seams import UsageError
from smolforge.store import Store, has_table, words

MAX_ID = 80  # characters, here and below
MAX_TEXT = 2000
MAX_ENTRIES = 1000  # in one project
MAX_GIVEN = 6  # entries that a run gets unasked
MAX_GIVEN_TEXT = 2400

_TERMS_AT_ONCE = 200
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS memories (
        number INTEGER PRIMARY KEY, project TEXT NOT NULL, id TEXT NOT NULL, text TEXT NOT NULL, UNIQUE (project, id)
    )""",
    f"CREATE VIRTUAL TABLE IF NOT EXISTS memory_words USING fts5(id, text, tokenize = '{words.TOKENIZER}')",
)
_SCORES = """
SELECT memories.id, -bm25(memory_words, 3, 1) FROM memory_words CROSS JOIN memories ON number = memory_words.rowid
WHERE memory_words MATCH ? AND project = ?
"""
# Words that a request has whatever it is about.
_NOISE = """
a about add after all also always an and any are as at be because been before being both but by can change code could d
did do does don done each else every file files fix for from get had has have here how i if in into is it its just let
like ll m make may me more most must my need needs never new no not now of on once one only or other our out over please
project re s same should so some such t than that the their them then there these they this those to too under up us use
used uses using ve very want was way we were what when where which while who why will with without work would you your
"""
_STOP_WORDS = frozenset(_NOISE.split())
_TASK = r"(?:build|compil|test|run|lint|install|set-? ?up|start|check|format|typecheck)(?:e|s|n?ing)?"
_ROUTINE_ID = rf"(?i)(?<![a-z])(?:{_TASK}|commands?|ci|dev)(?![a-z])"
_ROUTINE_TEXT = (
    rf"(?i)\b(?:to|before) {_TASK}\b|\b{_TASK}\b[^.\n]{{0,40}}(?:\b(?:with|via|using|commands?|needs?)\b|`|: )"
    r"|\b(?:pytest|tox|nox|npm|npx|pnpm|yarn|cargo|gradlew?|mvn|cmake|bazel|(?:uv|poetry|docker) (?:run|compose))\b"
    rf"|\b(?:make|just|go|dotnet) (?:{_TASK}|all|-j)|(?<![\w.])\./\w"
)


class Memories(Struct, frozen=True):
    store: Store
    project: str  # its real path

    def add(self, id: str, text: str) -> tuple[Memory, bool]:
        """Store an entry without its secrets. Also says whether it replaced one of the same id."""
        memory = _entry(id, text)
        with self.store.transaction() as db:
            for statement in _SCHEMA:
                db.execute(statement)
            replaced = self._delete(db, memory.id)
            if db.execute("SELECT count(*) FROM memories WHERE project = ?", (self._key,)).fetchone()[0] >= MAX_ENTRIES:
                raise UsageError(f"This project's memory is full, at {MAX_ENTRIES:,} entries. Forget some first.")
            row = (self._key, memory.id, memory.text)
            number = db.execute("INSERT INTO memories (project, id, text) VALUES (?, ?, ?)", row).lastrowid
            indexed = (number, words.document(memory.id), words.document(memory.text))
            db.execute("INSERT INTO memory_words (rowid, id, text) VALUES (?, ?, ?)", indexed)
        return memory, replaced is not None

    def get(self, id: str) -> Memory | None:
        id = _tidy(id)
        return next((memory for memory in self.all() if memory.id == id), None)

    def forget(self, id: str) -> Memory | None:
        with self.store.transaction() as db:
            return self._delete(db, _tidy(id)) if has_table(db, "memories") else None

    def all(self) -> list[Memory]:
        """The latest first."""
        query = "SELECT id, text FROM memories WHERE project = ? ORDER BY number DESC"
        with self.store.transaction(write=False) as db:
            return [Memory(*row) for row in db.execute(query, (self._key,))] if has_table(db, "memories") else []

    def search(self, query: str) -> list[Memory]:
        """The entries that have any of the query's words, best first. A query with no word is looked for as it is."""
        entries, every, whole = self.all(), words.single_words(query), _tidy(query).casefold()
        if not entries or not every:
            return [memory for memory in entries if whole and whole in f"{memory.id}\n{memory.text}".casefold()]
        scores = self._scores([word for word in every if word not in _STOP_WORDS] or every, prefix=True)
        ranks = {m: (m.id.casefold() == whole, whole in m.text.casefold(), scores[m.id]) for m in entries}
        found = (memory for memory in entries if memory.id in scores or ranks[memory][0])
        return sorted(found, key=ranks.__getitem__, reverse=True)

    def relevant(self, request: str) -> list[Memory]:
        """The few entries that are worth giving unasked: the best matches, and how to build, test and run."""
        if not (entries := self.all()):
            return []
        scores = self._scores([word for word in words.single_words(request) if word not in _STOP_WORDS], prefix=False)
        entries.sort(key=lambda memory: -scores[memory.id])
        floor = max(scores.values(), default=0) / 4
        matches = [memory for memory in entries if scores[memory.id] > floor]
        routine = sorted(filter(_routineness, entries), key=_routineness, reverse=True)[: MAX_GIVEN // 2]
        given, room = list[Memory](), MAX_GIVEN_TEXT
        for memory in dict.fromkeys([*routine[:1], *matches[:1], *routine, *matches]):
            if len(given) < MAX_GIVEN and (size := len(memory.id) + len(memory.text)) <= room:
                given.append(memory)
                room -= size
        return given

    @property
    def _key(self) -> str:
        return self.project.encode("utf-8", "backslashreplace").decode()

    def _scores(self, wanted: Sequence[str], *, prefix: bool) -> Counter[str]:
        """BM25 is a sum over the words, so a query of any length can be put in parts."""
        scores = Counter[str]()
        with self.store.transaction(write=False) as db:
            for start in range(0, len(wanted), _TERMS_AT_ONCE):
                terms = (words.term(word, prefix=prefix) for word in wanted[start : start + _TERMS_AT_ONCE])
                scores.update(dict(db.execute(_SCORES, (" OR ".join(terms), self._key)).fetchall()))
        return scores

    def _delete(self, db: sqlite3.Connection, id: str) -> Memory | None:
        row = db.execute("SELECT number, text FROM memories WHERE project = ? AND id = ?", (self._key, id)).fetchone()
        if row is None:
            return None
        db.execute("DELETE FROM memories WHERE number = ?", row[:1])
        db.execute("DELETE FROM memory_words WHERE rowid = ?", row[:1])
        return Memory(id, row[1])


def _entry(id: str, text: str) -> Memory:
    from smolforge.redaction import Redactor

    id, text, redactor = _tidy(id), _tidy(text), Redactor()
    if not 1 <= len(id) <= MAX_ID or not id.isprintable() or redactor.text(id) != id:
        raise UsageError(f"An id is a name of 1 to {MAX_ID} printable characters with no secret in it, such as build.")
    if not 1 <= len(text) <= MAX_TEXT:
        raise UsageError(
            f"An entry has 1 to {MAX_TEXT:,} characters, and this one has {len(text):,}. Give one fact in each."
        )
    return Memory(id, redactor.text(text))


def _tidy(text: str) -> str:
    text = re.sub(r"\r\n?", "\n", text).replace("\0", "").removeprefix("\ufeff").strip()
    return unicodedata.normalize("NFC", text.encode("utf-8", "replace").decode())


def _routineness(memory: Memory) -> int:
    """How surely an entry says how to build, test or run the project."""
    return 2 * bool(re.search(_ROUTINE_ID, memory.id)) + bool(re.search(_ROUTINE_TEXT, memory.text))
