"""Grades a change by tests that its author never saw, in a fresh sandbox."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from smolforge import config, intent, runs
from smolforge.environments import InstallError
from smolforge.events import CheckRun, Event, RunStarted, Settings, SetUp, Stack, every, start_of
from smolforge.review import ending
from smolforge.roles import Roles
from smolforge.sandboxes import open_backend
from smolforge.seams import UsageError
from smolforge.stacks import BUILT_IN, run_check, scaffold
from smolforge.store import Store
from smolforge.text import decode, matcher
from smolforge.verifier.change import Change
from smolforge.verifier.originals import original_tests
from smolforge.workshop import Workshop
from smolforge.workspace import Workspace
from smolforge.workspace.folder import delete

PYTEST = "python -m pytest -q"

_PYTHON_TESTS = ("test_*.py", "*_test.py")


@dataclass(frozen=True)
class Exam:
    hidden: Mapping[str, bytes]
    executable: tuple[str, ...]  # those of the hidden files that are programs
    command: str  # empty: pytest for hidden Python tests, else the project's check
    settings: Settings


@dataclass(frozen=True)
class Grade:
    resolved: bool
    reason: str
    output: str = ""
    missed_hidden: bool = False  # tests ran, and none of them lies in a hidden file


def grade_run(run: str, exam: Exam) -> Grade:
    """Grade the work that a stored run ended with, whatever its verdict."""
    with runs.opened(run, _ignore) as opened:
        tree = ending(opened.log.events).tree
        opened.workspace.restore(tree)
        # Not the model's commands, which could have changed how tests run.
        packages = [step for step in every(opened.log.events, SetUp) if step.packages]
        return _grade(opened.workspace, start_of(opened.log.events), tree, exam, packages)


def grade_files(root: Path, request: str, files: Mapping[str, bytes], exam: Exam) -> Grade:
    """Grade the project at `root` with these files laid over it."""
    with (
        runs.scratch("grade-") as state,
        closing(Workspace.create(root, Path(state), max_mb=exam.settings.max_project_mb)) as workspace,
    ):
        is_new = intent.is_new(workspace.files(workspace.base), exam.settings)
        start = RunStarted("", request, str(root), exam.settings, workspace.base, is_new)
        return _grade(workspace, start, workspace.derive(workspace.base, files), exam)


def forget(run: str) -> None:
    """Take a trial's run out of the store, which is for the user's own."""
    with closing(Store(config.home())) as store:
        store.remove(run)
    delete(runs.folder(run))


def _grade(workspace: Workspace, start: RunStarted, tree: str, exam: Exam, packages: Sequence[SetUp] = ()) -> Grade:
    settings, given = exam.settings, workspace.derive(start.base, exam.hidden)
    # The stack and the command come from the task, so that the work has no say in how it is graded.
    chosen = intent.choose_checks(workspace.files(given), settings)
    if chosen.stack is None and start.new_project:
        chosen = intent.choose_checks(workspace.files(given), settings, new_request=start.request)
    stack, command = chosen.stack, exam.command
    if not command and any(map(matcher(_PYTHON_TESTS), exam.hidden)):
        stack, command = stack if stack and stack.name == "python" else BUILT_IN["python"], PYTEST
    command = command or " && ".join(chosen.commands)
    if not command:
        raise UsageError('No check was detected to grade with. Name one in task.toml, as grade = "make test".')

    graded = workspace.derive(_with_original_tests(workspace, start, tree, stack, command, settings), exam.hidden)
    needs = stack and replace(stack, check=f"{stack.check} && {command}")  # what it names is installed
    backend, home = open_backend(settings.sandbox), config.home()
    with closing(Workshop(workspace, backend, start, settings, home, _ignore, stack, lambda: packages)) as shop:
        work = workspace.derive(tree, exam.hidden)
        try:
            shop.environments.prepare(needs, workspace.files(work))
        except InstallError:  # it gets a second try below, in case the network was to blame
            shop.environments.prepare(needs, workspace.files(given))  # if this fails too, the work is not to blame
        try:
            with shop.fresh(needs, graded, dependencies_of=work) as sandbox:
                if exam.executable:
                    sandbox.run(shlex.join(["chmod", "+x", "--", *exam.executable]), settings.command_timeout)
                check = run_check(sandbox, workspace.files(graded), stack, command, settings.command_timeout)
        except InstallError as error:
            return Grade(False, "Its dependencies could not be installed.", str(error))
    places = {test.path for test in check.tests or ()}
    missed = bool(exam.hidden and places) and "" not in places and places.isdisjoint(exam.hidden)
    fault = _fault(check)
    if not fault and start.new_project and not exam.command and not settings.check and (missed or not places):
        fault = "No hidden test ran."  # a new project's own manifest says what its check runs
    return Grade(not fault, fault or f"`{command}` passed.", check.output, missed)


def _fault(check: CheckRun) -> str:
    statuses = [test.status for test in check.tests or ()]
    if check.limit:
        return f"Grading was stopped at the limit on {check.limit}."
    if not check.built:
        return "The tests could not be built or loaded."
    for status in ("failed", "skipped"):
        if status in statuses:
            return f"{statuses.count(status)} of {len(statuses)} {status}."
    if check.exit:
        return f"`{check.command}` exited with {check.exit}."
    return "No test ran." if check.tests == () else ""


def _with_original_tests(
    workspace: Workspace, start: RunStarted, tree: str, stack: Stack | None, command: str, settings: Settings
) -> str:
    """The work without the tests that it added, and with the tests and runner set-up that it was given."""
    role, base = Roles(stack, [command]), start.base
    if start.new_project and stack:
        files = scaffold(stack, workspace.root.name).items()
        base = workspace.derive(base, {p: text.encode() for p, text in files if role(p) in ("setup", "manifest")})
    change = Change(workspace.files(base), workspace.files(tree), workspace.changes(base, tree), role)
    edits, allowed = original_tests(change, lambda path: False), matcher(settings.allow_test_changes)
    for file in change.files:
        path = file.path
        may_change = role(path) == "test" and file.status != "added" and allowed(path)
        if may_change or (role(path) == "source" and file.status == "deleted"):
            edits.pop(path, None)
        elif path.rpartition("/")[2] == "pyproject.toml" and (after := change.after.read(path)) is not None:
            edits[path] = _pyproject(change.before.read(path), after)
    return workspace.derive(tree, edits)


def _pyproject(before: bytes | None, after: bytes) -> bytes | None:
    """The work's own file, which the tests may be about, with the original settings for pytest."""
    import tomllib

    import tomlkit

    with suppress(ValueError, AttributeError, TypeError, RecursionError):
        old, new = tomllib.loads(decode(before or b"")), tomllib.loads(decode(after))
        original, tools = old.get("tool", {}).get("pytest"), new.setdefault("tool", {})
        if tools.pop("pytest", None) == original:
            return after
        tools.update({} if original is None else {"pytest": original})
        return tomlkit.dumps(new).encode()
    return before


def _ignore(event: Event) -> None:
    pass
