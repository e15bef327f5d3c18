"""`smolforge plan`, and approval at the command line."""

import json
import os
import pty
import shlex
import subprocess
import sys

import pytest
from model_server import ModelServer, call
from projects import write

from smolforge import cli, plans

COMMAND = [sys.executable, "-m", "smolforge"]


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "my project", {"app.py": "x = 1\n"}))
    monkeypatch.delenv("VISUAL", raising=False)
    return tmp_path / "my project"


@pytest.fixture
def command(root, capsys, monkeypatch):
    """Runs a command line in this process, and gives its status and all that it printed."""
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["smolforge", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        printed = capsys.readouterr()
        return stop.value.code, printed.out if "--json" in line else printed.out + printed.err

    return run


def steps(*fields):
    return [tuple(getattr(step, field) for field in fields) for step in plans.get(".", "p").steps]


def editor(monkeypatch, tmp_path, script):
    (tmp_path / "an editor").write_text(script)
    monkeypatch.setenv("EDITOR", f"sh {shlex.quote(str(tmp_path / 'an editor'))}")


def test_a_plan_from_new_to_pruned(command, root):
    assert "no plans" in command("plan list")[1]
    assert command("plan new p one --goal 'The goal'")[0] == 0
    command("plan add p 'two \x1b[2J' --criterion c1 --criterion c2 --check true --after 1")
    command("plan add p three --after 1,2")
    shown = command("plan show p")[1]
    assert ("two \\x1b[2J (after 1)" in shown, "- c2" in shown, "check: true" in shown) == (True, True, True)
    command("plan reorder p 3 2")
    assert steps("id") == [("3",), ("2",), ("1",)]
    assert json.loads(command("plan next p --json")[1])["step"]["title"] == "one"
    command("plan set p 2 --title two --criterion '' --check ''")
    assert steps("title", "criteria", "check")[1] == ("two", (), "")
    command("plan remove p 2")
    command("plan set p 1 --status done")
    assert "3  three" in command("plan next p")[1]
    assert command(f"plan list -C '{root}'")[1].split() == "p 1 of 2 done The goal".split()  # noqa: SIM905
    assert json.loads(command("plan prune --json")[1]) == {"removed": [], "kept": []}
    assert json.loads(command("plan prune p --json")[1])["removed"] == ["1"]
    command("plan set p 3 --status done")
    assert "finished" in command("plan next p")[1]
    command("plan new q")
    assert "plans: p" in command("plan prune")[1]
    assert json.loads(command("plan list --json")[1]) == {"plans": [{"name": "q", "goal": "", "steps": []}]}
    assert (command("plan remove q")[0], plans.all_plans(".")) == (0, [])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan new p", "already a plan"),
        ("plan new 'a b'", "cannot name"),
        ("plan show nope", "Its plans are: p"),
        ("plan add p ' '", "no title"),
        ("plan add p x --after 9", "no such step"),
        ("plan add p x --check 'a\nb'", "several lines"),
        ("plan set p 1 --after 1", "wait for each other"),
        ("plan set p 9 --title x", "no step '9'"),
        ("plan set p --title x", "which step"),
        ("plan set p 1", "what to change"),
        ("plan remove p 1 9", "no step '9'"),
        ("plan edit p -f missing.txt", "missing.txt"),
        ("run --plan nope --model chat:x --base-url http://127.0.0.1:1/v1", "no plan nope"),
    ],
)
def test_bad_usage_changes_nothing(command, home, line, message):
    command("plan new p one")
    status, printed = command(line)
    assert (status, message in printed, steps("title", "after")) == (2, True, [("one", ())]), printed
    assert not list(home.glob("runs/*"))


