"""A chat from its greeting to its last word."""

import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from smolforge import runs
from smolforge.cli.chat import outcome
from smolforge.cli.chat.commands import COMMANDS, obey
from smolforge.cli.chat.interrupts import Interrupts
from smolforge.cli.chat.lines import Lines, Reader
from smolforge.cli.chat.screen import Screen
from smolforge.cli.chat.turns import Chat
from smolforge.cli.chat.view import ChatView
from smolforge.conversation import Conversation
from smolforge.events import Asked, StageStarted, last
from smolforge.seams import SmolforgeError, UsageError
from smolforge.text import plural


def latest_run(folder: str) -> str:
    """Unlike `last`, it is never of a project that only lies somewhere below this folder."""
    root = runs.project(folder)
    for summary in runs.summaries(root, 100):
        if summary.state != "discarded" and root.is_relative_to(summary.dir):
            return summary.run
    raise UsageError(f"There is no conversation in {root} to continue. Start one with: smolforge chat")


class Talk:
    def __init__(self, folder: str, options: Mapping[str, object], run: str | None) -> None:
        self._is_attended = sys.stdin.isatty()
        self._screen = screen = Screen(sys.stdout)
        self._notes = screen if screen.is_live else Screen(sys.stderr)
        self._notes.is_live = screen.is_live
        self._interrupts = Interrupts(has_editor=self._is_attended and screen.is_live)
        self._has_failed = False
        view = ChatView(screen, self._notes)
        conversation = Conversation(folder, options, view, self._ask if self._is_attended else None, run)
        view.stage = started.stage if (started := last(conversation.events, StageStarted)) else None
        reader: Reader = Lines(self._notes)
        self._echo: Callable[[str], None] | None = None
        if self._is_attended and screen.is_live:
            from smolforge.cli.chat.completion import Completions
            from smolforge.cli.chat.editor import Editor

            purposes = {name: command.purpose for name, command in COMMANDS.items()}
            completions = Completions(conversation, purposes)
            reader = editor = Editor(screen, self._interrupts, conversation.root, completions)
            self._echo = editor.echo
        self._chat = Chat(conversation, screen, view, reader)

    def hold(self, first: str | None) -> int:
        """Returns the exit status."""
        interrupts, chat = self._interrupts, self._chat
        with interrupts.installed(), closing(chat.conversation):
            if self._is_attended:
                self._greet()
            while not (chat.is_over or interrupts.is_ending):
                try:
                    interrupts.arm()
                    message, first = first, None
                    if not interrupts.is_ending:
                        self._exchange(message)
                    interrupts.disarm()
                except KeyboardInterrupt:
                    if not interrupts.is_ending:
                        self._notes.line("Stopped.", "yellow")
            self._part()
        return 130 if interrupts.is_ending else 0 if self._is_attended else 2 if self._has_failed else chat.exit_code

    def _exchange(self, text: str | None) -> None:
        chat = self._chat
        if text is None:
            text = chat.reader.message(partial(outcome.status_line, chat.conversation.status()))
        elif self._echo:
            self._screen.line()
            self._echo(text)
        if text is None:
            chat.is_over = True
        elif text.strip():
            try:
                obey(chat, text)
            except SmolforgeError as error:
                self._has_failed = True
                self._notes.line(f"Error: {error}", "red")

    def _ask(self, asked: Asked) -> str:
        with self._screen.paused():
            self._notes.line(
                f"  {'Give a number or your own words. ' * bool(asked.options)}Enter lets the model choose.", "dim"
            )
            return self._chat.reader.answer("Your answer: ")

    def _greet(self) -> None:
        chat, conversation = self._chat, self._chat.conversation
        root, home = conversation.root, Path.home()
        where = Path("~", root.relative_to(home)) if root.is_relative_to(home) else root
        if not conversation.run:
            promise = "Your files stay as they are until /apply. /help lists the commands."
            chat.show([(f"smolforge in {where}", "bold"), (promise, "dim")])
            return
        chat.show([(f"Continuing {conversation.run} in {where}", "bold")])
        chat.show(outcome.recap(conversation.events, self._screen.width))
        review = conversation.review()
        if conversation.status().pending:
            chat.show([("",)])
            chat.show_verdict(review)
        if review.awaits_approval:
            chat.show([("A plan awaits approval: /plan shows it, and /resume carries it out.", "yellow")])
        elif review.stopped in ("provider", "cancelled", "budget"):
            chat.show([("The last turn was cut short. /resume goes on with it.", "yellow")])

    def _part(self) -> None:
        conversation = self._chat.conversation
        if run := conversation.run:
            if pending := conversation.status().pending:
                what = f"A change to {plural(pending, 'file')} is pending ({conversation.review().verdict})."
                self._notes.line(f"{what}\nTo take it: smolforge apply {run}", "yellow")
            else:
                self._notes.line("No change is pending.", "dim")
            self._notes.line(f"To go on: smolforge --resume {run}")
