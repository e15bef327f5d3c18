"""Judging work on an image that the model has added to."""

from collections.abc import Sequence

from msgspec.structs import replace

from smolforge.events import CheckRun, Finding, Judgement, Progress
from smolforge.verifier.judging import judge
from smolforge.verifier.trial import Trial


def judge_with_layers(trial: Trial, tree: str, baseline: Sequence[CheckRun]) -> Judgement:
    """A command run as root can replace the test runner in countless ways, so a pass has to hold without it."""
    layers, judgement = trial.workshop.layers, judge(trial, tree, baseline)
    if judgement.verdict != "passed" or not (layers and layers.unvetted):
        return judgement
    trial.emit(Progress("Judging again without the model's set-up commands"))
    with layers.vetted_only():
        without = judge(trial, tree, trial.check(trial.base) if baseline else ())
    if without.verdict in ("passed", "suspect"):
        return without
    message = (
        f"Without the set-up commands: {without.reason} "
        "If you trust them, resume the run with --setup COMMAND for each, exactly as it is listed."
    )
    reason = "The checks pass only after set-up commands by the model, which could have changed how tests run."
    findings = (*judgement.findings, Finding("unvetted_setup", "", None, message, advice=True))
    return replace(judgement, verdict="unverified", reason=reason, findings=findings)
