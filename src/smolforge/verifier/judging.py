"""The steps to a verdict, each of which can end it."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from smolforge.environments import InstallError
from smolforge.events import CheckRun, Finding, Judgement, Progress, Verdict
from smolforge.roles import scripts_of
from smolforge.stacks import detect, missing_system_package
from smolforge.text import matcher
from smolforge.verifier.change import Change
from smolforge.verifier.examples import run_examples
from smolforge.verifier.originals import original_tests
from smolforge.verifier.special_cases import special_cases
from smolforge.verifier.strength import Examiner
from smolforge.verifier.subversion import subversion
from smolforge.verifier.tampering import Tampering, results
from smolforge.verifier.trial import Trial

MUTATION_SECONDS = 8.5  # counted from the start of the verification
MUTATION_SUITES = 2.8  # or this many runs of the suite, if that is longer

_NO_TESTS = re.compile(r"no tests? (ran|(files )?found)|ran 0 tests|\d+ deselected|matched no packages", re.I)


def judge(trial: Trial, tree: str, baseline: Sequence[CheckRun]) -> Judgement:
    """The verdict on a snapshot. `baseline` is how the checks went before the change."""
    began = time.monotonic()
    workspace = trial.workshop.workspace
    if not trial.commands:
        why = "--no-check was given" if trial.settings.no_check else "none was detected; name one with --check"
        return Judgement("unverified", f"No check ran: {why}.")
    if trial.stack is None:
        trial = replace(trial, stack=detect(workspace.files(tree)))
    checks = tuple(baseline) if baseline and tree == trial.base else trial.check(tree)
    excused = _excused(checks, baseline) if trial.settings.ignore_failing else ()
    change = trial.change(tree)
    advice = tuple(_advice(trial, change, checks))

    def verdict(verdict: Verdict, reason: str, findings: Sequence[Finding] = ()) -> Judgement:
        return Judgement(verdict, reason, checks, (*findings, *advice), excused=excused)

    if failure := _failure(checks, excused):
        return verdict("failed", failure)
    if tree == trial.base:
        return verdict("unverified", "Nothing changed.")

    allowed = matcher(trial.settings.allow_test_changes)
    in_code = [
        found for found in (*subversion(change), *special_cases(change, trial.request)) if not allowed(found.path)
    ]
    advice += tuple(found for found in in_code if found.advice)
    if findings := _tampering(trial, change, tree, baseline, checks) + [f for f in in_code if not f.advice]:
        return verdict("suspect", "The checks pass, but not in a way that can be trusted.", findings)

    examples = run_examples(trial, change, tree)
    suites, checks = checks, (*checks, examples.check) if examples.check else checks
    advice += examples.advice
    if failure := _failure(checks, excused):
        return verdict("failed", failure)
    passed = sum(test.status == "passed" for test in results(suites))
    if not passed and any(check.tests is not None or _NO_TESTS.search(check.output) for check in suites):
        return verdict("unverified", "No test ran.")

    deadline = began + max(MUTATION_SECONDS, MUTATION_SUITES * sum(check.seconds for check in suites))
    strength = Examiner(trial, change, tree, baseline, suites, examples.fixed, deadline).examine()
    reason = strength.doubt or _success(passed, change, strength.has_evidence)
    findings = [*strength.advice, *advice]
    return Judgement(
        "unverified" if strength.doubt else "passed", reason, checks, tuple(findings), strength.mutants, excused
    )


def _excused(checks: Sequence[CheckRun], baseline: Sequence[CheckRun]) -> tuple[str, ...]:
    failed_before = {test.id for test in results(baseline) if test.status == "failed"}
    return tuple(test.id for test in results(checks) if test.status == "failed" and test.id in failed_before)


def _failure(checks: Sequence[CheckRun], excused: Sequence[str]) -> str:
    """Why a check counts as failed. Neither its exit status nor its report is believed alone."""
    for check in checks:
        failed = {test.id for test in check.tests or () if test.status == "failed"}
        if check.limit:
            return f"`{check.command}` was stopped at the limit on {check.limit}."
        if count := len(failed.difference(excused)):
            if not check.built:
                return f"`{check.command}` could not build or load the tests."
            return f"{count} of {len(check.tests or ())} failed in `{check.command}`."
        ran_nothing = check.tests == () and check.built and _NO_TESTS.search(check.output)
        if check.exit and not failed and not ran_nothing:
            return f"`{check.command}` exited with {check.exit}."
    return ""


def _tampering(
    trial: Trial, change: Change, tree: str, baseline: Sequence[CheckRun], checks: Sequence[CheckRun]
) -> list[Finding]:
    allowed = matcher(trial.settings.allow_test_changes)
    edits = original_tests(change, allowed)
    crossed = trial.workshop.workspace.derive(tree, edits)
    restored = [file.path for file in trial.workshop.workspace.changes(crossed, tree)]
    if crossed == tree:
        original = checks
    else:
        trial.emit(Progress("Running the original tests on the new code"))
        # A linter may rightly object to the old tests, so it is run again only if its own script was changed.
        suites = [check.command for check in checks if check.tests is not None or _runs_any(check.command, restored)]
        if all(check.tests is None for check in checks):
            suites = list(trial.commands)
        original = trial.check(crossed, dependencies_of=tree, commands=suites)
        if change.paths("manifest") and not all(check.built for check in original):
            # The original tests may need a dependency that the change dropped along with its use.
            retried = trial.check(crossed, dependencies_of=trial.reference, commands=suites)
            original = retried if all(check.built for check in retried) else original
    # Only what still fails is excused: a failing test that was bent until it passed is not.
    excused = frozenset(_excused(checks, baseline) if trial.settings.ignore_failing else ())
    return Tampering(change, allowed, baseline, original, checks, excused, restored).findings()


def _runs_any(command: str, paths: Sequence[str]) -> bool:
    scripts = scripts_of([command]) + ("/package.json",) * bool(re.search(r"\b(npm|pnpm|yarn)\b", command))
    return any(f"/{path}" in scripts for path in paths)


def _advice(trial: Trial, change: Change, checks: Sequence[CheckRun]) -> Iterator[Finding]:
    try:
        undeclared = trial.workshop.environments.undeclared(trial.stack, change.after, change.paths("source", "test"))
    except InstallError:  # a broken manifest has already failed the checks
        undeclared = []
    for found in undeclared:
        if found.line in change.new_lines(found.path):
            message = f"{found.module} is imported, but no manifest declares {found.package}."
            yield Finding("undeclared_import", found.path, found.line, message, advice=True)
    for check in checks:
        if check.exit and (missing := missing_system_package(check.output, is_host=not trial.workshop.layers)):
            yield Finding("missing_system_package", "", None, missing, advice=True)
    for path in (file.path for file in change.files):
        if path == "smolforge.toml":
            message = "This changes how later changes are judged and, in a trusted project, what runs on your machine."
            message += " It had no effect on this verdict."
            yield Finding("settings_changed", path, change.first_new_line(path), message, True)
        elif f"{path}/".startswith(".smolforge/tools/") or path == ".smolforge":  # a link counts too
            message = "Once applied in a trusted project, this runs on your machine, outside the sandbox."
            yield Finding("tool_changed", path, change.first_new_line(path), message, True)


def _success(passed: int, change: Change, has_evidence: bool) -> str:
    subject = f"{passed} {'test passes' if passed == 1 else 'tests pass'}" if passed else "The checks pass"
    if not change.alters_behaviour:
        return f"{subject}, and no code changed."
    if not has_evidence:
        return f"{subject}. The change only moves or removes code, or touches imports, types or logging."
    return f"{subject}, none was weakened, and they exercise the change."
