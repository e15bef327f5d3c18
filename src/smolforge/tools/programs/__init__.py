"""The tools for programs that keep running or want a terminal, such as a server, a debugger or a prompt."""

import re
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from smolforge.events import ToolFinished, every
from smolforge.seams import Outcome, ToolError
from smolforge.tools.bench import Bench, Offer
from smolforge.tools.function import FunctionTool

if TYPE_CHECKING:
    from smolforge.tools.programs.display import Display

MAX_PROGRAMS = 8
MAX_KEYS = 16_000  # characters in one call

_KEYS = {
    "enter": "\r",
    "tab": "\t",
    "esc": "\x1b",
    "backspace": "\x7f",
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    **{f"ctrl-{letter}": chr(code) for code, letter in enumerate("abcdefghijklmnopqrstuvwxyz", 1)},
}


def offers(bench: Bench) -> list[Offer]:
    tools = ProgramTools(bench)
    functions = () if bench.settings.no_shell else (tools.start, tools.send, tools.screen, tools.stop)
    return [Offer(FunctionTool(function)) for function in functions]


class _Program(Struct):
    address: str
    display: "Display"
    status: str = "-"


class ProgramTools(Struct, frozen=True):
    bench: Bench
    _programs: dict[int, _Program] = field(default_factory=dict)

    def start(self, command: str, until: str = "", seconds: float = 5) -> str:
        """Start a long-running or interactive program on a terminal. Gives its id and its screen, once its output
        pauses or has the text `until`, or after `seconds`."""
        from smolforge.tools.programs.display import COLUMNS, ROWS, Display

        if "\0" in command or not command.strip():
            raise ToolError("That is not a command.")
        if len(self._programs) >= MAX_PROGRAMS:
            raise ToolError(f"{MAX_PROGRAMS} programs are open. Stop one of {', '.join(map(str, self._programs))}.")
        outcome = self._keeper(0, "start", command, str(ROWS), str(COLUMNS))
        if outcome.exit:
            raise ToolError(f"The program could not be given a terminal: {outcome.output[-300:]}")
        # Counted from the log, so that an id from before a resume never means another program.
        number = 1 + sum(event.call.name == "start" for event in every(self.bench.log.events, ToolFinished))
        self._programs[number] = _Program(outcome.output.split()[-1], Display())
        return self._watch(number, "", until, seconds)

    def send(self, id: int, text: str, until: str = "", seconds: float = 5) -> str:
        """Type into a program, and read its screen. Write keys as <enter>, <tab>, <esc>, <up> or <ctrl-c>."""
        if len(text) > MAX_KEYS:
            raise ToolError(f"Send at most {MAX_KEYS:,} characters at a time.")
        keys = re.sub(r"<([\w-]+)>", lambda key: _KEYS.get(key[1].lower(), key[0]), text.replace("\n", "\r"))
        return self._watch(id, keys, until, seconds)

    def screen(self, id: int, until: str = "", seconds: float = 2) -> str:
        """Read a program's screen, waiting up to `seconds` for new output or for the text `until`."""
        return self._watch(id, "", until, seconds)

    def stop(self, id: int) -> str:
        """End a program."""
        self._keeper(3, "stop", self._program(id).address)
        del self._programs[id]
        return f"Stopped program {id}."

    def _watch(self, number: int, keys: str, until: str, seconds: float) -> str:
        program = self._program(number)
        display = program.display
        seen = display.text.count(until) if keys else 0  # a prompt that was there before is no answer to the keys
        seconds = self.bench.time_for(min(seconds if seconds > 0 else 0, self.bench.settings.command_timeout))
        deadline = time.monotonic() + seconds
        while True:
            # A program that never pauses is looked at every second.
            wait = max(0.05, min(deadline - time.monotonic(), 1 if until else seconds))
            self._talk(number, keys, wait)
            is_there = display.text.count(until) > seen
            keys, display.replies = display.replies, ""
            if program.status != "-" or time.monotonic() >= deadline or (not keys and (is_there or not until)):
                break
        if program.status != "-":
            self.stop(number)
        state = "is running" if program.status == "-" else f"has exited with {program.status}"
        missing = f"; {until!r} has not appeared" if until and not is_there else ""
        return f"[program {number} {state}{missing}]\n{display.look()}".rstrip()

    def _talk(self, number: int, keys: str, wait: float) -> None:
        program = self._programs[number]
        outcome = self._keeper(wait, "talk", program.address, str(wait), keys.encode("utf-8", "replace").hex())
        found = re.search(r"(?m)^(-|\d+) (\d+) ((?:[0-9a-f]{2})*)$", outcome.output)
        if outcome.exit or not found:
            del self._programs[number]
            raise ToolError(
                f"Program {number} is gone: the sandbox was restarted, or a limit ended it. Start it again."
            )
        program.status = found[1]
        program.display.feed(bytes.fromhex(found[3]), after_gap=found[2] != "0")

    def _program(self, number: int) -> _Program:
        if number not in self._programs:
            raise ToolError(f"Program {number} is not running. Open: {', '.join(map(str, self._programs)) or 'none'}.")
        return self._programs[number]

    def _keeper(self, wait: float, *arguments: str) -> Outcome:
        source = Path(__file__).with_name("keeper.py").read_text(encoding="utf-8")
        command = shlex.join(("python3", "-I", "-S", "-c", source, *arguments))
        return self.bench.workshop.shell.run(command, wait + 30, keep=1 << 18)
