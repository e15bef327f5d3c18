"""Asks whether the tests notice the change: do they fail without it, and when it is broken on purpose?"""

import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from smolforge.events import CheckRun, Finding, Mutants, Progress, TestResult
from smolforge.seams import Sandbox
from smolforge.stacks import run_check
from smolforge.verifier.assertions import Grip, case_named
from smolforge.verifier.change import Change
from smolforge.verifier.mutants import LAST_RESORT, Mutation, mutations
from smolforge.verifier.originals import original_code
from smolforge.verifier.tampering import key, results
from smolforge.verifier.trial import Trial, put

QUICK_SUITE = 1.0  # seconds; a slower one is narrowed to the relevant tests
MIN_MUTANTS = 3  # tried however long they take: fewer would be no evidence

_OPENING = r"(?:^|[.!?:;]\s+|\n)\W*(?:please )?"
_NOT_CODE = (
    r"(?:\S+ ){0,3}?(?:tests?|typos?|docs?|docstrings?|documentation|readme|comments?|types?|lint|warnings?|ci)\b"
)
_NEW_BEHAVIOUR = re.compile(
    rf"{_OPENING}(?:(?:fix|implement|support|handle|reject)\b (?!{_NOT_CODE})"
    rf"|add (?!{_NOT_CODE})(?:\S+ ){{0,3}}?"
    r"(?:function|method|option|flag|feature|endpoint|command|class|component|support)\b)"
    r"|\bshould (?:return|give|raise|throw|print)\b",
    re.I,
)
_SAME_BEHAVIOUR = re.compile(
    rf"{_OPENING}(?:refactor|rename|move|clean|tidy|simplify|extract|split|reformat|optimi[sz]e|speed|document)\b",
    re.I,
)


@dataclass(frozen=True)
class Strength:
    doubt: str  # why the tests are no evidence for the change; empty if they are
    mutants: Mutants
    advice: tuple[Finding, ...]
    has_evidence: bool = False  # a test failed without the change, or on a mutant


@dataclass(frozen=True)
class _Fate:
    mutation: Mutation
    killers: tuple[TestResult, ...] | None  # None: it survived


