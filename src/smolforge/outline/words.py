"""Splits names and prose into stems, so that `parseDates` and "parsing a date" meet."""

import math
import re
from functools import lru_cache

NAME = re.compile(r"[^\W\d]\w*")

_PART = re.compile(r"[A-Z]{2,}(?![a-z]{2})|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_ENDING = re.compile(r"(?:ations?|ators?|at(?:e[sd]?|ing)|ions?|ings?|ie[sd]|ers?|e[sd]?|ment|y|(?<![su])s)$")
_FILLER = re.compile(
    r"an?|and|any|are|as|at|be|but|by|can|did|do|does|for|from|has|have|how|if|in|into|is|it|its|me|my|no|not|of|on|or|"
    r"our|please|self|should|so|that|the|then|there|this|to|was|we|what|when|where|which|who|why|will|with|you"
)


def terms(text: str) -> list[str]:
    return [stem for part in _PART.findall(text) if (stem := _stem(part))]


def is_compound(name: str) -> bool:
    """Whether it is spelt as only code is, unlike `total` or `Order`."""
    return re.search(r"[^_]_[^_]|[a-z][A-Z]|[A-Z]{2}[a-z]", name) is not None


def rarity(count: int, total: int) -> float:
    return math.log(1 + (total - count + 0.5) / (count + 0.5))


@lru_cache(maxsize=2**16)
def _stem(part: str) -> str:
    """Always the start of the word, so that a stem can be looked for in text that was never split."""
    word = part.lower()
    if len(word) < 2 or len(word) > 40 or _FILLER.fullmatch(word):
        return ""
    while ending := _ENDING.search(word, 3):
        word = word[: ending.start()]
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word
