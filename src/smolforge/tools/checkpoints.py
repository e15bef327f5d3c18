"""The tools by which the model looks over its changes and marks a state of them."""

import codecs
import posixpath
import re

from msgspec import Struct

from smolforge.events import Checkpointed, Snapshot, mode_of, tree_of
from smolforge.lineage import VERDICT, Lineage
from smolforge.seams import ToolError
from smolforge.text import shorten
from smolforge.tools.bench import Bench, Offer
from smolforge.tools.function import FunctionTool

MAX_SUBJECT = 72  # characters
MAX_MESSAGE = 10_000
MAX_SHOWN = 24_000
MAX_LISTED = 100  # files

_SECTION = re.compile(rb"(?m)^(?=diff --git )")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def offers(bench: Bench) -> list[Offer]:
    if mode_of(bench.log.events) == "question":
        return []
    tools = CheckpointTools(bench)
    return [Offer(FunctionTool(tools.changes)), Offer(FunctionTool(tools.checkpoint))]


class CheckpointTools(Struct, frozen=True):
    bench: Bench

    def changes(self, path: str = "") -> str:
        """List the files that you changed, with line counts. With `path`, show the diff of that file or folder."""
        tree, lineage = self._snapshot()
        patches = self._patches(lineage.base, tree)
        if path:
            root = str(self.bench.workshop.workspace.root)
            lead = posixpath.relpath(posixpath.join(root, path), root) + "/"
            found = b"".join(patch for name, patch in patches.items() if lead == "./" or f"{name}/".startswith(lead))
            return shorten(found.decode("utf-8", "replace"), MAX_SHOWN) or f"You have changed nothing in {path}."
        listing = _listing("All your changes", patches)
        if (last := lineage.last()) == lineage.base:
            return listing
        return f"{listing}\n\n{_listing(f'Since checkpoint {lineage.head.number}', self._patches(last, tree))}"

    def checkpoint(self, message: str) -> str:
        """Mark a finished piece of work, which the user can rewind to or commit. `message` is its commit message:
        an imperative subject of at most 72 characters, and optionally a blank line and why."""
        message = _proper(message)
        tree, lineage = self._snapshot()
        if tree == (last := lineage.last()):
            since = "" if last == lineage.base else f" since checkpoint {lineage.head.number}"
            raise ToolError(f"Nothing has changed{since}. Make a change first. Ignored files do not count.")
        self.bench.log.emit(Checkpointed(tree, message))
        return _listing(f"Made checkpoint {len(lineage.marks)}", self._patches(last, tree))

    def _snapshot(self) -> tuple[str, Lineage]:
        log, workspace = self.bench.log, self.bench.workshop.workspace
        if (tree := workspace.snapshot()) != tree_of(log.events):
            log.emit(Snapshot(tree))
        return tree, Lineage(log.events, workspace)

    def _patches(self, old: str, new: str) -> dict[str, bytes]:
        workshop = self.bench.workshop
        visible = {*workshop.visible(old).paths, *workshop.visible(new).paths}
        patches: dict[str, bytes] = {}
        for section in _SECTION.split(workshop.workspace.diff(old, new))[1:]:
            if (path := _path(section)) in visible:  # a file that became a link has two sections
                head, binary, _ = section.partition(b"\nGIT binary patch\n")
                patches[path] = patches.get(path, b"") + head + b"\nBinary file\n" * bool(binary)
        return patches


def _path(section: bytes) -> str:
    """The first line names the path twice, in C's quoting if it is unusual."""
    both = section.partition(b"\n")[0].removeprefix(b"diff --git ")
    name = both[: len(both) // 2]
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return name[2:].decode("utf-8", "backslashreplace")


def _listing(title: str, patches: dict[str, bytes]) -> str:
    rows = [f"{_summary(patch)} {path}" for path, patch in list(patches.items())[:MAX_LISTED]]
    rows += [f"and {len(patches) - MAX_LISTED:,} more"] * (len(patches) > MAX_LISTED)
    return "\n".join([f"{title}:", *rows]) if rows else f"{title}: none."


def _summary(patch: bytes) -> str:
    is_added, is_deleted = b"\nnew file mode " in patch, b"\ndeleted file mode " in patch
    status = "modified" if is_added == is_deleted else "added" if is_added else "deleted"
    if b"\nBinary file\n" in patch:
        return f"{status} (binary)"
    hunks = b"".join(section.partition(b"\n@@")[2] for section in _SECTION.split(patch))
    added, removed = hunks.count(b"\n+"), hunks.count(b"\n-")
    return f"{status} +{added} -{removed}"


def _proper(message: str) -> str:
    if len(message) > MAX_MESSAGE:
        raise ToolError(f"The message is over {MAX_MESSAGE:,} characters. Say what changed and why, briefly.")
    message = message.replace("\r\n", "\n")
    if odd := _CONTROLS.search(message):
        raise ToolError(f"The message holds the control character {odd[0]!a}. Write plain text.")
    subject, *body = (line.rstrip() for line in message.strip().split("\n"))
    if not any(map(str.isalnum, subject)):
        raise ToolError('The message has no subject. Begin with what the change does, such as "Add a --json flag".')
    if len(subject) > MAX_SUBJECT:
        mend = f"Shorten it to {MAX_SUBJECT}, and put the rest after a blank line."
        raise ToolError(f"The subject has {len(subject)} characters. {mend}")
    if body and body[0]:
        raise ToolError("Put a blank line between the subject and the body.")
    if VERDICT in message.lower():
        raise ToolError(f'Leave out "{VERDICT}": only the verifier gives one.')
    return "\n".join([subject, *body])