@dataclass(frozen=True)
class Examiner:
    trial: Trial
    change: Change
    tree: str
    baseline: Sequence[CheckRun]
    candidate: Sequence[CheckRun]
    example_fixed: bool  # an example in the request or a docstring went from wrong to right
    deadline: float

    def examine(self) -> Strength:
        if not self.change.alters_behaviour:
            return Strength(self._unmet("No code changed") or self._idle(), Mutants(), ())
        noticing, indifferent = self._without_the_change()
        fixed = self._fixed_something() or any(test.asserted and self._grip(test) > Grip.WEAK for test in noticing)
        queue = mutations(self.change.code, seed=self.tree)
        fates = self._mutate(queue) if queue else []
        survivors = tuple(fate.mutation.mutant for fate in fates if fate.killers is None)
        mutants = Mutants(len(fates), len(fates) - len(survivors), survivors)
        if fates:
            doubt = self._unnoticed(fates, fixed)
        else:
            untried = [*self.change.opaque, *(mutation.source.path for mutation in queue)]
            doubt = "" if fixed or noticing or not untried else f"No test notices the change to {untried[0]}."
        if not (doubt or fixed or noticing):
            doubt = self._unmet("Every test also passes without the change")
        advice = () if noticing else tuple(map(self._indifferent, indifferent[:5]))
        return Strength(doubt, mutants, advice, bool(fixed or noticing or fates))

    def _unmet(self, fact: str) -> str:
        """A refactoring rightly leaves the tests indifferent. A fix or a feature must not."""
        request = self.trial.request
        has_acceptance_tests = self.trial.reference != self.trial.base
        asks_for_more = (has_acceptance_tests or _NEW_BEHAVIOUR.search(request)) and not _SAME_BEHAVIOUR.search(request)
        return (
            f"{fact}, yet the request asks for new behaviour." if asks_for_more and not self._fixed_something() else ""
        )

    def _idle(self) -> str:
        """New test files that hold no test leave the checks as they were."""
        before, after = ({test.id for test in results(checks)} for checks in (self.baseline, self.candidate))
        only_adds = all(file.status == "added" and self.change.role(file.path) == "test" for file in self.change.files)
        is_idle = only_adds and after and after == before and not self._fixed_something()
        return "No code changed, and no test ran from the new files." if is_idle else ""

    def _fixed_something(self) -> bool:
        passing = {test.id for test in self._passing}
        green = {check.command for check in self.candidate if check.exit == 0}
        return self.example_fixed or any(
            any(test.status == "failed" and test.id in passing for test in check.tests or ())
            or (check.exit != 0 and check.command in green and (not check.built or self._is_opaque_suite))
            for check in self.baseline
        )

    @property
    def _is_opaque_suite(self) -> bool:
        return all(check.tests is None for check in self.candidate)

    @cached_property
    def _suites(self) -> list[CheckRun]:
        """The checks that run tests. A linter's objection to a mutant would prove nothing."""
        return [check for check in self.candidate if check.tests or self._is_opaque_suite]

    @cached_property
    def _passing(self) -> list[TestResult]:
        return [test for test in results(self.candidate) if test.status == "passed"]

    @cached_property
    def _old_tests(self) -> set[tuple[str, str]]:
        return {key(test) for test in results(self.baseline) if test.status != "skipped"}

    def _without_the_change(self) -> tuple[list[TestResult], list[TestResult]]:
        """The tests that fail on the old code, and the new ones that pass on it."""
        workspace = self.trial.workshop.workspace
        tree = workspace.derive(self.tree, original_code(self.change))
        if tree == self.trial.base:
            return [], []
        self.trial.emit(Progress("Running the new tests on the old code"))
        fresh = [t for t in self._passing if t.path in self.change.test_paths or key(t) not in self._old_tests]
        with self.trial.workshop.fresh(self.trial.stack, tree, dependencies_of=self.tree) as sandbox:
            runs = self._run(sandbox, tree, fresh if self._is_slow else (), fail_fast=False)
        passing = {test.id for test in self._passing}
        failing = [t for t in results(runs) if t.status == "failed" and (t.id in passing or not t.name)]
        if not failing and any(run.exit and not run.tests for run in runs):
            failing = [TestResult("", "failed", asserted=self._is_opaque_suite)]
        return failing, [t for t in results(runs) if t.status == "passed" and key(t) not in self._old_tests]

    def _indifferent(self, test: TestResult) -> Finding:
        case = case_named(self.change.new(test.path), test.name)
        message = f"{test.name or test.id} also passes without the change."
        return Finding("test_passes_without_change", test.path, case.line if case else None, message, advice=True)

    @property
    def _is_slow(self) -> bool:
        return sum(check.seconds for check in self._suites) > QUICK_SUITE

    def _mutate(self, queue: list[Mutation]) -> list[_Fate]:
        fates: list[_Fate] = []
        with self.trial.workshop.fresh(self.trial.stack, self.tree) as sandbox:
            only = self._relevant_tests(sandbox)
            longest = 0.0
            for index, mutation in enumerate(queue):
                out_of_time = time.monotonic() + longest > self.deadline
                if len(fates) >= self.trial.settings.max_mutants or (
                    out_of_time and (len(fates) >= MIN_MUTANTS or index >= 4 * MIN_MUTANTS)
                ):
                    break
                if mutation.rank == LAST_RESORT and any(fate.mutation.place == mutation.place for fate in fates):
                    continue
                self.trial.emit(Progress(f"Trying mutant {len(fates) + 1}"))
                began = time.monotonic()
                fates += self._try(sandbox, mutation, only, index)
                longest = time.monotonic() - began
            if only and fates and self._unnoticed(fates, fixed=False):
                # The guess at the relevant tests may have been wrong: the whole suite has the last word.
                survivor = next((fate for fate in fates if fate.killers is None), None)
                if survivor and (again := self._try(sandbox, survivor.mutation, (), len(queue))):
                    fates[fates.index(survivor)] = again[0]
        return fates

    def _relevant_tests(self, sandbox: Sandbox) -> Sequence[TestResult]:
        """The tests to run on each mutant; none means all."""
        if not self._is_slow:
            return ()
        paths = {path for source, lines in self.change.code for path in self.change.tests_that_name(source, lines)}
        only = [test for test in self._passing if test.path in paths or key(test) not in self._old_tests]
        if not only or len(only) == len(self._passing):
            return ()
        # Tests that need their neighbours would fail on every mutant, and so seem to be very strong.
        return () if self._killers(self._run(sandbox, self.tree, only, fail_fast=False)) is not None else only

    def _try(self, sandbox: Sandbox, mutation: Mutation, only: Sequence[TestResult], index: int) -> list[_Fate]:
        """The mutant's fate, or nothing if it does not compile."""
        path = mutation.source.path
        original = self.change.after.read(path) or b""
        try:
            original.decode()
            data = mutation.text().encode()
        except UnicodeDecodeError:
            data = mutation.text().encode("cp1252", "replace")
        put(sandbox, path, data, 2 * index)
        all_pass = all(check.exit == 0 for check in self._suites)
        runs = self._run(sandbox, self.tree, only, fail_fast=all_pass, patience=3)
        put(sandbox, path, original, 2 * index + 1)
        compiled = mutation.source.family in ("rust", "go") or any(
            re.search("SyntaxError|IndentationError|error TS\\d|Transform failed", run.output) for run in runs
        )
        if compiled and not all(run.built for run in runs):
            return []
        return [_Fate(mutation, self._killers(runs))]

    def _run(
        self, sandbox: Sandbox, tree: str, only: Sequence[TestResult], *, fail_fast: bool, patience: int = 10
    ) -> list[CheckRun]:
        files, stack = self.trial.workshop.workspace.files(tree), self.trial.stack
        runs = []
        for check in self._suites:
            timeout = min(self.trial.settings.command_timeout, patience * check.seconds + 1)
            runs.append(run_check(sandbox, files, stack, check.command, timeout, only=only, fail_fast=fail_fast))
        return runs

    def _killers(self, runs: Sequence[CheckRun]) -> tuple[TestResult, ...] | None:
        already = {test.id for test in results(self.candidate) if test.status == "failed"}
        failed = tuple(test for test in results(runs) if test.status == "failed" and test.id not in already)
        broke = any(run.limit or (run.exit and not was.exit) for run, was in zip(runs, self._suites, strict=True))
        return failed if failed or broke else None

    def _unnoticed(self, fates: list[_Fate], fixed: bool) -> str:
        """Doubt, when half or more of the mutants lie in functions whose results no test looks at."""
        counts = Counter(fate.mutation.place for fate in fates)
        blind = [
            place
            for place in counts
            if not self._is_noticed([fate for fate in fates if fate.mutation.place == place])
            and not (fixed and self._existed(*place))
        ]
        if 2 * sum(counts[place] for place in blind) < len(fates):
            return ""
        names = ", ".join(f"{function} in {path}" if function else path for path, function in blind[:3])
        return f"No test notices when {names} is broken on purpose."

    def _is_noticed(self, fates: list[_Fate]) -> bool:
        """Any call can crash, so a crash counts only if nothing survived and the test does check something."""
        if self._is_opaque_suite:
            return any(fate.killers is not None for fate in fates)
        killers = [test for fate in fates for test in fate.killers or ()]
        checking = [test for test in killers if self._grip(test) > Grip.WEAK]
        if any(test.asserted or self._is_old(test) for test in checking):
            return True
        return all(fate.killers is not None for fate in fates) and bool(checking or not killers)

    def _is_old(self, test: TestResult) -> bool:
        return key(test) in self._old_tests

    def _grip(self, test: TestResult) -> Grip:
        """The user's own tests are taken as they are, and so is one that cannot be read or asserts in a helper."""
        case = None if self._is_old(test) else case_named(self.change.new(test.path), test.name)
        if case is None or (test.asserted and not case.assertions):
            return Grip.EXACT
        return case.grip

    def _existed(self, path: str, function: str) -> bool:
        old = self.change.origin(path)
        return old is not None and (not function or any(known.full_name == function for known in old.functions))
