"""A card for each file: the names that it defines, uses and imports, found without parsing it."""

import functools
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, count, islice
from pathlib import Path

import msgspec

from smolforge.outline import cache, clues, definitions, imports
from smolforge.outline.kinds import is_code, is_test
from smolforge.outline.shortlist import shortlist
from smolforge.outline.words import terms
from smolforge.seams import Files
from smolforge.syntax import MAX_SOURCE_BYTES
from smolforge.text import decode

MAX_FILES = 10_000
MAX_BYTES = 64 << 20
MAX_MEAN_LINE = 300  # characters; past that, code is minified

_GENERATED = re.compile(r"^\W*(?:@generated|.{0,80}generated.{0,200}do not edit)", re.IGNORECASE | re.MULTILINE)
_ONLY_NAMES = bytes(byte if byte > 127 or chr(byte).isalnum() or byte == ord("_") else 32 for byte in range(256))
_terms = functools.lru_cache(2**15)(terms)  # the parts of names recur all over a project


class Card(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Lists of words are kept as one string, which loads many times faster."""

    size: int
    words: str = ""  # none in a file that is empty or not worth reading
    defined: str = ""
    topics: str = ""  # the stems in the defined names
    imports: tuple[tuple[str, str], ...] = ()  # a module, and the names taken from it


def index(
    files: Files,
    paths: Iterable[str],
    query: str,
    home: Path | None,
    most_tests: int = MAX_FILES // 4,
    most: int | None = None,
    request: str = "",
) -> dict[str, Card]:
    """The cards of the readable files. Past the limits, those nearest to the query or with the request's names."""
    chosen = _chosen(files, list(paths), query, request, most_tests, most or MAX_FILES)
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


def _chosen(files: Files, paths: list[str], query: str, request: str, most_tests: int, most: int) -> list[str]:
    """The nearest to the query first, since reading may stop anywhere."""
    wanted, named = set(terms(query)), {place.path for place in clues.places(query, paths)}
    folders = {path.rpartition("/")[0] for path in named}
    shared = functools.cache(lambda part: len(wanted.intersection(terms(part))))
    is_code_name = functools.cache(is_code)

    def remoteness(path: str) -> tuple[bool, bool, bool, int]:
        folder, _, name = path.rpartition("/")
        return path not in named, folder not in folders, not is_code_name(name), -shared(folder) - 2 * shared(name)

    def best(ranked: list[str]) -> list[str]:
        tests = count(1)
        return list(islice((path for path in ranked if not is_test(path) or next(tests) <= most_tests), most))

    ranked = sorted(paths, key=remoteness)
    if len(chosen := best(ranked)) < most:
        return chosen
    needed = shortlist(files, paths, request, named)
    return best(sorted(ranked, key=lambda path: path not in needed))


def is_readable(path: str, text: str) -> bool:
    """Neither binary, minified nor generated."""
    is_minified = len(text) > 10 * MAX_MEAN_LINE and len(text) > MAX_MEAN_LINE * (text.count("\n") + 1)
    is_generated = "generated" in text[:500].lower() and _GENERATED.search(text, 0, 500)  # the pattern is slow
    return not ("\0" in text or (is_minified and not path.endswith((".md", ".txt"))) or is_generated)


def words_of(text: str) -> list[str]:
    """Its names and numbers in order, many times faster than a pattern finds them."""
    return text.encode(errors="replace").translate(_ONLY_NAMES).decode().split()


def _card(path: str, data: bytes) -> Card:
    text = decode(data) if len(data) <= MAX_SOURCE_BYTES else ""
    if not is_readable(path, text):
        return Card(len(data))
    words = " ".join(dict.fromkeys(words_of(text)))
    if not is_code(path):
        return Card(len(data), words)
    defined = " ".join(dict.fromkeys(definitions.names(path, text)))
    topics = " ".join(dict.fromkeys(chain.from_iterable(map(_terms, defined.replace("_", " ").split()))))
    return Card(len(data), words, defined, topics, imports.written(path, text))
