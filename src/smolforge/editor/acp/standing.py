"""Reads, in a conversation's process, what the editor is shown of its state."""

from dataclasses import dataclass

from smolforge.conversation import Conversation, is_news
from smolforge.events import Event, FileChange, Settings, delivered_of, tree_of
from smolforge.text import decode

MAX_DIFFS, MAX_BYTES = 200, 4 * 2**20  # of the files that are sent whole, before and after


@dataclass(frozen=True)
class Pending:
    file: FileChange
    before: str | None = None
    after: str = ""
    unshown: str = ""  # why it has no diff


def events(conversation: Conversation) -> list[Event]:
    return list(conversation.events)


def length(conversation: Conversation) -> int:
    return len(conversation.events)


def has_news(conversation: Conversation, start: int) -> bool:
    return is_news(conversation.events, start)


def settings(conversation: Conversation) -> Settings:
    return conversation.session.settings


def pending(conversation: Conversation) -> list[Pending]:
    """What applying would change."""
    if not conversation.events:
        return []
    workspace = conversation.session.run.workspace
    trees = delivered_of(conversation.events), tree_of(conversation.events)
    old, new = map(workspace.files, trees)
    changes, spare = workspace.changes(*trees), MAX_BYTES
    found = []
    for file in changes[:MAX_DIFFS]:
        before, after = old.read(file.path), new.read(file.path)
        if (size := len(before or b"") + len(after or b"")) > spare:
            found.append(Pending(file, unshown="too large to show"))
        else:
            found.append(_compared(file, before, after))
            spare -= 0 if found[-1].unshown else size
    return found + [Pending(file, unshown="too many files to show") for file in changes[MAX_DIFFS:]]


def _compared(file: FileChange, before: bytes | None, after: bytes | None) -> Pending:
    if (before is None and file.status != "added") or (after is None and file.status != "deleted"):
        return Pending(file, unshown="a link")
    old, new = decode(before or b""), decode(after or b"")
    if "\0" in old or "\0" in new:
        return Pending(file, unshown="binary")
    if old == new and file.status == "modified":
        return Pending(file, unshown="only its mode, line endings or encoding")
    return Pending(file, None if before is None else old, new)
