"""The chat with no terminal."""

import subprocess
import sys
from pathlib import Path

from model_server import ModelServer, call
from projects import BUG, FIX, FIXED, commit, git, said

from smolforge import plans
from smolforge.cli.chat.commands import COMMANDS
from smolforge.events import Plan, PlanStep


def piped(root, steps, lines, *arguments):
    with ModelServer(steps) as server:
        command = [sys.executable, "-m", "smolforge", "chat", "--model", "chat:x", "--base-url", server.url]
        done = subprocess.run([*command, *arguments], cwd=root, input=lines, capture_output=True, timeout=120)
    assert b"Traceback" not in done.stderr
    return done.returncode, done.stdout.decode(), done.stderr.decode(), server.requests


def test_each_line_is_a_message_and_the_replies_are_the_output(cart):
    lines = "\ufeffcafé\r\n\r\n/login gives 500\r\n".encode()
    status, out, err, requests = piped(cart, ["**One**\x1b[2J", "Two"], lines, "--no-check")
    assert (status, out) == (0, "**One**\\x1b[2J\nTwo\n")
    assert [said(request).split("\n")[0] for request in requests] == ["café", "/login gives 500"]
    assert "smolforge --resume" in err


def test_a_script_cannot_confirm_a_change_that_has_not_passed(cart):
    status, out, _, _ = piped(cart, [FIX, "Done."], b"/apply\n", "--no-check", "fix it")
    assert (status, "Not applied." in out) == (3, True)
    assert BUG in (cart / "cart.py").read_text()


def test_apply_commit_commits_the_change_and_nothing_else(cart, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    (commit(cart) / "mine.txt").write_text("mine")
    status, out, _, _ = piped(cart, [FIX, "Count the quantities."], b"fix it\n/apply commit\n", "--max-mutants", "1")
    assert (status, "Applied and committed 1 file." in out) == (0, True)
    assert git(cart, "log", "--format=%s").splitlines() == ["Count the quantities", "Start"]
    assert (FIXED in git(cart, "show", "HEAD:cart.py"), git(cart, "status", "-s")) == (True, "?? mine.txt\n")


def test_plan_run_carries_out_a_stored_plan(cart):
    plans.create(cart, Plan("notes", "Notes", (PlanStep("1", "Write the notes", check="test -f NOTES"),)))
    steps, lines = (
        [call("write", path="NOTES", content="n\n"), "Done."],
        b"/plan run\n/plan run no\n/plan run notes\n/diff\n",
    )
    _, out, err, requests = piped(cart, steps, lines, "--no-check")
    assert ("Name the plan" in out + err, "no plan" in out + err, "+++ b/NOTES" in out) == (True, True, True)
    assert "Write the notes" in said(requests[0])
    assert [step.status for step in plans.get(cart, "notes").steps] == ["done"]


def test_there_must_be_something_to_continue(cart):
    status, _, err, _ = piped(cart, [], b"", "-c")
    assert (status, "There is no conversation" in err) == (2, True)


def test_the_docs_name_every_command():
    page = (Path(__file__).parents[2] / "docs" / "chat.md").read_text()
    assert [name for name in COMMANDS if f"`{name}" not in page] == []
