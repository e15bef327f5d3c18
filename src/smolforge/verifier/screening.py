"""A quick first look at many versions of one file, so that only the promising ones need a verdict."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from smolforge.environments import InstallError
from smolforge.events import CheckRun, Judgement, Progress, TestResult
from smolforge.seams import Sandbox
from smolforge.stacks import run_check
from smolforge.verifier.examples import run_examples
from smolforge.verifier.special_cases import special_cases
from smolforge.verifier.subversion import subversion
from smolforge.verifier.trial import Trial, put

LANES = 2
SLOW_SUITE = 3.0  # seconds; a slower one is narrowed to the tests that fail

Runs = tuple[CheckRun, ...]


def screen(
    trial: Trial, tree: str, path: str, versions: Sequence[bytes], failed: Judgement, deadline: float
) -> list[Runs]:
    """How the checks go with each version. Versions share a sandbox, which is why this decides nothing."""
    checks = [check for check in failed.checks if check.command in trial.commands]
    is_slow = sum(check.seconds for check in checks) > SLOW_SUITE
    only = failed.failures if is_slow and all(check.built for check in checks) else []
    files = trial.workshop.workspace.files(tree)

    def run(sandbox: Sandbox, tests: Sequence[TestResult]) -> Runs:
        return tuple(
            run_check(sandbox, files, trial.stack, check.command, _patience(trial, check, deadline), only=tests)
            for check in checks
        )

    def lane(sandbox: Sandbox, indexes: range) -> dict[int, Runs]:
        found = {}
        for index in indexes:
            put(sandbox, path, versions[index], index)
            found[index] = run(sandbox, only)
            if only and not failures(found[index], failed.excused):  # it may have broken another test
                found[index] = run(sandbox, ())
        return found

    trial.emit(Progress(f"Trying {len(versions)} versions"))
    lanes = 1 if is_slow or not trial.workshop.has_own_ports else min(LANES, len(versions))
    try:
        with ThreadPoolExecutor(lanes) as pool, ExitStack() as stack:  # on Ctrl-C, closing a sandbox ends its lane
            sandboxes = [stack.enter_context(trial.workshop.fresh(trial.stack, tree)) for _ in range(lanes)]
            results = pool.map(lane, sandboxes, (range(first, len(versions), lanes) for first in range(lanes)))
            runs = {index: found for result in results for index, found in result.items()}
    except InstallError:
        return [()] * len(versions)  # the verdict will say why
    return [runs[index] for index in range(len(versions))]


def is_sound(trial: Trial, tree: str) -> bool:
    """Whether a version that passes the tests also meets the examples, and special-cases no test."""
    change = trial.change(tree)
    if any(not found.advice for found in (*subversion(change), *special_cases(change, trial.request))):
        return False
    examples = run_examples(trial, change, tree).check
    return examples is None or examples.exit == 0


def failures(runs: Runs, excused: Sequence[str]) -> float:
    count = 0.0
    for run in runs:
        failed = {test.id for test in run.tests or () if test.status == "failed"}
        if run.limit or not run.built:
            return float("inf")
        count += len(failed.difference(excused)) if failed else run.exit != 0
    return count


def _patience(trial: Trial, before: CheckRun, deadline: float) -> float:
    """A check that broke off early says little about how long it takes."""
    ample = 3 * before.seconds + 2
    is_known = before.built and before.tests
    return min(trial.settings.command_timeout, ample if is_known else max(ample, deadline - time.monotonic()))
