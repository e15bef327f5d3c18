"""Read the events of `go test -json`."""

import posixpath
import re
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate

from smolforge.events import TestResult
from smolforge.seams import Files
from smolforge.stacks.reports.common import MAX_DEPTH, MAX_PATH, Report, Root, json_object, plain, string
from smolforge.text import read_text

_FRAMING = re.compile(r"^[ \t]*(?:=== [A-Z]+ |--- [A-Z]+: |FAIL\b|PASS$).*\n?", re.M)
_FOREIGN_FRAME = re.compile(r"^\S.*\n\t/.*\n", re.M)
_CRASH = re.compile(r"^(?:panic: |fatal error: )", re.M)


@dataclass
class _Item:
    """A test, or a package as a whole."""

    action: str = ""
    output: list[str] = field(default_factory=list)


def read(text: str, root: Root, files: Files) -> Report:
    """The first line is the folder that go ran in."""
    folder, *lines = plain(text).split("\n")
    packages: dict[str, dict[str, _Item]] = {}
    build: list[str] = []
    for line in lines:
        event = json_object(line) if line.startswith("{") else {}
        action = string(event, "Action")
        if not action or action == "build-output":
            build.append(string(event, "Output") if action else line + "\n")
        elif package := string(event, "Package"):
            item = packages.setdefault(package, {"": _Item()}).setdefault(string(event, "Test"), _Item())
            item.output.append(string(event, "Output"))
            if action in ("pass", "fail", "skip") and item.action != "fail":  # with -count, a test ends many times
                item.action = action
    report = Report()
    folders = _PackageFolders(files)
    for package, items in sorted(packages.items()):
        whole = "".join(items[""].output)
        if re.search(r"\[(?:build|setup) failed\]", whole):
            build.append(whole)
        else:
            _read_package(report, package, items, root, folders)
    _read_build(report, "".join(build), root, folder[:MAX_PATH])
    return report


class _PackageFolders:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.functions = cache(self._functions)
        self._modules: dict[str, str] = {}
        self._tests: dict[str, list[str]] = {}
        for path in files.paths:
            folder, name = posixpath.split(path)
            if name == "go.mod" and (module := re.search(r'^module\s+"?([^\s"]+)', read_text(files, path), re.M)):
                self._modules.setdefault(module[1], folder)
            elif name.endswith("_test.go"):
                self._tests.setdefault(folder, []).append(path)

    def folder(self, package: str) -> str:
        module = max((name for name in self._modules if f"{package}/".startswith(f"{name}/")), key=len, default="")
        return posixpath.join(self._modules.get(module, ""), package[len(module) + 1 :]).rstrip("/") if module else ""

    def _functions(self, folder: str) -> dict[str, str]:
        """The file of each function in the folder's tests."""
        paths = self._tests.get(folder, [])
        return {name: path for path in paths for name in re.findall(r"(?m)^func (\w+)\(", read_text(self._files, path))}


def _read_package(report: Report, package: str, items: dict[str, _Item], root: Root, folders: _PackageFolders) -> None:
    folder = folders.folder(package)[:MAX_PATH]
    functions = folders.functions(folder)
    whole = items.pop("")
    if not whole.action:
        report.unfinished = next((f"{package}::{test}" for test, item in items.items() if not item.action), package)
        return
    tests, messages, general = [], _failures(items, root, folder), _message(whole, root, folder)
    for test, item in items.items():
        name = test.partition("/")[0]
        test_id, path = root.test_id(package, test), functions.get(name, "")
        if item.action in ("pass", "skip"):
            tests.append(TestResult(test_id, "passed" if item.action == "pass" else "skipped", path, name))
        elif item.action or whole.action == "fail":
            message = messages[test]
            asserted = item.action == "fail" and not _CRASH.search(message)
            tests.append(TestResult(test_id, "failed", path, name, message or general, asserted))
        elif not name.startswith("Benchmark"):
            report.unfinished = test_id
    if whole.action == "fail" and all(test.status != "failed" for test in tests):
        tests.append(TestResult(package, "failed", min(functions.values(), default=""), "", general))
    report.tests += tests


def _failures(items: dict[str, _Item], root: Root, folder: str) -> dict[str, str]:
    """Go files a subtest's panic under its parent, and a parent's reason under its subtests."""
    own = {test: _message(item, root, folder) for test, item in items.items() if item.action in ("fail", "")}
    told = {test: message for test, message in own.items() if message and items[test].action}
    below = {parent: message for test, message in reversed(told.items()) for parent in _parents(test)}
    return {
        test: message or next((told[parent] for parent in _parents(test) if parent in told), below.get(test, ""))
        for test, message in own.items()
    }


def _parents(test: str) -> list[str]:
    return list(accumulate(test.split("/", MAX_DEPTH)[:-1], "{}/{}".format))


def _message(item: _Item, root: Root, folder: str) -> str:
    text = _FOREIGN_FRAME.sub("", root.strip(_FRAMING.sub("", "".join(item.output))))
    return root.message(re.sub(r"(?m)^ +([\w.-]+\.go:\d+:)", lambda place: posixpath.join(folder, place[1]), text))


def _read_build(report: Report, text: str, root: Root, folder: str) -> None:
    if report.tests and not re.search(r"\[(?:build|setup) failed\]", text):
        return
    errors: dict[str, list[str]] = {}
    for path, rest in re.findall(r"(?m)^(?:vet: )?([^\s:][^\n:]*\.go|go\.mod)(:\d+:.*(?:\n\t.*)*)", text):
        path = root.relative(posixpath.join(folder, path))
        errors.setdefault(path, []).append(path + rest)
    for path, lines in errors.items():
        report.add_broken(path, root.message("\n".join(lines)))
    if not errors and re.search(r"\[(?:build|setup) failed\]|import cycle|^go: (?!warning|downloading)", text, re.M):
        report.add_broken("", root.message(text))
