"""What a file of tools and an MCP server have in common: a program on the host that offers tools."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from smolforge.seams import ToolSpec

START_SECONDS = 30.0
MAX_RESULT = 16_000  # characters, as for a command
PROJECT_VARIABLE = "SMOLFORGE_PROJECT"
_TAIL_BYTES = 1500

Shell = Callable[[str], str]


class Source(Protocol):
    """It fails with ToolError only. After a failure, the next call starts it again."""

    target: str  # what the user knows it by
    prefix: str  # of its tools' names
    timeout: float | None  # for a call

    def start(self) -> None:
        """Set it going, without waiting."""

    def tools(self) -> list[ToolSpec]:
        """Wait until it has started."""

    def call(self, name: str, arguments: str, timeout: float, sh: Shell) -> str: ...

    def close(self) -> None: ...


def tethered(command: Sequence[str]) -> list[str]:
    """The command, made to end when its input closes. It must be started in a new session."""
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("tether.py")), *command]


class Stderr:
    """Keeps the end of what a program writes to `file`, to explain its failure with."""

    def __init__(self) -> None:
        ours, theirs = os.pipe()
        self.file, self._tail = os.fdopen(theirs, "w"), b""
        self._reader = threading.Thread(target=self._read, args=(ours,), daemon=True)
        self._reader.start()

    def last_words(self) -> str:
        """For a program that has ended."""
        self.file.close()
        self._reader.join(1)
        return "".join(f"\n{line}" for line in self._tail.decode(errors="replace").splitlines() if line.strip())

    def _read(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as pipe:
            while data := pipe.read(1 << 16):
                self._tail = (self._tail + data)[-_TAIL_BYTES:]
