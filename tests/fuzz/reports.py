"""Fuzz targets for the readers of test reports."""

import json

from fuzz.draws import CHARACTERS, stored
from stacks.support import Tree

from smolforge.stacks.reports import cargo, go, jest, junit, probe, tap
from smolforge.stacks.reports.common import Report, Root, plain

ROOT = Root("/p")
FILES = Tree({"go.mod": "module m", "a_test.go": "func Test0(", "src/lib.rs": "assert!(x)", "src/a.rs": ""})
READERS = {
    "probe": lambda text: probe.read(text, ROOT),
    "jest": lambda text: jest.read(text, ROOT),
    "junit": lambda text: junit.read(text.encode(), ROOT),
    "tap": lambda text: tap.read(plain(text), ROOT) or Report(unfinished=""),
    "go": lambda text: go.read(text, ROOT, FILES),
    "cargo": lambda text: cargo.read(text, ROOT, FILES),
}
MESSAGE = (
    "assertion `left` failed\nthread 'a' (7) panicked at 'x', src/lib.rs:1:1:\n    at f (/p/node_modules/a.js:1)\n"
    '  File "/p/a.py", line 3\n    a_test.go:4: bad\npanic: x\n\t/usr/go.go:1\n'
)
_DOC_TESTS = "/p\n   Doc-tests a\nrunning 1 test\ntest src/lib.rs - a::b (line 3) - compile ... ok\n"
BUILDS = [
    ("go", "/p\n./a.go:1:2: bad\n\tmore\nFAIL m/b [build failed]\n"),
    ("cargo", "/p\nerror[E1]: bad\n --> src/lib.rs:1:2\n  |\nerror: could not compile\n"),
    ("cargo", _DOC_TESTS + "test result: ok. 1 passed; 0 failed; 0 ignored;\n"),
    ("probe", '{"event": "broken", "path": "/p/a.py", "message": "m"}\n{"event": "exit"}\n'),
]


def _lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def written(runner, tests, message=MESSAGE):
    """A runner's report of these pairs of a name and a status."""
    failed = [name for name, status in tests if status == "failed"]
    match runner:
        case "probe":
            test = {"event": "test", "path": "/p/a.py", "message": message}
            return _lines([*(test | {"title": n, "name": n, "status": s} for n, s in tests), {"event": "end"}])
        case "jest":
            cases = [{"title": n, "ancestorTitles": ["g"], "status": s, "failureMessages": [message]} for n, s in tests]
            return _lines([{"testResults": [{"name": "/p/a.js", "status": "passed", "assertionResults": cases}]}])
        case "junit":
            inner = {"passed": "", "skipped": "<skipped/>", "failed": '<failure type="E" message="m">x</failure>'}
            cases = "".join(f'<testcase name="{n}">{inner[s]}</testcase>\n' for n, s in tests)
            return f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuite name="s" file="a.rb">\n{cases}</testsuite>\n'
        case "tap":
            forms = {"passed": "ok {} - {}\n", "skipped": "ok {} - {} # SKIP\n", "failed": "not ok {} - {}\n# why\n"}
            return "".join(forms[s].format(at, n) for at, (n, s) in enumerate(tests, 1)) + f"1..{len(tests)}\n"
        case "go":
            events = [{"Action": s[:4], "Package": "m", "Test": n, "Output": message} for n, s in tests]
            return "/p\n" + _lines([*events, {"Action": "fail" if failed else "pass", "Package": "m"}])
    words = {"passed": "ok", "failed": "FAILED", "skipped": "ignored"}
    counts = [sum(status == each for _, status in tests) for each in words]
    outputs = "".join(f"---- a::{name} stdout ----\n{message}\n" for name in failed)
    return (
        '/p\n{"reason":"compiler-artifact","target":{"src_path":"/p/src/lib.rs"},"executable":"/p/x"}\n'
        f"     Running unittests src/lib.rs (x)\n\nrunning {len(tests)} tests\n"
        + "".join(f"test a::{name} ... {words[status]}\n" for name, status in tests)
        + (f"\nfailures:\n\n{outputs}\nfailures:\n" + "".join(f"    a::{name}\n" for name in failed)) * bool(failed)
        + "\ntest result: ok. {} passed; {} failed; {} ignored;\n".format(*counts)
    )


def _tests(draw):
    statuses = draw.some(lambda: draw.pick(["failed", "passed", "skipped"]), 5, 1)
    return [(f"Test{number}", status) for number, status in enumerate(statuses)]


def _counted(report):
    return [] if report.unfinished is not None else [(test.name, test.status) for test in report.tests]


def torn(draw):
    """A whole report is read exactly. One with torn lines passes no test that failed, and never turns green."""
    runner, tests = draw.pick(list(READERS)), _tests(draw)
    text = written(runner, tests)
    assert _counted(READERS[runner](text)) == tests
    if runner in ("tap", "junit"):  # any tool on any system may write these
        assert _counted(READERS[runner]("\ufeff" + text.replace("\n", "\r\n"))) == tests
    lines = text.splitlines(keepends=True)
    for at in draw.some(lambda: draw.below(len(lines)), 3, 1):
        lines[at] = lines[at][: 1 + draw.below(len(lines[at]))] + draw.pick(["", "\n", "noise\n"])
    text = "".join(lines)
    counted = _counted(READERS[runner](text[: draw.below(len(text))] if draw.one_in(4) else text))
    passed, failed = ([name for name, status in counted if status == each] for each in ("passed", "failed"))
    assert not {(name, "failed") for name in passed} & set(tests)
    # In TAP, a skip that has lost the end of its line cannot be told from a pass.
    assert len(passed) <= sum(status == "passed" or (runner, status) == ("tap", "skipped") for _, status in tests)
    assert failed or not passed or all(status != "failed" for _, status in tests)


def any_report(draw):
    """No input raises, and every result can be stored and shown."""
    runner = draw.pick(list(READERS))
    runner, text = (
        draw.pick(BUILDS) if draw.one_in(5) else (runner, written(runner, _tests(draw), draw.mangled(MESSAGE)))
    )
    for _ in range(draw.below(3)):
        text = draw.altered(text, ["fail", "pass", "start", "broken", "build-output", "message", "Test0/a", "failed"])
    text = draw.mangled(text, [*CHARACTERS, "&#xD800;", "&#27;", "9" * 5000, "::", "../", *MESSAGE.splitlines(True)])
    report = READERS[runner](text)
    assert "\x1b" not in (report.unfinished or "").encode().decode()
    for test in report.tests:
        assert stored(test) == test and len(test.message) <= 2000
        assert "\x1b" not in test.id + test.path + test.name + test.message
