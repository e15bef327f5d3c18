"""Read the lines that the probes for pytest, unittest and node:test write."""

from smolforge.events import TestResult
from smolforge.stacks.reports.common import Report, Root, json_object, string


def read(text: str, root: Root) -> Report:
    report = Report()
    running, ended, exited, torn = "", False, False, False
    for line in text.split("\n"):
        record = json_object(line)
        torn |= bool(line.strip()) and not record  # it may have told of a failure
        path = root.relative(string(record, "path"))
        test_id = root.test_id(path, string(record, "title"))
        name = root.strip(string(record, "name"))
        match record.get("event"), record.get("status"):
            case "start", _:
                running = test_id
            case "test", "passed":
                report.tests.append(TestResult(test_id, "passed", path, name))
            case "test", "skipped":
                report.tests.append(TestResult(test_id, "skipped", path, name))
            case "test", _:
                message = root.message(string(record, "message"))
                report.tests.append(TestResult(test_id, "failed", path, name, message, record.get("asserted") is True))
            case "broken", _:
                report.add_broken(path, root.message(string(record, "message")))
            case "exit", _:
                running, exited = path, True
            case "end", _:
                ended = True
    if exited or torn or not ended:
        report.unfinished = running
    return report
