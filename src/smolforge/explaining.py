"""A run that answers a question about a project, with the places that it cites checked."""

from collections.abc import Mapping
from contextlib import ExitStack

from smolforge import intent, runs, session
from smolforge.citations import Checker, Citation
from smolforge.events import Record, Stopped, Usage
from smolforge.review import review
from smolforge.runs import Folder
from smolforge.seams import Emit, UsageError
from smolforge.session import Session
from smolforge.strategies.answer import answer_of, sources_of

__all__ = ["Citation", "Explanation", "ask", "explain"]


class Explanation(Record, frozen=True, kw_only=True):
    """Its fields are the keys of `explain --json`: add to them, and rename none."""

    run: str
    question: str
    answer: str  # empty: there is none
    citations: tuple[Citation, ...]  # the places that the answer names
    sources: tuple[Citation, ...]  # the passages that a small model was shown, whether or not it used them
    stopped: Stopped
    stop_reason: str
    dir: str
    model: str | None
    usage: Usage

    @property
    def exit_code(self) -> int:
        is_grounded = self.answer and any(place.real for place in (*self.citations, *self.sources))
        return {"provider": 4, "cancelled": 130}.get(self.stopped, 0 if is_grounded else 3)


def explain(question: str, *, dir: Folder = ".", on_event: Emit | None = None, **options: object) -> Explanation:
    """Answer a question about `dir`, changing nothing. The other keyword arguments mirror the command's options."""
    explanation = ask(question, dir, on_event or runs.ignore, options)
    if explanation.stopped == "cancelled":
        raise KeyboardInterrupt
    return explanation


def ask(question: str, folder: Folder, show: Emit, options: Mapping[str, object]) -> Explanation:
    """As `explain`, but an interrupt gives a result too."""
    if not question.strip():
        raise UsageError('The question is empty. Ask one, such as "where is the total computed?"')
    question, root = intent.clean_request(question), runs.project(folder)
    if not root.is_dir():
        raise UsageError(f"There is no folder {root}. Name the project with -C.")
    settings = session.settings_for(root, {**options, "minimal": False}, show)
    with ExitStack() as stack:
        opened = Session.start(stack, question, root, settings, show, mode="question")
        try:
            opened.solver.solve()
        except KeyboardInterrupt:
            opened.solver.cancel()
        view, result = opened.solver.referee.view, review(opened.log.run, opened.log.events, opened.run.workspace)
        answer, checker = answer_of(view.round), Checker(view.files, str(root))
        return Explanation(
            run=result.run,
            question=question,
            answer=answer,
            citations=checker.cited(answer),
            sources=tuple(checker.check(*place) for place in sources_of(view)),
            stopped=result.stopped,
            stop_reason=result.stop_reason,
            dir=result.dir,
            model=result.model,
            usage=result.usage,
        )
