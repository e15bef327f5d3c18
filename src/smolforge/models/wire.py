"""JSON to and from a provider, surviving the lone surrogates that files and models sometimes hold."""

import json
import re
from itertools import accumulate
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
Json = dict[str, Any]

MAX_DEPTH = 200  # far from the end of Python's stack, so that what was read can be written again inside a request
_NOT_BRACKET = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[^"\[\]{}]+', re.DOTALL)


def mend(text: str) -> str:
    """Join surrogate pairs and replace lone ones, so that the text can be stored and sent."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(json.loads(mend(json.dumps(value, ensure_ascii=False))))  # json writes NaN


def decode(data: str, shape: type[T]) -> T:
    """Raises ValueError. Surrogates are kept, because a stream may split a pair between two events."""
    if _is_deeper(data, MAX_DEPTH):
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    try:
        try:
            return msgspec.json.decode(data, type=shape)
        except msgspec.DecodeError:
            return msgspec.convert(json.loads(data), shape)
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(str(error)) from None


def find(value: object, *keys: str) -> object:
    """What lies under these keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def number(value: object, *keys: str) -> int:
    """The count under these keys, or 0."""
    found = find(value, *keys)
    return found if type(found) is int and 0 < found < 2**53 else 0


def objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def is_object(text: str) -> bool:
    """As strictly as a server reads it: with no NaN and no half of a surrogate pair."""
    try:
        return not _is_deeper(text, MAX_DEPTH // 2) and isinstance(msgspec.json.decode(text), dict)
    except (ValueError, msgspec.DecodeError):
        return False


def _is_deeper(text: str, depth: int) -> bool:
    if text.count("[") + text.count("{") <= depth:
        return False
    return max(accumulate(1 if mark in "[{" else -1 for mark in _NOT_BRACKET.sub("", text)), default=0) > depth


def object_text(arguments: str) -> str:
    """Arguments fit to send back. Servers parse old ones, and would refuse every later request over bad ones."""
    return arguments if is_object(arguments) else "{}"


def as_object(arguments: str) -> Json:
    return decode(object_text(arguments), dict)
