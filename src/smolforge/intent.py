"""Reads what a run is to do: its request, whether the project is new, and what will decide success."""

import re
from collections.abc import Sequence

from smolforge import stacks
from smolforge.events import ChecksChosen, Settings, Stack
from smolforge.seams import Files, UsageError
from smolforge.stacks import BUILT_IN, detect
from smolforge.text import matcher

MAX_REQUEST = 200_000  # characters
MAX_CRITERIA = 200

_CRITERIA = "\n\nAcceptance criteria:\n"
# What may lie in a folder before there is a program in it.
_NOTES = (
    *("*.md", "*.rst", "*.txt", "*.csv", "*.tsv", "*.json", "*.pdf", "*.png", "*.jpg", "*.svg", "/.*"),
    *("README", "LICENCE", "LICENSE", "NOTES", "smolforge.toml"),
)


def clean_request(text: str) -> str:
    text = re.sub(r"\r\n?", "\n", text).replace("\0", "").strip().removeprefix("\ufeff")
    if not text:
        raise UsageError("The request is empty. Say what to build or change.")
    if len(text) > MAX_REQUEST:
        raise UsageError(
            f"The request has {len(text):,} characters, and the limit is {MAX_REQUEST:,}. "
            "Put long material in a file in the project, and name that file."
        )
    return text.encode("utf-8", "replace").decode()  # arguments that were not valid in the terminal's encoding


def with_criteria(request: str, criteria: Sequence[str]) -> str:
    """One request. So the criteria reach every prompt, the verifier's examples and the review as the request does."""
    request, earlier = split_criteria(clean_request(request))
    items = dict.fromkeys((*earlier, *(" ".join(text.replace("\0", "").split()) for text in criteria)))
    if len(listed := [f"- {item}" for item in items if item]) > MAX_CRITERIA:
        raise UsageError(f"There are {len(listed):,} acceptance criteria, and the limit is {MAX_CRITERIA}. Drop some.")
    return clean_request(request + _CRITERIA + "\n".join(listed)) if listed else request


def split_criteria(request: str) -> tuple[str, tuple[str, ...]]:
    """The request without the list of criteria that ends it, and those criteria."""
    words, found, rest = request.rpartition(_CRITERIA)
    lines = rest.split("\n")
    is_list = found and all(line.startswith("- ") for line in lines)
    return (words, tuple(line[2:] for line in lines)) if is_list else (request, ())


def is_new(files: Files, settings: Settings) -> bool:
    is_note, is_build = matcher(_NOTES), matcher(("CMakeLists.txt",))
    return all(is_note(path) and not is_build(path) for path in files.paths) and detect(files, settings.stacks) is None


def choose_checks(files: Files, settings: Settings, *, new_request: str | None = None) -> ChecksChosen:
    """`new_request` is the request for a new project, which has no files to tell its stack by."""
    stack = detect(files, settings.stacks)
    if settings.stack and (stack is None or stack.name != settings.stack):
        stack = _named(settings.stack, settings)
    elif new_request is not None and not settings.stack:
        own = (s for s in settings.stacks if re.search(rf"(?i)(?<!\w){re.escape(s.name)}(?!\w)", new_request))
        name = next((stack.name for stack in own), None) or stacks.for_request(new_request)
        stack = _named(name, settings) if name else None
    if settings.no_check or settings.check:
        return ChecksChosen(() if settings.no_check else settings.check, stack, "user")
    return ChecksChosen((stack.check,) if stack and stack.check else (), stack, "project")


def _named(name: str, settings: Settings) -> Stack:
    known = {**BUILT_IN, **{stack.name: stack for stack in reversed(settings.stacks)}}
    if name not in known:
        raise UsageError(f"There is no stack {name!r}. Use one of {', '.join(known)}, or define [stacks.{name}].")
    return known[name]
