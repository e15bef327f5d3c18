"""Follows names from the failing code to their definitions, and on from those, likeliest first."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from smolforge.outline import definitions
from smolforge.outline.definitions import Definition
from smolforge.outline.graph import Graph
from smolforge.outline.kinds import language
from smolforge.seams import Files
from smolforge.text import read_text

MAX_STEPS = 300  # definitions that are followed
MAX_FILES = 60  # that are read for it
MAX_HOMES = 40  # a name that more files define says nothing
MAX_LINES = 150  # of one definition
DECAY = 0.6

_USE = re.compile(r"(?:(\b\w++|)(\.|::|->))?\b([^\W\d]\w*+)")
_PROSE = re.compile(r'""".*?"""|(?:#|//) [^\n]*', re.DOTALL)
_SET_UP = {"__init__", "__new__", "__call__", "constructor", "setUp", "setUpClass", "setup_method"}


class Calls:
    def __init__(self, files: Files, graph: Graph, leaning: Mapping[str, float]) -> None:
        """`leaning` says, from 0 to 1, how much else speaks for a file. It decides between namesakes."""
        self._graph, self._leaning = graph, leaning
        self.lines = cache(lambda path: read_text(files, path).split("\n"))
        self.definitions = cache(lambda path: definitions.scanned(path, "\n".join(self.lines(path))))
        self.reached: defaultdict[tuple[str, str], float] = defaultdict(float)  # by file and name
        self._queue: list[tuple[float, str, str]] = []
        self._shares = cache(self._candidates)
        self._near = cache(lambda path: {path, *graph.imported(path)})

    def around(self, path: str, line: int) -> list[Definition]:
        """The definitions that hold a line, outermost first."""
        return [each for each in self.definitions(path) if each.first <= line <= each.last]

    def text(self, path: str, definition: Definition) -> str:
        """Of a class, only what every use of it runs."""
        inner = [each for each in self.definitions(path) if definition.first < each.first <= definition.last]
        spans = [(definition.first, definition.last)]
        if inner and re.search(r"\b(?:class|impl|trait)\b", definition.signature):
            spans = [(definition.first, inner[0].first - 1), *((e.first, e.last) for e in inner if e.name in _SET_UP)]
        lines = self.lines(path)
        return "\n".join(line for first, last in spans for line in lines[first - 1 : min(last, first + MAX_LINES)])

    def start(self, path: str, code: str, weight: float) -> None:
        uses = list(dict.fromkeys(self._uses(path, code)))
        for target, name, share in uses:
            self.reached[target, name] += weight * share / max(len(uses) / 4, 1) ** 0.3
            heapq.heappush(self._queue, (-self.reached[target, name], target, name))

    def follow(self) -> None:
        done: set[tuple[str, str]] = set()
        read: set[str] = set()
        while self._queue and len(done) < MAX_STEPS:
            weight, path, name = heapq.heappop(self._queue)
            if (path, name) not in done and (path in read or len(read) < MAX_FILES):
                done.add((path, name))
                read.add(path)
                found = [each for each in self.definitions(path) if each.name == name][:4]
                self.start(path, "\n".join(self.text(path, each) for each in found), min(-weight, 1) * DECAY)

    def _uses(self, path: str, code: str) -> Iterator[tuple[str, str, float]]:
        for holder, dot, name in dict.fromkeys(_USE.findall(_PROSE.sub("", code))):
            if name in self._graph.homes and not name.startswith("__"):
                yield from ((target, name, share) for target, share in self._shares(path, holder, bool(dot), name))

    def _candidates(self, path: str, holder: str, is_member: bool, name: str) -> list[tuple[str, float]]:
        graph = self._graph
        if not is_member or holder in ("self", "this", "cls", "Self"):
            sure = graph.origins(path, name)
        else:  # perhaps of a module, or of a class
            sure = [origin for module in graph.origins(path, holder) for origin in graph.origins(module, name)]
        if sure:
            return [(target, 1 / len(sure)) for target in sure]
        homes = graph.homes[name]
        is_local = not is_member and language(path) in ("python", "js")  # or a fixture, or a word in a string
        if len(homes) > (3 if is_local else MAX_HOMES):
            return []
        near, folder = self._near(path), path.rpartition("/")[0]
        odds = [
            (1 + 4 * (home in near) + 2 * (home.rpartition("/")[0] == folder)) * (1 + 8 * self._leaning.get(home, 0))
            for home in homes
        ]
        total = (sum(odds) + 1) * (5 if is_local else 1.3)  # it may be a library's
        return [(home, odd / total) for home, odd in zip(homes, odds, strict=True) if language(home) == language(path)]
