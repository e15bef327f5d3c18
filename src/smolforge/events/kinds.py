"""What happens in a run."""

from typing import Literal

from smolforge.events.orders import Settings, Stage
from smolforge.events.records import (
    Attempts,
    Call,
    CheckRun,
    Judgement,
    Memory,
    Mode,
    Plan,
    PlanStep,
    Record,
    Reply,
    SandboxReport,
    Stack,
    Stopped,
    Usage,
)


class Event(Record, frozen=True, tag=True, tag_field="type"):
    """Something that happened in a run."""


class TextStreamed(Event, frozen=True):
    """A piece of a reply, for live display. It is not stored: the whole reply follows."""

    text: str


class Progress(Event, frozen=True):
    """What is going on just now, for live display. It is not stored."""

    text: str
    done: int | None = None  # bytes
    total: int | None = None


class Notice(Event, frozen=True):
    """Something that the user should know."""

    text: str


class Retried(Event, frozen=True):
    """A request to the model failed, and is made again."""

    text: str
    wait: float = 0.0
    timed_out: bool = False


class RunStarted(Event, frozen=True):
    run: str
    request: str
    dir: str
    settings: Settings
    base: str  # snapshot ids, here and below
    new_project: bool = False
    left_out: tuple[str, ...] = ()
    mode: Mode = "task"


class ChecksChosen(Event, frozen=True):
    """What decides success. It is fixed before any code is written."""

    commands: tuple[str, ...]
    stack: Stack | None
    chosen_by: Literal["user", "project", "model"]


class BaselineChecked(Event, frozen=True):
    checks: tuple[CheckRun, ...]
    backend: str = ""  # where they ran, if that is known
    image: str = ""  # with all of its layers


class ModelOpened(Event, frozen=True):
    name: str


class Equipped(Event, frozen=True):
    """The tools that the model has from here on."""

    tools: tuple[str, ...]
    more: tuple[str, ...] = ()


class Briefed(Event, frozen=True):
    """What the model is given beside the user's words in this round. No part repeats what it still has in view."""

    instructions: str = ""  # from AGENTS.md
    memories: tuple[Memory, ...] = ()
    outline: str = ""
    attached: str = ""  # the files that the user named with @


class StageStarted(Event, frozen=True):
    stage: Stage


class Replied(Event, frozen=True):
    reply: Reply


class Sampled(Event, frozen=True):
    """Several replies to one question. They are no part of any conversation."""

    replies: tuple[Reply, ...]


class Billed(Event, frozen=True):
    """What a request cost whose reply, if it had one, is in no conversation."""

    usage: Usage


class Compacted(Event, frozen=True):
    """The window was full, so the conversation starts anew from this text."""

    text: str
    usage: Usage = Usage()  # of asking for a summary


class WindowLearned(Event, frozen=True):
    """The model refused a prompt as too long, so its window is taken to be this many tokens."""

    window: int


class ToolStarted(Event, frozen=True):
    call: Call


class ToolFinished(Event, frozen=True):
    call: Call
    output: str
    ok: bool
    malformed: bool = False  # it named no tool, or its arguments did not fit


class TimedOut(Event, frozen=True):
    """One of the model's commands was stopped at the limit on time."""

    command: str


class ImageChosen(Event, frozen=True):
    name: str
    image: str  # what the name stood for


class SetUp(Event, frozen=True):
    """The model added a layer to the image: system packages, or else what a command leaves."""

    packages: tuple[str, ...] = ()
    command: str = ""


class Told(Event, frozen=True):
    """The loop's own word to the model, or the user's in the middle of the work."""

    text: str
    by_user: bool = False


class Snapshot(Event, frozen=True):
    tree: str


class StageEnded(Event, frozen=True):
    pass


class GaveUp(Event, frozen=True):
    reason: str


class CriterionSet(Event, frozen=True):
    text: str
    tests: tuple[str, ...]


class TestsLocked(Event, frozen=True):
    """From here on the verifier treats these tests as it does the user's own."""

    __test__ = False

    reference: str  # the base plus the locked tests and their set-up
    paths: tuple[str, ...]
    blind: bool  # no implementation existed when they were written


class Disputed(Event, frozen=True):
    path: str
    test: str
    reason: str


class Verified(Event, frozen=True):
    tree: str
    judgement: Judgement


class AttemptEnded(Event, frozen=True):
    """One of several independent attempts at the whole request."""

    number: int
    tree: str
    judgement: Judgement
    stopped: Stopped
    reason: str = ""
    usage: Usage = Usage()  # what it spent that no other event of this run records


class Chosen(Event, frozen=True):
    """The work that was kept, out of several attempts."""

    tree: str
    attempts: Attempts


class Continued(Event, frozen=True):
    """The user took the run up again, with a new allowance of every budget."""

    settings: Settings
    feedback: str = ""
    mode: Mode | None = None  # None: as before
    afresh: bool = False  # no work was pending, so the feedback is a new request
    aside: bool = False  # the feedback is a question or a remark, and adds nothing to the request


class RunEnded(Event, frozen=True):
    stopped: Stopped
    reason: str
    tree: str
    judgement: Judgement
    sandbox: SandboxReport
    seconds: float
    environment: str = ""


class SelectionVerified(Event, frozen=True):
    """The verdict on a part of the change, which the user chose. It has no bearing on the run's own."""

    tree: str
    judgement: Judgement


class Applied(Event, frozen=True):
    tree: str
    commit: str | None = None
    is_partial: bool = False  # some files of the change are still pending


class Undone(Event, frozen=True):
    pass


class Discarded(Event, frozen=True):
    pass


class Asked(Event, frozen=True):
    question: str
    options: tuple[str, ...] = ()


class Answered(Event, frozen=True):
    text: str  # empty: the choice was left to the model
    seconds: float = 0.0  # the wait, which is not charged to the run


class Remembered(Event, frozen=True):
    memory: Memory


class Forgotten(Event, frozen=True):
    memory: Memory


class Reached(Event, frozen=True):
    """A tool acted outside the sandbox."""

    tool: str
    target: str  # a host, an MCP server or the file of a user's tool
    refused: bool = False


class Checkpointed(Event, frozen=True):
    tree: str
    message: str


class Rewound(Event, frozen=True):
    """The user took the work back to an earlier state."""

    tree: str
    undoes: int | None = None  # the index of the RunEnded whose turn was taken back
    checkpoint: int | None = None  # its number, if the user named one; 0 is the start


class Rebased(Event, frozen=True):
    """The user's folder has changed, and the work now starts from its new state."""

    base: str
    new_project: bool = False
    edited: tuple[str, ...] = ()  # what differs in the copy now
    conflicts: tuple[str, ...] = ()  # where the user's lines replaced the model's


class PlanChanged(Event, frozen=True):
    plan: Plan


class PlanAsked(Event, frozen=True):
    """The user wants to see a plan before any work."""


class PlanProposed(Event, frozen=True):
    plan: Plan


class PlanAdopted(Event, frozen=True):
    """The user had this plan carried out."""

    name: str


class PlanClosed(Event, frozen=True):
    """The plan is finished, or set aside."""


class StepStarted(Event, frozen=True):
    step: PlanStep
    brief: str  # for the model


class StepEnded(Event, frozen=True):
    step: PlanStep
    check: CheckRun | None = None
