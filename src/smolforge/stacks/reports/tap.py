"""Read the Test Anything Protocol from a command's output."""

import re

from smolforge.events import TestResult
from smolforge.stacks.reports.common import Report, Root

_POINT = re.compile(r"^(not )?ok(?: (\d+))?(?: (.*))?$((?:\n(?:#(?! Subtest)|  ).*)*)", re.M)
_PLAN = re.compile(r"^1\.\.(\d{1,9})(?: *#.*)?$", re.M)
_DIRECTIVE = re.compile(r"(?<!\\)# *(?:skip|todo).*", re.I)


def read(output: str, root: Root) -> Report | None:
    """None unless the output has a plan: a line that says "ok" is not enough to make it TAP."""
    output = output.removeprefix("\ufeff").replace("\r\n", "\n")
    plans = _PLAN.findall(output)
    if not plans and not output.startswith("TAP version"):
        return None
    report = Report()
    for failed, number, rest, notes in _POINT.findall(output):
        title, excused = _DIRECTIVE.subn("", rest)
        name = root.strip(title.strip().removeprefix("- ")) or number
        if failed and not excused:
            report.tests.append(TestResult(name, "failed", "", name, root.message(notes), asserted=True))
        else:
            report.tests.append(TestResult(name, "skipped" if excused else "passed", "", name))
    if not plans or sum(map(int, plans)) != len(report.tests) or re.search(r"^Bail out!", output, re.M):
        report.unfinished = ""
    return report
