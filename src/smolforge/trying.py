"""Running the user's own command on a run's work."""

import threading

from smolforge import runs, sidelines
from smolforge.events import Record
from smolforge.review import ending
from smolforge.seams import UsageError

MAX_COMMAND = 20_000  # characters
MAX_SECONDS = 600
MAX_OUTPUT = 200_000  # bytes
MAX_AT_ONCE = 4

_slots = threading.Semaphore(MAX_AT_ONCE)


class Tried(Record, frozen=True):
    command: str
    exit: int
    output: str
    seconds: float
    limit: str | None  # the sandbox limit that ended it
    tree: str


def command(run: str, command: str, *, timeout: float = 60) -> Tried:
    """Each command gets a new sandbox and a new copy of the work, and both are thrown away."""
    command = clean_command(command)
    if not 0 < timeout <= MAX_SECONDS:
        raise UsageError(f"A command may take up to {MAX_SECONDS} seconds, not {timeout}. Give a time in that range.")
    if not _slots.acquire(blocking=False):
        raise UsageError(f"{MAX_AT_ONCE} commands are being tried already. Wait for one to end.")
    try:
        with runs.opened(run, runs.ignore, hold=False) as opened:
            tree = ending(opened.log.events).tree
            with sidelines.sandbox(opened, tree, narrowed=True) as (sandbox, notices):
                outcome = sandbox.run(command, timeout, keep=MAX_OUTPUT)
    finally:
        _slots.release()
    return Tried(command, outcome.exit, notices + outcome.output, round(outcome.seconds, 3), outcome.limit, tree)


def clean_command(text: str) -> str:
    if len(text) > MAX_COMMAND:
        raise UsageError(f"The command has {len(text):,} characters, and the limit is {MAX_COMMAND:,}. Shorten it.")
    if "\0" in text:
        raise UsageError("The command holds a NUL character. Take it out.")
    if not text.strip():
        raise UsageError("The command is empty. Say what to run.")
    return text.replace("\r\n", "\n").strip().encode("utf-8", "replace").decode()
