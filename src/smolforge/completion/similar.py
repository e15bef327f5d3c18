"""Finds passages like the one at the cursor: nearby, recently changed, or using what is about to be used."""

import heapq
import math
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from smolforge.completion.focus import Focus
from smolforge.completion.index import Index
from smolforge.completion.source import Source, Symbol
from smolforge.outline.kinds import is_test, language

MAX_RECENT, MAX_USERS, MAX_IMPORTED, MAX_BESIDE = 6, 8, 3, 12  # files of each kind
MAX_SEARCHED = 150_000  # characters in them
MAX_WANTED = 3  # names
MAX_WORDS = 16  # of the query, the most telling
MAX_FILES = 6  # searched line by line

_NO_USE = re.compile(r"(?:def|class|fn|func\w*) $|# |// ")  # before a name
_IMPORT = re.compile(r"\s*(?:import|from|use) |\s*\w+,$")


@dataclass(frozen=True)
class Passage:
    score: float
    path: str
    lines: Sequence[str]


def passages(index: Index, path: str, focus: Focus, likely: Sequence[Symbol], length: int) -> list[Passage]:
    """The best first."""
    unused = {name: None for each in focus.imports for name in each.names if not focus.uses[name] and name != "*"}
    wanted = sorted(unused, key=lambda name: -focus.likeness(name))[:MAX_WANTED]
    sources = _sources(index, path, focus, wanted, likely)
    query = {word: weight for word, weight in focus.near.items() if len(word) > 2}
    shared = [source.words.intersection([*query, *wanted]) for source in sources]
    weights = {}
    for word, weight in query.items():
        if count := sum(word in words for words in shared):
            weights[word] = weight * math.log(1 + (len(sources) + 1) / count) / math.log(3 + focus.uses[word])
    weights = {word: weights[word] for word in heapq.nlargest(MAX_WORDS, weights, key=weights.__getitem__)}
    weights |= dict.fromkeys(wanted, 3.0)
    totals = [sum(weight for word, weight in weights.items() if word in words) for words in shared]
    best = sorted(range(len(sources)), key=lambda n: -totals[n] / math.log(200 + len(sources[n].words)))[:MAX_FILES]
    found = [passage for n in best for passage in _best(sources[n], weights, wanted, length)]
    return sorted(found, key=lambda passage: -passage.score)


def _sources(index: Index, path: str, focus: Focus, wanted: Sequence[str], likely: Sequence[Symbol]) -> list[Source]:
    def kin(paths: Iterable[str], most: int) -> list[str]:
        return list(islice((each for each in paths if each != path and _tongue(each) == _tongue(path)), most))

    def remoteness(other: str) -> tuple[bool, int, str]:
        return is_test(other) != is_test(path), -len(posixpath.commonprefix([other, path])), other

    paths = kin(index.recent(), MAX_RECENT)
    for name in wanted:
        paths += kin(sorted(index.importers(name), key=remoteness), MAX_USERS // len(wanted))
    paths += kin(dict.fromkeys(symbol.path for symbol in likely), MAX_IMPORTED)
    paths += kin(sorted(index.beside(path), key=lambda each: -focus.likeness(each.rpartition("/")[2])), MAX_BESIDE)
    sources, size = list[Source](), 0
    for each in dict.fromkeys(paths):
        if size < MAX_SEARCHED and (source := index.source(each)).text:
            sources.append(source)
            size += len(source.text)
    return sources


def _tongue(path: str) -> str:
    return language(path) or path.rpartition(".")[2]


def _best(source: Source, weights: dict[str, float], wanted: Sequence[str], length: int) -> Iterator[Passage]:
    """Around the lines that match best. A word counts once in a passage."""
    hits: dict[int, list[str]] = {}
    for word in (word for word in weights if word in source.words):
        for number in source.lines_with(word):
            if word not in wanted or _is_use(word, source.lines[number]):
                hits.setdefault(number, []).append(word)
    worth = {number: sum(map(weights.__getitem__, words)) for number, words in hits.items()}
    taken: list[int] = []
    for number in sorted(worth, key=lambda number: (-worth[number], number)):
        if all(abs(number - other) >= length for other in taken) and not _IMPORT.match(source.lines[number]):
            first = max(0, number - length // 2)
            words = {word for each in range(first, first + length) for word in hits.get(each, ())}
            yield Passage(math.fsum(map(weights.__getitem__, words)), source.path, source.lines[first : first + length])
            if taken:
                return
            taken.append(number)


def _is_use(name: str, line: str) -> bool:
    """Its definition is no example, and its signature is shown anyway."""
    before, _, after = line.partition(name)
    return after.startswith(("(", ".", "{", " {", "::", "<")) and not _NO_USE.search(before[-200:])
