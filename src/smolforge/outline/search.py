"""Finds the passages that best match a question, by BM25 over files and then over their definitions."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from smolforge.outline import definitions
from smolforge.outline.cards import Card, index
from smolforge.outline.kinds import is_code, is_test, is_text
from smolforge.outline.words import NAME, is_compound, rarity, terms
from smolforge.seams import Files
from smolforge.text import read_text

MAX_TERMS = 40
MAX_FILES = 40  # that are read in full
MAX_LINES = 60  # of one passage
STRETCH = 20  # lines; text outside any definition is cut at the first gap after that many


@dataclass(frozen=True)
class Passage:
    path: str
    first: int  # lines, from 1
    last: int


def passages(files: Files, question: str, most: int, home: Path | None = None) -> list[Passage]:
    """The definitions, or else stretches of text, that best match a question, best first."""
    question = question[:20_000]
    wanted = list(dict.fromkeys(terms(question)))[:MAX_TERMS]
    if most <= 0 or not wanted:
        return []
    cards = index(files, (path for path in files.paths if is_code(path) or is_text(path)), question, home)
    lowered = {path: f"{path} {card.words}".lower() for path, card in cards.items()}
    holders = {term: [path for path, words in lowered.items() if term in words] for term in wanted}
    weights = {term: rarity(len(paths), len(cards)) for term, paths in holders.items()}
    names = set(NAME.findall(question))

    def standing(path: str) -> float:
        kind = 0.5 if is_test(path) and "test" not in wanted else 1 if is_code(path) else 0.7
        return kind * (2 if path.rpartition("/")[2] in question and "." in path else 1)

    rough: dict[str, float] = {}
    for term, paths in holders.items():
        for path in paths:
            rough[path] = rough.get(path, 0) + weights[term] * _prominence(term, path, cards[path])
    for path in rough:
        rough[path] += 5 * sum(map(is_compound, names.intersection(cards[path].defined.split())))
    best = sorted(rough, key=lambda path: (-rough[path] * standing(path), path))[: max(MAX_FILES, min(most, 200))]

    pieces = [
        (Passage(path, *span), name, Counter(terms(text))) for path in best for span, name, text in _cut(files, path)
    ]
    mean = sum(counts.total() for _, _, counts in pieces) / max(len(pieces), 1) or 1
    local = Counter(term for _, _, counts in pieces for term in wanted if term in counts)
    scores = {}
    for passage, name, counts in pieces:
        damping, titled, placed = 1.2 * (0.4 + 0.6 * counts.total() / mean), terms(name), terms(passage.path)
        score = sum(
            (weights[term] + rarity(local[term], len(pieces)))
            * (2.2 * counts[term] / (counts[term] + damping) + 1.5 * (term in titled) + 0.5 * (term in placed))
            for term in wanted
        )
        exact = (2 if is_compound(name) else 1.2) if name in names else 1
        scores[passage] = score * exact * standing(passage.path)
    ranked = sorted(scores, key=lambda passage: (-scores[passage], passage.path, passage.first))
    return [passage for passage in ranked if scores[passage]][:most]


def _prominence(term: str, path: str, card: Card) -> float:
    length = 1 + len(card.words) / 10_000  # a long file holds many words by chance
    return (1 + (f" {term} " in f" {card.topics} ")) / math.sqrt(length) + (term in path.lower())


def _cut(files: Files, path: str) -> Iterator[tuple[tuple[int, int], str, str]]:
    """Passages that cover the file and do not overlap, each with the name that it defines and its text."""
    text = read_text(files, path)
    lines = text.split("\n")
    found = definitions.parsed(path, text) if is_code(path) else []
    starts, end = {1: ""}, 0
    for each in found:
        if each.first < end or (each.first == each.last and "(" not in each.signature.partition("=")[0]):
            continue  # a method of a short class, or one of a run of constants
        first = each.first
        while first > 1 and lines[first - 2].lstrip().startswith(("#", "//", "/*", "*", "@")):
            first -= 1
        starts[first] = each.name
        starts.setdefault(each.last + 1, "")
        end = each.last if each.last - each.first < STRETCH else 0
    edges = [*sorted(starts), len(lines) + 1]
    for start, stop in pairwise(edges):
        first, name = start, starts[start]
        for number in range(start, min(stop, len(lines) + 1)):
            if number == first and not lines[number - 1].strip():
                first += 1
                continue
            length = number - first + 1
            at_gap = number < len(lines) and not lines[number].strip()
            at_heading = not found and number < len(lines) and lines[number].startswith("#") and length > 2
            if (
                number == stop - 1
                or length == MAX_LINES
                or (not name and (at_heading or (at_gap and length >= STRETCH)))
            ):
                body = "\n".join(lines[first - 1 : number]).rstrip()
                yield (first, first + body.count("\n")), name, body
                first = number + 1
