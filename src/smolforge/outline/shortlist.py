"""Finds the files that must not be passed over, in a project with too many to index them all."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from smolforge.outline import imports
from smolforge.outline.words import NAME, is_compound
from smolforge.seams import Files
from smolforge.text import read_text

MAX_NAMES = 8  # of the request; each takes a pass over all the code
MAX_HOLDERS = 50  # of one name
MAX_FOLLOWED = 60  # files whose imports are read, at each step
HOPS = 2

_DEFINING = (b"def ", b"class ", b"function ", b"const ", b"fn ", b"func ", b"struct ", b"type ", b"interface ")


def shortlist(files: Files, paths: Sequence[str], request: str, named: Collection[str]) -> set[str]:
    """The files that hold a name from the request, and what those and the `named` ones may import."""
    level = [*sorted(named), *_holders(files, paths, request)]
    found, by_name = set(level), defaultdict(list)
    for path in paths if level else ():
        module = path.rpartition(".")[0].removesuffix("/__init__").removesuffix("/index").removesuffix("/mod")
        module = path.rpartition("/")[0] if path.endswith(".go") else module
        by_name[module.rpartition("/")[2]].append((module, path))
    for _ in range(HOPS):
        wanted = (module for path in level[:MAX_FOLLOWED] for module in _imported(files, path))
        fitting = (path for each in wanted for path in _fitting(each, by_name.get(each.rpartition("/")[2], ())))
        level = [path for path in dict.fromkeys(fitting) if path not in found]
        found.update(level)
    return found


def _holders(files: Files, paths: Sequence[str], request: str) -> list[str]:
    """Of a name that many files use, those that seem to define it come first."""
    spelt = (name for name in dict.fromkeys(NAME.findall(request)) if is_compound(name) or f"`{name}" in request)
    holders: dict[bytes, list[tuple[bool, str]]] = {name.encode(): [] for name in islice(spelt, MAX_NAMES)}
    for path in paths if holders else ():
        data = files.read(path) or b""
        for name, found in holders.items():
            if name in data:
                found.append((not any(word + name in data for word in _DEFINING), path))
    return list(dict.fromkeys(path for found in holders.values() for _, path in sorted(found)[:MAX_HOLDERS]))


def _imported(files: Files, path: str) -> Iterator[str]:
    for module, names in imports.written(path, read_text(files, path)):
        if module.startswith("."):
            module = posixpath.normpath(posixpath.join(posixpath.dirname(path), module))
        module = posixpath.splitext(module)[0].removeprefix("crate/")
        yield from (module, *(f"{module}/{name}" for name in names.split()))


def _fitting(module: str, namesakes: Sequence[tuple[str, str]]) -> list[str]:
    """An import may leave out the first folders of a path, or start with the name of the project."""
    return [path for own, path in namesakes if f"/{own}".endswith(f"/{module}") or module.endswith(f"/{own}")][:20]
