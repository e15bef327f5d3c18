"""Fit the Python stack to a project: its runner and where its tests are."""

import posixpath
import re
import shlex
from fnmatch import fnmatchcase
from functools import cache

from msgspec.structs import replace

from smolforge.events import Stack
from smolforge.stacks.builtin import PYTHON
from smolforge.stacks.project import Project, strings, table
from smolforge.text import matcher

_TEST_NAME = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test)\.py$")
_MAYBE_TEST_NAME = re.compile(r"(?:^|/)(?:test[^/]*|[^/]*_tests)\.py$")
_DEFINES_TESTS = re.compile(r"^[ \t]*(?:(?:async )?def test|class Test|class .*Test\w*[,)]|test\w* *=)", re.M)
_HAS_TEST_METHODS = re.compile(r"^[ \t]+(?:async )?def test\w*\(self\)", re.M)
# It starts at a line feed, which the engine finds far faster than it tries `^` everywhere.
_NEEDS_PYTEST = re.compile(r"\n(?:[ \t]*+(?:import|from) pytest\b|(?:async )?def test|class Test\w*(?:\(\))?:)")
_NEVER_DECLARES = (".py", ".pyi", ".md", ".rst", ".json", ".html", ".js", ".ts", ".po", ".mo")  # spares most matching
_USES_UNITTEST = re.compile(r"unittest\b(?<!\wunittest)|TestCase\b")


def fit(project: Project) -> Stack:
    settings = _pytest_settings(project)
    tests = [path for path in project.paths if "test" in path and _is_test(project, path)]
    folders = project.test_folders(tests)
    own = [
        *folders,
        *(project.literal(path) for path in tests if not _TEST_NAME.search(path)),
        *_configured(project, settings),
    ]
    in_test_folder = cache(matcher((*(glob for glob in PYTHON.tests if glob.endswith("/")), *folders)))
    lookalikes = [
        "!" + project.literal(path)
        for path in filter(_TEST_NAME.search, tests)
        if not in_test_folder(project.folder + path[: path.rfind("/") + 1]) and _is_library(project, path)
    ]
    check = PYTHON.check if settings else _check(project, tests)
    return replace(PYTHON, check=check, tests=(*PYTHON.tests, *own, *lookalikes))


def _is_test(project: Project, path: str) -> bool:
    if _TEST_NAME.search(path):
        return True
    if not _MAYBE_TEST_NAME.search(path):
        return False
    text = project.text(path)
    return bool(_HAS_TEST_METHODS.search(text) and _USES_UNITTEST.search(text))


def _is_library(project: Project, path: str) -> bool:
    """Whether a file named like a test, such as `pkg/test_client.py`, is a module of the product."""
    text = project.text(path)
    if _DEFINES_TESTS.search(text) or not re.search(r"^(?:def|class) ", text, re.M):
        return False
    return f"{posixpath.dirname(path)}/__init__.py" in project.paths


def _pytest_settings(project: Project) -> dict[str, object]:
    pyproject = table(project.toml("pyproject.toml"), "tool", "pytest")
    places = (
        *(table(project.toml(name), "pytest") for name in ("pytest.toml", ".pytest.toml")),
        *(table(project.ini(name), "pytest") for name in ("pytest.ini", ".pytest.ini")),
        table(pyproject, "ini_options") or pyproject,
        table(project.ini("tox.ini"), "pytest"),
        table(project.ini("setup.cfg"), "tool:pytest"),
    )
    return next(filter(None, places), {})


def _configured(project: Project, settings: dict[str, object]) -> list[str]:
    """`testpaths` may name the package, for its doctests, and `python_files` may be `*.py`: neither marks a test."""
    folders = [posixpath.normpath(path) for path in strings(settings.get("testpaths"))]
    folders = [path for path in folders if re.search(r"(?:^|[/_-])(?:tests?|testing|specs?|checks|e2e|t)$", path)]
    patterns = [glob for glob in strings(settings.get("python_files")) if not fnmatchcase("module.py", glob)]
    return [*map(project.anchored, folders), *(f"**/{glob}" for glob in patterns if not glob.endswith("__init__.py"))]


def _check(project: Project, tests: list[str]) -> str:
    declares = matcher((*PYTHON.manifests, "tox.ini", "setup.cfg", "noxfile.py"))
    if any(
        posixpath.basename(path) in ("conftest.py", "pytest.ini") or (declares(path) and "pytest" in project.text(path))
        for path in project.paths
        if path.endswith(("conftest.py", "setup.py", "noxfile.py")) or not path.endswith(_NEVER_DECLARES)
    ):
        return PYTHON.check
    if "manage.py" in project.paths and "django" in project.text("manage.py"):
        return "python manage.py test"
    # In this order, a pytest project is usually known by its first test, and the others are not read.
    if any(_NEEDS_PYTEST.search("\n" + project.text(path)) for path in tests):
        return PYTHON.check
    if not any(_USES_UNITTEST.search(project.text(path)) for path in tests):
        return PYTHON.check
    return _unittest_command(project, tests) or PYTHON.check


def _unittest_command(project: Project, tests: list[str]) -> str | None:
    """A discovery command that reaches every test, if there is one: discovery enters packages only."""
    packages = {posixpath.dirname(path) for path in project.paths if posixpath.basename(path) == "__init__.py"}
    folders = {posixpath.dirname(path) for path in tests}

    def reached(start: str, folder: str) -> bool:
        while folder != start and folder in packages and folder:
            folder = posixpath.dirname(folder)
        return folder == start

    start = posixpath.commonpath(sorted(folders))
    while start and start in packages:
        start = posixpath.dirname(start)
    names = [posixpath.basename(path) for path in tests]
    pattern = next((p for p in ("test*.py", "*_test.py", "*test*.py") if all(fnmatchcase(n, p) for n in names)), None)
    if pattern is None or not all(reached(start, folder) for folder in folders):
        return None
    options = [*(["-s", start] if start else []), *(["-p", pattern] if pattern != "test*.py" else [])]
    return shlex.join(["python", "-m", "unittest", "discover", *options])
