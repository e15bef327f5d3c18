"""Commits one change to the user's repository, leaving their other work as it was."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from smolforge.seams import ConflictError, SmolforgeError, UsageError
from smolforge.workspace.git import Git, GitError, records
from smolforge.workspace.ignore import named
from smolforge.workspace.merge import ClashError, Merger, Step
from smolforge.workspace.paths import folders_of, listed, parents, shown
from smolforge.workspace.repository import Repository
from smolforge.workspace.snapshots import LINK, SUBMODULE, Entry, Snapshots, parse_tree

_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_HOOK_SETTINGS = (
    *(".pre-commit-config.y*ml", "prek.toml", "lefthook*", ".lefthook*", ".overcommit.yml"),
    *(".huskyrc*", "husky.config.*", ".lintstagedrc*", "lint-staged.config.*"),
)
_INTERPRETER = re.compile(r"env|exec|(ba|da|z)?sh|python[\d.]*|node|perl|ruby")
_INSTEAD = "Nothing was written. Apply without --commit"


class RefusedError(SmolforgeError):
    """Git, or one of the user's hooks, would not make the commit."""


@dataclass(frozen=True)
class Commit:
    """Rows are input for `git update-index --index-info`, by path."""

    message: str
    parent: str | None
    rows: dict[str, str]
    staged_rows: dict[str, str]  # for files in which the user has staged work of their own


def initialize(root: Path) -> Repository:
    Git.users(root).run("init", "--quiet")
    if repository := Repository.find(root):
        return repository
    raise UsageError(f"Git will not use a repository in {root}. Run `git status` there to see why.")


class Replay:
    """Turns the files of a snapshot into the repository's own, and merges them with what it has."""

    def __init__(self, repository: Repository, snapshots: Snapshots) -> None:
        self.repository, self._snapshots, git = repository, snapshots, repository.git
        self.parent = repository.commit_id("HEAD")
        self.head = parse_tree(git.run("ls-tree", "-r", "-z", self.parent)) if self.parent else {}
        rows = (row.partition("\t") for row in repository.index)
        self.index = {path: Entry(*fields.split()[1:3]) for fields, _, path in rows}
        self.merger = Merger(snapshots, lambda blob: git.run("cat-file", "blob", blob), self._store)

    def stored(self, path: str, entry: Entry | None) -> Entry | None:
        """As `git add` would store it."""
        if entry is None:
            return None
        data, read = self._snapshots.read(entry.blob), self.merger.read
        blob = self._store(data) if entry.mode == LINK else self._store(data, f"--path={path}")
        # Git stops converting line endings in a file that was committed with CRLF, but hash-object does not know.
        crlf = b"\r\n" in data and path in self.head and b"\r\n" in read(self.head[path].blob)
        if crlf and read(blob) == data.replace(b"\r\n", b"\n"):
            blob = self._store(data)
        return Entry(entry.mode, blob)

    def row(self, entry: Entry | None) -> str:
        return " ".join(entry or ("0", "0" * (64 if self.repository.object_format == "sha256" else 40)))

    def refuse_nested(self, paths: Sequence[str], instead: str) -> None:
        top, known = self.repository.top, self.head | self.index
        submodules = {path for path, entry in known.items() if entry.mode == SUBMODULE}
        if nested := [up for up in folders_of(paths) if up in submodules or os.path.lexists(top / up / ".git")]:
            raise UsageError(f"The change reaches into {listed(sorted(nested))}, a repository of its own. {instead}.")

    def _store(self, data: bytes, *options: str) -> str:
        return self.repository.git.run("hash-object", "-w", "--stdin", *options, feed=data).decode().strip()


def prepare(repository: Repository, snapshots: Snapshots, steps: Sequence[Step], message: str) -> Commit | None:
    """Replay the change on HEAD and on the index. None if HEAD has it already."""
    replay = Replay(repository, snapshots)
    head, index, merger = replay.head, replay.index, replay.merger
    paths = [repository.prefix + step.path for step in steps]
    _refuse_unready(repository)
    replay.refuse_nested(paths, _INSTEAD)
    refuse_new_hooks(repository, paths, _INSTEAD)
    result, clashing = Commit(message, replay.parent, {}, {}), []
    for path, step in zip(paths, steps, strict=True):
        before, after = replay.stored(path, step.before), replay.stored(path, step.after)
        try:
            committed = merger.merge(before, head.get(path), after)
            staged = committed if index.get(path) == head.get(path) else merger.merge(before, index.get(path), after)
        except ClashError:
            clashing.append(step.path)
            continue
        if committed != head.get(path):
            result.rows[path] = replay.row(committed)
            if staged != committed:
                result.staged_rows[path] = replay.row(staged)
    if clashing:
        raise entangled(clashing, _INSTEAD)
    return result if result.rows else None


def entangled(paths: Sequence[str], instead: str) -> ConflictError:
    return ConflictError(
        f"The change builds on or clashes with work of yours in {listed(paths)}, so it cannot be committed alone. "
        f"{instead}, or commit that work first.",
        [shown(path) for path in paths],
    )


