"""The Sandbox protocol on a rented machine: changes go there before each request, and come back after it."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from smolforge.events import SandboxReport
from smolforge.sandboxes.hosted.service import Address, GoneError
from smolforge.sandboxes.hosted.visit import Visit
from smolforge.sandboxes.paths import inside
from smolforge.sandboxes.session import Session
from smolforge.seams import Outcome, SandboxError

T = TypeVar("T")

REPLACED_AFTER = 60.0  # seconds of rest. Sooner, a caller may be counting on what it has just put in /tmp.
_REPLACED = "[The sandbox had expired, so this is a new one, without the old one's processes and temporary files.]\n"
_LEFT = "Too large or too deep to bring back from the sandbox"


class HostedSandbox:
    def __init__(self, arrive: Callable[[], Visit]) -> None:
        self._arrive = arrive
        self._visit = arrive()
        self._turn = threading.Lock()
        self._closed = False
        self._news = ""  # for the next command's output

    @property
    def temporary(self) -> Path:
        return Path("/tmp")

    @property
    def root(self) -> Path:
        return self._visit.session.root

    def run(self, command: str, timeout: float, *, keep: int = 16_000) -> Outcome:
        outcome = self._do(lambda session: session.run(command, timeout, keep=keep), changes=True)
        news, self._news = self._news, ""
        if _LEFT in news and not outcome.limit:  # an install whose result is not all here must not count as done
            outcome = replace(outcome, limit="disk")
        return replace(outcome, output=news + outcome.output)

    def resolve(self, path: str) -> Path:
        return self._do(lambda session: session.resolve(path))

    def read(self, path: str, limit: int) -> bytes:
        return self._do(lambda session: session.read(path, limit))

    def write(self, path: str, data: bytes) -> None:
        is_temporary = inside(os.path.normpath(path), "/tmp") and not inside(path, self.root)
        self._do(lambda session: session.write(path, data), changes=not is_temporary)

    def address(self, port: int) -> Address:
        """Where a server that listens on that port can be previewed."""
        if not 0 < port < 65536:
            raise SandboxError(f"{port} is not a port. Give a number from 1 to 65535.")
        return self._do(lambda session: self._visit.machine.address(port))

    def report(self) -> SandboxReport:
        return self._visit.session.report()

    def close(self) -> None:
        self._closed = True
        self._visit.close()

    def _do(self, act: Callable[[Session], T], *, changes: bool = False) -> T:
        """In a thread of its own, since Ctrl-C in the middle of a transfer would leave the two ends at odds."""
        done: Future[T] = Future()
        interrupted = threading.Event()

        def work() -> None:
            try:
                with self._turn:
                    self._visit.link.set_cancelled(interrupted.is_set())
                    done.set_result(self._in_step(act, changes, interrupted))
            except BaseException as error:
                done.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        try:
            done.exception()
        except BaseException:
            interrupted.set()
            self._visit.link.set_cancelled(True)
            try:
                done.exception()  # what the command has changed so far is still brought back
            except BaseException:
                self.close()
                raise
            raise
        return done.result()

    def _in_step(self, act: Callable[[Session], T], changes: bool, interrupted: threading.Event) -> T:
        if self._visit.lease.idle > REPLACED_AFTER:
            self._replace_if_gone()
            self._visit.link.set_cancelled(interrupted.is_set())
        visit = self._visit
        with visit.lease.in_use():
            visit.mirror.push()
            try:
                return act(visit.session)
            finally:
                if changes and (left := visit.mirror.pull()):
                    self._news += f"[{_LEFT}: {', '.join(left)}]\n"

    def _replace_if_gone(self) -> None:
        try:
            self._visit.session.resolve(".")
        except GoneError:
            self._visit.close()
            if self._closed:
                raise
            self._visit = self._arrive()
            self._news = _REPLACED
            if self._closed:
                self._visit.close()
