"""Chooses what the model is shown, within a budget. What typing changes comes last, for the engine's prompt cache."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from textwrap import dedent

from smolforge.completion import similar
from smolforge.completion.cursor import Cursor
from smolforge.completion.focus import Focus
from smolforge.completion.index import Index
from smolforge.completion.source import MAX_LINE, Symbol, unwrapped
from smolforge.completion.symbols import Reach
from smolforge.models.infill import Gap, Snippet
from smolforge.outline import definitions
from smolforge.text import tokens
from smolforge.workspace.paths import shown

# Shares of the budget. The lines above the cursor get all that is left.
LINE, IMPORTS, SYMBOLS, SIMILAR = 0.07, 0.1, 0.2, 0.22
TAIL = 0.17  # for the signatures of what is being typed, and then for the lines below
MAX_IMPORTS = 20
PICKY = 40  # with this many tokens for signatures, only the best would be worth any; with twice that, half as good

Redact = Callable[[str], str]


class _Purse:
    """Text goes into a prompt only through one, which takes the secrets out and counts what is left."""

    def __init__(self, room: float, redact: Redact) -> None:
        self.room, self.spent, self._redact = int(room), 0, redact

    def buy(self, text: str, extra: int = 0) -> str | None:
        if self.spent + extra + len(text) // 3 > self.room or self.spent + extra + tokens(text) >= self.room:
            return None  # before the slower search for secrets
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
    focus, snippets = Focus(cursor), list[Snippet]()
    head, signatures, likes, tail = (_Purse(budget * share, redact) for share in (IMPORTS, SYMBOLS, SIMILAR, TAIL))
    left, right = _own_line(cursor, budget // 5, redact)
    if index is not None:
        reach, seen = Reach(index, cursor, focus), set[Symbol]()
        scored = reach.likely()
        likely = [symbol for score, symbol in scored if score > scored[0][0] * PICKY / signatures.room]
        snippets += _signatures(likely, seen, signatures)
        likes.room += signatures.room - signatures.spent
        snippets += _similar(cursor, index, focus, [symbol for _, symbol in scored], likes)
        snippets += _signatures(reach.typed(), seen, tail)
    imports = _imports(cursor, focus, head)
    line = max(int(budget * LINE), tokens(left + right) + 2)  # typed yet or not, so that the rest stays where it is
    room = budget - line - tail.room - _heading(cursor.path) - head.spent - signatures.spent - likes.spent
    above = _above(cursor, focus, imports, _Purse(room, redact))
    before, after = "\n".join([*above, left]), "\n".join([right, *tail.lines(cursor.below)])
    return Gap(shown(cursor.path), tuple(Snippet(shown(each.path), each.text) for each in snippets), before, after)


def _own_line(cursor: Cursor, room: int, redact: Redact) -> tuple[str, str]:
    left, right = redact(cursor.left[-8 * room - 4000 :])[-3 * room :], redact(cursor.right[:4000])[:room]
    while tokens(left + right) > room:
        left, right = left[len(left) // 8 + 1 :], right[: len(right) * 3 // 4]
    return left, right


def _imports(cursor: Cursor, focus: Focus, purse: _Purse) -> list[tuple[int, str]]:
    """The likeliest of those above the cursor, with their lines."""
    ranked = sorted(focus.imports, key=lambda each: -max(map(focus.interest, each.names), default=0))
    distinct = {each.text: each for each in ranked[:MAX_IMPORTS] if each.line < len(cursor.above)}.values()
    bought = purse.lines(map(focus.briefly, distinct))
    return sorted((each.line, text) for each, text in zip(distinct, bought, strict=False))


def _above(cursor: Cursor, focus: Focus, imports: list[tuple[int, str]], purse: _Purse) -> list[str]:
    """The lines up to the cursor. Of those that are cut off, the imports and the heads of the open blocks are kept."""
    room, purse.room = purse.room, purse.room // 2
    heads = {}  # by the line after them
    for number in sorted(focus.heads, key=lambda n: (not definitions.names(cursor.path, cursor.above[n]), -n)):
        head, length = unwrapped(cursor.above, number)
        if text := purse.buy(head):
            heads[number + length] = number, text
    purse.room, start, kept = room, len(cursor.above), list[str]()
    while start:
        if start in heads:
            start, text = heads.pop(start)
            kept.append(text)
        elif line := purse.lines([cursor.above[start - 1]]):
            start -= 1
            kept += line
        else:
            break
    if "\n".join(cursor.above[:start]).count('"""') % 2:  # the end of a string would read as its start
        del kept[next((n for n in reversed(range(len(kept))) if '"""' in kept[n]), len(kept)) :]
    return [*(text for line, text in (*imports, *sorted(heads.values())) if line < start), *reversed(kept)]


def _signatures(symbols: Iterable[Symbol], seen: set[Symbol], purse: _Purse) -> list[Snippet]:
    """By file and in its order, each member under its type."""
    files: dict[str, dict[int, str]] = {}
    for symbol in symbols:
        if symbol in seen or purse.room - purse.spent < 4:
            continue
        owners = [symbol.owner] if symbol.owner and symbol.owner.line not in files.get(symbol.path, ()) else []
        for each in (*owners, symbol):
            if (text := purse.buy(each.text, 0 if each.path in files else _heading(each.path))) is None:
                break
            files.setdefault(each.path, {})[each.line] = text
            seen.add(each)
    return [Snippet(path, "\n".join(lines[n] for n in sorted(lines))) for path, lines in reversed(files.items())]


def _similar(cursor: Cursor, index: Index, focus: Focus, likely: list[Symbol], purse: _Purse) -> list[Snippet]:
    found = []
    for passage in similar.passages(index, cursor.path, focus, likely, max(4, min(15, purse.room // 35))):
        text = dedent("\n".join(line for line in passage.lines if line.strip() != '"""')).strip("\n")
        if bought := purse.buy(text, _heading(passage.path)):
            found.append(Snippet(passage.path, bought))
    return found[::-1]


@lru_cache(maxsize=1024)
def _heading(path: str) -> int:
    return tokens(f"// {shown(path)}\n\n")
