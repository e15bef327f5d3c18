"""Today's command on whole stores that releases wrote. scripts/freeze_store.py adds one."""

import base64
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from model_server import ModelServer, call
from projects import FIXED, git, said

STORES = sorted(Path(__file__).with_name("stores").iterdir())


@pytest.fixture(params=STORES, ids=lambda folder: folder.name)
def answers(request, tmp_path, home, monkeypatch):
    """Lays the store and its project out, and gives what the release said of each run, by its request's first word."""

    def moved(name):
        text = (request.param / name).read_text()
        for old, new in (("/mnt/cart", str(tmp_path)), ("/mnt/store", str(home))):
            text = text.replace(old, new).replace(old.encode().hex(), new.encode().hex())
        return text

    with closing(sqlite3.connect(home / "events.db")) as db:
        db.executescript(moved("events.sql"))
    for entry in map(json.loads, moved("files.jsonl").splitlines()):
        path = Path(entry.pop("path"))
        (path.parent if entry else path).mkdir(parents=True, exist_ok=True)
        if entry:
            path.write_bytes(entry["text"].encode() if "text" in entry else base64.b64decode(entry["base64"]))
        if path.suffix == ".pack":
            subprocess.run(["git", "index-pack", path], check=True, capture_output=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)  # so that nothing is installed
    found = map(json.loads, moved("answers.jsonl").splitlines())
    return {answer["list"]["request"].partition(":")[0]: answer for answer in found}


@pytest.fixture
def ids(answers):
    return {name: answer["list"]["run"] for name, answer in answers.items()}


@pytest.fixture
def ask(cli):
    def ask(*arguments):
        status, out, err = cli(*arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    return ask


def cut_to(old, new):
    """The new value without the fields that were added since."""
    if isinstance(old, dict):
        return {name: cut_to(value, new[name]) for name, value in old.items()}
    return [cut_to(*pair) for pair in zip(old, new, strict=True)] if isinstance(old, list) else new


def test_every_run_reads_as_it_did(answers, ids, cli, ask, home):
    for answer, listed in zip(answers.values(), ask("list")["runs"], strict=True):
        run = listed["run"]
        assert cut_to(answer, {"list": listed, "show": ask("show", run), "diff": cli("diff", run)[1]}) == answer
        assert listed["request"] in cli("replay", run)[1]
        assert json.loads(cli("export", run)[1].splitlines()[-1])["diff"] == answer["diff"]
    for words, name in (("counts quantities", "passed"), ("leave a note", "chat"), ("tax.md", "pruned")):
        assert [hit["run"] for hit in ask("search", words)["runs"]] == [ids[name]]
    assert "Prices are in cents." in cli("memory", "search", "price")[1]
    assert "Note them" in cli("plan", "show", "discounts")[1]
    assert "Say why" in cli("checkpoints", ids["passed"])[1]
    with closing(sqlite3.connect(home / "events.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)


def test_changes_are_undone_applied_and_pruned(ids, ask, tmp_path):
    assert [ask("undo", ids["applied"])["changed"] for _ in range(2)] == [["rounding.md"], ["currency.md"]]
    assert git(tmp_path, "status", "--short") == ""
    assert len(ask("apply", ids["passed"], "--branch", "fix")["commits"]) == 2
    assert ask("apply", ids["attempts"])["changed"] == ask("undo", ids["attempts"])["changed"] == ["cart.py"]
    assert ask("apply", ids["passed"], "--commit")["changed"] == ["cart.py", "why.md"]
    assert FIXED in git(tmp_path, "show", "HEAD:cart.py")
    pruned = {item["name"] for item in ask("gc", "--older-than", "0")["items"] if item["freed"]}
    assert pruned == {ids[name] for name in ("passed", "discarded", "question", "plan")}


def test_a_killed_run_resumes_with_the_work_that_its_log_lacks(ids, ask):
    with ModelServer([call("sh", command="cat half.md"), "Done."]) as server:
        result = ask("resume", ids["interrupted"], "--base-url", server.url)
    assert (result["verdict"], [file["path"] for file in result["files"]]) == ("passed", ["cart.py", "half.md"])
    assert "interrupted" in said(server.requests[0]) and "half" in said(server.requests[1])


def test_a_chat_goes_on_and_a_plan_is_carried_out(ids, cli, start):
    with ModelServer(["You said hello."]) as server:
        chat = start("chat", "--resume", ids["chat"], "--base-url", server.url, stdin=subprocess.PIPE)
        assert "You said hello." in chat.communicate("what did I say?\n")[0]
    assert "chat: hello" in str(server.requests[0]["messages"])
    with ModelServer([call("write", path="off.md", content="10%\n"), "Done."]) as server:
        result = json.loads(cli("resume", ids["plan"], "--base-url", server.url, "--json")[1])
    assert [step["status"] for step in result["plan"]["steps"]] == ["done"]


def test_the_users_settings_and_trust_hold_for_a_new_run(ids, cli):
    with ModelServer(["Done."]) as server:
        cli("run", "are prices in cents?", "--no-check", "--base-url", server.url)
    settings = json.loads(cli("export")[1].splitlines()[0])["settings"]
    assert (settings["model"], settings["max_turns"], settings["on_trust"]) == ("chat:scripted", 300, ["max_turns"])
    assert "Prices are in cents." in str(server.requests[0]["messages"])
