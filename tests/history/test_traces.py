"""Listing, exporting and replaying, also of what the released version stored."""

import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from model_server import ModelServer, call
from projects import FIX, FIXED, solve

import smolforge
from smolforge import runs
from smolforge.cli.replay import MAX_GAP, play
from smolforge.cli.terminal import Terminal
from smolforge.conversation import Conversation
from smolforge.events import Notice, Replied, Reply, RunStarted, Settings


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_an_export_has_everything_but_the_secrets(cart, cli, store, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", 'very "private" words')
    key = "ghp_" + "Zq7" * 12
    writes = [
        call("write", path="keys.py", content=f'A = 1\n{key}\npassword = "swordfish"\n# very "private" words\n'),
        call("sh", command="cat keys.py; printf 'a\\0b' > data.bin"),
    ]

    def answer(request):
        return f"Used {key}." if len(request["messages"]) > 2 else writes

    result, _ = solve(cart, [answer] * 8, f"store {key}", no_check=True, attempts=2)
    status, out, _ = cli("export", "last", "-C", cart)
    *events, change = lines(out)
    assert status == 0
    assert not any(secret in out for secret in (key, "swordfish", "private\\"))
    assert [(e["run"], e["time"], e["type"]) for e in events] == [
        (log, when, type(event).__name__) for log, when, event in store.trace(result.run)
    ]
    assert {event["run"] for event in events} == {result.run, f"{result.run}/1", f"{result.run}/2"}
    written = next(json.loads(event["call"]["arguments"]) for event in events if event["type"] == "ToolStarted")
    assert written["content"] == 'A = 1\n[redacted]\npassword = "[redacted]"\n# [redacted]\n'
    assert (change["type"], "+A = 1\n" in change["diff"], "GIT binary patch" in change["diff"]) == ("Diff", True, False)

    assert cli("export", result.run, "-o", file := tmp_path / "trace.jsonl")[:2] == (0, "")
    assert cli("export", "nosuch", "-o", file)[0] == cli("export", result.run, "-o", tmp_path)[0] == 2
    assert file.read_text() == out


def test_a_conversation_is_listed_and_replayed_and_nothing_runs(cart, cli, store):
    with ModelServer(["It adds \x1b[2J prices.", FIX, "Fixed.", "You are welcome."]) as server:
        options = {"model": "chat:scripted", "base_url": server.url, "no_check": True}
        with closing(Conversation(cart, options, runs.ignore, None)) as chat:
            states = []
            for step in ("what does it do?", "fix it", None, "thanks"):
                chat.say(step) if step else chat.apply()
                states += [(each.state, each.mode, each.messages) for each in smolforge.list_runs()]
    assert states == [("answered", "chat", 1), ("ready", "chat", 2), ("applied", "chat", 2), ("applied", "chat", 3)]
    assert "[chat, 3 messages] what does it do?" in cli("list", "-C", cart)[1]

    before = store.trace(run := runs.find("last", cart))
    status, out, _ = cli("replay", run)
    parts = [
        "> what does it do?",
        "It adds \\x1b[2J prices.",
        "> fix it",
        "edit cart.py",
        "Fixed.",
        "Applied.",
        "> thanks",
    ]
    places = [out.index(part) for part in parts]
    assert (status, places, store.trace(run)) == (0, sorted(places), before)
    assert cli("replay", run, "--speed", "0")[0] == cli("replay", run, "--speed", "nan")[0] == 2


@pytest.mark.parametrize(("is_live", "speed", "seconds"), [(True, 1, 1.5 + MAX_GAP), (True, 2, 1.75), (False, 1, 0)])
def test_a_replay_keeps_the_recorded_pace_without_its_long_gaps(is_live, speed, seconds):
    terminal, waits = Terminal(screen := io.StringIO()), []
    terminal.is_live = is_live
    timeline = [(10, Notice("a")), (10.5, Notice("b")), (11.5, Replied(Reply("word " * 40))), (900, Notice("c"))]
    play([*timeline, (5, Notice("the clock was set back"))], terminal, speed, waits.append)
    assert sum(waits) == pytest.approx(seconds)
    assert "word " * 40 in screen.getvalue()
    assert "was killed" in screen.getvalue()


def test_last_passes_over_questions_where_a_change_is_meant(cart, cli, store):
    store.append("asked1", RunStarted("asked1", "why?", str(cart), Settings(), "base", mode="question"))
    assert "questions" in cli("apply", "last", "-C", cart)[2]
    solve(cart, [FIX, "Done."], no_check=True)
    store.append("asked2", RunStarted("asked2", "how?", str(cart), Settings(), "base", mode="question"))
    assert FIXED in cli("diff", "-C", cart)[1]
    assert cli("apply", "last", "-C", cart)[0] == cli("undo", "last", "-C", cart)[0] == 0
    assert "> how?" in cli("replay", "-C", cart)[1]


def test_a_store_of_the_first_release_opens_whole(home, cli):
    """The rows are those that it wrote for a revised and applied run, and for a discarded one of two attempts."""
    rows = lines(Path(__file__).with_name("first_release.jsonl").read_text())
    with closing(sqlite3.connect(home / "events.db")) as db, db:
        db.execute("CREATE TABLE events (id INTEGER PRIMARY KEY, run TEXT, time REAL, type TEXT, body TEXT)")
        db.execute("PRAGMA user_version = 1")
        db.executemany(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", [(*r[:2], r[2]["type"], json.dumps(r[2])) for r in rows]
        )
    second, first = json.loads(cli("list", "--all", "--json")[1])["runs"]
    assert [(run["state"], run["messages"]) for run in (first, second)] == [("applied", 2), ("discarded", 1)]
    for query, run in (("currency", first), ("grep total", first), ("NOTES.md", first), ("readme", second)):
        assert [hit["run"] for hit in json.loads(cli("search", query, "--all", "--json")[1])["runs"]] == [run["run"]]
    exported = [line for run in (first, second) for line in lines(cli("export", run["run"])[1])]
    assert all(line["diff"] is None and "gone" in line["error"] for line in exported if line["type"] == "Diff")
    for line, (run, when, body) in zip([line for line in exported if line["type"] != "Diff"], rows, strict=True):
        assert (line["run"], line["time"]) == (run, when)
        assert _is_within(body, line)
    played = cli("replay", first["run"])[1]
    assert all(part in played for part in ("> mention the currency", "counts quantities", "Verdict: passed", "Undone."))
    assert "Attempt 2" in cli("replay", second["run"])[1]
    with closing(sqlite3.connect(home / "events.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)


def _is_within(old, new):
    """Later releases add fields."""
    if isinstance(old, dict):
        return all(_is_within(value, new[name]) for name, value in old.items())
    return len(old) == len(new) and all(map(_is_within, old, new)) if isinstance(old, list) else old == new
