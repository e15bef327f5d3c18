"""A user's Python file of tools. It runs in a process of its own, so it can neither hang nor end the run."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from smolforge.seams import MalformedCallError, ToolError, ToolSpec
from smolforge.text import decode
from smolforge.tools.own.source import PROJECT_VARIABLE, START_SECONDS, Shell, Stderr, tethered

MAX_FILE_BYTES = 2**20

_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from smolforge.tools.own.worker import Worker; Worker().serve()"


class PythonFile:
    prefix = ""
    timeout: float | None = None

    def __init__(self, path: Path, project: Path) -> None:
        self.target, self._project = str(path), project
        self._text: str | None = None  # read once, so that a restart runs the code that was offered
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        try:
            self._text = self._text or self._read()
            self._stderr = Stderr()
            with self._stderr.file:
                self._process = subprocess.Popen(
                    tethered([sys.executable, "-P", "-c", _BOOT, *map(os.path.abspath, filter(None, sys.path))]),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._stderr.file,
                    cwd="/",
                    env={**os.environ, PROJECT_VARIABLE: str(self._project)},
                    start_new_session=True,
                )
        except OSError as error:
            raise ToolError(f"{error.strerror}.") from None
        self._began, self._lines = time.monotonic(), queue.SimpleQueue[bytes]()
        threading.Thread(target=_forward, args=(self._process.stdout, self._lines), daemon=True).start()
        self._send([self.target, self._text, str(self._project)])

    def tools(self) -> list[ToolSpec]:
        kind, value = self._receive(self._began, START_SECONDS)
        if kind != "result":
            self.close()
            raise ToolError(value)
        return [ToolSpec(**spec) for spec in value]

    def call(self, name: str, arguments: str, timeout: float, sh: Shell) -> str:
        began = time.monotonic()
        try:
            if self._process is None:
                self.start()
                if (loaded := self._receive(began, timeout))[0] != "result":
                    raise ToolError(loaded[1])
            self._send([name, arguments])
            while (answer := self._receive(began, timeout))[0] == "sh":
                self._send(sh(answer[1]))
        except BaseException:  # it is in the middle of the exchange
            self.close()
            raise
        kind, text = answer
        if kind != "result":
            raise (MalformedCallError if kind == "malformed" else ToolError)(text)
        return str(text)

    def close(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            with suppress(OSError):
                process.stdin.close()
            try:
                process.wait(3)
            except subprocess.TimeoutExpired:  # a fork of this process holds the pipe
                os.killpg(process.pid, 9)
                process.wait()

    def _read(self) -> str:
        if os.path.exists(self.target) and not os.path.isfile(self.target):
            raise ToolError("It is not a file.")
        with open(self.target, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ToolError(f"It is over {MAX_FILE_BYTES >> 20} MB. Move the bulk into a module that it imports.")
        return decode(data)

    def _send(self, value: object) -> None:
        assert self._process and self._process.stdin
        with suppress(BrokenPipeError):  # the missing answer tells of that
            self._process.stdin.write(json.dumps(value).encode() + b"\n")
            self._process.stdin.flush()

    def _receive(self, began: float, timeout: float) -> tuple[str, Any]:
        try:
            left = began + timeout - time.monotonic()
            if line := self._lines.get(timeout=max(left, 0)):
                kind, value = json.loads(line)
                if kind != "sh" or left > 0:
                    return kind, value
                raise queue.Empty
            problem = "Its process ended."
        except queue.Empty:
            problem = f"It gave no answer in {timeout:.3g} seconds, and was stopped."
        except ValueError:
            problem = "Its process ended in the middle of an answer."
        self.close()
        raise ToolError(problem + self._stderr.last_words())


def _forward(pipe: IO[bytes], lines: "queue.SimpleQueue[bytes]") -> None:
    with pipe:
        for line in pipe:
            lines.put(line)
    lines.put(b"")
