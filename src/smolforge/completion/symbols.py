"""The project's symbols that a file can reach, each with a score for how likely it is to be written next."""

import re
from collections.abc import Iterable, Iterator

from smolforge.completion.cursor import Cursor
from smolforge.completion.focus import Focus
from smolforge.completion.index import Index
from smolforge.completion.source import Source, Symbol
from smolforge.outline.cards import words_of

MAX_NAMES = 12  # of a file's imported names, the likeliest are followed
MAX_PACKAGE = 30  # files of a Go package
MAX_OFFERED = 8  # of a module's or a type's names
_CONSTRUCTORS = ("__init__", "constructor", "new")
_DOT = r"(?:\.|::)"

Scored = tuple[float, Symbol]


class Reach:
    def __init__(self, index: Index, cursor: Cursor, focus: Focus) -> None:
        self._index, self._cursor, self._focus = index, cursor, focus
        self._bound = {local: (each.module, name) for each in focus.imports for local, name in each.names.items()}
        self._open = [path for each in focus.imports if "*" in each.names for path in self._files(each.module)]
        if cursor.path.endswith(".go"):
            self._open += [path for path in index.beside(cursor.path) if path.endswith(".go")][:MAX_PACKAGE]

    def likely(self) -> list[Scored]:
        """Judging by the lines around the cursor."""
        focus, found = self._focus, list[Scored]()
        for local in sorted(self._bound.keys() - {"*"}, key=lambda name: (-focus.interest(name), name))[:MAX_NAMES]:
            for target in self._targets(local):
                if isinstance(target, Symbol):
                    found += self._with_members(target, focus.interest(local))
                else:
                    found += self._offered(target, local, focus.interest(local))
        for path in self._open:
            found += self._offered(self._index.source(path), "", 1)
        return sorted(found, key=lambda each: -each[0])

    def typed(self) -> list[Symbol]:
        """Those that the cursor's line names or has begun to name, the nearest to the cursor first."""
        left, found = self._cursor.left[-200:], list[Symbol]()
        for use in reversed(list(re.finditer(rf"(?:(\w+){_DOT})?(\w+|(?<=[.:])$)", left))):
            qualifier, name = use[1], use[2]
            is_begun = use.end() == len(left)
            if is_begun and not qualifier and len(name) < 3:
                continue
            for symbol in self._named(qualifier, name, is_begun):
                found += [symbol, *(each for each in self._members(symbol) if each.name in _CONSTRUCTORS)]
        return found

    def _named(self, qualifier: str | None, name: str, is_begun: bool) -> list[Symbol]:
        def fitting(names: Iterable[str]) -> list[str]:
            fit = (each for each in names if each == name or (is_begun and each.startswith(name) and each[:1] != "_"))
            return sorted(fit, key=lambda each: -self._focus.likeness(each))[:MAX_OFFERED]

        if not qualifier:
            targets = [target for local in fitting(self._bound) for target in self._targets(local)]
            sources = [self._index.source(path) for path in self._open]
            return [t for t in targets if isinstance(t, Symbol)] + [
                s.symbol(n) for s in sources for n in fitting(s.top)
            ]
        found: list[Symbol] = []
        for target in (target for local in self._types_of(qualifier) for target in self._targets(local)):
            if isinstance(target, Symbol):
                members = {each.name: each for each in self._members(target)}
                found += [members[each] for each in fitting(members)]
            else:
                found += [symbol for each in fitting(target.top) or [name] for symbol in self._defined(target, each)]
        return found

    def _types_of(self, variable: str) -> list[str]:
        """The imported names on the latest line that gives it a value or a type. For `self`, the base classes."""
        if variable in self._bound:
            return [variable]
        above = self._cursor.above
        if variable in ("self", "this", "cls"):
            lines = [above[number] for number in self._focus.heads if "class " in above[number]]
        else:
            given = re.compile(rf"\b{variable}(?: ?:?= ?|: ?| \*?)([^,=]*)")
            lines = [found[1] for line in reversed(above[-200:]) if variable in line and (found := given.search(line))]
        return [word for line in lines for word in words_of(line) if word in self._bound][:2]

    def _files(self, module: str) -> list[str]:
        return [path for path in self._index.graph.resolve(self._cursor.path, module) if path != self._cursor.path]

    def _targets(self, local: str) -> list[Symbol | Source]:
        """What an imported name stands for: a definition, or the files of a module."""
        module, name = self._bound[local]
        sources = [self._index.source(path) for path in self._files(module)[:MAX_PACKAGE]]
        if not name:
            return [*sources]
        found: list[Symbol | Source] = [symbol for source in sources for symbol in self._defined(source, name)]
        if found := found or [self._index.source(path) for path in self._files(f"{module}/{name}")]:
            return found
        exported = re.compile(r"export default (?:async )?(?:function\*? |class )?(\w+)")
        defaults = ((source, exported.search(source.text)) for source in sources)
        return [source.symbol(default[1]) for source, default in defaults if default and default[1] in source.top]

    def _defined(self, source: Source, name: str) -> list[Symbol]:
        if name in source.top:
            return [source.symbol(name)]
        origins = (self._index.source(path) for path in self._index.graph.origins(source.path, name) if name)
        return [each.symbol(name) for each in origins if name in each.top and each.path != self._cursor.path][:1]

    def _offered(self, source: Source, local: str, interest: float) -> Iterator[Scored]:
        """A module's likeliest names. Those used near the cursor may come from further on."""
        focus = self._focus
        used = [name for qualifier, name in focus.qualified if qualifier == local]
        scores = {name: focus.likeness(name) for name in source.top if not name.startswith("_")}
        scores |= {name: focus.near.get(name, 0) for name in used}
        for name in sorted(scores, key=lambda name: -scores[name])[:MAX_OFFERED]:
            for symbol in self._defined(source, name):
                yield from self._with_members(symbol, interest * (0.25 + 0.6 * scores[name]))

    def _with_members(self, symbol: Symbol, score: float) -> Iterator[Scored]:
        yield score, symbol
        shares = [
            (0.95 if each.name in _CONSTRUCTORS else 0.25 + 0.5 * self._focus.likeness(each.name), each)
            for each in (self._members(symbol) if score > 0.5 else ())
            if each.name in _CONSTRUCTORS or not each.name.startswith("_")
        ]
        yield from ((score * share, each) for share, each in sorted(shares, key=lambda pair: -pair[0])[:MAX_OFFERED])

    def _members(self, symbol: Symbol) -> list[Symbol]:
        return [] if symbol.owner else self._index.source(symbol.path).members(symbol)
