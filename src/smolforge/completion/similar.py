"""Finds passages like the one at the cursor in nearby and recently changed files."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from smolforge.completion.focus import Focus
from smolforge.completion.source import Source
from smolforge.outline.cards import words_of

MAX_WORDS = 24  # of the query, the most telling
MAX_FILES = 6  # searched line by line
MAX_HITS = 12  # of one word in one file


@dataclass(frozen=True)
class Passage:
    score: float
    path: str
    first: int  # from 0
    lines: Sequence[str]


def passages(focus: Focus, wanted: Sequence[str], sources: Sequence[Source], length: int) -> list[Passage]:
    """The best first. `wanted` are names that the code at the cursor is expected to use."""
    query = {word: weight for word, weight in focus.near.items() if len(word) > 2} | dict.fromkeys(wanted, 1.5)
    shared = [source.words.intersection(query) for source in sources]
    weights = {}
    for word, weight in query.items():
        if count := sum(word in words for words in shared):
            weights[word] = weight * math.log(1 + (len(sources) + 1) / count) / math.log(3 + focus.uses[word])
    weights = {word: weights[word] for word in sorted(weights, key=lambda word: -weights[word])[:MAX_WORDS]}
    totals = [sum(weight for word, weight in weights.items() if word in words) for words in shared]
    best = sorted(range(len(sources)), key=lambda n: -totals[n] / math.log(200 + len(sources[n].words)))[:MAX_FILES]
    found = [passage for n in best for passage in _best(sources[n], weights, length)]
    return sorted(found, key=lambda passage: -passage.score)


def _best(source: Source, weights: dict[str, float], length: int) -> Iterator[Passage]:
    hits: dict[int, set[str]] = {}
    for word in weights:
        for number in islice(_lines_with(source, word), MAX_HITS) if word in source.words else ():
            hits.setdefault(number, set()).add(word)
    scores = {}
    for number in sorted(hits):  # a match leads up to what is wanted, so it lies early in its passage
        first = max(0, number - length // 2)
        words = set().union(*(hits.get(each, ()) for each in range(first, first + length)))
        scores[first] = math.fsum(weights[word] for word in words) + 0.2 * max(map(weights.__getitem__, hits[number]))
    for _ in range(2):
        if scores:
            first = max(scores, key=scores.__getitem__)
            yield Passage(scores[first], source.path, first, source.lines[first : first + length])
            scores = {other: score for other, score in scores.items() if abs(other - first) >= length}


def _lines_with(source: Source, word: str) -> Iterator[int]:
    text, number, position = source.text, 0, 0
    for _ in range(4 * MAX_HITS):
        if (found := text.find(word, position)) < 0:
            return
        number += text.count("\n", position, found)
        position = found + len(word)
        line = source.lines[number][:500]
        if word in words_of(line) and not line.startswith(("import ", "from ", "use ")) and line.strip() != f"{word},":
            yield number
