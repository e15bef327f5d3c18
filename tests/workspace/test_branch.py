"""A series of snapshots as commits on a new branch."""

import pytest
from workspace.folders import LINES, contents, git, repository, script, write

from smolforge.seams import ConflictError, SmolforgeError, UsageError

FIRST, LAST = LINES.replace("line 1\n", "first\n"), LINES.replace("line 10\n", "last\n")


def branch(workspace, *changes, name="work"):
    tree, steps = workspace.base, []
    for number, change in enumerate(changes, 1):
        tree = workspace.derive(tree, {path: text and text.encode() for path, text in change.items()})
        steps.append((tree, f"Step {number}\n\n# Why\n"))
    return workspace.branch(name, workspace.base, steps)


def everything(root):
    """Git may keep objects that nothing refers to, as it does after any refused commit."""
    return {path: found for path, found in contents(root, with_git=True).items() if ".git/objects" not in path}


def test_a_commit_for_each_step_and_none_of_the_users_work(root, create):
    repository(root, {"a": LINES, "b": "b\n", "old": "o\n"})
    write(root, {"a": LAST, "b": "staged\n", "untracked": "u"})
    git(root, "add", "b")
    workspace, before = create(root), everything(root)

    commits = branch(workspace, {"a": LAST.replace("line 1\n", "first\n")}, {}, {"old": None, "old/new": "n\n"})

    assert git(root, "rev-list", "--reverse", "main..work").split() == list(commits)
    assert (
        git(root, "log", "--format=%an %B", "main..work")
        == "smolforge Step 3\n\n# Why\n\nsmolforge Step 1\n\n# Why\n\n"
    )
    assert git(root, "diff", "--name-status", "main", "work").split() == ["M", "a", "D", "old", "A", "old/new"]
    assert git(root, "show", "work:a") == FIRST
    after = everything(root)
    assert {path: after[path] for path in before} == before
    assert after.keys() - before.keys() == {".git/refs/heads/work", ".git/logs/refs/heads/work"}
    git(root, "fsck", "--strict")


def test_it_starts_from_the_commit_that_the_user_is_on_now(root, create):
    workspace = create(repository(root, {"a": LINES}))
    git(write(root, {"a": LAST}), "commit", "-am", "Mine")
    branch(workspace, {"a": FIRST}, {"a": LINES, "b": "b"})
    assert [git(root, "show", f"{at}:a") for at in ("work~", "work")] == [LAST.replace("line 1\n", "first\n"), LAST]


@pytest.mark.parametrize(
    ("mine", "change"),
    [({"a": FIRST}, {"a": FIRST.replace("first", "1st")}), ({"u": LINES}, {"u": FIRST}), ({"b": None}, {"b/c": "c"})],
)
def test_a_change_that_depends_on_uncommitted_work_is_refused(root, create, mine, change):
    repository(root, {"a": LINES, "b": "b"})
    for path, text in mine.items():
        write(root, {path: text}) if text else (root / path).unlink()
    workspace, before = create(root), everything(root)
    with pytest.raises(ConflictError, match=r"No branch was made.*commit that work first") as refusal:
        branch(workspace, {"fine": "f"}, change)
    assert (refusal.value.paths, everything(root)) == (tuple(mine), before)


@pytest.mark.parametrize("name", ["main", "main/x", "topic", "", "a b", "a..b", "-x", "HEAD", "@{-1}", "a\0", "x.lock"])
def test_a_taken_or_invalid_name_is_refused(root, create, name):
    git(repository(root, {"a": "a"}), "branch", "topic/one")
    workspace, before = create(root), everything(root)
    with pytest.raises(UsageError, match=r"already a branch|not a valid branch name"):
        branch(workspace, {"a": "b"}, name=name)
    assert everything(root) == before


def test_no_repository_is_refused_and_one_without_commits_gets_its_first(root, create):
    workspace = create(root)
    with pytest.raises(UsageError, match="not in a git repository"):
        branch(workspace, {"a": "a"})
    assert not root.exists()
    git(write(root, {}), "init", "-b", "main")
    with pytest.raises(UsageError, match="already a branch main"):
        branch(workspace, {"a": "a"}, name="main")
    branch(workspace, {"a": "a"}, {"b": "b"})
    assert (git(root, "log", "--format=%s", "work"), git(root, "status", "-s")) == ("Step 2\nStep 1\n", "")


def test_a_subfolder_of_a_linked_worktree_with_crlf_a_filter_and_an_identity_for_that_folder(tmp_path, home, create):
    attributes = "*.txt text eol=crlf\n*.up filter=case\n"
    top = repository(tmp_path / "top", {".gitattributes": attributes, "app/a.txt": LINES, "beside": "b"})
    git(top, "config", "filter.case.clean", "tr a-z A-Z")
    git(top, "worktree", "add", "-b", "side", str(linked := tmp_path / "linked"))
    write(home, {".gitconfig": f'[includeIf "gitdir:{top}/"]\npath = me\n', "me": "[user]\nname = Bo\nemail = b@o\n"})
    script(top / ".git/hooks/pre-commit", "git diff --quiet && test -f beside")
    assert b"\r\n" in (linked / "app/a.txt").read_bytes()

    branch(create(linked / "app"), {"a.txt": FIRST.replace("\n", "\r\n"), "b.up": "quiet"})

    assert [git(top, "show", f"work:app/{name}") for name in ("a.txt", "b.up")] == [FIRST, "QUIET"]
    assert git(top, "log", "-1", "--format=%an", "--name-only", "work").split() == ["Bo", "app/a.txt", "app/b.up"]
    assert (git(linked, "status", "-s"), len(git(top, "worktree", "list").splitlines())) == ("", 2)


def test_hooks_see_each_commit_and_the_projects_tools(root, create, tmp_path):
    repository(root, {"a": "0\n", ".gitignore": "node_modules/\n.hooks/\n"})
    git(root, "config", "core.hooksPath", ".hooks")
    script(root / "node_modules/.bin/lint", f"(git branch --show-current; cat a; git status -s) >> {tmp_path}/seen")
    script(root / ".hooks/pre-commit", "node_modules/.bin/lint")
    script(root / ".hooks/commit-msg", 'echo "Ticket: 7" >> "$1"')
    branch(create(root), {"a": "1\n"}, {"b": "b"})
    assert (tmp_path / "seen").read_text() == "work\n1\nM  a\nwork\n1\nA  b\n"
    assert git(root, "log", "main..work").count("Ticket: 7") == 2
    assert ((root / "a").read_text(), (root / "node_modules/.bin/lint").exists()) == ("0\n", True)


def test_a_hook_that_refuses_a_later_commit_leaves_nothing_behind(root, create):
    script(repository(root, {"a": "0"}) / ".git/hooks/pre-commit", "echo x > a; test ! -f b || { echo No b; exit 1; }")
    workspace, before = create(root), everything(root)
    with pytest.raises(SmolforgeError, match='refused the commit "Step 2":\nNo b'):
        branch(workspace, {"a": "1"}, {"b": "b"}, name="fix/it")
    assert (everything(root), list(workspace.copy.parent.glob("branch-*"))) == (before, [])


def test_a_step_that_alters_the_hooks_is_refused_even_if_a_later_one_takes_it_back(root, create):
    script(repository(root, {"a": "0"}) / ".git/hooks/pre-commit", "true")
    with pytest.raises(UsageError, match="alters git's hooks"):
        branch(create(root), {".pre-commit-config.yaml": "x"}, {".pre-commit-config.yaml": None, "a": "1"})
    assert git(root, "branch", "--list", "work") == ""
