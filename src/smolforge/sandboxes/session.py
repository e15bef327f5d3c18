"""The Sandbox protocol on top of a running guest, whichever backend launched it."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from os import fsdecode
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from smolforge.events import SandboxReport
from smolforge.sandboxes.channel import PATIENCE, Channel, GuestDiedError
from smolforge.sandboxes.guest import wire
from smolforge.sandboxes.meanwhile import pass_the_time
from smolforge.seams import Outcome, SandboxSpec

if TYPE_CHECKING:
    from socket import socket

    from smolforge.sandboxes.proxy import Proxy

MB = 1 << 20
THREADS_PER_PROCESS = 8
_LIMITS: dict[bytes, Literal["time", "memory", "processes", "disk", "output"]] = {
    b"time": "time",
    b"memory": "memory",
    b"processes": "processes",
    b"disk": "disk",
    b"output": "output",
}
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Setup(Struct, frozen=True):
    """What a backend tells the guest. Paths are as commands see them."""

    root: Path
    env: Mapping[str, str]
    on_disk: Sequence[Path]  # writable places whose growth counts against the disk limit
    in_memory: Sequence[Path] = ()  # temporary file systems
    read_only: Sequence[Path] = ()  # where `write` must refuse although the kernel would not
    tasks: int = 0  # the kernel's cap on processes plus threads; 0 for none
    temporary: Path = Path("/tmp")
    listener: "socket | None" = None  # for the proxy, if its port had to be known before the launch


class Line(Protocol):
    """A way to the guest. Only a Channel can also carry the proxy."""

    def ask(self, verb: str, *arguments: wire.Field, patience: float = PATIENCE) -> list[bytes]: ...

    def close(self) -> str: ...


class Session:
    def __init__(self, channel: Line, spec: SandboxSpec, setup: Setup, report: SandboxReport) -> None:
        self.cleanup = ExitStack()  # what the backend wants undone once every process has ended
        self._channel = channel
        self._root = setup.root
        self._temporary = setup.temporary
        self._report = report
        self._proxy: Proxy | None = None
        self._was_cleared = False
        try:
            self._start(spec, setup)
        except BaseException:
            self.close()
            raise

    def _start(self, spec: SandboxSpec, setup: Setup) -> None:
        pass_the_time()
        env = dict(setup.env)
        if spec.hosts is not None and isinstance(self._channel, Channel):
            from smolforge.sandboxes.proxy import Proxy

            self._proxy = Proxy(setup.listener or self._channel.listen(), spec.hosts)
            self.cleanup.callback(self._proxy.close)
            env |= self._proxy.variables(self._channel.port)
        limits = spec.limits
        try:
            (protected,) = self._channel.ask(
                "start",
                str(setup.root),
                wire.pack(*(f"{name}={value}" for name, value in env.items())),
                wire.pack(limits.memory_mb * MB, limits.processes, limits.disk_mb * MB, setup.tasks),
                *(wire.pack(*map(str, paths)) for paths in (setup.on_disk, setup.in_memory, setup.read_only)),
            )
        except OSError as error:
            raise GuestDiedError(f"cannot work in {setup.root}: {error.strerror}") from error
        if not int(protected):
            gap = "supervisor: commands can trace it, since that takes Linux and a Python with ctypes to prevent"
            self._report = replace(self._report, not_enforced=(*self._report.not_enforced, gap))

    @property
    def root(self) -> Path:
        return self._root

    @property
    def temporary(self) -> Path:
        return self._temporary

    def run(self, command: str, timeout: float, *, keep: int = 16_000) -> Outcome:
        began = time.monotonic()
        try:
            status, limit, earlier, size, head, tail = self._channel.ask(
                "run", _encode(command), timeout, max(keep, 0), patience=max(timeout, 0) + PATIENCE
            )
        except OSError as error:
            return Outcome(126, f"The command could not be started: {error.strerror}.\n")
        output = _render(head, tail, int(size))
        if earlier:
            output = f"[Background processes were ended: they went over the {earlier.decode()} limit.]\n{output}"
        if self._was_cleared:
            self._was_cleared = False
            output = f"[Background processes were ended, to free their ports for the checks.]\n{output}"
        return Outcome(int(status), output, time.monotonic() - began, _LIMITS.get(limit))

    def end_leftovers(self) -> None:
        """End what commands left running. The next command's output says so."""
        self._was_cleared |= bool(int(self._channel.ask("clear")[0]))

    def resolve(self, path: str) -> Path:
        return Path(fsdecode(self._on_file("resolve", path)[0]))

    def read(self, path: str, limit: int) -> bytes:
        return self._on_file("read", path, limit)[0]

    def write(self, path: str, data: bytes) -> None:
        self._on_file("write", path, data)

    def chosen_over(self, others: Sequence[str]) -> None:
        self._report = replace(self._report, passed_over=tuple(others))

    def report(self) -> SandboxReport:
        if self._proxy is None:
            return self._report
        reached, refused = self._proxy.visits()
        return replace(self._report, hosts_reached=reached, hosts_refused=refused)

    def close(self) -> None:
        with self.cleanup:
            self._channel.close()

    def _on_file(self, verb: str, path: str, *arguments: wire.Field) -> list[bytes]:
        try:
            return self._channel.ask(verb, _encode(path), *arguments)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None


def _encode(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # half of a surrogate pair, which JSON from a model can hold
        return text.encode(errors="replace")


def _render(head: bytes, tail: bytes, size: int) -> str:
    missing = size - len(head) - len(tail)
    if not missing:
        return (head + tail).decode(errors="replace")
    # Either cut may fall inside a character.
    start = head.decode(errors="replace").removesuffix("\ufffd")
    end = (tail[:3].lstrip(_CONTINUATION_BYTES) + tail[3:]).decode(errors="replace")
    return f"{start}\n[… {missing:,} bytes left out …]\n{end}"
