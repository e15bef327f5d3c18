"""Which file imports which, looking through modules that only pass a name on."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from smolforge.outline.cards import Card

MAX_HOPS = 4

_ENDING = re.compile(r"(?:(?:^|/)(?:__init__|index(?!\.py)|(?:mod|lib)(?=\.rs)))?\.\w+$")


class Graph:
    def __init__(self, cards: Mapping[str, Card]) -> None:
        self._cards = cards
        self._modules: defaultdict[str, list[str]] = defaultdict(list)  # a Go package is a folder of files
        self._tails: defaultdict[str, list[str]] = defaultdict(list)
        self._resolved: dict[tuple[str, str], list[str]] = {}
        self._origins: dict[tuple[str, str], list[str]] = {}
        self._imported: dict[str, list[str]] = {}
        for path in cards:  # no card is read yet, so `cards` may make them on demand
            if not path.endswith("_test.go"):
                self._modules[posixpath.dirname(path) if path.endswith(".go") else _ENDING.sub("", path)].append(path)
        folders = {path.rpartition("/")[0] for path in cards}
        self._folders = {"", *(part for folder in folders for part in folder.split("/"))}
        for module in self._modules:
            self._tails[module.rpartition("/")[2]].append(module)

    @cached_property
    def homes(self) -> Mapping[str, list[str]]:
        """The files that define a name."""
        found: dict[str, list[str]] = {}
        for path, card in self._cards.items():
            for name in card.defined.split():
                found.setdefault(name, []).append(path)
        return found

    def imported(self, path: str) -> list[str]:
        if path not in self._imported:
            found = self._modules.get(posixpath.dirname(path), [])[:] if path.endswith(".go") else []
            for module, names in self._cards[path].imports:
                targets = self.resolve(path, module)
                for target in targets:
                    origins = [origin for name in names.split() for origin in self._origin(target, name, MAX_HOPS)]
                    found += origins or [target]
                if not targets and module.rpartition("/")[2] in self._folders:  # a package without a file of its own
                    found += [each for name in names.split() for each in self.resolve(path, f"{module}/{name}")]
            self._imported[path] = [each for each in dict.fromkeys(found) if each != path]
        return self._imported[path]

    @cached_property
    def importers(self) -> Mapping[str, list[str]]:
        found: dict[str, list[str]] = {path: [] for path in self._cards}
        for path in self._cards:
            for target in self.imported(path):
                found[target].append(path)
        return found

    def origins(self, path: str, name: str) -> list[str]:
        """Where a name that this file defines or imports comes from."""
        return self._origin(path, name, MAX_HOPS)

    def forget_contents(self) -> None:
        """For when cards have changed, but the paths have not."""
        self._origins.clear()
        self._imported.clear()

    def _origin(self, path: str, name: str, hops: int) -> list[str]:
        if (path, name) not in self._origins:
            found = self._origins[path, name] = []  # at once, so that a cycle ends
            if f" {name} " in f" {self._cards[path].defined} ":
                found.append(path)
            elif hops and name != "*":
                for module, names in self._cards[path].imports:
                    if names == "*" or (name in names and name in names.split()):
                        for target in self.resolve(path, module):
                            found += self._origin(target, name, hops - 1)
                if not found:
                    found += self._modules.get(posixpath.join(_ENDING.sub("", path), name), [])
        return self._origins[path, name]

    def resolve(self, path: str, module: str) -> list[str]:
        """The files of a module that this file imports."""
        key = (path if path.endswith(".rs") else path.rpartition("/")[0] + path[path.rfind(".") :], module)
        if key not in self._resolved:
            self._resolved[key] = self._modules.get(self._module(path, module), [])
        return self._resolved[key]

    def _module(self, path: str, module: str) -> str:
        folder = path.rpartition("/")[0]
        if path.endswith(".rs"):
            return self._rust(path, module)
        if path.endswith(".go"):  # the start of the path is the name of the whole project
            parts = module.split("/")
            endings = ("/".join(parts[start:]) for start in range(1, len(parts)))
            return next((ending for ending in endings if ending in self._modules), "/")
        if module.startswith("."):
            joined = posixpath.normpath(posixpath.join(folder, module))
            return "" if joined == "." else joined if joined in self._modules else _ENDING.sub("", joined)
        module = _ENDING.sub("", module) if "." in module else module
        fitting = [
            each
            for each in self._tails.get(module.rpartition("/")[2], ())
            # `import json` does not mean the json.py inside a package.
            if each == module
            or (each.endswith(f"/{module}") and f"{each[: -len(module)]}__init__.py" not in self._cards)
        ]
        if len(fitting) == 1:
            return fitting[0]
        return max(fitting, key=lambda each: (len(posixpath.commonprefix([each, path])), -len(each)), default="/")

    def _rust(self, path: str, module: str) -> str:
        head, _, rest = module.partition("/")
        own = re.sub(r"(?:^|/)main$", "", _ENDING.sub("", path))
        crate = re.sub(r"(^|/)(?:src|tests|benches|examples)/.*", r"\1src", path)
        if head in ("self", "super"):
            is_inline = head == "super" and not rest and "cfg" in self._cards[path].words.split()  # in `mod tests`
            return (
                own
                if is_inline
                else posixpath.normpath(f"{own}/{module}".replace("/self", "").replace("/super", "/.."))
            )
        if f"{own}/{head}" in self._modules:
            return f"{own}/{module}"
        named = (each for each in self._tails.get("src", ()) if f"/{each}".replace("-", "_").endswith(f"/{head}/src"))
        is_own = head == "crate" or not path.startswith(f"{crate}/") or path.endswith("main.rs")
        start = next(named, crate if is_own and head not in ("std", "core") else "/")
        return f"{start}/{rest}".rstrip("/") or "/"
