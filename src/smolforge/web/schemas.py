"""What the API takes and gives. Clients rely on these: add fields with defaults, and rename none."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from smolforge.choices import SandboxChoice
from smolforge.comments import Comment
from smolforge.events import Memory, Plan, Record, Settings
from smolforge.history import Match
from smolforge.previews import Offer, Preview
from smolforge.result import Review
from smolforge.selections import Selection
from smolforge.worker import Logged, State, Status

LIMITS = (
    *("max_turns", "max_tool_calls", "max_tokens", "max_cost", "max_seconds", "command_timeout"),
    *("memory_mb", "disk_mb", "max_processes", "max_mutants", "attempts"),
)
# A setting that is not named here, such as an endpoint, a host or a tool, is for whoever starts the server.
OPTIONS = (
    *("model", "context_window", "strategy", "tool_calls", "tests_first", "outline_tokens", "sandbox"),
    *("check", "no_check", "stack", "allow_test_changes", "ignore_failing", "read", "write", "no_shell", "minimal"),
    *LIMITS,
)

Folder = Annotated[str, Meta(max_length=4096, description="A project or a folder in one. Default: the first project.")]
EventId = Annotated[int, Meta(ge=0, le=2**53)]
Code = Literal[
    "invalid",
    "unauthorized",
    "forbidden",
    "not_found",
    "state",
    "conflict",
    "key_reused",
    "too_large",
    "busy",
    "unavailable",
    "internal",
]


class Input(Record, frozen=True, forbid_unknown_fields=True):
    """A misspelt key is refused, since ignoring it would do something else than was asked."""


class Problem(Record, frozen=True):
    message: str
    code: Code
    paths: tuple[str, ...] = ()  # the files in conflict


Options: Any = msgspec.defstruct(
    "Options",
    [(field.name, field.type | None, None) for field in msgspec.structs.fields(Settings) if field.name in OPTIONS],
    bases=(Input,),
    namespace={"__doc__": "The options of `smolforge run` that a caller may set. Null leaves the server's."},
    module=__name__,
    frozen=True,
)
Run: Any = msgspec.defstruct(
    "Run",
    [
        (field.name, field.type | msgspec.UnsetType, msgspec.UNSET)
        for field in msgspec.structs.fields(Review)
        if field.name not in Status.__struct_fields__
    ],
    bases=(Status,),
    namespace={"__doc__": "A run's status and, once its work has stopped, the fields of its result."},
    module=__name__,
    frozen=True,
)


# The server


class Token(Input, frozen=True):
    token: str


class Session(Record, frozen=True):
    signed_in: bool


class Server(Record, frozen=True):
    version: str
    projects: tuple[str, ...]
    defaults: Options
    ceilings: dict[str, float]
    locked: tuple[str, ...]
    models: tuple[str, ...]
    sandboxes: tuple[SandboxChoice, ...]


class InFolder(Record, frozen=True):
    dir: Folder = ""


class Folders(Record, frozen=True):
    dir: str
    folders: tuple[str, ...]


# Runs


class NewRun(Input, frozen=True):
    request: str = ""
    dir: Folder = ""
    new_folder: Annotated[str, Meta(description="The name of a folder to make in `dir`, for a new project.")] = ""
    criteria: tuple[str, ...] = ()
    options: Options = Options()
    apply: Annotated[bool, Meta(description="Apply the change if the verdict is `passed`.")] | None = None
    plan: str | None = None
    plan_first: bool | None = None


class Listing(Record, frozen=True):
    dir: Annotated[str, Meta(max_length=4096, description="Default: every project.")] = ""
    state: State | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0


class Runs(Record, frozen=True):
    runs: tuple[Status, ...]
    more: bool


class Search(Record, frozen=True):
    q: Annotated[str, Meta(min_length=1, max_length=1000)]
    dir: Annotated[str, Meta(max_length=4096, description="Default: every project.")] = ""
    limit: Annotated[int, Meta(ge=1, le=200)] = 20


class Hit(Record, frozen=True):
    status: Status
    matches: tuple[Match, ...]


class Hits(Record, frozen=True):
    hits: tuple[Hit, ...]


class Detail(Record, frozen=True):
    diff: Annotated[bool, Meta(description="False leaves `diff` empty.")] = True


class LogPart(Record, frozen=True):
    after: EventId = 0
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 5000


class Log(Record, frozen=True):
    events: tuple[Logged, ...]
    more: bool
    text: str  # of the reply that is being streamed


class Following(Record, frozen=True):
    after: EventId = 0
    follow: Annotated[bool, Meta(description="Stay open after the work has stopped.")] = False


class Text(Input, frozen=True):
    text: str


class Resumption(Input, frozen=True):
    options: Options = Options()


class Revision(Input, frozen=True):
    text: str = ""
    comments: tuple[Comment, ...] = ()
    options: Options = Options()


# Review and decisions


class OneFile(Record, frozen=True):
    path: Annotated[str, Meta(description="This file alone, even if it is too large for the whole diff.")] = ""
    highlight: Annotated[bool, Meta(description="False gives plain lines, which come much sooner.")] = True


class Application(Input, frozen=True):
    files: Annotated[tuple[str, ...], Meta(min_length=1, description="Default: all.")] | None = None
    commit: bool = False
    force: Annotated[bool, Meta(description="Apply `files` even if they do not pass on their own.")] = False
    tree: Annotated[str, Meta(description="The `tree` of the diff that was reviewed.")] | None = None


class Written(Record, frozen=True):
    applied: bool
    changed: tuple[str, ...]
    selection: Selection | None
    status: Status


class TakenOut(Record, frozen=True):
    changed: tuple[str, ...]
    status: Status


class Trial(Input, frozen=True):
    command: str
    timeout: Annotated[float, Meta(gt=0, le=600)] = 60


class PreviewStart(Input, frozen=True):
    command: Annotated[str, Meta(description="It listens on `$PORT`. Default: detected.")] | None = None


class Previewing(Record, frozen=True):
    offer: Offer
    preview: Preview | None
    output: str


# Plans and memory


class Plans(Record, frozen=True):
    plans: tuple[Plan, ...]


class PlanEdit(Input, frozen=True):
    """`plan` is an edit of `base`, and is merged with whatever else has changed since."""

    base: Plan
    plan: Plan


class Recall(InFolder, frozen=True):
    q: Annotated[str, Meta(max_length=1000)] = ""


class Memories(Record, frozen=True):
    memories: tuple[Memory, ...]
