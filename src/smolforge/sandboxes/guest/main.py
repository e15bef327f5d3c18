"""The guest's loop: answer requests on standard input, a socket, and end every process when that closes."""

import errno
import os
import select
import time

from . import files, harden, processes, wire
from .command import PIPE_READ, Command
from .signals import signal
from .watchdog import Watchdog

_CONTROL = 0
REPLIES = _CONTROL  # a launcher whose input is a pipe names another descriptor
_TICK = 0.05


class Guest:
    """A request is a ticket, a verb and arguments. Its answer is the ticket, an errno or 0, and results."""

    def __init__(self) -> None:
        harden.volunteer_for_oom_kill()
        self._also_on_disk: list[str] = []
        self._inbox = bytearray()
        self._command: Command | None = None
        self._sessions: set[int] = set()  # of earlier commands that left processes running
        self._unreported = ""  # a limit that was hit between commands
        self._next_sample = 0.0
        self._busy = False
        self._wakeup, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        self._poll = select.poll()
        self._poll.register(_CONTROL, select.POLLIN)
        self._poll.register(self._wakeup, select.POLLIN)

    def serve(self) -> None:
        try:
            while True:
                for fd, _ in self._poll.poll(_TICK * 1000 if self._busy else None):
                    self._receive(fd)
                self._supervise()
        except (EOFError, ConnectionError):
            pass
        finally:
            if os.getpid() != 1:  # the kernel does this for PID 1
                processes.end_all(self._sessions | ({self._command.pid} if self._command else set()))

    def _receive(self, fd: int) -> None:
        try:
            data = os.read(fd, PIPE_READ if fd != _CONTROL else 1 << 16)
        except BlockingIOError:
            return
        if fd == _CONTROL:
            if not data:
                raise EOFError
            self._inbox += data
            while request := wire.take(self._inbox):
                self._handle(request[0], request[1].decode(), request[2:])
        elif not data:
            self._poll.unregister(fd)
            os.close(fd)
            if self._command and self._command.pipe == fd:
                self._command.pipe = -1
        elif self._command and self._command.pipe == fd:
            self._command.collect(data)
        # Anything else is the output of a background process, which is read so that it neither blocks nor dies.

    def _handle(self, ticket: bytes, verb: str, arguments: list[bytes]) -> None:
        if self._command:  # smolforge has stopped waiting for it
            processes.end_command(self._command.pid, self._sessions)
            self._command = None
        try:
            if verb == "run":
                self._run(ticket, *arguments)
            elif verb != "cancel":
                _send(ticket, 0, *self._answer(verb, arguments))
        except ValueError as error:  # such as a null byte in a path
            _send(ticket, errno.EINVAL, str(error))
        except OSError as error:
            _send(ticket, error.errno or errno.EIO, error.strerror or str(error))

    def _answer(self, verb: str, arguments: list[bytes]) -> list[wire.Field]:
        match verb, arguments:
            case "listen", []:
                _hand_over_listener()
                return []
            case "start", _:
                self._start(*arguments)
                return [int(harden.protect())]
            case "clear", []:
                return [int(self._clear())]
            case "resolve", [path]:
                return [os.path.realpath(os.fsdecode(path))]
            case "read", [path, limit]:
                return [files.read(os.fsdecode(path), int(limit))]
            case "write", [path, data]:
                files.write(os.fsdecode(path), data, self._read_only)
                return []
        raise ValueError(f"unknown request {verb}")

    def _start(self, root: bytes, env: bytes, limits: bytes, on_disk: bytes, in_memory: bytes, locked: bytes) -> None:
        os.chdir(root)
        self._env = dict(pair.split("=", 1) for pair in wire.unpack(env))
        self._read_only = wire.unpack(locked)
        memory, count, disk, tasks = map(int, wire.unpack(limits))
        harden.set_limits(disk, tasks)
        folders = wire.unpack(on_disk) + self._also_on_disk
        self._watchdog = Watchdog(memory, count, disk, folders, wire.unpack(in_memory))

    def _run(self, ticket: bytes, text: bytes, timeout: bytes, keep: bytes) -> None:
        self._watchdog.begin()
        self._command = Command(ticket, self._env["SHELL"], os.fsdecode(text), self._env, float(timeout), int(keep))
        self._poll.register(self._command.pipe, select.POLLIN)
        if not self._busy:
            self._next_sample = time.monotonic() + _TICK

    def _clear(self) -> bool:
        """End what earlier commands left running, and say whether there was any."""
        self._reap()
        if was_busy := self._busy:
            processes.end_all(self._sessions)
            self._reap()
        return was_busy

    def _supervise(self) -> None:
        self._reap()
        command = self._command
        if self._busy and (began := time.monotonic()) >= self._next_sample:
            self._sample()
            spent = time.monotonic() - began
            self._next_sample = began + spent + min(max(_TICK * 0.8, spent * 4), 0.25)
        if command and command.status is not None:
            self._finish(command, command.status)
        elif command and not command.limit and (limit := command.overrun()):
            command.limit = limit
            processes.end_command(command.pid, self._sessions)

    def _sample(self) -> None:
        self._sessions = {session for session in self._sessions if processes.kill(-session, 0)}
        if limit := self._watchdog.breach():
            processes.end_all(self._sessions)
            if self._command:
                self._command.limit = self._command.limit or limit
            else:
                self._unreported = limit

    def _reap(self) -> None:
        self._busy = True
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if self._command and self._command.pid == ended[0]:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self._command.status = code if code >= 0 else 128 - code
        except ChildProcessError:
            self._busy = False
            self._sessions.clear()

    def _finish(self, command: Command, status: int) -> None:
        if command.pipe >= 0:
            self._receive(command.pipe)
        if self._busy:
            self._sessions.add(command.pid)
        if self._watchdog.disk_filled() or status == 128 + signal.SIGXFSZ:
            command.limit = command.limit or "disk"
        if command.limit == "disk":
            self._watchdog.settle()
        head, tail = bytes(command.head), bytes(command.tail)
        _send(command.ticket, 0, status, command.limit, self._unreported, command.size, head, tail)
        self._command, self._unreported = None, ""


def _send(*fields: wire.Field) -> None:
    rest = memoryview(wire.pack(*fields))
    while rest:
        rest = rest[os.write(REPLIES, rest) :]


def _hand_over_listener() -> None:
    """A socket stays in the network namespace that made it, so smolforge can serve this port from outside."""
    import _socket

    listener, control = _socket.socket(), _socket.socket(fileno=os.dup(_CONTROL))
    try:
        listener.bind(("127.0.0.1", 0))
        listener.listen(512)
        wire.attach(control, listener.fileno())
    finally:
        listener.close()
        control.close()
