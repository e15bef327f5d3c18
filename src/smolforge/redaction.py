"""Takes secrets out of text and JSON, in time that grows as the text does."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from urllib.parse import quote

MARK = "[redacted]"
KEY_SIZE = 16_000  # characters, more than any private key has

Span = tuple[int, int]

_MAX_NESTING = 8  # of JSON in a string in JSON; what lies deeper is treated as text
_GLANCE = 200  # characters by which a value is judged
_MAX_PIECES = 64  # of a string that is written over several lines

# What may follow the telling word of a name: in capitals, any words but those that say something about a secret.
_ABOUT = (
    "FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|USER|USERNAME|NAME|ID|TYPE|KIND|FIELD|HEADER|PARAM|PREFIX|ENV|VAR|LABEL|PROMPT"
    "|MESSAGE|ERROR|PATTERN|REGEX|RE|FORMAT|ALGORITHM|BACKENDS?|METHOD|MODEL|LENGTH|LEN|SIZE|BYTES|MIN|MAX|LIMIT|TTL"
    "|TIMEOUT|SECONDS|EXPIRY|SOCK"
)
_SUFFIX = (
    rf"\d{{0,4}}(?:(?-i:_(?!(?:{_ABOUT})(?![A-Z]))[A-Z0-9]{{1,20}}+)"
    r"|[_-]?(?:prod(?:uction)?|live|stag(?:e|ing)|dev|test|old|new|backup)|[_-]v?\d{1,4}+){0,3}"
)
_VARIABLE = re.compile(
    rf"(?i)(?:KEY|TOKEN|CREDENTIALS?|_AUTH|_PAT|_PASS|_PWD){_SUFFIX}$|SECRET|PASSW(?:OR)?D|PASSPHRASE|TOKEN_"
)
# In JSON that cannot be parsed, a line begins after the letter of `\n`.
_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=^-))"
_WORD = r"(?:\b|(?<=\\[nrt]))"
_SHAPES = (
    r"sk-(?:ant|proj|or|svcacct|admin)-[\w-]{16,}|sk-(?=[\w-]{0,40}\d)[\w-]{20,}|sk-[A-Za-z]{32,}",
    r"[sr]k_(?:live|test)_\w{16,}|whsec_\w{24,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}|glpat-[\w-]{20,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{30,}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}|xox[abeprs]-[\w-]{10,}",
    r"(?:hf|npm|gsk)_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{30,}|(?:xai|tvly|pplx)-[\w-]{28,}|SG\.[\w-]{16,40}\.[\w-]{16,}",
    r"dop_v1_[0-9a-f]{40,}|AGE-SECRET-KEY-1\w{40,}|eyJ[\w-]{8,4000}+\.eyJ[\w-]{8,16000}+\.[\w-]*",
)
_QUOTE = r"""\\{0,7}["']"""
_PATTERNS = [
    re.compile(pattern, re.ASCII | re.MULTILINE)
    for pattern in (
        rf"{_START}({'|'.join(_SHAPES)})",
        r"""://[^\s/:@"'\\]{0,200}+:(?![${<])([^\s/"'\\]{1,2000})@""",
        r"""://(?=[A-Za-z_-]{0,40}\d)([\w-]{16,2000}+)@""",
        r"hooks\.slack\.com/services/([\w/]{20,})",
        rf"(?i)authorization(?:{_QUOTE})?\]?[ \t]?[:=,][ \t]{{0,4}}(?:{_QUOTE})?"
        r"(?:(?:bearer|basic|token|negotiate|apikey) {1,4}|(?=[a-z_+/-]{0,40}\d)(?=[\w+/-]{12}))([\w.~+/=:-]{4,})",
        _WORD + r"Bearer (?=[A-Za-z_.-]{0,40}\d)([\w.~+/=-]{16,})",
        _WORD + r"""(?i:cookie): ([\w.-]{1,80}=(?![${<])[^\n"'\\]{8,})""",
        _WORD + r"""curl\b[^\n]{0,200}? (?:-u|--user) ["']?[^\s:]{1,80}:(?![${<])([^\s"'\\]+)""",
    )
]
_PEM = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_BASE64 = re.compile(r"[A-Za-z0-9/][A-Za-z0-9+/]{39,}={0,2}")

_NAME = (
    r"(?P<name>(?P<password>pass(?:word|wd|phrase)|(?<=_)(?:pwd|pass)|secret(?:[_-]?key(?:_base)?)?"
    r"|(?:api|access|private|account|signing|encryption|master|app)[_-]?key)|token|credentials?|(?<=_)auth"
    rf"|(?-i:(?<=[A-Z0-9]_)(?<!PUBLIC_)(?<!CACHE_)(?<!STORAGE_)KEY)){_SUFFIX}"
)
_FIELD = re.compile(rf"(?i){_NAME}$")
_ASSIGNMENT = re.compile(
    rf"(?i){_NAME}(?:{_QUOTE})?\]?(?P<sign>(?:: ?\w{{1,20}})? {{0,20}}(?::=|=>|=(?!=)) {{0,20}}|:[ \t]{{0,20}}| )"
    rf"(?:[bru]?(?P<quote>{_QUOTE}))?"
)
# A formatter moves a long value into parentheses or onto the next line. Such signs are rare, so they are found first.
_GAP = r"(?:(?:\r?\n|(?:\\r)?\\n)[+-]?|[ \t]{1,200}+|\\t|\\(?=\r?\n|\\)|(?:#|//)[^\n\\]{0,200}+){0,16}+"
_OPENING = rf"""(?<=[ \t(t])[bru]?(?P<quote>{_QUOTE})(?!["'])"""
_SOON = r"""(?=[(\r\n\\#/])(?=[\s(+-]{0,400}+[bru]?["'\\#/])"""  # rules out most signs at little cost
_WRAPS = [re.compile(rf"{sign}>? {{0,20}}+{_SOON}(?P<bracket>\()?{_GAP}{_OPENING}") for sign in "=:"]
_WRAPPED_NAME = re.compile(rf"(?i){_NAME}(?:{_QUOTE})?\]?(?:: ?\w{{1,20}})? {{0,20}}:?\Z")
_NEXT_PIECE = re.compile(rf"{_QUOTE}{_GAP}(?:[+.]{_GAP})?{_OPENING}")
_AFTER_PIECES = re.compile(rf"{_QUOTE}([,:])")
_FLAG = re.compile(r"(?:--[\w-]*|[?&][\w-]*)$")
# A value without quotes may hold the signs that elsewhere part one setting from the next.
_IN_QUERY = re.compile(r"""[^\s"'`,;&\\]*""")
_IN_VARIABLE = re.compile(r"""(?:[,;&]*+[^\s"'`,;&\\]++)*+""")
_BARE = re.compile(r"""(?:[^\s"'`,;&\\]++(?:[;&]++(?![\w.-]{1,40}=)[^\s"'`,;&\\]++)*+)?""")
_QUOTED = {mark: re.compile(rf"(?:[^{mark}\\\n]|\\.)*+") for mark in "\"'"}
_ESCAPED = re.compile(r"""[^\\\n"']*""")
_STAND_IN = re.compile(r"[\s),+]|\$[{(]|\$[A-Za-z_]+$|\{[\w{]|<\w|%[s(]|\*+$|\.\.\.|\[redacted\]")
_EXPRESSION = re.compile(r"[-*&!]?[A-Za-z_][\w.:?]*[(\[<]|[(\[{/~]|[A-Za-z_]\w*(?:\??\.[A-Za-z_]+)+[)\]}:]*$")
_CODE_WORD = re.compile(r"(?i)pass|pwd|secret|token|key|^(?:string|bytes|boolean|number|undefined|required|optional)$")


class Redactor:
    """Knows the secrets in the environment by their value, and others by their shape or by what they are called."""

    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        values = [value.strip() for name, value in environment.items() if _VARIABLE.search(name)]
        self._known = {
            spelling
            for value in values
            if len(value) >= 8 and not (value.startswith("/") and os.path.exists(value))
            for spelling in (value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace"))
        }

    def text(self, text: str) -> str:
        if len(text) < 8:
            return text
        known = (
            found.span() for value in self._known if value in text for found in re.finditer(re.escape(value), text)
        )
        shaped = (found.span(1) for pattern in _PATTERNS for found in pattern.finditer(text))
        return _without(text, chain(known, shaped, _private_keys(text), _assigned(text), _wrapped(text)))

    def value(self, value: object, nesting: int = 0) -> object:
        """Decoded JSON without its secrets. A string that is itself JSON stays valid JSON."""
        if isinstance(value, dict):
            return {self.text(name): self._field(name, each, nesting) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(each, nesting) for each in value]
        if not isinstance(value, str):
            return value
        if nesting < _MAX_NESTING and value.lstrip()[:1] in ("{", "["):
            with suppress(ValueError, RecursionError):
                inner = json.loads(value, object_pairs_hook=_whole)
                redacted = self.value(inner, nesting + 1)
                return value if redacted == inner else json.dumps(redacted)
        return self.text(value)

    def _field(self, name: str, value: object, nesting: int) -> object:
        if type(value) in (int, float) and (named := _FIELD.search(name)) and _is_literal_secret(named, str(value)):
            return MARK
        if isinstance(value, str) and value:
            named = _FIELD.search(name)
            is_header = name.lower() in ("authorization", "proxy-authorization", "cookie")
            if (is_header and not re.search(r"[${<]", value)) or (named and _is_literal_secret(named, value)):
                return MARK
        return self.value(value, nesting)


def without_wrapped(text: str) -> str:
    """Takes out only the secrets that stand apart from their names. It is quick, and keeps every line."""
    return _without(text, _wrapped(text))


def _without(text: str, spans: Iterable[Span]) -> str:
    pieces, done = list[str](), 0
    for start, end in sorted(spans):
        if start > done or not pieces:
            pieces += [text[done:start], MARK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _whole(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a repeated name hides a value")
    return fields


def _private_keys(text: str) -> Iterator[Span]:
    """Of a key that was cut, so that it lacks one of its two markers, the lines near the other are taken."""
    markers = list(_PEM.finditer(text))
    for before, after in zip([None, *markers], [*markers, None], strict=True):
        start, end = before.end() if before else 0, after.start() if after else len(text)
        begins, ends = bool(before and before[1] == "BEGIN"), bool(after and after[1] == "END")
        if begins and ends and end - start < KEY_SIZE:
            if re.search(r"[A-Za-z0-9+/]{16}", text[start:end]):  # and not code that reads keys
                yield start, end
            continue
        if begins:
            yield from (found.span() for found in _BASE64.finditer(text, start, min(end, start + KEY_SIZE)))
        if ends:
            yield from (found.span() for found in _BASE64.finditer(text, max(start, end - KEY_SIZE), end))


def _assigned(text: str) -> Iterator[Span]:
    done = 0
    for found in _ASSIGNMENT.finditer(text):
        start, mark = found.end(), found["quote"]
        if start < done:
            continue
        flag = _FLAG.search(text, max(found.start() - 40, 0), found.start())
        if found["sign"] == " " and not flag:
            continue
        if mark:
            extent = _QUOTED.get(mark, _ESCAPED)
        elif flag and flag[0][0] in "?&":
            extent = _IN_QUERY
        else:
            extent = _IN_VARIABLE if found["sign"] == "=" and (flag or found["name"].isupper()) else _BARE
        value = text[start : _end(extent, text, start, start + _GLANCE)]
        if _is_literal_secret(found, value) and (mark or not _is_code(found, value, bool(flag))):
            done = _end(extent, text, start, len(text))
            yield start, done


def _wrapped(text: str) -> Iterator[Span]:
    for found in chain.from_iterable(wrap.finditer(text) for wrap in _WRAPS):
        if not (named := _WRAPPED_NAME.search(text, max(found.start() - _GLANCE // 2, 0), found.start())):
            continue
        spans = list(islice(_pieces(found), _MAX_PIECES))
        value = "".join(text[start : min(end, start + _GLANCE)] for start, end in spans)
        after = _AFTER_PIECES.match(text, spans[-1][1])
        is_entry = after and (after[1] == ":" or found["bracket"])  # of a mapping or a tuple
        is_prose = " " in value and text.startswith("_", named.end("name"))  # such as a PASSWORD_HELP_TEXT
        if not (is_entry or is_prose) and _is_literal_secret(named, value):
            yield from spans


def _pieces(opening: re.Match[str]) -> Iterator[Span]:
    """The string that opens here, and those that are joined to it."""
    text = opening.string
    found: re.Match[str] | None = opening
    while found:
        end = _end(_QUOTED.get(found["quote"], _ESCAPED), text, found.end(), len(text))
        yield found.end(), end
        found = _NEXT_PIECE.match(text, end)


def _end(extent: re.Pattern[str], text: str, start: int, most: int) -> int:
    found = extent.match(text, start, most)
    return found.end() if found else start


def _is_base64(value: str) -> bool:
    """It may start with + or /, as a sum or a path does. Those have few capitals, and no padding."""
    if not (found := re.fullmatch(r"([A-Za-z0-9+/]{12,})(={0,2})", value[:_GLANCE])):
        return False
    return bool(found[2]) or 4 * sum(map(str.isupper, found[1])) > sum(map(str.islower, found[1]))


def _is_literal_secret(name: re.Match[str], value: str) -> bool:
    """A password can be any word, whereas a `token` is as often a parser's."""
    if len(value) < 4 or (_STAND_IN.match(value) and not _is_base64(value)):
        return False
    has_digit = any(map(str.isdigit, value[:_GLANCE]))
    return bool(name["password"]) or (" " not in value and len(value) >= (8 if has_digit else 16))


def _is_code(found: re.Match[str], value: str, is_flag: bool) -> bool:
    """Whether a value without quotes is an expression, a type or prose, and not a setting of a shell or a file."""
    sign, word = found["sign"], value.rstrip(")]}:.")
    if value[0] in "+/" and _is_base64(value):
        return False
    if _EXPRESSION.match(value) or value.startswith("--") or word in ("None", "null", "True", "true", "False", "false"):
        return True
    if not word.isidentifier() or (sign == "=" and (is_flag or found["name"].isupper())):
        return False
    if any(map(str.isdigit, word)):
        return len(word) < 16 and bool(re.fullmatch(r"(?i)\w*(?:password|token|secret|key)_?\d", word))
    end = found.end() + len(value)
    is_last = value == word and found.string[end : end + 1] in ("", "\n", "\r", "\\")
    is_setting = is_last and (sign == "=" or sign.strip() == ":") and (word.islower() or len(word) >= 16)
    return not (is_setting and len(word) >= 6 and "_" not in word and not _CODE_WORD.search(word))