def test_the_user_too_is_done_only_when_the_check_passes(command, root):
    command("plan new p")
    command("plan add p one --check 'touch litter; cat needed'")
    status, printed = command("plan set p 1 --status done")
    assert (status, "not done" in printed, "needed: No such file" in printed) == (2, True, True)
    (root / "ticked.txt").write_text("[x] 1. one\n  check: false\n")
    assert (command("plan edit p -f ticked.txt")[0], steps("status")) == (2, [("todo",)])
    (root / "needed").touch()
    assert (command("plan set p 1 --status done")[0], steps("status")) == (0, [("done",)])
    assert not (root / "litter").exists()
    assert command("plan set p 1 --check false --status done")[0] == 2
    command("plan set p 1 --check false")
    assert steps("status") == [("todo",)]


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")])
def test_the_text_may_be_saved_in_any_usual_way(command, root, encoding, end):
    command("plan new p")
    (root / "p.txt").write_bytes(end.join(["[ ] café", "\tCheck: ls", "- [ ] two"]).encode(encoding))
    command("plan edit p -f p.txt")
    assert steps("id", "title", "check") == [("1", "café", "ls"), ("2", "two", "")]


def test_an_edit_is_merged_with_what_changed_meanwhile(command, monkeypatch, tmp_path, home):
    command("plan new p one")
    editor(monkeypatch, tmp_path, f'echo "[ ] mine" >> "$1"; {shlex.join(COMMAND)} plan add p theirs')
    assert command("plan edit p")[0] == 0
    assert sorted(steps("id", "title")) == [("1", "one"), ("2", "theirs"), ("3", "mine")]
    assert not list(home.glob("edits/*"))


def test_a_refused_edit_is_kept_and_can_be_stored_later(command, monkeypatch, tmp_path):
    command("plan new p one")
    editor(monkeypatch, tmp_path, 'printf "[ ] 1. uno\\nstray\\n" > "$1"')
    status, printed = command("plan edit p")
    assert (status, "Line 2" in printed) == (2, True)
    again = printed.strip().rpartition("To store it: smolforge ")[2]
    kept = tmp_path / shlex.split(again)[-1]
    kept.write_text(kept.read_text().replace("stray", "- a criterion"))
    command("plan set p 1 --title eins")
    command("plan add p two")
    status, printed = command(again)
    assert (status, "the title of step 1" in printed, steps("title")) == (2, True, [("eins",), ("two",)])
    assert command(again)[0] == 0
    assert steps("title", "criteria") == [("uno", ("a criterion",)), ("two", ())]


def test_an_editor_that_fails_stores_nothing(command, monkeypatch, home):
    command("plan new p one")
    monkeypatch.setenv("VISUAL", "false")
    status, printed = command("plan edit p")
    assert (status, "exited with 1" in printed, list(home.glob("edits/*"))) == (2, True, [])


DRAFT = [call("plan", action="create", name="p", steps=[{"title": "Write a", "check": "test -f a"}]), "Planned."]
WORK = [call("write", path="a", content="a"), "Wrote a."]


def test_unattended_a_proposal_waits_for_resume(command, root):
    with ModelServer([*DRAFT, *WORK]) as server:
        status, printed = command(f"run 'write a' --plan-first --no-check --model chat:x --base-url {server.url}")
        assert (status, "○ 1  Write a" in printed, "smolforge resume" in printed) == (3, True, True)
        assert len(server.requests) == 2
        result = json.loads(command("resume last --json")[1])
    assert (result["awaits_approval"], result["plan"]["steps"][0]["status"]) == (False, "done")
    assert [file["path"] for file in result["files"]] == ["a"]


def test_on_a_terminal_the_user_has_the_plan_changed_and_approves_it(root):
    ours, theirs = pty.openpty()

    def until(text):
        seen = b""
        while text.encode() not in seen:
            seen += os.read(ours, 65536)
        return seen.decode()

    change = call("plan", action="change", steps=[{"id": "1", "title": "Write the file a"}])
    with ModelServer([*DRAFT, change, "Renamed.", *WORK]) as server:
        line = [*COMMAND, "run", "write a", "--plan-first", "--no-check", "--model", "chat:x", "--base-url", server.url]
        with subprocess.Popen(line, stdin=theirs, stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            assert "check: test -f a" in until("[k]eep for later")
            os.write(ours, b"r\nsay that it is a file\n")
            assert "○ 1  Write the file a" in until("[k]eep for later")
            os.write(ours, b"g\n")
            assert "Step 1 is done" in until("[d]iscard")
            os.write(ours, b"a\n")
            until("Applied 1 file")
    os.close(ours)
    assert (process.returncode, (root / "a").read_text()) == (3, "a")
