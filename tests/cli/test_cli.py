"""The command as people and scripts use it."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from model_server import HttpError, ModelServer, call
from projects import BUG, FAILING, FIX, FIXED, commit, git, said, swap

COMMAND = [sys.executable, "-m", "smolforge"]


def cli(root, *arguments, input=b""):
    done = subprocess.run([*COMMAND, *arguments], cwd=root, input=input, capture_output=True, timeout=300)
    assert b"Traceback (most" not in done.stderr
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def model(server):
    return "--model", "chat:scripted", "--base-url", server.url


def test_json_has_the_documented_shape_and_the_run_can_be_taken_from_there(cart):
    with ModelServer([FIX, "Fixed é."]) as server:
        status, out, err = cli(
            commit(cart), "run", "-", "--json", *model(server), input="fix it, café".encode("utf-16")
        )
    result = json.loads(out)
    assert (status, result["verdict"], result["stopped"], result["summary"]) == (0, "passed", "done", "Fixed é.")
    assert result["files"] == [{"path": "cart.py", "status": "modified"}]
    assert result["checks"][0].keys() >= {"command", "exit", "passed", "failed", "skipped", "output"}
    assert result["sandbox"].keys() >= {"backend", "network", "readable", "writable", "not_enforced"}
    assert result["usage"].keys() >= {
        "requests",
        "input_tokens",
        "cached_tokens",
        "output_tokens",
        "cost_usd",
        "seconds",
    }
    assert said(server.requests[0]).startswith("fix it, café")
    assert "edit cart.py" in err

    assert json.loads(cli(cart, "show", result["run"][:3], "--json")[1]) == result
    assert "2 passed, 0 failed" in cli(cart, "show", "last")[1]
    subprocess.run(["git", "apply", "--check"], cwd=cart, input=cli(cart, "diff", "last")[1].encode(), check=True)
    assert cli(cart.parent, "apply", "last")[0] == 0
    assert "applied" in cli(cart, "list")[1]
    assert cli(cart, "undo", "last")[0] == 0
    swap(cart / "cart.py", BUG, "total += 1\n")
    status, _, err = cli(cart, "apply", "last")
    assert (status, "cart.py" in err) == (1, True)


def test_apply_flag_applies_only_what_passed(cart):
    with ModelServer([call("edit", path="tests/test_cart.py", old=FAILING, new="pass"), "Done.", "Done."]) as server:
        assert cli(cart, "run", "fix", "--apply", *model(server))[0] == 3
    assert FAILING in (cart / "tests/test_cart.py").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "Say what to do"),
        (["run", " "], "empty"),
        (["run", "x", "--model", "nonsense"], "not a model"),
        (["run", "x", "--max-turns", "many"], "--max-turns is not valid"),
        (["run", "x", "--stack", "cobol"], "no stack 'cobol'"),
        (["run", "x", "--sandbox", "seatbelt"], "needs macOS"),
        (["run", "x", "-C", "cart.py"], "cart.py"),
        (["show", "zzz"], "no run 'zzz'"),
        (["verify"], "not in a git repository"),
    ],
)
def test_bad_usage_exits_2_and_leaves_no_run(cart, home, arguments, message):
    status, _, err = cli(cart, *arguments)
    assert (status, message in err) == (2, True), err
    assert not list(home.glob("runs/*"))


def test_bad_usage_leaves_no_part_of_a_large_copy(cart, home):
    for number in range(3000):
        (cart / f"{number}.txt").write_text(str(number))
    status, _, err = cli(cart, "run", "x", "--stack", "cobol")
    assert (status, "no stack 'cobol'" in err) == (2, True), err
    assert not list(home.glob("runs/*"))


def test_without_a_sandbox_nothing_runs(cart, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n")
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    with ModelServer([]) as server:
        status, _, err = cli(cart, "run", "fix", "--sandbox", "bwrap", *model(server))
    assert (status, server.requests, "namespace" in err) == (2, [], True)
    status, out, _ = cli(cart, "doctor", "--sandbox", "bwrap")
    assert (status, "✗ sandbox" in out, "✓ git" in out) == (2, True, True)


def test_a_provider_that_stays_down_exits_4(cart):
    with ModelServer([HttpError(401, "bad key")]) as server:
        status, out, _ = cli(cart, "run", "fix", "--no-check", *model(server))
    assert (status, "smolforge resume" in out) == (4, True)


def test_nothing_that_a_model_writes_steers_the_terminal(cart):
    evil = "\x1b]0;owned\x07\x1b[2J\x9b\u202e"
    steps = [[call("write", path=f"a{evil}", content=evil), call("sh", command=f"echo '{evil}'")], evil]
    with ModelServer(steps) as server:
        _, out, err = cli(cart, "run", evil, "--no-check", *model(server))
    shown = out + err + cli(cart, "show")[1] + cli(cart, "list")[1] + cli(cart, "show", "--json")[1]
    assert "owned" in shown
    assert not set(shown) & set("\x1b\x07\x9b\u202e")


@pytest.mark.parametrize(("signum", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_run_that_is_stopped_in_a_command_resumes(cart, home, signum, status):
    with ModelServer([FIX, call("sh", command="echo once >> ran.txt; sleep 600"), "Done.", "Done."]) as server:
        with subprocess.Popen([*COMMAND, "run", "fix", *model(server)], cwd=cart, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not list(home.glob("runs/*/copy/ran.txt")):
                time.sleep(0.05)
            assert "running" in cli(cart, "list")[1]
            process.send_signal(signum)
        assert (process.returncode, "interrupted" in cli(cart, "list")[1]) == (status, True)
        result = json.loads(cli(cart, "resume", "last", "--json")[1])
    assert (result["verdict"], result["diff"].count("+once")) == ("passed", 1)
    assert "interrupted" in said(server.requests[2])


def test_on_a_terminal_the_user_asks_for_changes_and_applies(cart):
    ours, theirs = pty.openpty()

    def until(text):
        seen = b""
        while text.encode() not in seen:
            seen += os.read(ours, 65536)
        return seen.decode()

    with ModelServer([FIX, "Done.", call("write", path="NOTES.md", content="Hi\n"), "Done."]) as server:
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        env = os.environ | {"TERM": "xterm"}
        with subprocess.Popen([*COMMAND, "run", "fix", *model(server)], cwd=cart, env=env, **streams) as process:
            os.close(theirs)
            assert f"\x1b[32m+        {FIXED.strip()}" in until("[k]eep")
            os.write(ours, b"r\nadd a note\n")
            until("[k]eep")
            os.write(ours, b"a\n")
            until("Applied 2 files")
    os.close(ours)
    assert (process.returncode, (cart / "NOTES.md").read_text()) == (0, "Hi\n")


def test_verify_gates_a_branch_by_the_settings_of_its_base(cart):
    git(commit(cart), "checkout", "-qb", "work")
    swap(cart / "tests/test_cart.py", FAILING, "assert True  # <img src=x>")
    (cart / "smolforge.toml").write_text('allow_test_changes = ["*"]\ncheck = "true"\n')
    git(cart, "add", "-A")
    git(cart, "commit", "-qm", "Work")
    status, out, _ = cli(cart, "verify", "--base", "main", "--markdown")
    assert (status, out.splitlines()[0]) == (3, "### smolforge: suspect")
    assert "`tests/test_cart.py:9` test\\_quantities no longer checks" in out
    assert json.loads(cli(cart, "verify", "--json")[1])["reason"] == "Nothing changed."
    assert json.loads(cli(cart, "list", "--json")[1]) == {"runs": []}


def test_help_imports_nothing_heavy():
    code = "import sys, smolforge.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"httpx2", "ast_grep_py", "sqlite3", "numpy", "smolforge.api"} & set(loaded)


def test_the_reference_names_every_command_and_option():
    from smolforge.cli.app import smolforge

    reference = (Path(__file__).parents[2] / "docs/reference.md").read_text()
    for name, command in smolforge.commands.items():
        for word in (f"`{name}", *(flag for option in command.params for flag in option.opts if flag.startswith("--"))):
            assert word in reference
