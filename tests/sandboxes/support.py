"""What the sandbox tests share."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from smolforge.seams import Sandbox

Open = Callable[..., Sandbox]
PYTHON = os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def sh(sandbox: Sandbox, command: str) -> str:
    """The output of a command that has to succeed."""
    outcome = sandbox.run(command, 120)
    assert (outcome.exit, outcome.limit) == (0, None), outcome
    return outcome.output.strip()


def python(code: str) -> str:
    return f"{shlex.quote(PYTHON)} -c {shlex.quote(code)}"


def attempt(sandbox: Sandbox, *statements: str) -> list[str]:
    """The statements that Python ran inside without an OSError."""
    code = f"""
import os, signal, socket
socket.setdefaulttimeout(3)
for statement in {statements!r}:
    try:
        exec(statement)
        print(statement)
    except OSError:
        pass
"""
    return sh(sandbox, f"python3 -c {shlex.quote(code)}").splitlines()


def put(path: Path, text: str = "marker", mode: int = 0o644) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def script(path: Path, body: str) -> Path:
    return put(path, f"#!/bin/sh\n{body}\n", 0o755)


class Sleeper:
    """A command that can be told from every other on the host, and that ends by itself if a guard fails."""

    def __init__(self) -> None:
        self._seconds = f"90.{int.from_bytes(os.urandom(6))}"
        self.command = f"sleep {self._seconds}"

    def count(self) -> int:
        if sys.platform == "darwin":
            return subprocess.check_output(["ps", "-axo", "args="], text=True).splitlines().count(self.command)
        found = 0
        for file in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                found += (file / "cmdline").read_bytes() == f"sleep\0{self._seconds}\0".encode()
        return found


def eventually(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
