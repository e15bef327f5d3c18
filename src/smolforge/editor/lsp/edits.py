"""Turns a run's change into a workspace edit."""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from lsprotocol import types

from smolforge.buffers import TextChange
from smolforge.editor.lsp.client import Document
from smolforge.editor.lsp.positions import width
from smolforge.seams import ConflictError
from smolforge.text import plain

MAX_COMPARED = 2000  # lines; a longer stretch from the first change to the last is replaced whole


def workspace_edit(
    root: Path,
    changes: Sequence[TextChange],
    documents: Mapping[str, Document],
    abilities: types.WorkspaceEditClientCapabilities | None,
    encoding: str,
) -> types.WorkspaceEdit:
    """Raises ConflictError if the editor cannot do all of it."""
    operations = (abilities and abilities.resource_operations) or ()
    steps: list[types.TextDocumentEdit | types.CreateFile | types.DeleteFile] = []
    texts: dict[str, list[types.TextEdit]] = {}
    for change in changes:
        document = documents.get(change.path)
        uri = document.uri if document else (root / change.path).as_uri()
        operation = "create" if change.before is None else "delete" if change.after is None else None
        if operation and operation not in operations:
            raise ConflictError(f"This editor does not let a server {operation} {change.path}.", [change.path])
        if operation:
            steps.append(types.CreateFile(uri) if change.before is None else types.DeleteFile(uri))
        if change.after is not None:
            newline = _newline(root / change.path, document)
            before = plain(document.text) if document else change.before or ""  # a buffer may be older than its file
            texts[uri] = text_edits(before, change.after, newline, encoding)
            name = types.OptionalVersionedTextDocumentIdentifier(uri, document.version if document else None)
            steps.append(types.TextDocumentEdit(name, texts[uri]))
    if operations or (abilities and abilities.document_changes):  # Neovim has the second, and declares only the first
        return types.WorkspaceEdit(document_changes=steps)
    return types.WorkspaceEdit(changes=texts)


def text_edits(before: str, after: str, newline: str, encoding: str) -> list[types.TextEdit]:
    """Whole lines, and only those that differ, so that the cursor, marks and folds stay where they are."""
    old, new = _lines(before), _lines(after)

    def start_of(line: int) -> types.Position:
        if line == len(old) and old and not before.endswith("\n"):
            return types.Position(line - 1, width(old[-1], encoding))
        return types.Position(line, 0)

    def edit(start: types.Position, end: types.Position, lines: Sequence[str]) -> types.TextEdit:
        return types.TextEdit(types.Range(start, end), "".join(lines).replace("\n", newline))

    # Neovim adds a blank line after an insertion at the very end, so each edit there replaces a line.
    if not old:
        return [edit(types.Position(0, 0), types.Position(1, 0), new)]
    spans = _differing(old, new)
    if spans and spans[-1][0] == len(old):
        first, last, new_first, new_last = spans.pop()
        spans.append((first - 1, last, new_first - 1, new_last))
    return [edit(start_of(first), start_of(last), new[start:end]) for first, last, start, end in spans]


def _differing(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int, int, int]]:
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(a), len(b)) > MAX_COMPARED:
        return [(head, head + len(a), head, head + len(b))]
    found = SequenceMatcher(None, a, b).get_opcodes()
    return [(head + i, head + j, head + k, head + m) for tag, i, j, k, m in found if tag != "equal"]


def _alike(a: Sequence[str], b: Sequence[str]) -> int:
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _lines(text: str) -> list[str]:
    *whole, rest = text.split("\n")
    return [line + "\n" for line in whole] + [rest] * bool(rest)


def _newline(path: Path, document: Document | None) -> str:
    if document:
        return "\r\n" if "\r\n" in document.text else "\n"
    return "\r\n" if path.is_file() and b"\r\n" in path.read_bytes().replace(b"\0", b"") else "\n"
