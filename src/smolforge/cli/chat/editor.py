"""The prompt on a terminal: line editing, history, paste and completion."""

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style

from smolforge import config
from smolforge.cli.chat.completion import Completions
from smolforge.cli.chat.interrupts import Interrupts, drop_typed
from smolforge.cli.chat.screen import Screen
from smolforge.cli.terminal import safe

MAX_ECHO_LINES = 12

_STYLE = Style.from_dict(
    {
        "status": "ansibrightblack",
        "mark": "bold ansicyan",
        "completion-menu": "bg:default fg:default",
        "completion-menu.completion.current": "bg:default fg:ansicyan reverse",
        "completion-menu.meta.completion": "bg:default fg:ansibrightblack",
        "completion-menu.meta.completion.current": "bg:default fg:default",
        "scrollbar.background": "bg:default",
        "scrollbar.button": "bg:ansibrightblack",
    }
)


class Editor:
    def __init__(self, screen: Screen, interrupts: Interrupts, root: Path, completions: Completions) -> None:
        self._screen, self._completions = screen, completions
        self._interrupts = interrupts
        self._hint = ""
        depth = ColorDepth.DEPTH_4_BIT if screen.has_colour else ColorDepth.DEPTH_1_BIT
        output = Vt100_Output.from_pty(sys.stdout, os.environ.get("TERM"), depth)
        output.enable_cpr = False  # nothing is laid out by it, and not every terminal answers
        self._messages: PromptSession[str] = PromptSession(
            history=_History(root),
            completer=ThreadedCompleter(self._completions),
            # Room for the menu is kept whenever this holds.
            complete_while_typing=Condition(lambda: self._completions.wanted(self._messages.default_buffer.document)),
            reserve_space_for_menu=7,
            key_bindings=self._keys(),
            multiline=True,
            prompt_continuation="  ",
            erase_when_done=True,
            enable_suspend=True,
            style=_STYLE,
            output=output,
        )
        self._answers: PromptSession[str] = PromptSession(output=output)

    def message(self, status: Callable[[int], str]) -> str | None:
        def prompt() -> StyleAndTextTuples:
            line = self._hint if self._hint and not self._messages.default_buffer.text else status(self._screen.width)
            return [("class:status", f"{safe(line)}\n"), ("class:mark", "> ")]

        self._hint = ""
        self._completions.forget()
        self._screen.line()
        text = self._read(self._messages, prompt)
        if text is not None:
            self.echo(text)
        return text

    def answer(self, question: str) -> str:
        """Keys pressed while waiting are no answer to a question that had not been asked."""
        drop_typed()
        clear_typeahead(self._answers.input)
        return (self._read(self._answers, lambda: [("bold", safe(question))]) or "").strip()

    def echo(self, text: str) -> None:
        lines = text.strip().split("\n")
        for number, line in enumerate(lines[:MAX_ECHO_LINES]):
            mark = self._screen.paint("  " if number else "> ", "bold", "cyan")
            self._screen.write(mark + self._screen.paint(line[:2000] + "…" * (len(line) > 2000), "bold") + "\n")
        if len(lines) > MAX_ECHO_LINES:
            self._screen.line(f"  … {len(lines):,} lines in all", "dim")

    def _read(self, session: PromptSession[str], prompt: Callable[[], StyleAndTextTuples]) -> str | None:
        try:
            with self._interrupts.editing():
                text = session.prompt(prompt, handle_sigint=False, set_exception_handler=False)
        except (EOFError, OSError):
            return None
        except KeyboardInterrupt:
            self._interrupts.disarm()
            raise
        self._screen.write("\x1b[?2004h")  # so that what is pasted during the turn is one message too
        return text

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter", filter=~is_searching)
        def send(event: KeyPressEvent) -> None:
            if event.current_buffer.text.strip():
                event.current_buffer.validate_and_handle()

        @keys.add("c-j", filter=~is_searching)
        @keys.add("escape", "enter", filter=~is_searching)
        def new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("c-c", filter=~is_searching)
        def clear(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            self._hint = "" if buffer.text else "Ctrl-D exits."
            buffer.reset()

        return keys


class _History(FileHistory):
    """One file for each project, which only its owner can read. A chat can do without it."""

    def __init__(self, root: Path) -> None:
        self._path = config.home() / "chat-history" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        super().__init__(self._path)

    def load_history_strings(self) -> list[str]:
        try:
            return list(super().load_history_strings())
        except OSError:
            return []

    def store_string(self, string: str) -> None:
        with suppress(OSError):
            for folder in (config.home(), self._path.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            super().store_string(string)
