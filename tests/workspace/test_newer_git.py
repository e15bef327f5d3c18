"""Hooks defined in git's settings, and references kept in a reftable."""

import os
import re
from pathlib import Path

import pytest
from workspace.folders import changed, git, repository, script, write

from smolforge.seams import SmolforgeError, UsageError
from smolforge.workspace.repository import Repository


@pytest.fixture(autouse=True)
def _recent_git(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(__file__).parents[2] / ".venv/recent/bin"), prepend=os.pathsep)


def need_git(*version):
    if tuple(map(int, re.findall(r"\d+", git(Path("/"), "--version"))[:2])) < version:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("No git {}.{}. Run scripts/recent.sh.".format(*version))


def hook(root, name, command, *events, scope="--local"):
    git(root, "config", scope, f"hook.{name}.command", command)
    for event in events:
        git(root, "config", scope, "--add", f"hook.{name}.event", event)


def commit(workspace, changes):
    return workspace.apply(workspace.base, workspace.derive(workspace.base, changes), message="Do it")


def branch(workspace, *changes):
    trees = [workspace.derive(workspace.base, change) for change in changes]
    return workspace.branch("work", workspace.base, [(tree, "Step") for tree in trees])


@pytest.mark.parametrize("scope", ["--local", "--global"])
@pytest.mark.parametrize("name", ["mark", "A=b.c d", ""])
@pytest.mark.parametrize("has_filter", [False, True])
def test_reading_runs_no_configured_hook(root, create, home, scope, name, has_filter):
    need_git(2, 54)
    write(repository(root, {"a": "1"}), {"a": "2"})
    if has_filter:
        git(root, "config", "filter.f.clean", "cat")
    hook(root, name, f"touch {home}/ran #", "post-index-change", "reference-transaction", scope=scope)
    git(root, "config", f"hook.{name}.enabled", "true")
    workspace = create(root)
    assert changed(workspace, workspace.revision("HEAD"), workspace.snapshot()) == {"a": "modified"}
    assert not (home / "ran").exists()
    git(root, "add", "a")
    assert (home / "ran").exists()


def test_the_users_configured_hooks_do_not_run_for_a_plain_folder(root, create, home):
    need_git(2, 54)
    hook(home, "mark", f"touch {home}/ran #", "post-index-change", "reference-transaction", scope="--global")
    workspace = create(write(root, {"a": "1"}))
    write(workspace.copy, {"a": "2"})
    workspace.apply(workspace.base, workspace.snapshot())
    assert ((root / "a").read_text(), (home / "ran").exists()) == ("2", False)


def test_a_configured_hook_leaves_the_users_filters_on(root):
    hook(repository(root, {"a": "1"}), "lint", "true", "pre-commit")
    assert not Repository.find(root).names_programs


@pytest.mark.parametrize("make", [commit, branch])
def test_a_configured_hook_sees_the_files_and_is_obeyed(root, create, home, make):
    need_git(2, 54)
    hook(repository(root, {"a": "1", "b": "b"}), "lint", f"cat a b >> {home}/seen; grep -q 3 a", "pre-commit")
    with pytest.raises(SmolforgeError, match="refused the commit"):
        make(create(root), {"a": b"2"})
    make(create(root), {"a": b"3"})
    assert (home / "seen").read_text() == "2b3b"


@pytest.mark.parametrize("make", [commit, branch])
def test_configured_hooks_run_as_often_as_hook_files(root, create, home, make):
    need_git(2, 54)
    repository(root, {"a": "1"})
    for event in ("post-index-change", "reference-transaction"):
        script(root / ".git/hooks" / event, f"echo {event} >> {home}/files")
        hook(root, f"on-{event}", f"echo {event} >> {home}/configured #", event)
    make(create(root), {"a": b"2"})
    assert (home / "configured").read_text() == (home / "files").read_text()


@pytest.mark.parametrize("make", [commit, branch])
@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("true", ".pre-commit-config.yaml"),
        ("./tools/lint --fix", "tools/lint"),
        ("CI=1 env python3 -u 'my lint.py' src", "my lint.py"),
    ],
)
def test_a_configured_hook_that_the_model_altered_never_runs(root, create, make, command, path):
    hook(repository(root, {"a": "1"}), "lint", command, "pre-commit")
    with pytest.raises(UsageError, match="outside the sandbox"):
        make(create(root), {path: b"# changed\n"})


def test_what_a_configured_hook_only_checks_may_change(root, create):
    hook(repository(root, {"src/a": "1"}), "lint", "ls . src src/a", "pre-commit")
    commit(create(root), {"src/a": b"2", "ls": b""})
    assert git(root, "show", "HEAD:src/a") == "2"


@pytest.mark.parametrize("place", ["main", "linked", "unborn"])
def test_a_branch_in_a_reftable(root, create, tmp_path, place):
    need_git(2, 45)
    if place == "unborn":
        git(write(root, {}), "init", "-b", "main", "--ref-format=reftable")
    else:
        repository(root, {"a": "1"}, "--ref-format=reftable")
    if place == "linked":
        git(root, "worktree", "add", "-b", "side", str(root := tmp_path / "linked"))
    script(Repository.find(root).common_dir / "hooks/pre-commit", 'test "$(git branch --show-current)" = work')
    before = git(root, "status", "-sb")
    commits = branch(create(root), {"b": b"1"}, {"b": b"2"})
    assert git(root, "rev-list", "--reverse", "work").split()[-2:] == list(commits)
    assert (git(root, "show", "work:b"), git(root, "status", "-sb")) == ("2", before)
    git(root, "fsck", "--strict")


@pytest.mark.parametrize("marker", ["CHERRY_PICK_HEAD", "REVERT_HEAD"])
def test_unfinished_work_in_a_reftable_is_refused(root, create, marker):
    need_git(2, 45)
    git(repository(root, {"a": "1"}, "--ref-format=reftable"), "update-ref", marker, "HEAD")
    with pytest.raises(UsageError, match="in the middle of"):
        commit(create(root), {"a": b"2"})
    git(root, "update-ref", "-d", marker)
    git(root, "tag", marker)
    commit(create(root), {"a": b"2"})
    assert git(root, "show", "HEAD:a") == "2"
