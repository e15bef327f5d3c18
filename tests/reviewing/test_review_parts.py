"""Criteria, comments, the audit, downloads and trying a command."""

import io
import stat
import subprocess
import zipfile

import pytest
from model_server import ModelServer, call
from projects import BUG, FIX, FIXED, contents, places, said, solve, write
from reviewing.support import stored

import smolforge
from smolforge import UsageError, audit, comments, downloads, intent, trying
from smolforge.comments import Comment


def test_criteria_reach_the_model_and_the_audit_has_what_ran(cart):
    request = intent.with_criteria("fix it\r\n", ["counts\r\nquantities", " ", "keeps <b>cents</b>"])
    commands = [call("sh", command=text) for text in ("exit 3", "echo hi", "echo hi", "yes")]
    steps = [[*commands, call("write", path="x.md", content="x")], "Done.", FIX, "Done."]
    result, requests = solve(cart, steps, request, max_mutants=1, allow_host=["docs.example"])
    assert "Acceptance criteria:\n- counts quantities\n- keeps <b>cents</b>" in said(requests[0])
    found = audit.of_run(result.run)
    assert intent.split_criteria(result.request) == ("fix it", found.criteria)
    assert found.criteria == ("counts quantities", "keeps <b>cents</b>")
    rounds = [(each.number, each.verdict, each.passed, each.failed) for each in found.rounds]
    assert rounds == [(0, None, 1, 1), (1, "failed", 1, 1), (2, "passed", 2, 0)]
    allowed, check = found.permissions, result.checks[0].command
    assert [(c.command, c.by, c.exit, c.limit, c.times) for c in allowed.commands] == [
        (check, "verifier", 1, None, 2),
        ("exit 3", "model", 3, None, 1),
        ("echo hi", "model", 0, None, 2),
        ("yes", "model", None, "output", 1),
        (check, "verifier", 0, None, 1),
    ]
    assert (allowed.network, allowed.hosts_allowed, str(cart) in allowed.writable) == ("none", ("docs.example",), True)

    before = contents(cart)
    tried = trying.command(result.run, "python -m pytest -q && rm cart.py && echo x >new")
    assert (tried.exit, "2 passed" in tried.output) == (0, True)
    assert FIXED in trying.command(result.run, "test ! -e new && cat cart.py").output
    assert (smolforge.load(result.run), contents(cart)) == (result, before)


