"""Fits a ranking into a number of tokens: the best files with their definitions, then further ones by name."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from smolforge.outline import definitions
from smolforge.outline.ranking import Ranking
from smolforge.outline.words import terms
from smolforge.seams import Files
from smolforge.text import read_text, tokens

HEADING = "The files that seem most relevant, with some of their definitions by line:"
FURTHER = "Also, by folder:"
DETAILED = 0.4  # the share of the budget for definitions
TOKENS_PER_FILE = 100
MAX_PARSED = 40


def lay_out(files: Files, ranking: Ranking, readable: set[str], budget: int) -> tuple[str, tuple[str, ...]]:
    """The text, and the files in it. Each line is paid for with its line feed, so that the sum is an upper bound."""
    left = budget - _cost(HEADING) - _cost(FURTHER)
    room = max(int(left * DETAILED), min(left, TOKENS_PER_FILE))
    allowance = max(TOKENS_PER_FILE, room // MAX_PARSED, min(room // 8, 4 * TOKENS_PER_FILE))
    blocks: dict[str, list[str]] = {}
    for path in ranking.paths[:MAX_PARSED]:
        if room < _cost(path) + 15:
            break
        found = _best(files, ranking, path, min(room, allowance) - _cost(path)) if path in readable else []
        blocks[path] = [path, *found]
        spent = sum(map(_cost, blocks[path]))
        room, left = room - spent, left - spent
    rest = ranking.paths[len(blocks) : len(blocks) + max(left, 0) // 2]  # no name is cheaper than that
    count = bisect_right(range(1, len(rest) + 1), left, key=lambda count: sum(map(_cost, _tree(rest[:count]))))
    shown = (*blocks, *rest[:count])
    lines = [HEADING, *(line for block in blocks.values() for line in block), *[FURTHER] * bool(count)]
    return "\n".join([*lines, *_tree(rest[:count])]) if shown else "", shown


def _tree(paths: Sequence[str], depth: int = 0, folder: str = "") -> Iterator[str]:
    """A line for each folder with its files, and its folders indented below it."""
    names, below = [], defaultdict(list)
    for path in paths:
        head, slash, tail = path.partition("/")
        if slash:
            below[head].append(tail)
        else:
            names.append(f'"{path}"' if " " in path else path)
    has_line = bool(names or (folder and len(below) > 1))
    if has_line:
        yield " ".join([" " * depth + (folder or "./"), *names])
    for head, tails in below.items():
        yield from _tree(tails, depth + (has_line and bool(folder)), f"{'' if has_line else folder}{head}/")


def _best(files: Files, ranking: Ranking, path: str, room: int) -> list[str]:
    """The most relevant definitions that fit, each below those that it lies in."""
    found = definitions.parsed(path, read_text(files, path))
    chains: list[list[int]] = []
    for number, each in enumerate(found):
        chains.append([*(chains[-1][: each.depth] if chains else ()), number])

    def relevance(number: int) -> float:
        each, words = found[number], terms(found[number].name)
        traced = (weight for line, weight in ranking.lines.get(path, {}).items() if each.first <= line <= each.last)
        topical = sum(ranking.topics.get(term, 0) for term in words) / (3 + len(words))
        plain = 0.05 * (each.last > each.first) + 0.05 * (not each.depth) - 0.05 * each.name.startswith("_")
        return 6 * max(traced, default=0) + ranking.names.get((path, each.name), 0) + topical + plain

    chosen: dict[int, str] = {}
    for number in sorted(range(len(found)), key=relevance, reverse=True):
        new = {
            n: f" {' ' * found[n].depth}{found[n].first} {found[n].signature}"
            for n in chains[number]
            if n not in chosen
        }
        if (cost := sum(map(_cost, new.values()))) > room:
            if chosen:
                break
            continue
        chosen |= new
        room -= cost
    return [chosen[number] for number in sorted(chosen)]


def _cost(line: str) -> int:
    return tokens(line + "\n")
