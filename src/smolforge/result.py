"""The shape of a result. Its fields are the keys of `--json`: add to them with defaults, and rename none."""

from typing import Literal

from smolforge.events import (
    Attempts,
    FileChange,
    Finding,
    Memory,
    Mutants,
    Plan,
    Reached,
    Record,
    SandboxReport,
    SetUp,
    Stopped,
    Usage,
    Verdict,
)


class Check(Record, frozen=True):
    command: str
    exit: int
    passed: int
    failed: int
    skipped: int
    output: str
    counted: bool  # False: the command gave no per-test results, and the counts are zero
    failures: tuple[str, ...]


class Criterion(Record, frozen=True):
    text: str
    tests: tuple[str, ...]
    met: bool
    written_by: str


class Dispute(Record, frozen=True):
    path: str
    test: str
    reason: str
    diff: str  # what the tests' author changed; empty if the test was upheld


class Question(Record, frozen=True):
    question: str
    answer: str  # empty: nobody answered, and the model chose


class Checkpoint(Record, frozen=True):
    number: int
    message: str


class Review(Record, frozen=True, kw_only=True):
    run: str
    verdict: Verdict
    reason: str
    stopped: Stopped
    stop_reason: str
    summary: str
    assumptions: tuple[str, ...]
    files: tuple[FileChange, ...]
    diff: str
    checks: tuple[Check, ...]
    findings: tuple[Finding, ...]
    mutants: Mutants
    sandbox: SandboxReport
    usage: Usage
    request: str
    dir: str
    model: str | None
    checks_chosen_by: Literal["user", "project", "model"] | None
    environment: str
    excused: tuple[str, ...]
    left_out: tuple[str, ...]
    criteria: tuple[Criterion, ...]
    disputes: tuple[Dispute, ...]
    attempts: Attempts = Attempts()
    questions: tuple[Question, ...] = ()
    remembered: tuple[Memory, ...] = ()
    forgotten: tuple[Memory, ...] = ()
    recalled: tuple[Memory, ...] = ()  # what earlier runs remembered and this one was given unasked
    checkpoints: tuple[Checkpoint, ...] = ()
    plan: Plan | None = None
    awaits_approval: bool = False  # of the plan, which `resume` gives
    outside: tuple[Reached, ...] = ()
    pending: tuple[FileChange, ...] = ()  # what `apply` would still change, if another state of the work is applied
    setup: tuple[SetUp, ...] = ()

    @property
    def exit_code(self) -> int:
        by_verdict = {"passed": 0, "failed": 1, "suspect": 3, "unverified": 3}
        return {"provider": 4, "cancelled": 130}.get(self.stopped, by_verdict[self.verdict])
