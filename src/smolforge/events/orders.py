"""What a run is told to do: its settings, and its stages."""

from typing import Annotated, Literal

import msgspec

from smolforge.events.records import Record, Stack

Count = Annotated[int, msgspec.Meta(ge=1, le=10**12)]
Amount = Annotated[float, msgspec.Meta(gt=0, le=10**7)]


class Settings(Record, frozen=True):
    """The options of a run. They hold no secret, since they are stored with it."""

    model: str | None = None
    base_url: str | None = None
    context_window: Count | None = None
    strategy: Literal["free", "guided", "plain"] | None = None
    attempts: Annotated[int, msgspec.Meta(ge=1, le=1000)] | None = None
    tool_calls: Literal["native", "text"] | None = None
    check: tuple[str, ...] = ()
    no_check: bool = False
    stack: str | None = None
    stacks: tuple[Stack, ...] = ()
    tests_first: bool | None = None
    allow_test_changes: tuple[str, ...] = ()
    ignore_failing: bool = False
    max_mutants: Count = 16
    sandbox: Literal["auto", "bwrap", "landlock", "seatbelt", "container", "e2b", "modal", "none"] = "auto"
    allow_host: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    max_project_mb: Count = 2048
    max_turns: Count = 200
    max_tool_calls: Count = 500
    max_tokens: Count = 5_000_000
    max_cost: Amount = 10.0
    max_seconds: Amount = 3600.0
    command_timeout: Amount = 300.0
    memory_mb: Count = 4096
    disk_mb: Count = 4096
    max_processes: Count = 512
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    no_shell: bool = False
    minimal: bool = False
    outline_tokens: Annotated[int, msgspec.Meta(ge=0, le=100_000)] = 1000
    writer_model: str | None = None
    writer_base_url: str | None = None
    web_search: str | None = None
    tool: tuple[str, ...] = ()
    image: str | None = None
    setup: tuple[str, ...] = ()
    on_trust: tuple[str, ...] = ()  # not an option: the settings above that hold only while the project is trusted


class Slot(Record, frozen=True):
    """The one thing that a reply must hold, for models that cannot call tools. The codec makes a call of it."""

    shape: Literal["text", "file", "files", "function", "addition"]
    path: str = ""
    old: str = ""  # the function that is replaced, the file that is added to, or all that a whole file is written from
    line: int | None = None  # where `old` starts
    prefill: str = ""  # how the text or the code is known to begin
    max_lines: int | None = None
    grammar: str = ""  # in GBNF, for what follows the prefill


class Stage(Record, frozen=True):
    name: str
    title: str  # for the user
    brief: str  # for the model
    system: str | None = None  # set: the stage starts a new conversation
    tools: tuple[str, ...] = ()
    slot: Slot | None = None  # set: the stage is one reply
    subject: str = ""  # the file or function that it is about
    start_from: str | None = None  # a snapshot to go back to first
    temperature: float | None = None
    max_output: int | None = None
    samples: int = 0  # set: the slot is filled this many times over, and the best is kept
    more: tuple[str, ...] = ()  # tools that can be called, but whose schemas are shown only when asked for
