"""Chooses what the model is shown, within a budget. What typing changes comes last, for the engine's prompt cache."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from textwrap import dedent

from smolforge.completion import similar
from smolforge.completion.cursor import Cursor
from smolforge.completion.focus import Focus
from smolforge.completion.index import Index
from smolforge.completion.source import MAX_LINE, Source, Symbol
from smolforge.completion.symbols import Reach
from smolforge.models.infill import Gap, Snippet
from smolforge.outline.kinds import language
from smolforge.text import tokens

# Shares of the budget. The lines above the cursor get all that is left, which is at least a quarter.
LINE, TYPED, BELOW, IMPORTS, SYMBOLS, SIMILAR = 0.08, 0.08, 0.1, 0.08, 0.16, 0.24
MAX_BESIDE, MAX_RECENT, MAX_IMPORTED = 20, 6, 4  # files searched for similar code
MAX_SEARCHED = 400_000  # characters in them

Redact = Callable[[str], str]


class _Purse:
    """Text goes into a prompt only through one, which takes the secrets out and counts what is left."""

    def __init__(self, room: float, redact: Redact) -> None:
        self.room, self.spent, self._redact = int(room), 0, redact

    def buy(self, text: str, extra: int = 0) -> str | None:
        if self.spent + len(text) // 3 > self.room:
            return None
        text = self._redact(text)
        if self.spent + (price := tokens(text) + 1 + extra) > self.room:
            return None
        self.spent += price
        return text

    def lines(self, lines: Iterable[str]) -> list[str]:
        """As many as fit, from the first."""
        bought = []
        for line in lines:
            if (text := self.buy(self._redact(line[: 20 * MAX_LINE])[:MAX_LINE])) is None:
                break
            bought.append(text)
        return bought


def gather(cursor: Cursor, index: Index | None, budget: int, redact: Redact) -> Gap:
    """Without an index, only the file itself is shown."""
    focus, snippets, typed = Focus(cursor), list[Snippet](), list[Snippet]()
    left, right = _own_line(cursor, int(budget * (LINE + TYPED)), redact)
    below, head = _Purse(budget * BELOW, redact), _Purse(budget * IMPORTS, redact)
    after = "\n".join([right, *below.lines(cursor.below)])
    # The line has its share whether it is typed yet or not, so that the rest stays where it is.
    room = budget - max(int(budget * LINE), tokens(left + right) + 2) - below.spent - _heading(cursor.path)
    if index is not None:
        reach, shown = Reach(index, cursor, focus), set[Symbol]()
        likely = reach.likely()
        signatures, likes = _Purse(budget * SYMBOLS, redact), _Purse(budget * SIMILAR, redact)
        snippets = _signatures((symbol for _, symbol in likely), shown, signatures)
        likes.room += signatures.room - signatures.spent
        snippets += _similar(cursor, index, focus, [symbol for _, symbol in likely], likes)
        typed = _signatures(reach.typed(), shown, _Purse(budget * TYPED, redact))
        room -= signatures.spent + likes.spent + int(budget * TYPED)
    wanted = sorted(focus.imports, key=lambda each: -max(map(focus.interest, each.names), default=0))
    lines = {each.text: each.line for each in wanted if each.line < len(cursor.above)}
    imports = sorted((line, text) for statement, line in lines.items() if (text := head.buy(statement)))
    above = _above(cursor, focus, imports, _Purse(room - head.spent, redact))
    return Gap(cursor.path, (*snippets, *typed), "\n".join([*above, left]), after)


def _own_line(cursor: Cursor, room: int, redact: Redact) -> tuple[str, str]:
    left, right = redact(cursor.left[-8 * room - 4000 :])[-3 * room :], redact(cursor.right[:4000])[:room]
    while tokens(left + right) > room:
        left, right = left[len(left) // 8 + 1 :], right[: len(right) * 3 // 4]
    return left, right


def _above(cursor: Cursor, focus: Focus, imports: list[tuple[int, str]], purse: _Purse) -> list[str]:
    """The lines up to the cursor. Of those that are cut off, the imports and the heads of the open blocks are kept."""
    room, purse.room = purse.room, purse.room // 3
    heads = {number: text for number in focus.heads if (text := purse.buy(cursor.above[number]))}
    purse.room, kept = room, list[str]()
    for number in reversed(range(len(cursor.above))):
        if not (line := [heads.pop(number)] if number in heads else purse.lines([cursor.above[number]])):
            break
        kept += line
    cut = [text for line, text in imports if line < len(cursor.above) - len(kept)]
    return [*cut, *heads.values(), *reversed(kept)]


def _signatures(symbols: Iterable[Symbol], shown: set[Symbol], purse: _Purse) -> list[Snippet]:
    """By file and in its order, each member under its type."""
    files: dict[str, dict[int, str]] = {}
    for symbol in symbols:
        if symbol in shown or purse.room - purse.spent < 4:
            continue
        owners = [symbol.owner] if symbol.owner and symbol.owner.line not in files.get(symbol.path, ()) else []
        for each in (*owners, symbol):
            if (text := purse.buy(each.text, 0 if each.path in files else _heading(each.path))) is None:
                break
            files.setdefault(each.path, {})[each.line] = text
            shown.add(each)
    return [Snippet(path, "\n".join(lines[n] for n in sorted(lines))) for path, lines in reversed(files.items())]


def _similar(cursor: Cursor, index: Index, focus: Focus, likely: list[Symbol], purse: _Purse) -> list[Snippet]:
    def kin(paths: Iterable[str], most: int) -> list[str]:
        family = language(cursor.path) or cursor.path.rpartition(".")[2]
        same = (path for path in paths if (language(path) or path.rpartition(".")[2]) == family)
        return [path for path in dict.fromkeys(same) if path != cursor.path][:most]

    beside = sorted(index.beside(cursor.path), key=lambda path: -focus.likeness(path.rpartition("/")[2]))
    imported = (symbol.path for symbol in likely)
    paths = [*kin(index.recent(), MAX_RECENT), *kin(imported, MAX_IMPORTED), *kin(beside, MAX_BESIDE)]
    sources, size = list[Source](), 0
    for path in dict.fromkeys(paths):
        if size < MAX_SEARCHED and (source := index.source(path)).text:
            sources.append(source)
            size += len(source.text)
    unused = [name for each in focus.imports for name in each.names if not focus.uses[name]]
    found = []
    for passage in similar.passages(focus, unused, sources, max(5, min(15, purse.room // 30))):
        text = dedent("\n".join(passage.lines)).strip("\n")
        if bought := purse.buy(text, _heading(passage.path)):
            found.append(Snippet(passage.path, bought))
    return found[::-1]


@lru_cache(maxsize=1024)
def _heading(path: str) -> int:
    return tokens(f"// {path}\n\n")
