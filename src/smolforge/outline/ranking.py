"""Scores files, and the names in them, by how much a request and its failures point at them."""

import math
import posixpath
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from smolforge.outline import clues
from smolforge.outline.calls import Calls
from smolforge.outline.cards import Card
from smolforge.outline.graph import Graph
from smolforge.outline.kinds import is_code, is_test
from smolforge.outline.words import NAME, is_compound, rarity, terms
from smolforge.seams import Files

Scores = defaultdict[str, float]

MAX_STARTS = 60  # places whose code is followed
HOPS = 3
LEADERS = 12  # files whose neighbours gain

# What each kind of evidence is worth to the file that has most of it.
NAMED = 12.0  # in the request
TRACED = 7.0  # in a stack trace
CALLED = 3.5
TOPIC = 2.0
QUOTED = 1.0
IMPORTED = 1.0  # by a failing test
RELIED_ON = 1.0
NEIGHBOUR = 0.6
CENTRAL = 0.2
TEST = 0.25  # the share that counts for a test which neither fails nor is named


@dataclass(frozen=True)
class Ranking:
    paths: list[str]  # likeliest first
    names: Mapping[tuple[str, str], float]  # by file and name
    lines: Mapping[str, Mapping[int, float]]  # that a trace or the request gives
    topics: Mapping[str, float]


def rank(files: Files, cards: Mapping[str, Card], request: str, failures: str) -> Ranking:
    graph, asked, traced = Graph(cards), clues.places(request, files.paths), clues.places(failures, files.paths)
    for name in clues.failing_tests(failures):
        homes = graph.homes.get(name, [])
        homes = [home for home in homes if any(place.path == home for place in traced)] or homes[:3]
        traced += [clues.Place(home, 0, name, 1 / len(homes)) for home in homes]
    starts = [place for place in (*asked, *traced) if place.path in cards]
    starts = sorted(starts, key=lambda place: not (place.line or place.name))[:MAX_STARTS]
    tests = list(dict.fromkeys(place.path for place in starts if is_test(place.path)))

    leaning: Scores = defaultdict(float)
    calls = Calls(files, graph, leaning)
    code = [(place, *_code(calls, place)) for place in starts]
    tested = "\n".join(text for place, _, _, text in code if place.path in tests)
    titles = " ".join(title for place, title, _, _ in code if place.path in tests)
    said = "\n".join(line for line in failures.split("\n") if not line.lstrip().startswith(("at ", 'File "')))
    topics = _topics(
        (request, 3), (" ".join(posixpath.splitext(t)[0] for t in tests), 3), (titles, 2), (tested, 0.5), (said, 0.5)
    )
    leaning.update(_scaled(_on_topic(cards, topics)))

    for place, _, line, text in code:
        calls.start(place.path, line, place.weight / len(code) ** 0.3)
        calls.start(place.path, text, place.weight / len(code) ** 0.3)
    calls.follow()

    scores: Scores = defaultdict(float)
    names = defaultdict(float, calls.reached)
    for name in dict.fromkeys(NAME.findall(request)):
        homes = graph.homes.get(name, [])
        weight = (
            1 if is_compound(name) or f"`{name}" in request or f"{name}(" in request else 0.1 + 0.2 * name.istitle()
        )
        for home in homes if terms(name) not in ([], ["test"]) else ():
            scores[home] += NAMED * 0.6 * weight / len(homes)
            names[home, name] += 5 * weight
    lines: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for found, worth in ((asked, NAMED), (traced, TRACED)):
        best: Scores = defaultdict(float)
        for place in found:
            best[place.path] = max(best[place.path], place.weight * (1 if place.line or found is asked else 0.3))
            lines[place.path][place.line] = place.weight
            names[place.path, place.name] += 2
        for path, weight in best.items():
            scores[path] += worth * weight * (0.4 if found is traced and is_test(path) else 1)

    called: Scores = defaultdict(float)
    for (path, _), weight in calls.reached.items():
        called[path] += weight
    imported: Scores = defaultdict(float)
    for test in tests:
        for path in graph.imported(test):
            imported[path] += 1 / math.log(2 + len(graph.importers[path]))
    central = {path: math.log1p(len(importers)) for path, importers in graph.importers.items()}
    for evidence, worth in (
        ({path: weight**0.5 for path, weight in called.items()}, CALLED),
        (leaning, TOPIC),
        (_quoted(cards, f"{request}\n{said}\n{tested}"), QUOTED),
        (imported, IMPORTED),
        (central, CENTRAL),
    ):
        for path, share in _scaled(evidence).items():
            scores[path] += worth * share * (TEST if is_test(path) else 1)
    for path, share in _scaled(_relied_on(graph, cards, scores, tests)).items():
        scores[path] += RELIED_ON * share
    for path, gain in _neighbours(graph, files, cards, scores, bool(tests)).items():
        scores[path] += gain
    ranked = sorted({*cards, *scores}, key=lambda path: (-round(scores[path], 9), is_test(path), path))
    return Ranking(ranked, names, lines, topics)


