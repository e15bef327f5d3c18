"""Finds skills: folders with a SKILL.md, whose front matter says what they are for. Nothing in them is run."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from smolforge.instructions.reading import project_text, resolve, user_text
from smolforge.seams import Files

FILE = "SKILL.md"
FOLDERS = (".smolforge/skills", ".agents/skills", ".claude/skills")  # of two skills with one name, the first counts
MAX_SKILLS = 200
MAX_FILES = 200  # that are listed for one skill
MAX_FRONT_MATTER = 16_000  # characters, here and below
MAX_DESCRIPTION = 1024

_FRONT_MATTER = re.compile(r"(?s)\A\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)")
_NAME = re.compile(r"\w[\w .:-]{0,63}")


class ProjectFolder(Struct, frozen=True):
    files: Files
    path: str

    def names(self) -> list[str]:
        prefix = f"{self.path}/"
        return [path.removeprefix(prefix) for path in self.files.paths if path.startswith(prefix)][:MAX_FILES]

    def read(self, name: str) -> str | None:
        return project_text(self.files, f"{self.path}/{name}")


class UserFolder(Struct, frozen=True):
    """On the host, so nothing outside it is read, by `..` or through a link."""

    path: Path

    def names(self) -> list[str]:
        return list(islice(self._walk(), MAX_FILES))

    def read(self, name: str) -> str | None:
        if "\0" in name or any(part.startswith(".") and part != "." for part in name.split("/")):
            return None
        real = Path(os.path.realpath(self.path / name))
        # A manager of dotfiles makes a link of each file, and the user put this one here for the model to read.
        return user_text(real) if name == FILE or real.is_relative_to(os.path.realpath(self.path)) else None

    def _walk(self) -> Iterator[str]:
        for folder, folders, names in os.walk(self.path):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            paths = (Path(folder, name).relative_to(self.path) for name in sorted(names) if not name.startswith("."))
            yield from (os.fsencode(path).decode(errors="replace") for path in paths)


class Skill(Struct, frozen=True):
    name: str
    description: str
    body: str
    folder: ProjectFolder | UserFolder


def find(files: Files, config: Path | None, warn: Callable[[str], None]) -> list[Skill]:
    """The project's skills, and then the user's."""
    found: dict[str, Skill] = {}
    folders: list[ProjectFolder | UserFolder] = [*_in_project(files), *_of_user(config)]
    if len(folders) > MAX_SKILLS:
        warn(f"There are {len(folders):,} skills, and only the first {MAX_SKILLS} are offered. Remove some.")
    for folder in folders[:MAX_SKILLS]:
        try:
            if skill := _load(folder):
                found.setdefault(skill.name, skill)
        except ValueError as error:
            place = os.fsencode(f"{folder.path}/{FILE}").decode(errors="replace")
            warn(f"The skill in {place} is left out: {error}.")
    return list(found.values())


def catalogue(skills: Sequence[Skill], most: int) -> str:
    """A line for each. Where together they are over `most` characters, the longest descriptions are cut."""
    lines = {}
    for done, skill in enumerate(sorted(skills, key=lambda skill: len(skill.description))):
        line, share = f"- {skill.name}: {skill.description}", most // (len(skills) - done)
        lines[skill.name] = line if len(line) <= share else line[: max(share - 1, len(skill.name) + 4)] + "…"
        most -= len(lines[skill.name])
    return "\n".join(lines[skill.name] for skill in skills)


def _in_project(files: Files) -> Iterator[ProjectFolder]:
    known, folders = set(files.paths), dict[str, None]()
    for top in filter(None, (resolve(files, folder) for folder in FOLDERS)):
        inside = (path.removeprefix(f"{top}/") for path in files.paths if path.startswith(f"{top}/"))
        for name in dict.fromkeys(path.partition("/")[0] for path in inside):
            if (real := resolve(files, f"{top}/{name}")) and f"{real}/{FILE}" in known:
                folders[real] = None
    return (ProjectFolder(files, folder) for folder in folders)


def _of_user(config: Path | None) -> list[UserFolder]:
    try:
        folders = sorted((config / "skills").iterdir()) if config else []
    except OSError:
        return []
    return [UserFolder(folder) for folder in folders if os.path.lexists(folder / FILE)]


def _load(folder: ProjectFolder | UserFolder) -> Skill | None:
    """None for a skill that is not for the model to choose. Raises ValueError."""
    if (text := folder.read(FILE)) is None:
        raise ValueError("it cannot be read as text")
    if (front := _FRONT_MATTER.match(text[:MAX_FRONT_MATTER])) is None:
        raise ValueError("it must start with `name` and `description` between two lines of ---")
    fields = _fields((front[1] or "").replace("\xa0", " "))
    name, description = fields.get("name") or Path(folder.path).name, fields.get("description", "")
    if not _NAME.fullmatch(name):
        raise ValueError("its `name` must be up to 64 letters, digits and hyphens")
    if not description.strip():
        raise ValueError("it needs a `description` that says when to use it")
    if fields.get("disable-model-invocation", "").lower() == "true":
        return None
    description = " ".join(description.encode(errors="replace").decode().split())[:MAX_DESCRIPTION]
    return Skill(name, description, text[front.end() :].strip(), folder)


def _fields(text: str) -> dict[str, str]:
    import yaml

    # Many published skills have a bare colon in their description, which other agents let pass.
    quoted = re.sub(r"(?m)^(description: +)([^\s\"'|>].*)", lambda m: m[1] + json.dumps(m[2], ensure_ascii=False), text)
    problem = "its front matter must be lines of `key: value`"
    for version in (quoted, text) if re.search(r"(?m)^description: +[^\s\"'|>].*(: | #)", text) else (text,):
        try:
            if isinstance(fields := yaml.load(version, yaml.BaseLoader), dict):  # which makes only strings
                return {key: value for key, value in fields.items() if isinstance(value, str)}
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            problem = "its front matter is not valid YAML" + (f" at line {mark.line + 2}" if mark else "")
    raise ValueError(problem)
