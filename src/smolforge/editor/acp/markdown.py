"""Puts text into the Markdown that editors render, so that none can pass for smolforge's own words."""

import re

from smolforge.text import shorten

MAX_BLOCK = 30_000  # characters

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"(?P<span>(?<= )`[^` ][^`]*`(?!`))|[\\`*\[\]<>&~|#$]|(?<![^\W_])_|_(?![^\W_])")
# An editor would fetch an image, which is a way out of the sandbox, and a closing tag would end the quotation.
_WAYS_OUT = ("![", "<img", "</blockquote")
_WAY_OUT = re.compile("(?i)" + "|".join(map(re.escape, _WAYS_OUT)))
_STARTS = {"\r", *(way[:length] for way in _WAYS_OUT for length in range(1, len(way)))}


def visible(text: str) -> str:
    """Control characters are spelled out."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def line(text: str, width: int = 500) -> str:
    flat = " ".join(text[: 4 * width].split())
    return visible(flat if len(flat) <= width else flat[: width - 1] + "…")


def plain(text: str, width: int = 2000) -> str:
    """One line that shows as it is written, wherever it stands after other words. Simple code spans stay so."""
    return _MARKUP.sub(lambda found: found["span"] or f"\\{found[0]}", line(text, width))


def code(text: str, width: int = 200) -> str:
    shown = line(text, width) or " "
    ticks, space = _ticks(shown, 1), " " * ("`" in shown)
    return f"{ticks}{space}{shown}{space}{ticks}"


def block(text: str, language: str = "", limit: int = MAX_BLOCK) -> str:
    shown = visible(shorten(_COLOURS.sub("", text).replace("\r\n", "\n"), limit)).rstrip("\n")
    fence = _ticks(shown, 3)
    return f"{fence}{language}\n{shown}\n{fence}"


class Quotation:
    """A model's reply, piece by piece, as a block quote. Whatever it leaves open ends with the quote."""

    def __init__(self) -> None:
        self._held = ""  # an end that the next piece could make into something else
        self._opening = "> "

    def feed(self, piece: str) -> str:
        text = self._held + piece
        held = max((len(start) for start in _STARTS if text[-len(start) :].lower() == start), default=0)
        self._held = text[len(text) - held :]
        return self._quoted(text[: len(text) - held])

    def close(self) -> str:
        return self._quoted(self._held) + "\n\n"

    def _quoted(self, text: str) -> str:
        if not text:
            return ""
        text = _WAY_OUT.sub(lambda found: f"{found[0][0]} {found[0][1:]}", visible(re.sub(r"\r\n?", "\n", text)))
        opening, self._opening = self._opening, ""
        return opening + text.replace("\n", "\n> ")


def quoted(text: str) -> str:
    quotation = Quotation()
    return quotation.feed(text) + quotation.close()


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])
