"""Run a check in the sandbox with probes on every known runner, and gather what they report."""

import json
import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from smolforge.events import CheckRun, Stack, TestResult
from smolforge.seams import Files, Sandbox, SandboxError
from smolforge.stacks.commands import names_runner
from smolforge.stacks.declared import DeclaredReports
from smolforge.stacks.reports import cargo, go, jest, junit, probe, tap
from smolforge.stacks.reports.common import Report, Root, plain
from smolforge.text import shorten

_OUTPUT_CHARS = 16_000
_TAP_BYTES = 8 << 20  # TAP is read from the output, so all of that has to come back
_REPORT_BYTES = 128 << 20
_CHORE_SECONDS = 60
_PROBES = (
    "start.sh",
    "shim.sh",
    "site/sitecustomize.py",
    "channel.py",
    "pytest_probe.py",
    "unittest_probe.py",
    "preload.cjs",
    "node_reporter.cjs",
    "jest_reporter.cjs",
)


def run_check(
    sandbox: Sandbox,
    files: Files,
    stack: Stack | None,
    command: str,
    timeout: float,
    *,
    only: Sequence[TestResult] = (),
    fail_fast: bool = False,
) -> CheckRun:
    """Run the command and read its per-test results. `only` and `fail_fast` save time where the runner allows."""
    root = Root(str(sandbox.root))
    folder = f"{sandbox.temporary}/smolforge-{os.urandom(8).hex()}"
    _place_probes(sandbox, folder, only, fail_fast)
    declared = DeclaredReports(sandbox, stack.report, folder) if stack and stack.report else None
    start = f"export SMOLFORGE_PROBE={folder}; . {folder}/start.sh; "
    outcome = sandbox.run(start + _keep_probe_on_path(command, folder), timeout, keep=_TAP_BYTES)
    output = plain(outcome.output)
    reports = _gather(sandbox, folder, declared.fresh() if declared else [], root, files)
    if not reports and (printed := tap.read(output, root)):
        reports = [printed]
    sandbox.run(f"rm -rf {folder}", _CHORE_SECONDS)

    tests: tuple[TestResult, ...] | None = None
    if unfinished := [report.unfinished for report in reports if report.unfinished is not None]:
        tests = ()
        place = next((f" It was in {name}." for name in unfinished if name), "")
        output += f"\n[The test runner ended before it had reported every test, so none counts.{place}]\n"
    elif reports or names_runner(command, files) or _promises_report(command, stack):
        tests = _unique([test for report in reports for test in report.tests])
    built = all(report.built for report in reports)
    return CheckRun(command, outcome.exit, shorten(output, _OUTPUT_CHARS), tests, built, outcome.seconds, outcome.limit)


@cache
def _probe_source(name: str) -> bytes:
    return (Path(__file__).parent / "probes" / Path(name).name).read_bytes()


def _place_probes(sandbox: Sandbox, folder: str, only: Sequence[TestResult], fail_fast: bool) -> None:
    wanted: dict[str, list[str]] = {}
    if all(test.path for test in only):
        for test in only:
            wanted.setdefault(str(sandbox.root / test.path), []).append(test.name)
    contents = {name: _probe_source(name) for name in _PROBES}
    contents["settings.json"] = json.dumps({"fail_fast": fail_fast, "only": wanted}).encode()
    if fail_fast:
        contents["fail-fast"] = b""
    names = "|".join(sorted({test.name for test in only}))
    if only and len(names) < 50_000 and all(test.path.endswith(".go") and test.name.isidentifier() for test in only):
        contents["go-run"] = f"^({names})$".encode()
    try:
        for name, content in contents.items():
            sandbox.write(f"{folder}/{name}", content)
    except OSError as error:
        raise SandboxError(f"Cannot write to the sandbox's /tmp ({error}). Free some disk space and retry.") from error


def _keep_probe_on_path(command: str, folder: str) -> str:
    """`PYTHONPATH=src .venv/bin/python` would drop the probe, and go round the shim that puts it back."""
    return re.sub(r"((?:^|&&|;)\s*(?:env |export )?PYTHONPATH=)(?=[^\s~])", rf"\g<1>{folder}/site:", command)


def _promises_report(command: str, stack: Stack | None) -> bool:
    return "SMOLFORGE_JUNIT" in command or bool(stack and stack.report and command == stack.check)


def _gather(sandbox: Sandbox, folder: str, declared: Sequence[str], root: Root, files: Files) -> list[Report]:
    listing = sandbox.run(f"ls {folder}/out", _CHORE_SECONDS, keep=1 << 20)
    if listing.exit:  # the tests removed the folder, perhaps with a failure in it
        return [Report(unfinished="")]
    written = [f"{folder}/out/{name}" for name in listing.output.split()]
    reports = [_read(sandbox, path, root, files) for path in written if not path.endswith(".xml")]
    probed = {test.name for report in reports for test in report.tests}
    for path in [*(path for path in written if path.endswith(".xml")), *declared]:
        report = _read(sandbox, path, root, files)
        # A runner with a probe on it may also have been told to write JUnit.
        repeated = sum(test.name in probed for test in report.tests)
        if 2 * repeated <= len(report.tests):
            reports.append(report)
    return reports


def _read(sandbox: Sandbox, path: str, root: Root, files: Files) -> Report:
    try:
        data = sandbox.read(path, _REPORT_BYTES)
    except OSError:
        return Report(unfinished="")
    text = data.decode("utf-8", "replace")
    match path.rpartition(".")[2]:
        case "jsonl":
            return probe.read(text, root)
        case "jest":
            return jest.read(text, root)
        case "cargo":
            return cargo.read(text, root, files)
        case "go":
            return go.read(text, root, files)
        case _:
            return junit.read(data, root)


def _unique(tests: Sequence[TestResult]) -> tuple[TestResult, ...]:
    """Tests that share a title are told apart by their order."""
    counts: dict[str, int] = {}
    unique: dict[str, TestResult] = {}
    for test in tests:
        test_id = test.id
        while test_id in unique:
            counts[test.id] = counts.get(test.id, 1) + 1
            test_id = f"{test.id} #{counts[test.id]}"
        unique[test_id] = replace(test, id=test_id)
    return tuple(unique.values())
