"""Comments on lines of a diff, as feedback for the model."""

from collections.abc import Callable, Sequence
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
    quote: str | None = None  # the code that it was about, if that has changed since; the lines are then not looked up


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
    return intent.clean_request("\n\n".join([message, *(_told(each, lines) for each in ordered)]))


def _told(comment: Comment, lines_of: Callable[[str, Side], dict[int, str]]) -> str:
    path = comment.path if comment.path.isprintable() else repr(comment.path)
    if comment.quote is None:
        place, code = _located(comment, path, lines_of(comment.path, comment.side))
    else:
        place, code = "about code that has changed since", list(map(_clipped, comment.quote.splitlines()))
    shown = [f"On {path}, {place}:", *code[:MAX_QUOTED], *["…"] * (len(code) > MAX_QUOTED)]
    return f"{quote(shown)}\n{comment.text.strip()}"


def _located(comment: Comment, path: str, lines: dict[int, str]) -> tuple[str, list[str]]:
    first, end = sorted((comment.line, comment.line if comment.end_line is None else comment.end_line))
    if missing := [number for number in (first, end) if number not in lines]:
        raise UsageError(
            f"A comment is on line {missing[0]} of {path}, which is not in the diff. Review the run again."
        )
    place = f"line {first}" if first == end else f"lines {first} to {end}"
    numbers = [number for number in range(first, end + 1) if number in lines]
    code = [f"{number}: {_clipped(lines[number])}" for number in numbers[: MAX_QUOTED + 1]]
    return place + ", as it was before your change" * (comment.side == "old"), code


def _clipped(line: str) -> str:
    return line[:MAX_WIDTH] + "…" * (len(line) > MAX_WIDTH)
