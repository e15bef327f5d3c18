"""To be filled."""

from dataclasses import dataclass
from pathlib import Path

from smolforge.seams import Files


@dataclass(frozen=True)
class Outline:
    text: str = ""  # ready for a prompt, with its heading
    paths: tuple[str, ...] = ()  # the files in it, likeliest first


@dataclass(frozen=True)
class Passage:
    path: str
    first: int  # lines, from 1
    last: int


def outline(files: Files, request: str, failures: str, tokens: int, home: Path | None) -> Outline:
    return Outline()


def passages(files: Files, question: str, most: int, home: Path | None = None) -> list[Passage]:
    """The definitions, or else stretches of text, that best match a question, best first."""
    return []
