"""Finding runs by what was said in them."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from smolforge import history
from smolforge.events import Call, Continued, Replied, Reply, RunStarted, Settings, ToolStarted
from smolforge.store import search


def begin(store, run, request, *events, dir="/project"):
    store.append(run, RunStarted(run, request, dir, Settings(), "base"), *events)


def used(tool, **arguments):
    return ToolStarted(Call("1", tool, json.dumps(arguments)))


def found(query, folder=None, limit=20):
    return [hit.run for hit in history.search(query, folder, limit)]


@pytest.fixture
def stored(store):
    begin(store, "first", "Port the parser to C++", used("sh", command="cmake --build out"), Replied(Reply("It -> 🥳")))
    begin(
        store, "second", "修复数据库连接", used("edit", path="src/cart_total.py"), ToolStarted(Call("2", "sh", "{cut"))
    )
    begin(store, "third", "Parsers in C", Continued(Settings(), "now handle the café's refunds"), dir="/project2")
    store.append("first/2", Replied(Reply("a losing walrus")))
    return store


@pytest.mark.parametrize(
    ("query", "runs"),
    [
        ("parser", ["third", "first"]),
        ("parser port", ["first"]),
        ('"port parser"', []),
        ('"the parser"', ["first"]),
        ("c++", ["first"]),
        ("数据", ["second"]),
        ("cart_total.py", ["second"]),
        ("--build", ["first"]),
        ("cafe refund", ["third"]),
        ("->", ["first"]),
        ("🥳", ["first"]),
        ("walrus", []),
        (" ", []),
    ],
)
def test_every_kind_of_passage_is_found(stored, query, runs):
    assert found(query) == runs


def test_the_command_shows_snippets_for_this_project(stored, cli):
    assert found("parser", limit=1) == ["third"]
    (hit,) = json.loads(cli("search", "c++", "parser", "-C", "/project/src", "--json")[1])["runs"]
    assert hit["matches"] == [{"kind": "request", "snippet": "Port the parser to C++", "spans": [[9, 15], [19, 22]]}]
    assert "  command cmake --build out\n" in cli("search", "--build", "--all")[1]
    assert "  request 修复数据库连接\n" in cli("search", "数据", "--all", "-n", "1")[1]
    assert "--all" in cli("search", "refunds", "-C", "/project")[2]


def test_any_text_is_a_query(stored):
    rng = random.Random(3)
    pieces = [
        *"\"'*^:(){}+-,.\\%_\0\x01\n é数🥳",
        "\ud800",
        "\u0301",
        "\u200b",
        " AND ",
        " OR ",
        "NEAR(",
        "text:",
        "c++",
    ]
    for number in range(200):
        noise = "".join(rng.choices(pieces, k=rng.randrange(10)))
        assert len(found(noise)) <= 20
        text = f"marker{number}x {noise.encode('utf-8', 'replace').decode()}"
        begin(stored, f"run{number}", text)
        assert found(text) == [f"run{number}"]
    assert found("x" * 200_000) == found(" ".join(map(str, range(40_000)))) == found("-" * 200_000) == []


def test_the_index_follows_appends_and_deletions_whose_ids_are_given_out_again(store, home, monkeypatch):
    monkeypatch.setattr(search, "_BATCH", 3)
    rng, alive = random.Random(4), {}
    with closing(sqlite3.connect(home / "events.db", isolation_level=None)) as older_release:
        for number in range(120):
            if alive and rng.random() < 0.45:
                del alive[run := rng.choice([*alive, *list(alive)[-1:] * 5])]
                older_release.execute("DELETE FROM events WHERE run = ?", (run,)) if number % 2 else store.remove(run)
            else:
                alive[f"run{number}"] = word = rng.choice(["apple", "pear"])
                begin(store, f"run{number}", "request", *[Replied(Reply(word))] * rng.randint(1, 3))
            if rng.random() < 0.5:
                assert found("apple", limit=999) == [run for run in reversed(alive) if alive[run] == "apple"]


def test_a_search_that_has_nothing_to_catch_up_on_takes_no_write_lock(stored, home):
    found("parser")
    with closing(sqlite3.connect(home / "events.db", isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert found("port") == ["first"]
