"""The files and folders that a message names with @."""

import posixpath
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from smolforge.instructions.reading import head, project_text, resolve
from smolforge.seams import Files

MAX_ATTACHED = 60_000  # characters, for one message
MAX_MENTIONS = 50
MAX_LISTED = 200  # entries of a folder

_CODE = r"(?s:```.*?(?:```|\Z))|`[^`\n]*`"
_DECORATOR = r"(?<![^\n])[ \t]*@[\w.]+[ \t]*\n(?=[ \t]*(?:async |def |class ))"
_MENTION = r"""(?<![^\s(\[{"'*,;])@(?:"(?P<quoted>[^"\n]{1,1000})"(?P<lines>:\d+(?:-\d+)?)?|(?P<bare>[^\s"]{1,1000}))"""
_TOKEN = re.compile(f"{_CODE}|{_DECORATOR}|{_MENTION}")
_LINES = re.compile(r"(.+?)(?::|#L)(\d{1,9})(?:-L?(\d{1,9}))?")
_TRAILING = ".,;:!?)]}'*…。，？"  # noqa: RUF001


class Mention(Struct, frozen=True):
    path: str
    is_folder: bool = False
    first: int = 0  # lines, from 1; zero for the whole file
    last: int = 0


def mentions(files: Files, message: str, root: str = "", warn: Callable[[str], None] | None = None) -> list[Mention]:
    """What the message names that exists. `warn` hears of the rest, where it was evidently meant as a path."""
    project, found, missing = _Project(files, root), dict[Mention, None](), list[str]()
    tokens = dict.fromkeys((match["quoted"], match["lines"], match["bare"]) for match in _TOKEN.finditer(message))
    for quoted, lines, bare in tokens:
        forms = [quoted + (lines or "")] if quoted else list(_forms(bare or ""))
        if mention := next(filter(None, map(project.find, forms)), None):
            found[mention] = None
        elif forms and (quoted or project.is_path(forms[-1])):
            missing.append(forms[-1])
    if warn and missing:
        names = ", ".join(f"@{name}" for name in missing[:5]) + " and more" * (len(missing) > 5)
        warn(f"Not attached: {names}. Name a file from the project's root; ignored and hidden files stay out.")
    if warn and len(found) > MAX_MENTIONS:
        warn(f"Only the first {MAX_MENTIONS} of {len(found)} files are attached. Name their folder instead.")
    return list(found)[:MAX_MENTIONS]


def attachments(
    files: Files, wanted: Sequence[Mention], most: int, warn: Callable[[str], None], *, numbered: bool = False
) -> list[str]:
    """A section for each. Where together they are over `most` characters, the longest are cut."""
    texts = [_listing(files, each.path) if each.is_folder else _lines(files, each, numbered, warn) for each in wanted]
    sections = [""] * len(wanted)
    for done, index in enumerate(sorted(range(len(wanted)), key=lambda index: len(texts[index]))):
        each, text = wanted[index], texts[index]
        shown = head(text, most // (len(wanted) - done))
        most -= len(shown)
        if shown != text:
            count, total = shown.count("\n") + 1, text.count("\n") + 1
            end = f"line {max(each.first, 1) + count - 1:,}"
            warn(f"@{each.path} is too long, so it is attached only as far as {end}.")
            shown += f"\n[cut at {end}; {total - count:,} more lines follow]"
        lines = f' lines="{each.first}-{each.last}"' if each.first else ""
        sections[index] = f'<attached path="{each.path or "."}{"/" * each.is_folder}"{lines}>\n{shown}\n</attached>'
    return sections


def without(attached: str, path: str) -> str:
    """These sections, less those of one file."""
    return re.sub(rf'(?ms)^<attached path="{re.escape(path)}".*?^</attached>\n*', "", attached).strip()


class _Project:
    def __init__(self, files: Files, root: str) -> None:
        self._files, self._root = files, f"{root}/" if root else ""

    def find(self, form: str) -> Mention | None:
        if mention := self._named(form):
            return mention
        if (lines := _LINES.fullmatch(form)) and (mention := self._named(lines[1])) and not mention.is_folder:
            first, last = sorted(max(int(number), 1) for number in (lines[2], lines[3] or lines[2]))
            return Mention(mention.path, False, first, last)
        return None

    def is_path(self, form: str) -> bool:
        """As opposed to a handle, a decorator or an npm scope."""
        name = form.partition(":")[0]
        return bool(re.match(r"[./~]+\w", name)) or posixpath.splitext(name)[1] in self._suffixes

    def _named(self, name: str) -> Mention | None:
        name = name.removeprefix(self._root)
        path = None if name.startswith("/") else resolve(self._files, name)
        if path is None or not (path or name == "./"):
            return None
        paths = self._files.paths
        if (index := bisect_left(paths, path)) < len(paths) and paths[index] == path:
            return Mention(path)
        if not path or ((index := bisect_left(paths, f"{path}/")) < len(paths) and paths[index].startswith(f"{path}/")):
            return Mention(path, is_folder=True)
        alike = self._by_name.get(name, ()) if "." in name[1:] else ()
        return Mention(alike[0]) if len(alike) == 1 else None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self._files.paths:
            found.setdefault(path.rpartition("/")[2], []).append(path)
        return found

    @cached_property
    def _suffixes(self) -> set[str]:
        return {posixpath.splitext(name)[1] for name in self._by_name} - {""}


def _forms(word: str) -> Iterator[str]:
    """The word as it stands, and then with less and less of the sentence's punctuation."""
    for _ in range(8):
        if not word:
            return
        yield word
        if word.endswith(("'s", "\u2019s")):
            word = word[:-2]
        elif word[-1] in _TRAILING:
            word = word[:-1]
        else:
            return


def _lines(files: Files, mention: Mention, numbered: bool, warn: Callable[[str], None]) -> str:
    text = project_text(files, mention.path)
    if text is None:
        warn(f"@{mention.path} is not a text file of up to 16 MB, so only its name is given.")
        return "[not shown: it is binary or too large]"
    lines = text.removesuffix("\n").split("\n")
    if mention.first > len(lines):
        warn(f"@{mention.path} has only {len(lines):,} lines, so there is no line {mention.first:,} to attach.")
        return f"[it has only {len(lines):,} lines]"
    first = max(mention.first, 1)
    lines = lines[first - 1 : mention.last or None]
    return "\n".join((f"{n}: {line}" for n, line in enumerate(lines, first)) if numbered else lines)


def _listing(files: Files, folder: str) -> str:
    prefix = folder and f"{folder}/"
    names = [path.removeprefix(prefix) for path in files.paths if path.startswith(prefix)]
    if len(names) > MAX_LISTED:
        tops = Counter("".join(name.partition("/")[:2]) for name in names)
        names = [f"{top} ({count:,} files)" if top.endswith("/") else top for top, count in tops.items()]
    more = [f"[and {len(names) - MAX_LISTED:,} more]"] * (len(names) > MAX_LISTED)
    return "\n".join([*(prefix + name for name in names[:MAX_LISTED]), *more])
