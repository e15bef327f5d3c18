"""The protocols between the core and the outside world, and the errors that cross them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct, field

from smolforge.events import Asked, Event, Reply, SandboxReport, Slot, Stopped

Emit = Callable[[Event], None]
Ask = Callable[[Asked], str]  # the user's answer; empty if the choice is left to the model
Inbox = Callable[[], Sequence[str]]  # what the user has written since it was last called


class SmolforgeError(Exception):
    """A failure that is not a bug. The message names the cause and the next step."""


class UsageError(SmolforgeError):
    """Bad options, configuration or project folder."""


class SandboxError(SmolforgeError):
    """No usable sandbox, or one that died."""


class ProviderError(SmolforgeError):
    """The model cannot be reached or will not answer."""


REWORD = "Reword the request"  # in the message of a ProviderError if the model was reached but gave nothing usable


class ContextOverflowError(ProviderError):
    """The conversation no longer fits the model's window."""


class ConflictError(SmolforgeError):
    """A change cannot be applied or undone without destroying other work. Nothing was written."""

    def __init__(self, message: str, paths: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.paths = tuple(paths)


class ToolError(SmolforgeError):
    """A call was refused or failed. The message is the result that the model gets."""


class MalformedCallError(ToolError):
    """A call named no tool, or its arguments did not fit."""


class StoreError(SmolforgeError):
    """The event log cannot be read or written."""


class DamagedStoreError(StoreError):
    """The file of the event log is not sound."""


class DamagedRunError(StoreError):
    """An event of one run cannot be read. The other runs can."""


class Stop(Exception):
    """Ends the model's work on a run. What it has done so far is still verified."""

    def __init__(self, stopped: Stopped, reason: str = "") -> None:
        super().__init__(reason)
        self.stopped = stopped
        self.reason = reason


class Log(Protocol):
    @property
    def events(self) -> Sequence[Event]: ...

    def emit(self, event: Event) -> None:
        """Store the event, unless it is only for display, and then show it."""


# Models


class UserMessage(Struct, frozen=True):
    text: str


class ToolMessage(Struct, frozen=True):
    call_id: str
    text: str


Message = UserMessage | Reply | ToolMessage


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: Mapping[str, Any]  # JSON Schema


@dataclass(frozen=True)
class Prompt:
    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    max_output: int | None = None
    deadline: float | None = None  # on time.monotonic(); past it, the request ends with TimeoutError
    prefill: str = ""  # how the reply begins, where the model allows that; Reply.text then starts with it
    until: Callable[[str], bool] | None = None  # given the text so far after each line: True ends the reply there
    temperature: float | None = None  # a wish, honoured only by models known to accept it
    grammar: str = ""  # a wish: GBNF rules whose `rest` is what may follow the prefill
    stop: tuple[str, ...] = ()  # a wish: where one reply of a batch ends, as `until` cannot end just one
    slot: Slot | None = None  # read by the text codec alone


class Model(Protocol):
    @property
    def name(self) -> str:
        """KIND:NAME of the model that really answers."""

    @property
    def window(self) -> int | None:
        """The context window in tokens, if known."""

    def complete(self, prompt: Prompt, emit: Emit) -> Reply:
        """One whole reply, after any retries. Raises ProviderError."""

    def close(self) -> None: ...


# Sandboxes


class Mount(Struct, frozen=True):
    source: Path
    target: Path
    mode: Literal["read", "write", "scratch"] = "read"  # scratch: writes succeed where possible, and are thrown away


class Limits(Struct, frozen=True):
    memory_mb: int = 4096
    processes: int = 512
    disk_mb: int = 4096


class SandboxSpec(Struct, frozen=True):
    copy: Path  # the host folder that commands work in
    root: Path  # where they see it
    mounts: tuple[Mount, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    path: tuple[str, ...] = ()  # goes in front of the toolchains on PATH
    limits: Limits = field(default_factory=Limits)
    hosts: tuple[str, ...] | None = None  # HOST or HOST:PORT to reach through the proxy; None: no network
    hide: tuple[Path, ...] = ()  # host paths that stay unseen, even within a toolchain or a mount
    image: str = ""  # from `Images`, for a backend that brings its own toolchains
    # Of an install: names of the only files that smolforge reads from the copy and the write mounts afterwards.
    results: tuple[str, ...] = ()
    home: Path | None = None  # SMOLFORGE_HOME, if mounts from its cache of environments may be kept in an image


class Outcome(Struct, frozen=True):
    exit: int
    output: str  # both streams in order; past the output limit, the head and the tail around a marker
    seconds: float = 0.0
    limit: Literal["time", "memory", "processes", "disk", "output"] | None = None  # what ended the command


class Sandbox(Protocol):
    """Paths are as commands see them, and relative ones start at the root. File methods raise OSError."""

    @property
    def root(self) -> Path:
        """Where commands really see the copy."""

    @property
    def temporary(self) -> Path:
        """Its own folder for temporary files. The path needs no quoting."""

    def run(self, command: str, timeout: float, *, keep: int = 16_000) -> Outcome:
        """Run a shell command from the root with no input, keeping at most `keep` bytes of its output."""

    def resolve(self, path: str) -> Path:
        """The absolute path with every link followed. It need not exist."""

    def read(self, path: str, limit: int) -> bytes:
        """A regular file's content; OSError with EFBIG if it has more than `limit` bytes."""

    def write(self, path: str, data: bytes) -> None:
        """Replace or create a regular file, keeping its mode and making its folders."""

    def report(self) -> SandboxReport: ...

    def close(self) -> None:
        """End every process in it."""


OpenSandbox = Callable[[SandboxSpec], Sandbox]


class LayerSpec(Struct, frozen=True):
    """A command to run as root on an image, with no project, no mounts and nothing of the host's environment."""

    image: str
    command: str
    hosts: tuple[str, ...]  # all that it may reach
    limits: Limits
    timeout: float


class BuiltLayer(Struct, frozen=True):
    image: str  # empty: the command failed, and nothing was kept
    outcome: Outcome | None = None  # None: it was cached
    hosts_reached: tuple[str, ...] = ()
    hosts_refused: tuple[str, ...] = ()


class Images(Protocol):
    """A backend's images. A reference always stands for the same content. Methods raise SandboxError."""

    def default(self, usual: str) -> str:
        """The name to use if the user gave none. `usual` is the registry image for the project's stack."""

    def resolve(self, name: str, earlier: str = "") -> str:
        """The reference for a name, fetched if need be. `earlier`, this run's last answer, wins if it exists."""

    def extend(self, spec: LayerSpec) -> BuiltLayer:
        """The image as the command leaves it, cached by the image and the command."""


# Projects


class Files(Protocol):
    """A project at one moment. Paths are relative, with forward slashes."""

    @property
    def paths(self) -> Sequence[str]:
        """Every file, sorted."""

    def read(self, path: str) -> bytes | None:
        """A regular file's content, or None if there is none at that path."""


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    def __call__(self, arguments: str) -> str:
        """Validate the JSON arguments and act. Raises ToolError."""