def _code(calls: Calls, place: clues.Place) -> tuple[str, str, str]:
    """The names of the definitions at a place, its line, and their code."""
    lines, number = calls.lines(place.path), place.line
    if not number:
        number = next((each.first for each in calls.definitions(place.path) if each.name == place.name), 0)
    around = calls.around(place.path, number)
    text = "\n".join(calls.text(place.path, each) for each in around)
    if number and not around:  # as in a callback of `test(…)`
        text = "\n".join(lines[max(number - 12, 0) : number + 2])
    return " ".join(each.name for each in around), "".join(lines[number - 1 : number]) if number else "", text


def _topics(*sources: tuple[str, float]) -> dict[str, float]:
    found: Scores = defaultdict(float)
    for text, weight in sources:
        for term in dict.fromkeys(terms(text)):
            found[term] += weight
    return {term: weight for term, weight in found.items() if term not in ("test", "fix", "fail", "assert")}


def _on_topic(cards: Mapping[str, Card], topics: Mapping[str, float]) -> Scores:
    """Words count most in the file's own name, then in its folders, then in what it defines."""
    fields: dict[str, dict[str, float]] = {}
    for path, card in cards.items():
        folder, _, name = posixpath.splitext(path)[0].removesuffix("/__init__").removesuffix("/index").rpartition("/")
        defined, own = card.topics.split(), terms(name)
        fields[path] = {
            **dict.fromkeys(sorted(topics.keys() & defined), 0.8 / (1 + len(defined) / 60) ** 0.5),
            **{term: 1.0 for term in terms(folder) if term in topics},
            **{term: 2 / len(own) ** 0.5 for term in own if term in topics},
        }
    counts = Counter(term for found in fields.values() for term in found)
    weights = {term: topics[term] * rarity(count, len(cards)) for term, count in counts.items()}
    scores: Scores = defaultdict(float)
    for path, found in fields.items():
        scores[path] = sum(weights[term] * share for term, share in found.items()) * (0.5 if is_test(path) else 1)
    return scores


def _quoted(cards: Mapping[str, Card], text: str) -> Scores:
    """Files that hold the text's rare words, letter for letter: a message, a key, an option."""
    wanted = {name for name in NAME.findall(text) if len(name) > 3}
    holders = defaultdict(list)
    for path, card in cards.items():
        for word in sorted(wanted.intersection(card.words.split())) if not is_test(path) else ():
            holders[word].append(path)
    scores: Scores = defaultdict(float)
    for paths in holders.values():
        for path in paths:
            scores[path] += 1 / len(paths) / (1 + len(cards[path].words) / 5000) ** 0.5
    return scores


def _relied_on(graph: Graph, cards: Mapping[str, Card], scores: Scores, tests: list[str]) -> Scores:
    """Where a short walk down the imports from the leading files ends up: a fault in a helper shows only above it."""
    leaders = sorted(cards, key=lambda path: -scores[path])[: 3 * LEADERS]
    level = {path: min(scores[path], 3) ** 2 for path in (*leaders, *tests)}
    reached: Scores = defaultdict(float)
    for _ in range(HOPS):
        following: Scores = defaultdict(float)
        for path, weight in level.items():
            for target in graph.imported(path):
                following[target] += weight / (2 + len(graph.imported(path)))
        level = following
        for path, weight in level.items():
            reached[path] += weight
    return defaultdict(float, {path: weight**0.5 for path, weight in reached.items() if not is_test(path)})


def _neighbours(graph: Graph, files: Files, cards: Mapping[str, Card], scores: Scores, has_tests: bool) -> Scores:
    """What the leading files import, what imports them, what lies beside them, and their tests."""
    gains: Scores = defaultdict(float)
    leaders = sorted((path for path in cards if not is_test(path)), key=lambda path: -scores[path])[:LEADERS]
    namesakes, folders = defaultdict(list), defaultdict(list)
    for path in cards:
        folders[path.rpartition("/")[0]].append(path)
    for path in files.paths:
        if is_test(path) and is_code(path):
            namesakes[_subject(path.rpartition("/")[2])].append(path)
    for leader in leaders:
        weight = NEIGHBOUR * min(scores[leader] / 3, 2)
        own_tests = namesakes[_subject(leader.rpartition("/")[2])]
        for group in (graph.imported(leader), graph.importers[leader], folders[posixpath.dirname(leader)]):
            for path in group:
                gains[path] += weight / len(group) ** 0.5 * (TEST if is_test(path) else 1)
        for path in own_tests if len(own_tests) <= 4 else ():
            gains[path] += weight / len(own_tests) * (TEST if has_tests else 1)
    return gains


@lru_cache(maxsize=4096)
def _subject(name: str) -> tuple[str, ...]:
    return tuple(term for term in terms(posixpath.splitext(name)[0]) if term not in ("test", "spec"))


def _scaled(scores: Mapping[str, float]) -> dict[str, float]:
    most = max(scores.values(), default=0)
    return {path: score / most for path, score in scores.items()} if most else {}
