"""What each file is to a project: a test, part of the test set-up, a manifest, code, data or prose."""

import re
from collections.abc import Sequence
from typing import Literal

from smolforge.events import Stack
from smolforge.syntax import family
from smolforge.text import matcher

Role = Literal["test", "setup", "manifest", "source", "data", "prose"]

_ANY_TESTS = ("tests/", "test/", "spec/", "/t/", "__tests__/", "test_*", "*_test.*", "*.test.*", "*_spec.*", "*.spec.*")
_PROSE = (
    *("*.md", "*.rst", "*.adoc", "/*.txt", "!CMakeLists.txt", "/docs/", "/doc/", "/examples/", "/changelog.d/"),
    *("README*", "LICEN[CS]E*", "COPYING*", "CHANGE*", "HISTORY*", "NEWS*", "AUTHORS*", "NOTICE*", "CONTRIBUT*"),
    *("/.*", ".git*", "PKG-INFO", "MANIFEST.in", "py.typed", "*.pyi", "*.d.ts", "*.egg-info/", "smolforge.toml"),
    *("/*.toml", "/*.ini", "/*.cfg", "/*.config.*", "/mkdocs.yml", "/Makefile", "Dockerfile", "/noxfile.py"),
    *("*.png", "*.jpg", "*.gif", "*.ico", "*.svg", "/*compose*.y*ml", "/tasks.py", "/renovate.json", "/codecov.yml"),
    "!/.smolforge/tools/**",
)
_SCRIPT = re.compile(
    r"(?:^|[;&|(])\s*(?:\w+=\S*\s+)*(?:(?:sh|bash|python[\d.]*|node|perl|ruby)\s+(?:-\w+\s+)*)?([\w./-]+)"
)
_RUNNER_FILES = {"make": ("Makefile", "makefile", "GNUmakefile"), "just": ("justfile",), "rake": ("Rakefile",)}


class Roles:
    def __init__(self, stack: Stack | None, commands: Sequence[str] = ()) -> None:
        stack = stack or Stack("", tests=_ANY_TESTS)
        self._rules: list[tuple[Role, tuple[str, ...]]] = [
            ("manifest", stack.manifests),
            ("setup", stack.setup + scripts_of(commands)),
            ("test", stack.tests),
            ("prose", _PROSE),
            ("source", stack.sources),
        ]

    def __call__(self, path: str) -> Role:
        for role, globs in self._rules:
            # Code in docs/ or examples/ is prose; a module that happens to be called CHANGES.py is not.
            if matcher(globs)(path) and not (role == "prose" and family(path) and _named_like_prose(path)):
                return role
        return "source" if family(path) else "data"


def _named_like_prose(path: str) -> bool:
    return path.rpartition("/")[2][0].isupper() and not path.startswith(("docs/", "doc/", "examples/", "."))


def scripts_of(commands: Sequence[str]) -> tuple[str, ...]:
    """The scripts that the checks run. They are the judge, so the judged may not rewrite them."""
    found: list[str] = []
    for word in (word for command in commands for word in _SCRIPT.findall(command)):
        found += _RUNNER_FILES.get(word, ())
        is_script = "." in word or "/" in word
        if is_script and re.search(r"(\b|_)(checks?|verify|(run)?tests?|ci)(\b|_)", word):
            found.append(word.removeprefix("./"))
    return tuple(f"/{path}" for path in found)
