"""A ranked outline of a project within a token budget, and the passages that answer a question."""

from itertools import islice
from pathlib import Path

from msgspec import Struct

from smolforge.outline.kinds import is_code
from smolforge.seams import Files
from smolforge.text import shorten

__all__ = ["Outline", "outline", "sketch"]

TINY = 12  # files of code; the list of files in the first prompt says enough about so few
MAX_REQUEST = 20_000  # characters
MAX_FAILURES = 100_000
MAX_AT_START = 1500  # files; the model's own `outline` tool reads more, and the user need not wait for that
MAX_TESTS = 400  # files; others are still found by their names


class Outline(Struct, frozen=True):
    text: str = ""  # ready for a prompt, with its heading
    paths: tuple[str, ...] = ()  # the files in it, likeliest first


def outline(files: Files, request: str, failures: str, tokens: int, home: Path | None) -> Outline:
    """For the first prompt, where a tiny project needs none."""
    if tokens <= 0 or len(list(islice(filter(is_code, files.paths), TINY + 1))) <= TINY:
        return Outline()
    return sketch(files, request, failures, tokens, home, MAX_AT_START)


def sketch(
    files: Files, request: str, failures: str, tokens: int, home: Path | None, most: int | None = None
) -> Outline:
    """The outline of a project of any size, from at most so many files."""
    from smolforge.outline.cards import index
    from smolforge.outline.layout import lay_out
    from smolforge.outline.ranking import rank

    request, failures = shorten(request, MAX_REQUEST), shorten(failures, MAX_FAILURES)
    cards = index(files, filter(is_code, files.paths), f"{request}\n{failures}", home, MAX_TESTS, most, request)
    return Outline(*lay_out(files, rank(files, cards, request, failures), set(cards), tokens))
