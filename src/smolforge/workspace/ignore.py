"""Which paths git would ignore, and which are litter or secrets whatever git says."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

LITTER = (
    *("__pycache__/", "*.py[co]", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".tox/", ".nox/"),
    *("*.egg-info/", ".eggs/", ".venv", ".ipynb_checkpoints/", ".coverage", ".coverage.*", "htmlcov/"),
    *("node_modules", ".nyc_output/", ".eslintcache", ".gradle/", ".direnv/", ".DS_Store", ".smolforge-tmp"),
)
DOTENV = (".env", ".env.*", *(f"!.env*.{ending}" for ending in ("example", "sample", "template", "dist")))
SECRETS = (
    *DOTENV,
    *("*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".ssh", ".aws", ".gnupg"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore"),
    *("*secret*", "*credential*", "token", "token.*", "*.token", "service[-_]account*", "*.tfstate*", "*.tfvars"),
)

_TOKEN = re.compile(r"\\.|\*+|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]])*+\]|.", re.DOTALL)
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "blank": r" \t",
    "xdigit": "0-9a-fA-F",
    "space": r"\s",
    "punct": r"!-/:-@\[-`{-~",
    "graph": "!-~",
    "print": " -~",
}
_NOTHING = "(?!)"


class Patterns:
    """The lines of one .gitignore. As in git, a path is judged by itself: the caller stops at an ignored folder."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = [line for line in map(_trimmed, lines) if line][::-1]  # the last line that matches decides
        self._may_match = re.compile("|".join(map(_hint, self._lines)) or _NOTHING).search

    def decide(self, path: str, is_folder: bool) -> bool | None:
        found = self._may_match(path) and self._pattern.fullmatch(f"{path}/" if is_folder else path)
        return not self._lines[found.lastindex - 1].startswith("!") if found and found.lastindex else None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(f"({_regex(line)})" for line in self._lines), re.DOTALL)


# A layer is the patterns of one file, with the length of its folder's path and what to put in that path's place.
Layer = tuple[Patterns, int, str]


@lru_cache(maxsize=4096)
def patterns(source: str | tuple[str, ...]) -> Patterns:
    return Patterns(source.removeprefix("\ufeff").split("\n") if isinstance(source, str) else source)


def is_ignored(layers: Sequence[Layer], path: str, is_folder: bool) -> bool:
    """`layers` has the nearest file first."""
    for rules, cut, lead in layers:
        if (verdict := rules.decide(lead + path[cut:], is_folder)) is not None:
            return verdict
    return False


def named(globs: tuple[str, ...], path: str, is_folder: bool = False) -> bool:
    """Whether one of these patterns matches the last part of the path."""
    return bool(patterns(globs).decide(path.rpartition("/")[2], is_folder))


def literal(path: str) -> str:
    """A pattern for exactly this path."""
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?")


def _trimmed(line: str) -> str:
    """Empty if the line holds no pattern."""
    line = line.removesuffix("\r")
    trimmed = line.rstrip(" ")
    escaped_space = (len(trimmed) - len(trimmed.rstrip("\\"))) % 2
    line = line[: len(trimmed) + escaped_space]
    return line if line.strip("!/") and not line.startswith("#") else ""


def _hint(line: str) -> str:
    """The longest plain text in a pattern. Most paths lack it, which is far quicker to find out."""
    plain = re.split(r"[\\\[]", line.removeprefix("!"))[0]
    return re.escape(max(re.split(r"[*?/]", plain), key=len))


def _regex(line: str) -> str:
    glob = line.removeprefix("!").removesuffix("/")
    tokens = _TOKEN.findall(glob.removeprefix("/"))  # a slash in brackets divides nothing
    parts = "".join("\0" if token == "/" else token for token in tokens).split("\0") if "/" in glob else ["**", glob]
    if parts[-1] == "**":
        parts.append("*")
    runs = [""]
    for part in parts:
        if part == "**":
            runs.append("")
        else:
            runs[-1] += _name(part) + r"(?:/|\Z)"
    return _joined(runs, "(?:[^/]++/)*") + ("(?<=/)" if line.endswith("/") else "")


def _name(glob: str) -> str:
    runs = [""]
    for token in _TOKEN.findall(glob):
        if token[0] == "*":
            runs.append("")
        elif token in ("[", "\\"):  # never closed
            return _NOTHING
        elif token[0] == "[":
            runs[-1] += _bracket(token[1:-1])
        else:
            runs[-1] += "[^/]" if token == "?" else re.escape(token[-1])
    return "(?=[^/])" + _joined(runs, "[^/]*")


def _joined(runs: Sequence[str], gap: str) -> str:
    """Fixed runs with wildcards between. Inner runs take their first match, so no pattern takes exponential time."""
    if len(runs) == 1:
        return runs[0]
    return runs[0] + "".join(f"(?>{gap}?{run})" for run in runs[1:-1]) + gap + runs[-1]


def _bracket(body: str) -> str:
    negated = body[0] in "!^"
    members = ""
    for name, low, high in _MEMBER.findall(body[negated:]):
        members += _CLASSES.get(name, "") + re.escape(low) + (f"-{re.escape(high)}" if high > low else "")
    return f"(?!/)[{'^' * negated}{members}]" if members else _NOTHING
