"""For capable models: one conversation with every tool, answered by the verifier until it is satisfied."""

from collections import Counter

from msgspec.structs import replace

from smolforge import stacks
from smolforge.context import working_conversation
from smolforge.events import (
    Continued,
    Disputed,
    PlanClosed,
    Slot,
    Stage,
    StepStarted,
    TestsLocked,
    Verified,
    every,
    last,
    since,
)
from smolforge.prompts import prompt
from smolforge.strategies import feedback
from smolforge.strategies.steps import Finish, Lock, Step, Verify, View
from smolforge.text import read_text

LISTING_BUDGET = 1500  # characters


def free(view: View) -> Step:
    stage = view.stage.name if view.stage else ""
    if _lacks_stack(view):
        brief, tools = prompt("free_stack", request=view.request), (*_basic(view, "sh"), "propose_stack", "give_up")
        return Stage("stack", "Choosing how to test", brief, prompt("free_system"), tools)
    if view.wants_tests_first:
        return Lock() if stage == "tests" else _write_tests(view)
    if dispute := view.dispute:
        return Lock() if stage == "rewrite" else _rewrite(view, dispute)
    if stage in ("", "stack", "tests", "rewrite"):
        return work(view)
    if view.mode == "chat" and stage == "work" and not (view.has_changed or last(view.round, PlanClosed)):
        return Finish()
    if (verified := view.verified) is None:
        return Verify()
    return _answer(view, verified)


def work(view: View, name: str = "work", title: str = "", task: str = "") -> Stage:
    """The stage that takes up this round: in the working conversation if one is open, or else in a new one."""
    if working_conversation(view.events):
        brief = _joined("" if view.stage else _joined(view.feedback, *_context(view)), task)
        return _going_on(view, name, title or ("Revising" if view.is_revision else "Working"), brief)
    step = view.feedback if isinstance(view.round[0], StepStarted) else ""
    if view.settings.minimal:
        return Stage(
            name, title or "Working", _joined(view.request, feedback.scope(view.settings), step, task), "", ("sh",)
        )
    brief = _joined(_first_brief(view), *_context(view), step, task)
    system = prompt("chat_system" if view.mode == "chat" else "free_system")
    return replace(_going_on(view, name, title or "Working", brief), system=system)


def _lacks_stack(view: View) -> bool:
    is_wanted = view.is_new and view.mode == "task" and not (view.settings.no_check or view.settings.minimal)
    return is_wanted and not (view.commands or view.stages("stack", view.events))


def _answer(view: View, verified: Verified) -> Step:
    judgement = verified.judgement
    verdicts = every(since(view.round, TestsLocked, Continued, PlanClosed), Verified)
    if judgement.verdict in ("failed", "suspect"):
        if sum(earlier.tree == verified.tree for earlier in verdicts) > 1:
            return Finish("stuck", "The same files got the same verdict twice.")
        if judgement.verdict == "suspect":
            brief = prompt("free_suspect", findings=feedback.findings(judgement))
            return _going_on(view, "repair", "Answering the findings", brief)
        details = feedback.failures(judgement)
        brief = prompt("free_repair", reason=judgement.reason, failures=details, findings=feedback.findings(judgement))
        return _going_on(view, "repair", "Repairing", brief)
    undeclared = any(finding.kind == "undeclared_import" for finding in judgement.findings)
    has_gaps = judgement.verdict == "unverified" or judgement.mutants.survivors or undeclared
    # In a chat the user is there to say whether more tests are wanted.
    if has_gaps and view.commands and view.mode == "task" and not view.stages("strengthen"):
        found = {"survivors": feedback.survivors(judgement), "findings": feedback.findings(judgement)}
        brief = prompt("free_strengthen", reason=judgement.reason, **found)
        return _going_on(view, "strengthen", "Strengthening the tests", brief)
    return Finish()


def _going_on(view: View, name: str, title: str, brief: str) -> Stage:
    can_dispute = view.locked and view.locked.paths and not view.settings.minimal
    tools = (*view.equipment.tools, "dispute") if can_dispute else view.equipment.tools
    return Stage(name, title, brief, tools=tools, more=view.equipment.more)


def _basic(view: View, *names: str) -> tuple[str, ...]:
    return tuple(name for name in names if name in view.equipment.tools)


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _context(view: View) -> tuple[str, ...]:
    given = view.briefing
    return given.attached, given.outline, given.instructions, feedback.memories(given.memories)


def _first_brief(view: View) -> str:
    locked = ", ".join(view.locked.paths) if view.locked else ""
    failing = "" if view.is_new else feedback.failures(view.baseline)
    if failing:
        excuse = " That is excused." if view.settings.ignore_failing else ""
        failing = f"It fails before any change.{excuse}\n\n{failing}"
    allowed = ", ".join(view.settings.allow_test_changes)
    return prompt(
        "free_work",
        request=view.request,
        project=_project(view),
        check=f"The check is `{' && '.join(view.commands)}`." if view.commands else "",
        baseline=failing,
        allowed=f"You may change these tests where the request calls for it: {allowed}." if allowed else "",
        locked=prompt("free_locked", paths=locked) if locked else "",
        scope=feedback.scope(view.settings),
    )


def _write_tests(view: View) -> Stage:
    brief = prompt("free_tests", request=view.request, project=_project(view), check=" && ".join(view.commands))
    tools = (*_basic(view, "sh", "read", "search", "write", "edit", "install", "give_up", "ask"), "criterion")
    brief = _joined(brief, feedback.scope(view.settings), *_context(view))
    return Stage("tests", "Writing the tests first", brief, prompt("free_system"), tools)


def _rewrite(view: View, dispute: Disputed) -> Stage:
    """One reply with no tools, so that the tests' author still cannot see the implementation."""
    assert view.locked
    tests = read_text(view.files_at(view.locked.reference), dispute.path)
    brief = prompt(
        "free_rewrite", request=view.request, path=dispute.path, tests=tests, test=dispute.test, reason=dispute.reason
    )
    title = f"Reconsidering {dispute.test}"
    return Stage("rewrite", title, brief, "", ("write",), Slot("file", dispute.path), subject=dispute.path)


def _project(view: View) -> str:
    paths = list(view.files.paths)
    listing = " ".join(paths)
    tops = Counter(paths)
    for depth in (3, 2, 1):
        if len(listing) > LISTING_BUDGET:
            deeper, tops = tops, Counter()
            for path, count in deeper.items():
                *folders, rest = path.split("/", depth)
                tops[path.removesuffix(rest) if len(folders) == depth else path] += count
            listing = " ".join(f"{top}({count})" if top.endswith("/") else top for top, count in tops.items())
    if len(listing) > LISTING_BUDGET:
        listing = listing[:LISTING_BUDGET].rpartition(" ")[0] + " …"
    files = f"Files: {listing}" if paths else "The folder is empty."
    if view.is_new and view.stack:
        return f"This is a new project. {stacks.layout(view.stack, view.project_name)} Give it a short README.\n{files}"
    return files
