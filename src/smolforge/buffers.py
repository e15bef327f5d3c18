"""A run that starts from an editor's unsaved text, and whose change goes back into the editor."""

import re
import stat
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from smolforge import decisions, intent, runs, session
from smolforge.events import Applied, Event, Notice, Rebased, Snapshot, base_of, delivered_of
from smolforge.review import ending
from smolforge.seams import ConflictError, Emit, UsageError
from smolforge.session import Session
from smolforge.text import BOMS, bom_of, decode, plain
from smolforge.workspace import Workspace
from smolforge.workspace.elsewhere import note_applied

Buffers = Mapping[str, str]  # the text of each unsaved file, by its path in the project

_PLAIN_FILE = stat.S_IFREG | 0o644


@dataclass(frozen=True)
class TextChange:
    """Both texts have LF and no BOM. None: there is no such file."""

    path: str
    before: str | None
    after: str | None
    is_merged: bool  # with edits made since the run began


def solve(request: str, root: Path, about: str, buffers: Buffers, options: Mapping[str, object], show: Emit) -> str:
    """Carry out a request about one file, on the project as the editor shows it. Names the run."""
    request, settings = intent.clean_request(request), session.settings_for(root, options, show)
    with ExitStack() as stack:
        opened = Session.start(stack, request, root, settings, show)
        if about not in opened.workshop.visible(opened.run.workspace.base).paths:
            decisions.discard(opened.run)
            raise UsageError(f"The model cannot see {about}: it is ignored, holds secrets, or is outside --read.")
        _take_in(opened, buffers)
        opened.solver.solve()
        return opened.log.run


def passed_tree(run: str) -> str | None:
    """The run's work as it stands, if that has passed."""
    with runs.opened(run, runs.ignore, hold=False) as opened:
        return _passed_tree(opened.log.events)


def changes(run: str, work: str, buffers: Buffers) -> list[TextChange]:
    """What the `passed_tree` that was offered does to the buffers and the other files now. Raises ConflictError."""
    with runs.opened(run, runs.ignore) as opened:
        events, workspace = runs.kept(opened), opened.workspace
        if work != _passed_tree(events):
            raise UsageError(
                f"Run {run} has gone on since it passed, so nothing was applied. See: smolforge show {run}"
            )
        base = base_of(events)
        old: dict[str, str | None] = {}
        new: dict[str, str | None] = {}
        for file in workspace.changes(base, work):
            old[file.path], new[file.path] = _texts(workspace, base, work, file.path)
        now = {path: _current(workspace.root, path, buffers) for path in old}
        tree, clashes = workspace.merge(*(_with_texts(workspace, base, texts) for texts in (old, new, now)))
        if clashes:
            raise ConflictError(f"Your edits since the run began clash with it in {', '.join(clashes)}.", clashes)
        files = workspace.files(tree)
        merged = {path: None if (data := files.read(path)) is None else data.decode() for path in old}
    return [
        TextChange(path, now[path], merged[path], now[path] != old[path]) for path in old if merged[path] != now[path]
    ]


def record_applied(run: str, tree: str) -> None:
    """The editor has taken the change."""
    with runs.opened(run, runs.ignore) as opened:
        decisions.settle(opened)
        if tree != (had := delivered_of(runs.kept(opened))):
            note_applied(runs.folder(run), had, tree)
            opened.log.emit(Applied(tree))


def as_saved(text: str, before: bytes) -> bytes | None:
    """The text in the encoding and the line endings of the file that it came from, if that encoding has it all."""
    if (text := plain(text)) == decode(before):
        return before
    bom = bom_of(before)
    encodings = [BOMS.get(bom, "utf-8")]
    try:
        before.decode(encodings[0])
    except UnicodeDecodeError:
        encodings = encodings if bom else ["cp1252", "latin-1"]
    for encoding in encodings:
        newline = "\r\n" if "\r\n".encode(encoding) in before else "\n"
        with suppress(UnicodeEncodeError):
            return bom + text.replace("\n", newline).encode(encoding)
    return None


def _passed_tree(events: Sequence[Event]) -> str | None:
    ended = ending(events)
    return ended.tree if ended.judgement.verdict == "passed" else None


def _take_in(opened: Session, buffers: Buffers) -> None:
    """Only files that were copied are replaced, so a buffer cannot bring in a secret or an ignored file."""
    workspace, unsaved = opened.run.workspace, dict[str, bytes | None]()
    files = workspace.files(workspace.base)
    for path in sorted(buffers.keys() & set(files.paths)):
        saved = files.read(path) or b""
        if (data := as_saved(buffers[path], saved)) is None:
            opened.log.emit(Notice(f"The encoding of {path} is not known, so the run has the file as it was saved."))
        elif data != saved:
            unsaved[path] = data
    if unsaved:
        tree = workspace.derive(workspace.base, unsaved)
        if workspace.scope:
            workspace.scope.meet(tree)
        workspace.restore(tree)
        is_new = intent.is_new(workspace.files(tree), opened.settings)
        opened.log.emit_all(Rebased(tree, is_new, tuple(unsaved)), Snapshot(tree))


def _texts(workspace: Workspace, base: str, work: str, path: str) -> tuple[str | None, str | None]:
    """A file before and after, unless more than its text has changed."""
    _, mode, before = next(workspace.entries(base, only=path), (path, _PLAIN_FILE, None))
    _, new_mode, after = next(workspace.entries(work, only=path), (path, mode, None))
    old, new = (None if data is None else decode(data) for data in (before, after))
    if mode != new_mode or stat.S_ISLNK(mode) or old == new or "\0" in f"{old}{new}":
        raise ConflictError(f"An editor cannot make the change to {path}, which is not one of text alone.", [path])
    return old, new


def _current(root: Path, path: str, buffers: Buffers) -> str | None:
    file = root / path
    try:
        if file.resolve() != file:
            raise ConflictError(f"{path} has become a link since the run began, or lies under one.", [path])
        data = buffers[path].encode(errors="replace") if path in buffers else file.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConflictError(f"Cannot read {path}: {error.strerror}.", [path]) from None
    if b"\n" in data and re.search(rb"\r(?!\0*\n)", data):
        raise ConflictError(f"{path} has a stray carriage return, so editors differ on its line numbers.", [path])
    return decode(data)


def _with_texts(workspace: Workspace, tree: str, texts: Mapping[str, str | None]) -> str:
    return workspace.derive(tree, {path: None if text is None else text.encode() for path, text in texts.items()})
