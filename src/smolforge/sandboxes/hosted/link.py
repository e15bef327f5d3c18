"""Starting the relay on a machine, and asking it and the guest things through its input and output."""

import base64
import json
import shlex
import threading
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from smolforge.sandboxes.channel import PATIENCE
from smolforge.sandboxes.guest import wire
from smolforge.sandboxes.hosted.remote import lines
from smolforge.sandboxes.hosted.service import GoneError, Machine
from smolforge.seams import SandboxError

PROGRAM = "/run/smolforge/program"
_SOURCES = Path(__file__).parents[3]
_BOOT = """
import base64, json, os, sys, zlib
if sys.version_info < (3, 10):
    sys.exit("its python3 is older than 3.10")
size, folder, data = int(sys.argv[1]), sys.argv[2], b""
while len(data) < size:
    data += os.read(0, size - len(data)) or sys.exit(1)
os.umask(0o022)
for name, text in json.loads(zlib.decompress(base64.b64decode(data))).items():
    os.makedirs(os.path.dirname(folder + "/" + name), exist_ok=True)
    with open(folder + "/" + name, "w") as file:
        file.write(text)
sys.path.append(folder)
from smolforge.sandboxes.hosted.remote.relay import Relay
Relay().serve()
os._exit(0)
"""


class CancelledError(Exception):
    """The wait for a command was given up."""


class Link:
    """One request at a time. Only the answer that is waited for is kept."""

    def __init__(self, machine: Machine, title: str) -> None:
        self._machine, self._title = machine, title
        self._changed = threading.Condition()
        self._ticket = 0
        self._answer: list[bytes] | None = None
        self._failure: SandboxError | None = None
        self._cancelled = False
        program = _program()
        python = ["python3", "-I", "-S", "-X", "utf8", "-c", _BOOT, str(len(program)), PROGRAM]
        output = machine.start(f"exec {shlex.join(python)} 2>&1")
        self._reader = threading.Thread(target=self._read, args=(output,), daemon=True)
        self._reader.start()
        self._unsent = program  # goes with the first request

    def ask(self, verb: str, *arguments: wire.Field, patience: float = PATIENCE) -> list[bytes]:
        """The results, or the OSError that was met there."""
        with self._changed:
            if self._failure:
                raise self._failure
            if verb == "run" and self._cancelled:
                raise CancelledError
            self._ticket, self._answer = self._ticket + 1, None
        self._send(lines.encode(self._ticket, verb, *arguments))
        with self._changed:
            has_news = self._changed.wait_for(
                lambda: self._answer or self._failure or (verb == "run" and self._cancelled), min(patience, 1e8)
            )
            answer, self._answer = self._answer, None
        if not answer:
            if has_news and not self._failure:
                self.ask("resolve", ".")  # any request makes the guest end the command, and this one is answered
                raise CancelledError
            raise self.fail("it does not answer")
        if answer[0] != b"0":
            number = int(answer[0]) if answer[0].isdigit() and len(answer[0]) < 5 else 0
            raise OSError(number, answer[-1][:1000].decode(errors="replace"))
        return answer[1:]

    def set_cancelled(self, cancelled: bool) -> None:
        """While this is set, a command is ended or not begun."""
        with self._changed:
            self._cancelled = cancelled
            self._changed.notify_all()

    def finish(self) -> None:
        """End every process, and leave the machine running."""
        self._send(lines.encode(0, "exit"))
        self._reader.join(PATIENCE)

    def fail(self, why: str | SandboxError) -> SandboxError:
        """Refuse all further requests. The first reason stands."""
        with self._changed:
            self._failure = self._failure or (GoneError(self._title, why) if isinstance(why, str) else why)
            self._changed.notify_all()
            return self._failure

    def close(self) -> str:
        self.fail(SandboxError("The sandbox is closed. Open a new one."))
        return ""

    def _send(self, encoded: Iterable[bytes]) -> None:
        try:
            for line in encoded:
                data, self._unsent = self._unsent + line, b""
                self._machine.send(data)
        except SandboxError as error:
            self._reader.join(2)  # if the relay has ended, its last words are the better reason
            raise self.fail(error) from error

    def _read(self, output: Iterator[bytes]) -> None:
        decoder = lines.Decoder()
        try:
            for data in output:
                for message in decoder.feed(data):
                    with self._changed:
                        if len(message) > 1 and message[0] == b"%d" % self._ticket:
                            self._answer = message[1:]
                            self._changed.notify_all()
        except ValueError as error:
            self.fail(f"it broke the protocol, as {error}")
        except SandboxError as error:
            self.fail(error)
        finally:
            said = decoder.complaint.decode(errors="replace").strip()
            if said and self._ticket <= 1:
                self.fail(SandboxError(f"The image cannot run a sandbox: {said}. It needs python3, 3.10 or later."))
            self.fail(said or "its processes were ended")


@cache
def _program() -> bytes:
    folders = (_SOURCES / "smolforge/sandboxes" / name for name in ("guest", "hosted/remote"))
    files = (file for folder in folders for file in folder.glob("*.py"))
    texts = {str(file.relative_to(_SOURCES)): file.read_text(encoding="utf-8") for file in files}
    return base64.b64encode(zlib.compress(json.dumps(texts).encode()))
