"""The values that events hold: what a model says, what the verifier sees, and what a project keeps."""

from typing import Literal

import msgspec

Verdict = Literal["passed", "failed", "suspect", "unverified"]
Stopped = Literal["done", "gave_up", "stuck", "budget", "provider", "cancelled"]
Mode = Literal["task", "chat", "question"]


class Record(msgspec.Struct, frozen=True):
    """An immutable value that can be stored as JSON."""


# What a model says


class Call(Record, frozen=True):
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, so possibly invalid


class Usage(Record, frozen=True):
    requests: int = 0
    input_tokens: int = 0  # includes the cached ones
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None  # None: the price is unknown
    seconds: float = 0.0


class Reply(Record, frozen=True):
    text: str
    calls: tuple[Call, ...] = ()
    cut: bool = False  # the output limit ended it, so none of its calls may run
    usage: Usage = Usage()
    raw: str = ""  # the provider's own message as JSON, replayed untouched
    source: str = ""  # whose message `raw` is: it is replayed to that model alone


# What the verifier sees


class TestResult(Record, frozen=True):
    __test__ = False

    id: str  # the same in every run of the same test, wherever the project lies and whichever line the test is on
    status: Literal["passed", "failed", "skipped"]  # errors are failures; expected failures and todos are skips
    path: str = ""  # the file that holds the test, relative to the project
    name: str = ""  # the function's name or the test's title, without class, group or parameters
    message: str = ""  # of a failure: the error and the places it passed through
    asserted: bool = False  # the failure came from an assertion, not from a crash or a broken build


class CheckRun(Record, frozen=True):
    command: str
    exit: int
    output: str
    tests: tuple[TestResult, ...] | None = None  # None: not a test runner that can be read; (): it ran no test
    built: bool = True  # False: the code did not compile, or the tests could not be collected
    seconds: float = 0.0
    limit: str | None = None  # the sandbox limit that ended it


class FileChange(Record, frozen=True):
    path: str
    status: Literal["added", "modified", "deleted"]


class SandboxReport(Record, frozen=True):
    backend: str
    network: str = "none"
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    not_enforced: tuple[str, ...] = ()  # each reads "limit: why"
    hosts_reached: tuple[str, ...] = ()
    hosts_refused: tuple[str, ...] = ()
    holds: tuple[str, ...] = ()  # guarantees; one that `not_enforced` also names holds with that caveat
    lacks: tuple[str, ...] = ()
    passed_over: tuple[str, ...] = ()  # the stronger backends that `auto` could not launch, each "name: why"
    image: str = ""  # its name, for a backend that has one

    def remarks(self) -> list[tuple[str, str]]:
        """The guarantees, caveats and gaps, each with a label."""
        minor = (*self.holds, "paths", "scratch", "system calls", "loopback", "ports")
        caveats = [gap for gap in self.not_enforced if self.holds and gap.partition(":")[0] in minor]
        return [
            *(("Passed over", other) for other in self.passed_over),
            *[("Holds", ", ".join(self.holds))] * bool(self.holds),
            *(("Caveat", caveat) for caveat in caveats),
            *(("Not enforced", gap) for gap in self.not_enforced if gap not in caveats),
        ]


class Stack(Record, frozen=True):
    """A language and its tools. Globs are in .gitignore syntax."""

    name: str
    check: str = ""  # the command that runs the tests
    markers: tuple[str, ...] = ()  # files that show a project is of this stack
    sources: tuple[str, ...] = ()  # code, tests included
    tests: tuple[str, ...] = ()  # tests with their helpers, fixtures and snapshots
    setup: tuple[str, ...] = ()  # files that steer the test runner
    manifests: tuple[str, ...] = ()  # files that declare or lock dependencies
    report: str = ""  # JUnit XML that the check writes, as a path or glob
    install: str = ""  # for a stack from configuration: fills $SMOLFORGE_ENV from the manifests, with a network
    scaffold: dict[str, str] = {}


class Finding(Record, frozen=True):
    kind: str
    path: str
    line: int | None
    message: str
    advice: bool = False  # worth a look, but it does not bear on the verdict


class Mutant(Record, frozen=True):
    path: str
    line: int
    description: str


class Mutants(Record, frozen=True):
    tried: int = 0
    killed: int = 0
    survivors: tuple[Mutant, ...] = ()


class Disagreement(Record, frozen=True):
    """An input on which attempts differ, although each of them passes the checks."""

    path: str
    line: int
    call: str
    chosen: str  # what the attempt that was kept gives
    other: str


class Attempts(Record, frozen=True):
    tried: int = 1
    green: int = 0  # those that passed the checks; counted only where several were tried
    agreeing: int = 0  # green ones that behave as the one kept, itself included; 0: they could not be compared
    disagreements: tuple[Disagreement, ...] = ()

    @property
    def is_settled(self) -> bool:
        """Whether the one kept is seconded: by most of the others, or by any where they cannot be compared."""
        return self.green >= 2 and (not self.agreeing or 3 * self.agreeing >= 2 * self.green)


class Judgement(Record, frozen=True):
    verdict: Verdict
    reason: str
    checks: tuple[CheckRun, ...] = ()
    findings: tuple[Finding, ...] = ()
    mutants: Mutants = Mutants()
    excused: tuple[str, ...] = ()  # tests that fail, as they did before the change

    @property
    def failures(self) -> list[TestResult]:
        tests = (test for check in self.checks for test in check.tests or ())
        excused = set(self.excused)
        return [test for test in tests if test.status == "failed" and test.id not in excused]

    @property
    def distance(self) -> tuple[int, int, int]:
        """How far from `passed` this is, for choosing between candidates."""
        rank = ("passed", "unverified", "failed", "suspect").index(self.verdict)
        passing = sum(test.status == "passed" for check in self.checks for test in check.tests or ())
        return (rank, -passing, len(self.failures)) if self.verdict == "failed" else (rank, 0, 0)


# What a project keeps from one run to the next


class PlanStep(Record, frozen=True):
    id: str
    title: str
    criteria: tuple[str, ...] = ()
    check: str = ""  # a command that must pass before the step counts as done
    after: tuple[str, ...] = ()  # ids of the steps that must be done first
    status: Literal["todo", "doing", "done"] = "todo"
    run: str = ""  # the run whose change holds its work


class Plan(Record, frozen=True):
    name: str
    goal: str = ""
    steps: tuple[PlanStep, ...] = ()


class Memory(Record, frozen=True):
    id: str
    text: str
