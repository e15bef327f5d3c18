"""Stored runs: making one, finding one, and holding it against other processes."""

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from smolforge import config
from smolforge.events import (
    Applied,
    Continued,
    Discarded,
    Event,
    Record,
    RunEnded,
    RunStarted,
    Undone,
    Verdict,
    last,
    since,
    start_of,
)
from smolforge.seams import Emit, StoreError, UsageError
from smolforge.store import RunLog, Store
from smolforge.workspace import Workspace

Folder = str | os.PathLike[str]

_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"


class RunSummary(Record, frozen=True):
    run: str
    started: float  # seconds since the epoch
    dir: str
    request: str
    verdict: Verdict | None
    state: Literal["running", "interrupted", "ready", "applied", "discarded"]


@dataclass(frozen=True)
class OpenRun:
    log: RunLog
    workspace: Workspace
    store: Store


def folder(run: str) -> Path:
    return config.home() / "runs" / run


def new_id() -> str:
    """An id that no other run has. Its folder is made, which reserves it."""
    while True:
        run = "".join(_LETTERS[byte % len(_LETTERS)] for byte in os.urandom(6))
        try:
            folder(run).mkdir(mode=0o700, parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise StoreError(f"Cannot write to {config.home()}: {error.strerror}. Set SMOLFORGE_HOME.") from None
        return run


def find(name: str, project: Path | None) -> str:
    """The run that an id, a prefix or `last` means. Without a project, `last` prefers the current folder's."""
    with closing(Store(config.home())) as store:
        runs = store.runs()
    if name == "last":
        here = [run for run, _, at in runs if _is_related(Path(at), project or Path.cwd())]
        matches = (here or ([] if project else [run for run, _, _ in runs]))[:1]
    else:
        matches = [run for run, _, _ in runs if name and run.startswith(name)]
    if len(matches) > 1:
        raise UsageError(f"{name!r} could be {', '.join(matches[:5])}. Give more of the id.")
    if not matches:
        what = (
            f"There is no run {name!r}"
            if name != "last"
            else f"There is no run{f' in {project}' if project else ''} yet"
        )
        raise UsageError(f"{what}. `smolforge list --all` shows them all.")
    return matches[0]


def summaries(project: Path | None, limit: int) -> list[RunSummary]:
    with closing(Store(config.home())) as store:
        found = [row for row in store.runs() if project is None or _is_related(Path(row[2]), project)][:limit]
        kinds = (RunStarted, Continued, RunEnded, Applied, Undone, Discarded)
        return [_summary(started, store.read(run, *kinds)) for run, started, _ in found]


def applied_trees(events: Sequence[Event]) -> list[str]:
    """What has been applied and not undone, oldest first."""
    trees: list[str] = []
    for event in events:
        if isinstance(event, Applied) and trees[-1:] != [event.tree]:
            trees.append(event.tree)
        elif isinstance(event, Undone):
            del trees[-1:]
    return trees


def kept(run: OpenRun) -> Sequence[Event]:
    """The events of a run that can still be acted on."""
    if last(run.log.events, Discarded):
        raise UsageError(f"Run {run.log.run} was discarded. `smolforge diff {run.log.run}` still prints its patch.")
    return run.log.events


def project(folder: Folder) -> Path:
    try:
        return Path(os.path.realpath(os.path.expanduser(folder)))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot use the folder {os.fspath(folder)!r}: {error}. Name another with -C.") from None


def ignore(event: Event) -> None:
    pass


@contextmanager
def opened(run: str, show: Emit, *, hold: bool = True) -> Iterator[OpenRun]:
    with ExitStack() as stack:
        if hold:
            stack.enter_context(held(run))
        store = stack.enter_context(closing(Store(config.home())))
        workspace = stack.enter_context(closing(Workspace.open(folder(run))))
        yield OpenRun(RunLog(store, run, show), workspace, store)


@contextmanager
def held(run: str, *, patience: float = 2.0) -> Iterator[None]:
    """Keeps other processes from changing the run. The kernel lets go if this one is killed."""
    try:
        lock = os.open(folder(run), os.O_RDONLY)
    except OSError as error:
        raise StoreError(f"Cannot open the files of run {run} in {folder(run)}: {error.strerror}.") from None
    try:
        deadline = time.monotonic() + patience
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise UsageError(f"Run {run} is in use by another smolforge. Wait for it, or stop it.") from None
                time.sleep(0.05)
        yield
    finally:
        os.close(lock)


def _is_related(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _summary(started: float, events: Sequence[Event]) -> RunSummary:
    start, ended = start_of(events), last(since(events, Continued), RunEnded)
    state: Literal["running", "interrupted", "ready", "applied", "discarded"]
    if last(events, Discarded):
        state = "discarded"
    elif ended and applied_trees(events)[-1:] == [ended.tree]:
        state = "applied"
    elif ended:
        state = "interrupted" if ended.stopped in ("provider", "cancelled") else "ready"
    else:
        state = "running" if _is_held(start.run) else "interrupted"
    return RunSummary(start.run, started, start.dir, start.request, ended.judgement.verdict if ended else None, state)


def _is_held(run: str) -> bool:
    try:
        with held(run, patience=0):
            return False
    except (UsageError, StoreError) as error:
        return isinstance(error, UsageError)
