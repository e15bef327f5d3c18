"""Small things that every layer does with text: decode it, count it, shorten it, match paths."""

import codecs
import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from smolforge.seams import Files

BOMS = {  # the mark of UTF-32 starts with that of UTF-16, so it comes first
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
# A token is a syllable, a pair of other letters, some indentation, or any other byte. So words come cheap, while
# digits, hashes, base64 and scripts that a tokenizer may not know cost up to a token a byte.
_TOKEN = re.compile(rb" ?(?:[A-Za-z]?[aeiouy]{1,2}[b-df-hj-np-tv-xz]{0,2}|[a-z]{1,2}|[!-/:-~])| {1,4}|.", re.DOTALL)
_BYTES_PER_TOKEN = 3  # at most
_PLAIN_GLOB = re.compile(r"(?:\*\*/|/)?(?!.*\*\*)[\w.*-]+(?:/[\w.*-]+)*/?")
_QUOTE = "┆ "


def decode(data: bytes) -> str:
    """A file as people save it (any BOM, Windows-1252, CRLF or CR) as plain text with LF. Not reversible."""
    bom = bom_of(data)
    try:
        text = data[len(bom) :].decode(BOMS.get(bom, "utf-8"))
    except UnicodeDecodeError:
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def bom_of(data: bytes) -> bytes:
    return next((bom for bom in BOMS if data.startswith(bom)), b"")


def plain(text: str) -> str:
    """An editor's text as `decode` gives a file's: with LF and no BOM."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def comment_mark(path: str) -> str:
    """What starts a comment in this file, as far as its name tells."""
    if path.endswith((".py", ".rb", ".sh", ".toml", ".yaml", ".yml", ".pl", ".r")):
        return "#"
    return "--" if path.endswith((".lua", ".sql", ".hs")) else "//"


def read_text(files: Files, path: str) -> str:
    """The decoded file, or nothing if it is missing."""
    return decode(files.read(path) or b"")


def without_root(text: str, root: str) -> str:
    """The text with the full paths into this folder made relative. Within a longer path its name means nothing."""
    return re.sub(rf"(?<![\w./~+)\]}}-]){re.escape(root)}/", "", text) if root else text


def shorten(text: str, limit: int) -> str:
    """Cut the middle out of a long text. The end says how things turned out, so more of it stays."""
    if len(text) <= limit:
        return text
    head = limit // 3
    return f"{text[:head]}\n[… {len(text) - limit:,} characters left out …]\n{text[len(text) - (limit - head) :]}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def quote(lines: Iterable[str]) -> str:
    """Lines that go into a request without being the user's words."""
    return "\n".join(_QUOTE + line for line in lines)


def unquoted(request: str) -> str:
    """The user's own words. Code that they point at must not pass for something that they asked for."""
    return re.sub(rf"(?m)^{_QUOTE}.*\n?", "", request)


@lru_cache(maxsize=8192)  # every turn asks about the same messages
def tokens(text: str) -> int:
    """A count without a tokenizer, which errs on the high side."""
    data = text.encode(errors="replace")
    return max(_TOKEN.subn(b"", data)[1], -(-len(data) // _BYTES_PER_TOKEN))


@lru_cache(maxsize=64)
def matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """A test for relative paths, from patterns in .gitignore syntax."""
    if not globs:
        return lambda path: False
    if all(map(_PLAIN_GLOB.fullmatch, globs)):  # as nearly all are, and then one expression does for them all
        search = re.compile("|".join(map(_expression, globs))).search
        return lambda path: search("/" + path.removeprefix("/").removeprefix("./")) is not None
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(globs).match_file


def _expression(glob: str) -> str:
    start = "^/" if "/" in glob.removesuffix("/") and not glob.startswith("**/") else "/"
    names = re.escape(glob.removeprefix("**").removeprefix("/")).replace(r"\*", "[^/]*")
    return start + names + ("" if glob[-1] == "/" else "(?:/|$)")
