"""Several processes on one project and one store, and none of them outside it."""

import json
import os
import threading

from model_server import ModelServer, call
from projects import FIX, commit, contents


def finish(*processes):
    outputs = [process.communicate(timeout=300) for process in processes]
    assert not [err for _, err in outputs if "Traceback" in err or "Error:" in err]
    return [out for out, _ in outputs]


def test_runs_memory_search_gc_and_applies_share_one_store(cart, start, cli, own_caches):
    names, may_end = ("apple", "pear"), threading.Event()
    at_work = threading.Semaphore(0)

    def answer(request):
        name = request["messages"][1]["content"].split()[0]
        if len(request["messages"]) == 2:
            return [call("write", path=f"{name}.txt", content=name), call("remember", id=name, text="by a run")]
        at_work.release()
        may_end.wait(300)
        return "Done."

    def crowd(turn):
        adds = [start("memory", "add", f"user{turn}{n}", "by the user", "-C", cart) for n in range(2)]
        return [*adds, start("search", "fruit", "-C", cart), start("gc", "--older-than", "0", "--json")]

    with ModelServer([answer] * 10) as server:
        model = ("--model", "chat:scripted", "--base-url", server.url, "--no-check", "--json", "-C", cart)
        working = [start("run", f"{name} is a fruit", *model) for name in names]
        finish(*crowd(1))  # while the store and the runs are being made
        assert all(at_work.acquire(timeout=300) for _ in names)
        items = json.loads(cli("gc", "--older-than", "0", "--unapplied", "--json")[1])["items"]
        assert [item["reason"] for item in items if item["kind"] == "run"] == ["in use"] * 2
        assert not any(item["freed"] for item in items)
        may_end.set()
        ids = [json.loads(out)["run"] for out in finish(*working, *crowd(2))[:2]]
    finish(*(start("apply", run) for run in ids))

    assert [(cart / f"{name}.txt").read_text() for name in names] == list(names)
    remembered = json.loads(cli("memory", "list", "-C", cart, "--json")[1])["memories"]
    assert [entry["id"] for entry in remembered] == [*names, "user10", "user11", "user20", "user21"]
    assert {hit["run"] for hit in json.loads(cli("search", "fruit", "--all", "--json")[1])["runs"]} == set(ids)
    finish(*(start("gc", "--older-than", "0") for _ in range(2)))
    cli("gc", "--older-than", "0")  # each may have taken the other for a run at work
    listed = json.loads(cli("list", "--all", "--json")[1])["runs"]
    assert [(run["state"], run["pruned"]) for run in listed] == [("applied", True)] * 2


def test_with_a_home_of_its_own_nothing_is_written_to_the_users(cart, start, home, tmp_path, tmp_path_factory):
    assert home.is_relative_to(tmp_path_factory.getbasetemp())
    assert os.environ["SMOLFORGE_HOME"] == str(home)
    user = tmp_path / "user"
    folders = {"HOME": user, **{f"XDG_{kind}_HOME": user / kind for kind in ("DATA", "CONFIG", "CACHE", "STATE")}}
    user.mkdir()
    place = {"cwd": commit(cart), "env": os.environ | {name: str(path) for name, path in folders.items()}}
    with ModelServer([call("remember", id="a", text="b"), FIX, "Done."]) as server:
        model = ("--model", "chat:scripted", "--base-url", server.url)
        finish(start("run", "fix it", "--apply", "--max-mutants", "1", *model, **place))
    commands = (["search", "fix"], ["export"], ["memory", "add", "c", "d"], ["verify", "--no-check"], ["gc"])
    finish(*(start(*command, **place) for command in commands))
    assert list(user.rglob("*")) == []
    assert "events.db" in contents(home)
