"""Comments on lines of a diff, as feedback for the model."""

from collections.abc import Sequence
from functools import cache
from typing import Literal

from smolforge import diffs, intent
from smolforge.events import Record
from smolforge.seams import UsageError
from smolforge.text import quote

MAX_COMMENTS = 500
MAX_QUOTED = 40  # lines for one comment
MAX_WIDTH = 400  # characters of each

Side = Literal["new", "old"]


class Comment(Record, frozen=True):
    path: str
    line: int
    text: str
    side: Side = "new"
    end_line: int | None = None


def feedback(run: str, message: str, comments: Sequence[Comment]) -> str:
    """The message, then each comment under the code that it is about."""
    if len(comments) > MAX_COMMENTS:
        raise UsageError(f"There are {len(comments):,} comments, and the limit is {MAX_COMMENTS}. Send them in turns.")
    said = [comment for comment in comments if comment.text.strip()]
    if not (said or message.strip()):
        raise UsageError("There is no message and no comment. Say what should change.")
    files = {name: file for file in diffs.of_run(run).files for name in (file.old_path, file.path)} if said else {}

    @cache
    def lines(path: str, side: Side) -> dict[int, str]:
        if (file := files.get(path)) is None:
            raise UsageError(f"A comment is on {path!r}, which is not part of the change. Review the run again.")
        hunks = (diffs.of_run(run, path=file.path).files[0] if file.omitted else file).hunks
        numbered = ((getattr(line, side), line) for hunk in hunks for line in hunk.lines)
        return {number: "".join(text for _, text in line.tokens) for number, line in numbered if number}

    ordered = sorted(said, key=lambda comment: (comment.path, comment.line))
    return intent.clean_request("\n\n".join([message, *(_told(each, lines(each.path, each.side)) for each in ordered)]))


def _told(comment: Comment, lines: dict[int, str]) -> str:
    first, end = sorted((comment.line, comment.line if comment.end_line is None else comment.end_line))
    path = comment.path if comment.path.isprintable() else repr(comment.path)
    if missing := [number for number in (first, end) if number not in lines]:
        raise UsageError(
            f"A comment is on line {missing[0]} of {path}, which is not in the diff. Review the run again."
        )
    place = f"line {first}" if first == end else f"lines {first} to {end}"
    numbers = [number for number in range(first, end + 1) if number in lines]
    code = [f"{n}: {lines[n][:MAX_WIDTH]}{'…' * (len(lines[n]) > MAX_WIDTH)}" for n in numbers[:MAX_QUOTED]]
    heading = f"On {path}, {place}{', as it was before your change' * (comment.side == 'old')}:"
    return f"{quote([heading, *code, *['…'] * (len(numbers) > MAX_QUOTED)])}\n{comment.text.strip()}"