def make(repository: Repository, commit: Commit, state: Path) -> None:
    """Commit from an index of our own, so that hooks see exactly this change as staged."""
    with tempfile.TemporaryDirectory(dir=state) as scratch:
        index = Path(scratch, "index")
        git, hookless = repository.git.with_index(index), repository.hookless.with_index(index)
        if commit.parent:
            if (repository.git_dir / "index").exists():  # what it knows of unchanged files saves reading them all
                shutil.copy2(repository.git_dir / "index", index)
            hookless.run("read-tree", "--reset", commit.parent)
        stage(hookless, commit.rows)
        try:
            message = commit.message.encode(errors="replace")
            git.run(*identity(git), "commit", "--quiet", "--cleanup=whitespace", "--file=-", feed=message)
        except GitError as error:
            raise RefusedError(
                f"Git or one of your hooks refused the commit, so nothing was applied:\n{error}\n"
                "Put that right, or apply without --commit."
            ) from None


def find(repository: Repository, commit: Commit) -> str | None:
    """The id that the commit got, if it was made. A hook may have added to its message."""
    if repository.commit_id("HEAD") in (None, commit.parent):
        return None
    span = f"{commit.parent}..HEAD" if commit.parent else "HEAD"
    subject = commit.message.strip().splitlines()[0].strip()
    found = repository.git.ask("rev-list", "--first-parent", "--fixed-strings", f"--grep={subject}", span, "--")
    return found.split()[-1] if found else None


def update_index(repository: Repository, commit: Commit) -> None:
    # Taken from HEAD, not from the plan, since a hook may have reformatted the files or added others.
    span = (commit.parent, "HEAD") if commit.parent else ("--root", "--no-commit-id", "HEAD")
    fields = records(repository.git.run("diff-tree", "-r", "-z", "--no-renames", *span, "--"))
    index = {row.partition("\t")[2]: row.split()[2] for row in repository.index}
    rows = {}
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, old, new, _ = header.split()
        if path in commit.rows or index.get(path, "0" * len(old)) == old:
            rows[path] = f"{mode} {new}"
    try:
        stage(repository.hookless, rows | commit.staged_rows)
    except GitError as error:
        raise GitError(f"The commit is made, but git's index is not updated: {error}\nApply again.") from None
    repository.hookless.ask("update-index", "-q", "--refresh")


def stage(git: Git, rows: dict[str, str]) -> None:
    removals_first = sorted(rows.items(), key=lambda item: not item[1].startswith("0"))
    feed = os.fsencode("".join(f"{row}\t{path}\0" for path, row in removals_first))
    git.run("update-index", "-z", "--index-info", feed=feed)


def identity(git: Git) -> list[str]:
    if git.ask("var", "GIT_COMMITTER_IDENT") and git.ask("var", "GIT_AUTHOR_IDENT"):
        return []
    defaults = {"user.name": "smolforge", "user.email": "smolforge@localhost"}
    return [part for key, value in defaults.items() for part in ("-c", f"{key}={git.ask('config', key) or value}")]


def _refuse_unready(repository: Repository) -> None:
    unmerged = any(row[0] == "M" for row in repository.index)
    if unmerged or any(_has_marker(repository, name) for name in _UNFINISHED):
        raise UsageError(f"Git is in the middle of a merge, cherry-pick or revert. {_INSTEAD}, or finish that first.")
    if (lock := repository.git_dir / "index.lock").exists():
        raise UsageError(f"Another git command is at work, or has left {lock} behind. {_INSTEAD}, or retry.")


def _has_marker(repository: Repository, name: str) -> bool:
    # With reftable, only MERGE_HEAD is a file. A git too old for --exists is too old for reftable.
    return (repository.git_dir / name).exists() or repository.reader.ask("show-ref", "--exists", name) is not None


def hooks_of(repository: Repository) -> tuple[Path, list[Path]]:
    """Their folder, and those in it."""
    hooks = repository.top / (repository.git.ask("rev-parse", "--git-path", "hooks") or "")
    return hooks, [hook for hook in hooks.iterdir() if hook.suffix != ".sample"] if hooks.is_dir() else []


def refuse_new_hooks(repository: Repository, paths: Sequence[str], instead: str) -> None:
    """Hooks and configuration may be files of the project. Committing must not run the model's version of them."""
    top, (hooks, files) = repository.top, hooks_of(repository)
    active = files or repository.configured_hooks
    places = [hooks.parent if hooks.name == "_" else hooks, *files]  # husky's hooks call those in the folder above
    places += [top / word for command in repository.configured_hooks.values() for word in _started_by(command)]
    origins = records(repository.git.run("config", "--list", "--show-origin", "-z"))
    for origin, setting in zip(origins[::2], origins[1::2], strict=True):
        key, _, value = setting.partition("\n")
        if origin.startswith("file:") and key.startswith("include") and key.endswith(".path"):
            places.append((top / origin[5:]).parent / os.path.expanduser(value))
    both = {Path(spell(place)) for place in places for spell in (os.path.normpath, os.path.realpath)}
    guarded = {str(place.relative_to(top)) for place in both if place.is_relative_to(top)}
    above = folders_of(guarded)
    touched = [
        path
        for path in paths
        if path in above or guarded.intersection((path, *parents(path))) or (active and named(_HOOK_SETTINGS, path))
    ]
    if touched:
        raise UsageError(
            f"The change alters git's hooks or settings ({listed(touched)}), which a commit would run outside the "
            f"sandbox. {instead}, read those files, and commit yourself."
        )


def _started_by(command: str) -> list[str]:
    """The program that a hook's command begins with, and the script if that is an interpreter."""
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    found = []
    for word in (word for word in words if not re.match(r"-|\w+=", word)):
        found.append(word)
        if not _INTERPRETER.fullmatch(os.path.basename(word)):
            break
    return [os.path.expanduser(word) for place, word in enumerate(found) if place or "/" in word]  # else from PATH
