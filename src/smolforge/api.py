"""The Python API."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from smolforge import config, runs
from smolforge.events import RunStarted, Snapshot
from smolforge.result import Review
from smolforge.review import patch, review
from smolforge.runs import Folder, OpenRun, RunSummary
from smolforge.seams import Ask, Emit, UsageError
from smolforge.store import RunLog, Store

if TYPE_CHECKING:
    from smolforge.session import Session


class Result(Review, frozen=True):
    """A run's review, and the decisions that can be taken on it."""

    def patch(self) -> bytes:
        """The change for `git apply`, byte for byte. `diff` is the same as text, unless work is `pending`."""
        if left := runs.remains(self._stored()):
            return left[1]
        with runs.opened(self._stored(), runs.ignore, hold=False) as run:
            return patch(run.log.events, run.workspace)

    def apply(self, *, commit: bool = False) -> tuple[str, ...]:
        """Write the change into the project, whole or not at all, and name the files written. Raises ConflictError."""
        from smolforge import decisions

        with runs.opened(self._stored(), runs.ignore) as run:
            return decisions.apply(self._unchanged(run), commit=commit)

    def branch(self, name: str) -> tuple[str, ...]:
        """Make a branch with a commit for each checkpoint, and name the commits. No file changes."""
        from smolforge import checkpoints

        with runs.opened(self._stored(), runs.ignore) as run:
            return checkpoints.branch(self._unchanged(run), name)

    def undo(self) -> tuple[str, ...]:
        """Take the change out of the project again, and name the files written. Raises ConflictError."""
        from smolforge import decisions

        with runs.opened(self._stored(), runs.ignore) as run:
            return decisions.undo(run)

    def discard(self) -> None:
        """Decide against the change. Its record stays, and it can no longer be applied or revised."""
        from smolforge import decisions

        with runs.opened(self._stored(), runs.ignore) as run:
            decisions.discard(run)

    def revise(
        self, feedback: str, *, on_event: Emit | None = None, on_question: Ask | None = None, **options: object
    ) -> "Result":
        """Have the model change its work, and judge it again."""
        from smolforge import intent

        feedback = intent.clean_request(feedback)
        return self._take_up(lambda opened: opened.go_on(feedback), options, on_event, on_question)

    def resume(self, *, on_event: Emit | None = None, on_question: Ask | None = None, **options: object) -> "Result":
        """Go on from where the run stopped, with a new allowance of every budget. This approves a proposed plan."""
        return self._take_up(lambda opened: opened.go_on(), options, on_event, on_question)

    def allow_test_changes(self, globs: Sequence[str], *, on_event: Emit | None = None) -> "Result":
        """Accept the changes to these tests, and judge the same work again. No model is called."""
        return self._take_up(lambda opened: opened.verify(), {"allow_test_changes": globs}, on_event)

    def rewind(self, checkpoint: int, *, on_event: Emit | None = None) -> "Result":
        """Take the work to one of `checkpoints`, or with 0 to the start, and judge it again. No model is called."""
        from smolforge import checkpoints

        return self._take_up(lambda opened: checkpoints.rewind(opened, checkpoint), {}, on_event)

    def _unchanged(self, run: OpenRun) -> OpenRun:
        runs.kept(run)
        if _result(run).diff != self.diff:
            raise UsageError(f"Run {self.run} has been revised since this result was read. Review it again.")
        return run

    def _take_up(
        self,
        work: Callable[["Session"], object],
        options: Mapping[str, object],
        show: Emit | None,
        ask: Ask | None = None,
    ) -> "Result":
        from smolforge.session import Session

        with ExitStack() as stack:
            opened = Session.take_up(stack, self._stored(), options, show or runs.ignore, ask)
            work(opened)
            return _result(opened.run)

    def _stored(self) -> str:
        if not self.run:
            raise UsageError("This is a verdict on your own working tree, so there is no run to act on.")
        return self.run


def run(
    request: str,
    *,
    dir: Folder = ".",
    on_event: Emit | None = None,
    on_question: Ask | None = None,
    apply: bool = False,
    plan: str | None = None,
    plan_first: bool = False,
    **options: object,
) -> Result:
    """Carry out a request in a private copy of `dir`. The other keyword arguments mirror the command's options."""
    from smolforge import intent, session

    request, root, show = intent.clean_request(request), runs.project(dir), on_event or runs.ignore
    settings = session.settings_for(root, options, show)
    with ExitStack() as stack:
        opened = session.Session.start(
            stack, request, root, settings, show, ask=on_question, plan=plan, plan_first=plan_first
        )
        opened.solver.solve()
        result = _result(opened.run)
    if apply and result.verdict == "passed":
        result.apply()
    return result


def verify(
    *, dir: Folder = ".", base: str = "HEAD", request: str = "", on_event: Emit | None = None, **options: object
) -> Result:
    """Judge the working tree against a revision, with no model. Nothing is stored."""
    from smolforge import intent, session

    root, show = runs.project(dir), on_event or runs.ignore
    if not root.is_dir():
        raise UsageError(f"There is no folder {root}. Name the project with -C.")
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(Path(state := stack.enter_context(runs.scratch("verify-"))))))
        workspace = stack.enter_context(
            closing(session.copy(root, Path(state, "run"), config.load(root, None, options, show)))
        )
        before = workspace.revision(base)
        files = workspace.files(before)
        # The change under review has no say in how it is judged.
        settings = config.load(root, files.read(config.PROJECT_FILE), options, show)
        is_new = intent.is_new(files, settings)
        checks = intent.choose_checks(workspace.files(workspace.base) if is_new else files, settings)
        request = intent.clean_request(request) if request else ""
        start = RunStarted("", request, str(root), settings, before, False, workspace.left_out)
        opened = OpenRun(RunLog(store, "", show), workspace, store)
        solver = session.Session(stack, opened, start, settings, checks=checks).solver
        for event in (start, checks, Snapshot(workspace.base)):
            opened.log.emit(event)
        solver.verify()
        return _result(opened)


def load(run: str = "last", *, dir: Folder | None = None) -> Result:
    """A stored run, by its id, a unique prefix, or `last`."""
    name = runs.find(run, None if dir is None else runs.project(dir))
    if left := runs.remains(name):
        result = msgspec.json.decode(left[0], type=Result)
        return result if result.pending else msgspec.structs.replace(result, diff=left[1].decode("utf-8", "replace"))
    with runs.opened(name, runs.ignore, hold=False) as opened:
        return _result(opened)


def list_runs(*, dir: Folder | None = None, limit: int = 20) -> list[RunSummary]:
    """The latest runs, newest first: those in or around `dir`, or all."""
    return runs.summaries(None if dir is None else runs.project(dir), limit)


def _result(run: OpenRun) -> Result:
    return Result(**msgspec.structs.asdict(review(run.log.run, run.log.events, run.workspace)))
