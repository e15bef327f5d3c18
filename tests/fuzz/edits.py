"""Fuzz targets for editing and decoding files."""

import codecs
import re

from smolforge import edit
from smolforge.seams import ToolError
from smolforge.text import decode, shorten, tokens

WORDS = ["a", "b", "cd", " ", "  ", "\t", "\n", "\n", "é", "€", "😀", "\x0c", "\u2028", "# ... rest unchanged"]
ENCODINGS = [
    (b"", "utf-8"),
    (b"", "cp1252"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
]


def saved(draw):
    """An edit changes the lines of its match alone, and the file stays saved as it was."""
    (bom, encoding), endings = draw.pick(ENCODINGS), draw.pick([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]])
    # In Windows-1252, "é€€" would also be UTF-8.
    words = [word.replace("€", "€ ") for word in WORDS if word.encode(encoding, "ignore")]
    text = "é" + draw.text(words, 30)
    raw = re.sub("\n", lambda _: draw.pick(endings), text)
    data = bom + raw.encode(encoding)
    assert edit.view(data) == decode(data) == text
    assert edit.rewrite(data, text) == data
    start = draw.below(len(text))
    end = start + 1 + draw.below(len(text) - start)
    old, new = text[start:end], draw.text(words, 6)
    first, last = text.count("\n", 0, start), text.count("\n", 0, end)
    try:
        result = edit.replace(data, old, new, line=first + 1)
    except ToolError:
        assert old == new or "unchanged" in new or text.find(old) != text.rfind(old) or old.startswith(("  ", "\t"))
        return
    assert result.startswith(bom)
    after = result[len(bom) :].decode(encoding)
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n|\Z)", raw)
    assert after.startswith("".join(lines[:first])) and after.endswith("".join(lines[last + 1 :]))
    assert "\n" not in text or set(re.findall(r"\r\n?|\n", after)) <= set(endings)
    expected = text[:start] + new + text[end:]
    if encoding == "cp1252" and "€€" in expected:
        assert after.split() == expected.split()
    elif old.startswith(("  ", "\t")):  # it may have been fitted to the file's indentation
        assert edit.view(result).split() == expected.split()
    else:
        assert edit.view(result) == expected
        assert after.startswith("".join(lines[:first]) + text[:start].rpartition("\n")[2])


def any_edit(draw):
    """Whatever the file and the arguments, an edit is made or refused with a message that can be stored."""
    pieces = [word.encode() for word in WORDS] + [b"\r", b"\r\n", b"\0", b"\xff", b"\x81", b"\xc3", b"\xa9", b"\xd8"]
    data = draw.pick(ENCODINGS)[0] + draw.text(pieces, 30)
    text = decode(data)
    assert "\r" not in text and tokens(text) <= len(text.encode())
    assert shorten(text, limit := draw.below(30)).endswith(text[len(text) - min(limit, len(text)) // 2 :])
    words = [*WORDS, "\r", "\ufeff", "ÿ", "\udcff"]
    try:
        text = edit.view(data)
        assert text.encode().decode() == text and edit.rewrite(data, text) == data
        old = draw.pick(draw.split(text) or [""])
        old = draw.pick([old, old.replace("\t", "    "), old.replace("\n", "\n  "), draw.mangled(old, words)])
        line = draw.pick([None, None, 1, 2, 3, -1, 2**31, 2**63, -(2**70)])
        result = edit.replace(data, old, draw.pick([draw.mangled(old, words), draw.text(words)]), line=line)
    except ToolError as error:
        assert str(error).encode()
    else:
        assert result.startswith(codecs.BOM_UTF8) >= data.startswith(codecs.BOM_UTF8)
