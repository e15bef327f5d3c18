"""To be filled."""

from collections.abc import Sequence

from smolforge.seams import Files


def for_request(files: Files, request: str, likely: Sequence[str]) -> str:
    return ""


def attachments(files: Files, request: str) -> str:
    return ""
