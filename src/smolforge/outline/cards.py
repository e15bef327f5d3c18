"""A card for each file: the names that it defines, uses and imports, found without parsing it."""

import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from smolforge.outline import cache, definitions, imports
from smolforge.outline.kinds import is_code, is_test
from smolforge.outline.words import terms
from smolforge.seams import Files
from smolforge.syntax import MAX_SOURCE_BYTES
from smolforge.text import decode

MAX_FILES = 10_000
MAX_BYTES = 64 << 20
MAX_MEAN_LINE = 300  # characters; past that, code is minified

_GENERATED = re.compile(r"^\W*(?:@generated|.{0,80}generated.{0,200}do not edit)", re.IGNORECASE | re.MULTILINE)
_ONLY_NAMES = bytes(byte if byte > 127 or chr(byte).isalnum() or byte == ord("_") else 32 for byte in range(256))


class Card(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Lists of words are kept as one string, which loads many times faster."""

    size: int
    words: str = ""  # none in a file that is empty or not worth reading
    defined: str = ""
    topics: str = ""  # the stems in the defined names
    imports: tuple[tuple[str, str], ...] = ()  # a module, and the names taken from it


def index(files: Files, paths: Iterable[str], query: str, home: Path | None) -> dict[str, Card]:
    """The cards of the readable files. Past the limits, those whose paths are nearest to the query."""
    chosen = _likeliest_first(list(paths), query)[:MAX_FILES]
    digest = getattr(files, "digest", lambda path: None)  # snapshots have one; other files are read every time
    keys = {path: known + posixpath.splitext(path)[1] for path in chosen if (known := digest(path))}
    kept, new = cache.load(home, list(keys.values())), {}
    cards, room = {}, MAX_BYTES
    for path in chosen:
        card = _decoded(kept.get(keys.get(path, "")))
        if card is None:
            card = _card(path, files.read(path) or b"")
            if path in keys:
                new[keys[path]] = msgspec.msgpack.encode(card)
        if card.words:
            cards[path] = card
        if (room := room - min(card.size, MAX_SOURCE_BYTES)) < 0:
            break
    cache.save(home, new)
    return dict(sorted(cards.items()))


def _decoded(data: bytes | None) -> Card | None:
    with suppress(msgspec.DecodeError, UnicodeError):
        return msgspec.msgpack.decode(data, type=Card) if data else None
    return None


def _likeliest_first(paths: list[str], query: str) -> list[str]:
    wanted, named = set(terms(query)), set(re.findall(r"[\w.@+-]+", query))

    def remoteness(path: str) -> tuple[bool, bool, int, bool]:
        return path.rpartition("/")[2] not in named, not is_code(path), -len(wanted & {*terms(path)}), is_test(path)

    return sorted(paths, key=remoteness)


def _card(path: str, data: bytes) -> Card:
    text = decode(data) if len(data) <= MAX_SOURCE_BYTES else ""
    is_minified = len(text) > 10 * MAX_MEAN_LINE and len(text) > MAX_MEAN_LINE * (text.count("\n") + 1)
    if "\0" in text or (is_minified and not path.endswith((".md", ".txt"))) or _GENERATED.search(text, 0, 500):
        return Card(len(data))
    words = b" ".join(dict.fromkeys(text.encode(errors="replace").translate(_ONLY_NAMES).split())).decode()
    if not is_code(path):
        return Card(len(data), words)
    defined = " ".join(dict.fromkeys(definitions.names(path, text)))
    topics = " ".join(dict.fromkeys(terms(defined)))
    return Card(len(data), words, defined, topics, imports.written(path, text))
