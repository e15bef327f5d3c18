"""Makes a branch of commits in the user's repository, without their working tree, index or current branch."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from smolforge.seams import UsageError
from smolforge.workspace import commit
from smolforge.workspace.folder import Folder, delete
from smolforge.workspace.git import Git, GitError, records
from smolforge.workspace.layout import Layout
from smolforge.workspace.merge import ClashError
from smolforge.workspace.paths import folders_of, is_plain, listed, parents, shown
from smolforge.workspace.repository import Repository
from smolforge.workspace.snapshots import FILE, LINK, Snapshots, difference

_INSTEAD = "No branch was made. Apply without --branch"
_SETTINGS = ("core.sparseCheckout=false", "core.splitIndex=false", "gc.auto=0", "maintenance.auto=false")
_Rows = dict[str, str]


def make_branch(
    state: Path, layout: Layout, snapshots: Snapshots, name: str, base: str, steps: Sequence[tuple[str, str]]
) -> tuple[str, ...]:
    repository = Repository.find(Path(layout.root))
    if repository is None:
        raise UsageError(
            f"{layout.root} is not in a git repository that you can use. {_INSTEAD}, or run `git init` and commit "
            "your files first."
        )
    ref = _fresh_ref(repository, name)
    replay = commit.Replay(repository, snapshots)
    planned = _plan(replay, layout, snapshots, base, steps)
    if not planned:
        raise UsageError("Your current commit already has this change, so no branch was made.")
    if replay.parent:
        try:
            repository.git.run("update-ref", "-m", "branch: Created by smolforge", ref, replay.parent, "")
        except GitError as error:
            raise UsageError(f"Git cannot make the branch {name}: {error}\nChoose another name.") from None
    try:
        with _worktree(repository, layout, state, ref, replay.parent) as worktree:
            return tuple(worktree.commit(rows, message) for rows, message in planned)
    except BaseException:
        repository.hookless.ask("update-ref", "-d", ref)
        raise


def _fresh_ref(repository: Repository, name: str) -> str:
    git, ref = repository.git, f"refs/heads/{name}"
    is_odd = name in ("HEAD", "@") or name.startswith(("-", "refs/")) or not name.isprintable()
    if is_odd or git.ask("check-ref-format", ref) is None:
        raise UsageError(f"{name!r} is not a valid branch name. Choose one such as fix/totals.")
    taken = os.fsdecode(git.run("for-each-ref", "--format=%(refname)", "refs/heads")).split("\n")
    for other in filter(None, (*taken, git.ask("symbolic-ref", "--quiet", "HEAD"))):
        if other == ref or other in parents(ref) or ref in parents(other):
            raise UsageError(f"There is already a branch {shown(other[11:])}. Choose another name than {name}.")
    return ref


def _plan(
    replay: commit.Replay, layout: Layout, snapshots: Snapshots, base: str, steps: Sequence[tuple[str, str]]
) -> list[tuple[_Rows, str]]:
    """What each commit stages. The change since `base` is replayed on HEAD, so nothing uncommitted comes along."""
    prefix, private = replay.repository.prefix, set(layout.private)
    before = previous = snapshots.listing(base)
    files, touched, planned = dict(replay.head), set[str](), []
    for tree, message in steps:
        edits, rows, entangled = difference(previous, previous := snapshots.listing(tree)), {}, []
        if barred := [path for path in edits if not is_plain(path) or private.intersection((path, *parents(path)))]:
            raise UsageError(f"The change reaches into git's or smolforge's own files: {listed(barred)}. Discard it.")
        for name, entry in edits.items():
            touched.add(path := prefix + name)
            old, new = replay.stored(path, before.get(name)), replay.stored(path, entry)
            try:
                merged = replay.merger.merge(old, replay.head.get(path), new)
            except ClashError:
                entangled.append(name)
                continue
            if merged != files.pop(path, None):
                rows[path] = replay.row(merged)
            if merged:
                files[path] = merged
        if entangled:
            raise commit.entangled(entangled, _INSTEAD)
        if displaced := sorted(folders_of(files) & files.keys()):  # removed in the folder, but not in HEAD
            replay.refuse_nested(sorted(touched), _INSTEAD)
            raise commit.entangled([path.removeprefix(prefix) for path in displaced], _INSTEAD)
        if rows:
            planned.append((rows, message))
    replay.refuse_nested(sorted(touched), _INSTEAD)
    commit.refuse_new_hooks(replay.repository, sorted(touched), _INSTEAD)
    return planned


class _Worktree:
    def __init__(self, git: Git, hookless: Git, scratch: Path, head: str | None, *, has_files: bool) -> None:
        self._git, self._hookless, self._side, self._head = git, hookless, hookless.with_index(scratch / "next"), head
        self._update = ("-u",) if has_files else ()
        self._identity = commit.identity(git)

    def commit(self, rows: _Rows, message: str) -> str:
        self._side.run("read-tree", self._head or "--empty")
        commit.stage(self._side, rows)
        tree = self._side.run("write-tree").decode().strip()
        self._hookless.run("read-tree", "--reset", *self._update, "--no-recurse-submodules", tree)
        try:
            options = ("--quiet", "--allow-empty", "--cleanup=whitespace", "--file=-")
            self._git.run(*self._identity, "commit", *options, feed=message.encode(errors="replace"))
        except GitError as error:
            subject = message.partition("\n")[0]
            raise commit.RefusedError(
                f'Git or one of your hooks refused the commit "{subject}":\n{error}\n{_INSTEAD}, or put that right.'
            ) from None
        self._head = self._git.run("rev-parse", "HEAD").decode().strip()
        return self._head


@contextmanager
def _worktree(repository: Repository, layout: Layout, state: Path, ref: str, head: str | None) -> Iterator[_Worktree]:
    """What `git worktree add` makes, but unknown to the repository, so that not even a kill leaves it registered."""
    scratch = Path(tempfile.mkdtemp(prefix="branch-", dir=state))
    try:
        git_dir, top = scratch / "git", scratch / "files" / repository.top.name
        git_dir.mkdir()
        top.mkdir(parents=True)
        (git_dir / "HEAD").write_bytes(os.fsencode(f"ref: {ref}\n"))
        (git_dir / "commondir").write_bytes(os.fsencode(f"{repository.common_dir}\n"))
        (top / ".git").write_bytes(os.fsencode(f"gitdir: {git_dir}\n"))
        hooks, files = commit.hooks_of(repository)
        active = bool(files or repository.configured_hooks)
        settings = [*_SETTINGS, *_personal(repository)]
        if repository.git.ask("config", "core.hooksPath"):
            settings.append(f"core.hooksPath={hooks}")
        if active:
            _lend_environments(repository, layout, top)
        git = Git.users(top)
        git = Git((*git.options, *(part for setting in settings for part in ("-c", setting))), git.env)
        hookless = git.without_hooks(list(repository.configured_hooks))
        if repository.git.ask("rev-parse", "--show-ref-format") == "reftable":  # the file HEAD only marks the folder
            (git_dir / "reftable").mkdir()
            hookless.run("symbolic-ref", "HEAD", ref)
        yield _Worktree(git, hookless, scratch, head, has_files=active)
    finally:
        delete(scratch)


def _personal(repository: Repository) -> list[str]:
    """Who commits and how they sign. These are often set for one folder, which the temporary tree is not in."""
    found = repository.git.ask("config", "-z", "--get-regexp", r"^(user|author|committer|commit|gpg)\.") or ""
    return [row.replace("\n", "=", 1) for row in records(os.fsencode(found))]


def _lend_environments(repository: Repository, layout: Layout, top: Path) -> None:
    """Hooks call the project's linters. Each entry is linked, since `node_modules/` would not ignore one link."""
    mounted = (repository.prefix + path for path in layout.mount_points)
    with Folder(top) as folder:
        for path in {*mounted, "node_modules", ".venv"}:
            source = repository.top / path
            if source.is_dir() and (source.name == "node_modules" or (source / "pyvenv.cfg").exists()):
                for entry in source.iterdir():
                    if entry.name == ".gitignore" and entry.is_file():  # git follows no link to one
                        folder.create(f"{path}/{entry.name}", FILE, entry.read_bytes())
                    else:
                        folder.create(f"{path}/{entry.name}", LINK, os.fsencode(entry))
