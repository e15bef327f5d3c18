"""Reads the user's git repository, if the project lies in one."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from smolforge.workspace.git import Git, GitError, records
from smolforge.workspace.ignore import is_ignored, patterns

_CORE = r"core\.(excludesfile|autocrlf|filemode)"
_HOOKS = r"hook\..*\.command"
# What git may start while it only reads: filters, and whatever fetches the objects that a partial clone lacks.
_PROGRAMS = (
    r"filter\..*\.(clean|smudge|process)|lfs\.(extension|customtransfer)\..*|credential\.(.*\.)?helper"
    r"|core\.(sshcommand|askpass|gitproxy|alternaterefscommand)|remote\..*\.(uploadpack|vcs)|protocol\.(.*\.)?allow"
)


@dataclass(frozen=True)
class Repository:
    top: Path
    prefix: str  # the way from the top to the project, empty or ending in a slash
    git_dir: Path
    common_dir: Path  # differs from git_dir in a linked worktree
    object_format: str

    @classmethod
    def find(cls, root: Path) -> "Repository | None":
        """None also where the repository above ignores the whole folder, as one of dotfiles often does."""
        start = next(folder for folder in (root, *root.parents) if folder.is_dir())
        if not any(os.path.lexists(folder / ".git") for folder in (start, *start.parents)):
            return None
        questions = ("--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-object-format")
        answers = (Git.users(start).ask("rev-parse", *questions) or "").split("\n")
        if len(answers) != len(questions) or not root.is_relative_to(answers[0]):
            return None
        top = Path(answers[0])
        prefix = "".join(f"{part}/" for part in root.relative_to(top).parts)
        found = cls(top, prefix, Path(answers[1]), (start / answers[2]).resolve(), answers[3])
        return None if prefix and not found.index and found._ignores_project() else found

    @cached_property
    def git(self) -> Git:
        """Git with the repository's own hooks and filters, for when the user has asked for a commit."""
        return Git.users(self.top)

    @cached_property
    def hookless(self) -> Git:
        return self.git.without_hooks(list(self.configured_hooks))

    @cached_property
    def configured_hooks(self) -> dict[str, str]:
        """The command of each hook that is defined in the settings, the user's own included, by name."""
        return {key[5:].removesuffix(".command"): value for key, value in self._config if re.fullmatch(_HOOKS, key)}

    @cached_property
    def names_programs(self) -> bool:
        """Whether its settings, which an archive can bring along, name a program that the user's own do not."""
        programs = {row for row in self._config if not re.fullmatch(f"{_CORE}|{_HOOKS}", row[0])}
        return bool(programs and programs.difference(_config(self.git, _PROGRAMS, f"--git-dir={os.devnull}")))

    @cached_property
    def reader(self) -> Git:
        """Git that starts nothing of the repository's choosing."""
        if not self.names_programs:
            return self.hookless
        drivers = sorted({key.rpartition(".")[0] for key, _ in self._config if key.startswith("filter.")})
        if odd := [driver for driver in drivers if "=" in driver]:  # `-c` could not name it
            raise GitError(f"Git's settings in {self.top} have {odd[0]!r}, which cannot be turned off. Rename it.")
        keys = ("clean=", "smudge=", "process=", "required=false")
        off = (part for driver in drivers for key in keys for part in ("-c", f"{driver}.{key}"))
        return Git((*self.hookless.options, *off), {**self.hookless.env, "GIT_ALLOW_PROTOCOL": ""})

    @cached_property
    def index(self) -> list[str]:
        """The project's rows in the index: `TAG MODE ID STAGE<tab>PATH`, with paths from the top."""
        git = self.reader
        try:
            return records(git.run("--literal-pathspecs", "ls-files", "-z", "-s", "-t", "--", self.prefix or "."))
        except GitError as error:
            raise GitError(f"Git cannot read the repository in {self.top}: {error}\nRepair it and retry.") from None

    @cached_property
    def settings(self) -> dict[str, str]:
        return _core_settings(self._config)

    @cached_property
    def _config(self) -> list[tuple[str, str]]:
        return _config(self.git, f"{_CORE}|{_HOOKS}|{_PROGRAMS}")

    def tracked(self) -> list[str]:
        return [row.partition("\t")[2][len(self.prefix) :] for row in self.index]

    def commit_id(self, revision: str) -> str | None:
        return self.reader.ask("rev-parse", "--quiet", "--verify", f"{revision}^{{commit}}")

    def outer_ignores(self) -> list[tuple[str, str]]:
        parts = self.prefix.split("/")[:-1]
        files = [
            ("/".join(parts[depth:]) + "/", self.top.joinpath(*parts[:depth], ".gitignore"))
            for depth in reversed(range(len(parts)))
        ]
        files.append((self.prefix, self.common_dir / "info" / "exclude"))
        files.append((self.prefix, self.top / _excludes_file(self.settings)))
        return [(lead, text) for lead, path in files if (text := _text(path))]

    def _ignores_project(self) -> bool:
        for lead, text in self.outer_ignores():
            parts = lead.split("/")[:-1]
            layer = [(patterns(text), 0, "")]
            if any(is_ignored(layer, "/".join(parts[: depth + 1]), True) for depth in range(len(parts))):
                return True
        return False


def global_ignores(state: Path) -> list[tuple[str, str]]:
    """The user's excludes, for a project without a repository."""
    text = _text(_excludes_file(_core_settings(_config(Git.users(state), _CORE))))
    return [("", text)] if text else []


def tracked_in(folder: Path) -> list[str]:
    """The files of a submodule or nested repository."""
    git = Git.users(folder)
    offline = Git(git.options, {**git.env, "GIT_ALLOW_PROTOCOL": ""})
    return (offline.ask("--git-dir=.git", "ls-files", "-z") or "").split("\0")[:-1]


def _config(git: Git, keys: str, *options: str) -> list[tuple[str, str]]:
    # In another locale, a dot would not match a byte of a name that is not valid text.
    bytewise = Git(git.options, {**git.env, "LC_ALL": "C"})
    answer = bytewise.ask(*options, "config", "-z", "--get-regexp", f"^({keys})$") or ""
    rows = (row.partition("\n") for row in answer.split("\0")[:-1])
    return [(key, value if given else "true") for key, given, value in rows]


def _core_settings(config: list[tuple[str, str]]) -> dict[str, str]:
    return {key.removeprefix("core."): value for key, value in config if re.fullmatch(_CORE, key)}


def _excludes_file(settings: dict[str, str]) -> Path:
    default = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", "ignore")
    return Path(os.path.expanduser(settings.get("excludesfile", default)))


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()) if path.is_file() else ""
    except OSError:
        return ""
