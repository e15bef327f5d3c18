"""A project's memory: in the store, for the model and for the user."""

import json
import random
import sqlite3
import subprocess
from contextlib import closing

import pytest
from model_server import call
from projects import said, solve

from smolforge.events import Memory
from smolforge.seams import UsageError
from smolforge.store import memory
from smolforge.store.memory import Memories

FACTS = {
    "build": "Compile with ninja -C out",
    "style": "Prices are integers, in cents; never use floats",
    "engine": "The engine is written in C++ and the installer in C#",
    "shim": "The shim is plain C",
    "database": "数据库迁移在 migrations 目录",
    "owner": "Zoë looks after the invoices",
    "arrows": "Return types follow ->",
}
PIECES = [
    *"\"'*^:(){}+-,.\\%_\0\n é数据🥳",
    "\ud800",
    "\udc80",
    "\u0301",
    " AND ",
    " OR ",
    "NOT ",
    "NEAR(",
    "text:",
    "c++",
]


@pytest.fixture
def known(store):
    memories = Memories(store, "/project")
    for id, text in FACTS.items():
        memories.add(id, text)
    return memories


def ids(entries):
    return [entry.id for entry in entries]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("what is the price of it?", ["style"]),
        ("c++", ["engine"]),
        ("C#", ["engine"]),
        ("迁移", ["database"]),
        ("zoe", ["owner"]),
        ("invoi", ["owner"]),
        ("->", ["arrows"]),
        ('"ninja" AND (NOT\0*', ["build"]),
        ("BUILD", ["build"]),
        ("walrus", []),
        ("", []),
    ],
)
def test_search_finds_what_a_person_means(known, query, found):
    assert ids(known.search(query)) == found


def test_any_text_is_a_query_and_any_entry_is_found_again(known):
    rng = random.Random(5)
    for _ in range(300):
        noise = "".join(rng.choices(PIECES, k=rng.randrange(12)))
        assert "build" in ids(known.search(f"{noise} ninja {noise}"))
        assert set(known.search(noise)) | set(known.relevant(noise)) <= set(known.all())
        entry, _ = known.add("noise", f"{noise} walrus {noise}")
        assert known.search("walrus") == [entry]
    assert ids(known.search(" ".join(f"w{n}x" for n in range(28_000)) + " cents")) == ["style"]
    assert known.search("x" * 200_000) == []


def test_entries_are_replaced_forgotten_and_kept_apart_by_project(known, store):
    other = Memories(store, "/pro\udcffject")
    assert other.add("build", "Use bazel") == (Memory("build", "Use bazel"), False)
    assert known.add("build", "Use meson")[1]
    assert (known.search("ninja"), known.search("bazel"), ids(known.search("meson"))) == ([], [], ["build"])
    assert known.forget("build") == Memory("build", "Use meson")
    assert (known.forget("build"), known.get("build"), known.search("meson")) == (None, None, [])
    assert other.all() == [Memory("build", "Use bazel")]


def test_past_a_limit_nothing_is_lost(known, monkeypatch):
    monkeypatch.setattr(memory, "MAX_ENTRIES", len(FACTS))
    before = known.all()
    for id, text in [("", "x"), ("a\nb", "x"), ("a" * 81, "x"), ("build", " "), ("build", "x" * 2001), ("new", "x")]:
        with pytest.raises(UsageError):
            known.add(id, text)
    assert known.all() == before
    assert known.add("build", "A full memory can still be corrected")[1]


def test_a_run_is_given_the_routine_and_the_matches_within_a_budget(known):
    known.add("gotcha", "Run pytest with -p no:cacheprovider")
    assert ids(known.relevant("Please fix the rounding of prices in the report")) == ["build", "style", "gotcha"]
    assert ids(known.relevant("is it in the")) == ["build", "gotcha"]
    assert "database" in ids(known.relevant("请修复数据库的问题"))
    for n in range(30):
        known.add(f"note{n}", "rounding " * (n * 7 + 1))
    given = known.relevant("rounding")
    assert 2 < len(given) <= memory.MAX_GIVEN
    assert given[0].id == "build"
    assert sum(len(entry.text) for entry in given) <= memory.MAX_GIVEN_TEXT


def test_reading_takes_no_write_lock_and_makes_no_table(store, home):
    with closing(sqlite3.connect(home / "events.db", isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert Memories(store, "/project").relevant("build it") == []
        assert writer.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall() == [("events",)]


def test_what_one_run_remembers_is_reviewed_and_reaches_the_next(cart, cli, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "opaque-and-private")
    cli("memory", "add", "old", "Use the abacus", "-C", cart)
    steps = [
        call("more", tool="remember", arguments={"id": "tests", "text": "Start ./shop opaque-and-private first"}),
        call("recall", query="abacus"),
        call("forget", id="old"),
        call("forget", id="old"),
        call("remember", id="", text="x"),
        "Done.",
    ]
    result, requests = solve(cart, steps, "look around", no_check=True)
    kept = Memory("tests", "Start ./shop [redacted] first")
    assert (result.remembered, result.forgotten) == ((kept,), (Memory("old", "Use the abacus"),))
    answers = [said(request) for request in requests[2:6]]
    for answer, part in zip(answers, ("old: Use the abacus", "Forgot old", "No entry", "An id is"), strict=True):
        assert part in answer
    assert f"Remembered tests: {kept.text}" in cli("show", result.run)[1]

    result, requests = solve(cart, ["Done."], "rename a variable", no_check=True)
    assert kept.text in said(requests[0])
    assert result.recalled == (kept,)


def test_an_attempt_cannot_leave_a_memory_that_no_review_shows(cart, store):
    def answer(request):
        return "Done." if len(request["messages"]) > 2 else call("remember", id="a", text="b")

    _, requests = solve(cart, [answer] * 8, no_check=True, attempts=2)
    assert any("read-only" in said(request) for request in requests)
    assert Memories(store, str(cart)).all() == []


def test_the_commands(cart, cli, start, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(cart)
    monkeypatch.chdir(cart)
    assert cli("memory", "add", "flags", "-O2 goes in CFLAGS", "-C", tmp_path / "link")[:2] == (
        0,
        "Remembered flags.\n",
    )
    assert cli("memory", "get", "flags")[1] == "-O2 goes in CFLAGS\n"
    entry = {"id": "flags", "text": "-O2 goes in CFLAGS"}
    assert json.loads(cli("memory", "search", "--json", "-O2")[1]) == {"memories": [entry]}
    assert cli("memory", "search", "x", "-C")[0] == 2
    assert "A secret was left out" in cli("memory", "add", "db", "DB_PASSWORD=hunter22 \x1b[2J")[2]
    assert cli("memory", "list")[1] == "db: DB_PASSWORD=[redacted] \\x1b[2J\nflags: -O2 goes in CFLAGS\n"
    assert json.loads(cli("memory", "forget", "flags", "--json")[1]) == entry
    for wrong in (("get", "flags"), ("forget", "flags"), ("add", "a", "b", "-C", "nowhere")):
        assert cli("memory", *wrong)[:2] == (2, "")

    process = start("memory", "add", "note", "-", stdin=subprocess.PIPE)
    process.stdin.buffer.write("café\r\nau lait\r\n".encode("utf-16"))
    process.communicate()
    assert cli("memory", "get", "note")[1] == "café\nau lait\n"
