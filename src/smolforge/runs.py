"""Stored runs: making one, finding one, and holding it against other processes."""

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from smolforge import config
from smolforge.events import (
    Applied,
    Continued,
    Discarded,
    Event,
    Mode,
    Rebased,
    Record,
    RunEnded,
    RunStarted,
    Undone,
    Verdict,
    applied_trees,
    base_of,
    delivered_of,
    every,
    last,
    mode_of,
    start_of,
)
from smolforge.seams import DamagedRunError, Emit, StoreError, UsageError
from smolforge.store import RunLog, Store

if TYPE_CHECKING:  # listing and searching need no workspace, and are quicker without it
    from smolforge.workspace import Workspace

Folder = str | os.PathLike[str]
State = Literal["running", "interrupted", "ready", "applied", "discarded", "answered", "damaged"]

REVIEW, PATCH = "review.json", "change.patch"  # all that gc leaves in a run's folder; the first marks it as pruned
MARKER = "made-by-smolforge"  # an empty file, by which gc knows a folder that the log does not name
_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"
_ASKING = (RunStarted, Continued)


class RunSummary(Record, frozen=True):
    run: str
    started: float  # seconds since the epoch
    dir: str
    request: str
    verdict: Verdict | None
    state: State
    mode: Mode = "task"
    messages: int = 1  # from the user, the request included
    pruned: bool = False


class OpenRun(Struct, frozen=True):
    log: RunLog
    workspace: "Workspace"
    store: Store


def folder(run: str) -> Path:
    return config.home() / "runs" / run


def new_id() -> str:
    """An id that no other run has. Its folder is made, which reserves it, and gc leaves that folder."""
    while True:
        run = "".join(_LETTERS[byte % len(_LETTERS)] for byte in os.urandom(6))
        try:
            folder(run).mkdir(mode=0o700, parents=True)
            (folder(run) / MARKER).touch()
        except FileExistsError:
            continue
        except OSError as error:
            raise StoreError(f"Cannot write to {config.home()}: {error.strerror}. Set SMOLFORGE_HOME.") from None
        return run


def find(name: str, project: Path | None, *, questions: bool = True) -> str:
    """The run that an id, a prefix or `last` means. Without a project, `last` prefers the current folder's."""
    with closing(Store(config.home())) as store:
        runs = store.runs()
        if name == "last":
            near = around(runs, project or Path.cwd()) or ([] if project else runs)
            fit = (run for run, _, _ in near if questions or not _is_question(store, run))
            matches = list(islice(fit, 1))
            if near and not matches:
                raise UsageError("The only runs here are questions, which change nothing. `smolforge list` shows them.")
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


def latest_folder(project: Path) -> Path | None:
    """That of the last run which was made in just this project."""
    with closing(Store(config.home())) as store:
        return next((folder(run) for run, _, at in store.runs() if at == str(project)), None)


def summaries(project: Path | None, limit: int) -> list[RunSummary]:
    with closing(Store(config.home())) as store:
        return [_summary_of(store, *row) for row in around(store.runs(), project)[:limit]]


def updated(names: Sequence[str]) -> dict[str, float]:
    """When each of these runs last had an event."""
    with closing(Store(config.home())) as store:
        return {name: when for name in names if (when := store.updated(name))}


def around(runs: list[tuple[str, float, str]], project: Path | None) -> list[tuple[str, float, str]]:
    """Those of `Store.runs` that were made in this folder, above it or below it. Without a folder, all."""
    if project is None:
        return runs
    here = os.path.join(project, "")
    folders = {at: os.path.join(at, "") for at in {at for _, _, at in runs}}
    near = {at for at, there in folders.items() if here.startswith(there) or there.startswith(here)}
    return [row for row in runs if row[2] in near]


def is_pruned(run: str) -> bool:
    return (folder(run) / REVIEW).exists()


