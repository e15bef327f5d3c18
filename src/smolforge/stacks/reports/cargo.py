"""Read the log of `cargo test`. Stable Rust has no machine-readable test output, so the text is checked for gaps."""

import posixpath
import re
from functools import cache

from smolforge.events import TestResult
from smolforge.seams import Files
from smolforge.stacks.project import table
from smolforge.stacks.reports.common import MAX_DEPTH, Report, Root, json_object, plain, string
from smolforge.text import read_text

_TARGET = re.compile(r"^ +(?:Running (?=.*\)$)(?:unittests )?(.+) \((.+)\)|Doc-tests (\S+))$", re.M)
_TEST = re.compile(r"^test (.+?)(?: - (?:should panic|compile fail|compile))? \.\.\. (.*)$", re.M)
_SUMMARY = re.compile(r"^test result: \w+\. (\d{1,9}) passed; (\d{1,9}) failed; (\d{1,9}) ignored;", re.M)
_DOC_TEST = re.compile(r"(?>(.+?) - )(?:(.*) )?\(line (\d{1,9})\)")
_ERROR = re.compile(r"^error(?:\[\w+\])?: .*\n(?:[ \d].*\n)*", re.M)
_PANIC = re.compile(r"^(?>.*?panicked at )(?>'.*', |)(.+?):(\d{1,9}):\d", re.M)
_ASSERTION = re.compile(
    r"assertion (?:`.{0,200}` )?failed|did not panic as expected|panic did not contain|`Result::(?:unwrap|expect)_err"
)


def read(text: str, root: Root, files: Files) -> Report:
    """The first line is the folder that cargo ran in."""
    folder, _, log = plain(text).partition("\n")
    sources: dict[str, str] = {}  # an executable's name, or a library's, to its root source file
    for line in re.findall(r'^\{"reason":"compiler-artifact".*', log, re.M):
        artifact = json_object(line)
        target = table(artifact, "target")
        source = root.relative(string(target, "src_path"))
        sources[posixpath.basename(string(artifact, "executable"))] = source
        if target.get("doctest") and not source.startswith("/"):
            sources[string(target, "name").replace("-", "_")] = source
    crate = _Crates(root, files, root.relative(folder))
    report = Report()
    build, *rest = _TARGET.split(log)
    for index in range(0, len(rest), 4):
        shown, executable, library, block = rest[index : index + 4]
        known = sources.get(library.replace("-", "_") if library else posixpath.basename(executable))
        _read_target(report, crate, known or crate.locate(shown or "src/lib.rs"), block)
    if not rest:
        errors = _ERROR.findall(build)
        placed: dict[str, list[str]] = {}
        for error in errors:
            if place := re.search(r"^ *--> (.+?):\d+:\d", error, re.M):
                placed.setdefault(place[1], []).append(error)
        for path, texts in placed.items():
            report.add_broken(crate.locate(path), root.message("\n".join(texts)))
        if errors and not placed:
            report.add_broken("", root.message("\n".join(errors)))
    return report


class _Crates:
    def __init__(self, root: Root, files: Files, folder: str) -> None:
        self.root = root
        self._lines = cache(lambda path: read_text(files, path).split("\n"))
        self._paths = set(files.paths)
        self._folder = folder

    def locate(self, path: str) -> str:
        """Cargo's paths start at the workspace, which is the folder that it ran in or one above."""
        parts = self._folder.split("/", MAX_DEPTH)
        guesses = [posixpath.join(*parts[:depth], path) for depth in range(len(parts), -1, -1)]
        return self.root.relative(next((guess for guess in guesses if guess in self._paths), guesses[0]))

    def file_of(self, source: str, test: str) -> str:
        """The file of the innermost module in a test's name that has a file of its own."""
        modules = test.split("::", MAX_DEPTH)[:-1]
        for depth in range(len(modules), 0, -1):
            stem = posixpath.join(posixpath.dirname(source), *modules[:depth])
            for path in (f"{stem}.rs", f"{stem}/mod.rs"):
                if path in self._paths:
                    return path
        return source

    def asserted(self, output: str) -> bool:
        """An assertion with its own message looks like any panic, so look at the line that panicked."""
        place = _PANIC.search(output)
        if _ASSERTION.search(output) or not place:
            return bool(_ASSERTION.search(output))
        lines = self._lines(self.locate(place[1]))
        return bool(re.search(r"\bassert\w*!", "".join(lines[int(place[2]) - 1 : int(place[2])])))


def _read_target(report: Report, crate: _Crates, source: str, block: str) -> None:
    crash = re.search(r"process didn't exit successfully|^error: (?:doc)?test failed", block, re.M)
    summaries = [tuple(map(int, counts)) for counts in _SUMMARY.findall(block)]
    # Captured output comes after the list of tests, and may look like one. Doc tests can make two lists.
    lists = re.sub(r"(?ms)^(?:failures|successes):\n.*?(?:^test result: |\Z)", "", block)
    listed = dict(_TEST.findall(lists))
    if not summaries:
        if crash:
            report.tests.append(TestResult(source, "failed", source, "", crate.root.message(block)))
        elif re.search(r"^running \d+ test", block, re.M):
            report.unfinished = source
        return
    failed = {
        name.strip() for names in re.findall(r"^failures:\n((?:    .+\n)+)", block, re.M) for name in names.split("\n")
    }
    outputs = dict(re.findall(r"(?ms)^---- ([^\n]+) stdout ----\n(.*?)(?=^---- |^failures:$|\Z)", block))
    for name in listed.keys() - failed:
        if listed[name] == "FAILED" and (real := name.rpartition("test ")[2]) in failed:  # two lines ran together
            listed[real] = listed.pop(name)
    ignored = {name for name, rest in listed.items() if rest.startswith("ignored")}
    passed = listed.keys() - failed - ignored
    names = set(listed)
    if len(names & failed) < summaries[-1][1]:  # other output has run into a test's line
        names |= failed - {""}
    if len(passed) > sum(counts[0] for counts in summaries) or len(names & failed) < summaries[-1][1]:
        report.unfinished = source
    for name in sorted(names, key=_order):
        if doc := _DOC_TEST.fullmatch(name):
            path, short = crate.locate(doc[1]), (doc[2] or "doc").rpartition("::")[2]
            test_id = f"{path}::doc {doc[2] or ''}".strip()
        else:
            path, short, test_id = crate.file_of(source, name), name.rpartition("::")[2], f"{source}::{name}"
        if name in failed:
            output = re.sub(r"(?m)^note: run with .*\n|(?<=') \(\d+\)(?= panicked)", "", outputs.get(name, ""))
            message = crate.root.message(output)
            report.tests.append(TestResult(test_id, "failed", path, short, message, crate.asserted(output)))
        else:
            report.tests.append(TestResult(test_id, "skipped" if name in ignored else "passed", path, short))


def _order(name: str) -> tuple[str, int, str]:
    """Examples on one item share an id, so they must keep the order that they have in the file."""
    doc = _DOC_TEST.fullmatch(name)
    return (doc[1], int(doc[3]), name) if doc else (name, 0, "")
