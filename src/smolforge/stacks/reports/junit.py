"""Read JUnit XML, in the dialects that runners write."""

import re
from typing import TYPE_CHECKING

from smolforge.events import TestResult
from smolforge.stacks.reports.common import MAX_PATH, Report, Root

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_CONTROLS = re.compile(rb"(?:\x1b|&#27;|&#x1[bB];)(?:\[[0-9;]*m)?|[\x00-\x08\x0b\x0c\x0e-\x1f]")
_CRASH = re.compile(r"(?!\w*(?:Assert|Expect|Comparison))\w+(?:Error|Exception)\b")


def read(data: bytes, root: Root) -> Report:
    from xml.etree.ElementTree import ParseError, fromstring

    if not data.startswith((b"\xff\xfe", b"\xfe\xff")):
        data = _CONTROLS.sub(b"", data).lstrip()  # runners copy these from the tests' output, though XML forbids them
    if b"<!ENTITY" in data.replace(b"\0", b""):  # no runner writes one, and they can expand without bound
        return Report(unfinished="")
    try:
        document = fromstring(data)
    except (ParseError, ValueError, LookupError):
        return Report(unfinished="")
    report = Report()
    for suite in document.iter():
        report.tests += [_result(case, suite, root) for case in suite.findall("testcase")]
    report.built = not any(error.get("message") == "collection failure" for error in document.iter("error"))
    return report


def _result(case: "Element", suite: "Element", root: Root) -> TestResult:
    title = case.get("name", "")
    path = root.relative(case.get("file") or suite.get("file") or "")
    group = case.get("classname") or suite.get("name") or path
    test_id = root.test_id(root.strip(group[:MAX_PATH]), title)
    name = re.split(r"[\[(]", title)[0].strip() or title
    problem = next((child for child in case if child.tag in ("failure", "error")), None)
    if problem is None:
        skipped = case.find("skipped") is not None or case.get("status") in ("notrun", "skipped", "disabled")
        return TestResult(test_id, "skipped" if skipped else "passed", path, name)
    summary, detail = problem.get("message", ""), problem.text or ""
    message = root.message(detail if summary in detail else f"{summary}\n{detail}")
    kind = problem.get("type", "").rpartition(".")[2] or summary
    return TestResult(test_id, "failed", path, name, message, problem.tag == "failure" and not _CRASH.match(kind))