def remains(run: str) -> tuple[bytes, bytes] | None:
    """The review, as JSON, and the patch of a run that gc has pruned."""
    try:
        return ((folder(run) / REVIEW).read_bytes(), (folder(run) / PATCH).read_bytes()) if is_pruned(run) else None
    except OSError as error:
        raise StoreError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.") from None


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
    from smolforge.workspace import Workspace

    with ExitStack() as stack:
        if hold:
            stack.enter_context(held(run))
        if is_pruned(run):
            raise UsageError(
                f"Run {run} was pruned by gc, so it can only be read. `smolforge diff {run}` prints its patch, "
                "which `git apply` puts in and `git apply -R` takes out."
            )
        store = stack.enter_context(closing(Store(config.home())))
        workspace = stack.enter_context(closing(Workspace.open(folder(run))))
        yield OpenRun(RunLog(store, run, show), workspace, store)


@contextmanager
def held(run: str, *, patience: float = 2.0) -> Iterator[None]:
    """Keeps other processes from changing the run. The kernel lets go if this one is killed."""
    with locked(folder(run), patience=patience) as is_ours:
        if not is_ours:
            raise UsageError(f"Run {run} is in use by another smolforge. Wait for it, or stop it.")
        with _using_caches():
            yield


@contextmanager
def scratch(prefix: str) -> Iterator[str]:
    """A temporary folder that gc leaves alone. It is under the home folder: on a disk, and seen by no sandbox."""
    import tempfile

    from smolforge.workspace.folder import delete

    Store(config.home()).close()
    with _using_caches():
        path = Path(tempfile.mkdtemp(prefix=prefix, dir=config.home()))
        with locked(path, patience=60):
            try:
                (path / MARKER).touch()
                yield str(path)
            finally:
                delete(path)


@contextmanager
def locked(path: Path, *, patience: float, shared: bool = False) -> Iterator[bool]:
    """Locks a folder, and says whether that worked in time."""
    try:
        lock = os.open(path, os.O_RDONLY)
    except OSError as error:
        raise StoreError(f"Cannot open the files in {path}: {error.strerror}.") from None
    try:
        deadline = time.monotonic() + patience
        while not (is_ours := _try_lock(lock, shared)) and time.monotonic() < deadline:
            time.sleep(0.05)
        yield is_ours
    finally:
        os.close(lock)


def all_runs() -> Path:
    """The folder of the runs. Whoever works shares a lock on it, and gc needs it alone to touch the caches."""
    (path := config.home() / "runs").mkdir(mode=0o700, exist_ok=True)
    return path


def _using_caches() -> AbstractContextManager[bool]:
    return locked(all_runs(), patience=float("inf"), shared=True)


def _try_lock(lock: int, shared: bool) -> bool:
    try:
        fcntl.flock(lock, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_question(store: Store, run: str) -> bool:
    try:
        return mode_of(store.read(run, *_ASKING)) == "question"
    except DamagedRunError:
        return False


def _summary_of(store: Store, run: str, started: float, at: str) -> RunSummary:
    try:
        return _summary(started, store.read(run, *_ASKING, RunEnded, Rebased, Applied, Undone, Discarded))
    except DamagedRunError:
        return RunSummary(run, started, at, "", None, "damaged")


def _summary(started: float, events: Sequence[Event]) -> RunSummary:
    start, ended, mode = start_of(events), last(events, RunEnded, after=(Continued,)), mode_of(events)
    applied, verdict = applied_trees(events), ended.judgement.verdict if ended else None
    has = delivered_of(events)
    state: State
    if last(events, Discarded):
        state = "discarded"
    elif ended is None:
        state = "running" if is_held(start.run) else "interrupted"
    elif applied[-1:] == [ended.tree] == [has]:
        state = "applied"
    elif ended.stopped in ("provider", "cancelled"):
        state = "interrupted"
    elif mode != "task" and ended.tree == base_of(events) == has:  # a turn that changed nothing has nothing to judge
        state, verdict = "applied" if applied else "answered", None
    else:
        state = "ready"
    messages = 1 + sum(bool(event.feedback) for event in every(events, Continued))
    return RunSummary(
        start.run, started, start.dir, start.request, verdict, state, mode, messages, is_pruned(start.run)
    )


def is_held(run: str) -> bool:
    try:
        with locked(folder(run), patience=0, shared=True) as is_free:
            return not is_free
    except StoreError:
        return False
