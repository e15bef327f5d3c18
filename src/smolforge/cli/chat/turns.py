"""Runs one turn of a conversation, and says what came of it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from smolforge.cli.chat import outcome
from smolforge.cli.chat.lines import Reader
from smolforge.cli.chat.screen import Screen
from smolforge.cli.chat.view import ChatView
from smolforge.cli.report import Line, plan_lines
from smolforge.conversation import Conversation, is_news
from smolforge.result import Review

_APPROVE = "[g]o ahead, [c]hange it, [k]eep for later: "


@dataclass
class Chat:
    conversation: Conversation
    screen: Screen
    view: ChatView
    reader: Reader
    exit_code: int = 0  # of the latest verdict or stop
    is_over: bool = False

    def say(self, text: str, *, plan_first: bool = False, plan: str | None = None) -> None:
        self.turn(lambda: self.conversation.say(text, plan_first=plan_first, plan=plan))

    def turn(self, work: Callable[[], Review]) -> None:
        review = self._run(work)
        while review.awaits_approval and review.plan and review.stopped == "done":
            self.show([("",), *plan_lines(review.plan), ("",)])
            if (decided := self._approval()) is None:
                self.show([(f"The plan is kept. To carry it out: /plan run {review.plan.name}", "dim")])
                return
            review = self._run(decided)

    @contextmanager
    def working(self, activity: str) -> Iterator[None]:
        with self.screen.busy(activity), closing(self.view):
            yield

    def show(self, lines: Iterable[Line]) -> None:
        for line in lines:
            self.screen.line(*line)

    def show_verdict(self, review: Review) -> None:
        self.exit_code = review.exit_code
        self.show(outcome.verdict(review, self.conversation.diff()))

    def _run(self, work: Callable[[], Review]) -> Review:
        start = len(self.conversation.events)
        with self.working("Reading your folder" if start else "Copying the project"):
            review = work()
        events = self.conversation.events
        if review.stopped == "cancelled":
            self.show([("Stopped. Say what to do instead, or /resume.", "yellow")])
        elif review.stopped != "done":
            self.show([(f"Stopped ({review.stopped.replace('_', ' ')}): {review.stop_reason}", "yellow")])
            self.show([("/resume goes on from here.", "dim")] * (review.stopped in ("provider", "budget")))
        if review.stopped in ("provider", "cancelled"):
            self.exit_code = review.exit_code
        elif review.files and is_news(events, start):
            self.show([("",)])
            self.show_verdict(review)
        elif review.stopped != "done":
            self.exit_code = review.exit_code
        elif not (self.view.has_spoken or review.awaits_approval):
            self.show([("No file changed.", "dim")])
        self.show(outcome.memory(events[start:]))
        return review

    def _approval(self) -> Callable[[], Review] | None:
        while (answer := self.reader.answer(_APPROVE).lower()) not in ("", "k", "keep"):
            if answer in ("g", "go", "go ahead", "y", "yes"):
                return self.conversation.resume
            if answer in ("c", "change") and (text := self.reader.answer("What should change? ")):
                return lambda: self.conversation.say(text, plan_first=True)
        return None