def test_the_audit_counts_the_commands_of_every_attempt_once(cart):
    def step(request):
        return "Done." if request["messages"][-1]["role"] == "tool" else [call("sh", command="echo hi"), FIX]

    result, requests = solve(cart, [step] * 4, attempts=2, max_mutants=1)
    commands = audit.of_run(result.run).permissions.commands
    assert [c.times for c in commands if c.by == "model"] == [len(requests) // 2] == [2]


def test_criteria_have_limits_and_a_request_without_any_is_left_alone():
    assert intent.with_criteria("do it", []) == "do it"
    assert intent.split_criteria(prose := "a\n\nAcceptance criteria:\n- b\nand more") == (prose, ())
    with pytest.raises(UsageError, match="limit is 200"):
        intent.with_criteria("do it", list(map(str, range(201))))


def test_a_tried_command_is_bounded(tmp_path, home):
    run = stored(write(tmp_path / "app", {"a": ""}))
    flood = trying.command(run, "sleep 600 & yes | head -c 5000000; sleep 600", timeout=1)
    assert (flood.limit, len(flood.output) < trying.MAX_OUTPUT + 100) == ("time", True)
    assert not list(home.glob("aside-*"))
    for command, timeout in ((" ", 1), ("a\0", 1), ("x" * 20_001, 1), ("ls", 601), ("ls", float("nan"))):
        with pytest.raises(UsageError):
            trying.command(run, command, timeout=timeout)


def test_comments_quote_their_code_which_the_verifier_does_not_take_for_a_wish(cart):
    cheat = call("edit", path="cart.py", old="total = 0", new="if items == [(250, 2), (100, 3)]:\n        return 800")
    start = call("edit", path="cart.py", old="    for price", new="    total = 0\n    for price")
    result, _ = solve(cart, [[cheat, start], call("give_up", reason="no")])
    assert result.verdict == "suspect"
    text = comments.feedback(result.run, "Not like this.", [Comment("cart.py", 3, "Compute it.\r\n", end_line=4)])
    assert text == (
        "Not like this.\n\n┆ On cart.py, lines 3 to 4:\n┆ 3:     if items == [(250, 2), (100, 3)]:\n"
        "┆ 4:         return 800\nCompute it."
    )
    steps = [call("write", path="x.md", content="x"), call("give_up", reason="no")]
    with ModelServer(steps) as server:
        revised = result.revise(text, base_url=server.url)
    assert text in said(server.requests[0])
    assert (revised.verdict, places(revised)) == ("suspect", [("special_cased", "cart.py", 3)])


def test_comments_on_removed_lines_and_on_lines_that_are_not_there(cart):
    run = stored(cart, lambda copy: write(copy, {"cart.py": (copy / "cart.py").read_text().replace(BUG, FIXED)}))
    text = comments.feedback(run, "", [Comment("cart.py", 5, "Why?", "old")])
    assert text == f"┆ On cart.py, line 5, as it was before your change:\n┆ 5:         {BUG}Why?"
    for comment in (Comment("cart.py", 99, "x"), Comment("pyproject.toml", 1, "x"), Comment("cart.py", 5, " ")):
        with pytest.raises(UsageError):
            comments.feedback(run, "", [comment])


def test_the_zip_has_the_work_without_secrets_or_ways_out(tmp_path):
    def change(copy):
        write(copy, {"src/run.sh": "ls\n", "src/..\\..\\up": "x"})
        (copy / "src/run.sh").chmod(0o755)
        for name, target in {
            "in": "../src/a.py",
            "out": "../../x",
            "root": "/etc",
            "top": "..",
            "via": "top/..",
        }.items():
            (copy / "src" / name).symlink_to(target)

    files = {"src/a.py": "a\n", ".env": "KEY=1", ".gitignore": "*.pem\n", "a.pem": "key", "payroll.csv": "1"}
    root = write(tmp_path / 'my "app"', files)
    run = stored(root, change, read=("src",))
    data = io.BytesIO()
    assert downloads.project(run, data) == f"my-app-{run}.zip"
    with zipfile.ZipFile(data) as archive:
        modes = {entry.filename: stat.filemode(entry.external_attr >> 16)[:4] for entry in archive.infolist()}
        assert archive.read("my-app/src/in") == downloads.file(run, "src/in") == b"../src/a.py"
        assert len(archive.read("my-app-left-out.txt").splitlines()) == 4
    kept = {"a.py": "-rw-", "run.sh": "-rwx", "in": "lrwx", "top": "lrwx"}
    assert modes == {"my-app-left-out.txt": "-rw-", **{f"my-app/src/{name}": mode for name, mode in kept.items()}}
    with pytest.raises(UsageError, match="no file"):
        downloads.file(run, "payroll.csv")

    run = stored(root, lambda copy: write(copy, {"src/a.py": b"\xff\r\n"}))
    subprocess.run(["git", "apply"], input=downloads.patch(run), cwd=root, check=True)
    assert (root / "src/a.py").read_bytes() == b"\xff\r\n"


def test_the_code_of_an_outdated_comment_is_not_the_users_words(cart):
    comment = Comment("gone.py", 9, "Compute it.", quote="if n == 250:\r  return 800")
    text = comments.feedback(stored(cart), "", [comment])
    assert text == "┆ On gone.py, about code that has changed since:\n┆ if n == 250:\n┆   return 800\nCompute it."


def test_a_tried_command_cannot_read_what_was_hidden_from_the_model(tmp_path):
    run = stored(write(tmp_path / "app", {"a.txt": "shown\n", "payroll.csv": "hidden\n"}), read=("*.txt",))
    assert trying.command(run, "cat *").output == "shown\n"
