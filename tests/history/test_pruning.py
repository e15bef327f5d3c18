"""gc frees what is old, and nothing that anyone still needs."""

import json
import os
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from model_server import ModelServer, call
from projects import FIX, FIXED, contents, solve, write

import smolforge
from smolforge import runs
from smolforge.conversation import Conversation
from smolforge.environments.cache import Cache, key
from smolforge.pruning import prune

pytestmark = pytest.mark.usefixtures("own_caches")


def outcome(days=0, **options):
    return {item.name: (item.freed, item.reason) for item in prune(days, **options)}


def age(*paths, days=40):
    for path in paths:
        os.utime(path, (time.time() - days * 86400,) * 2)


def change(cart, name):
    return solve(cart, [call("write", path=name, content="text\n"), "Done."], f"write {name}", no_check=True)[0]


def test_only_old_runs_that_were_decided_on_are_pruned(cart, cli, home):
    applied, ready, undone, discarded = (change(cart, name) for name in "abcd")
    idle, _ = solve(cart, ["Nothing to do."], no_check=True)
    applied.apply(), undone.apply(), undone.undo(), discarded.discard()
    before = contents(home / "runs")
    assert set(outcome(30).values()) == {(False, "used recently")}
    planned = json.loads(cli("gc", "--older-than", "0", "--dry-run", "--json")[1])
    assert contents(home / "runs") == before
    assert planned["freed_bytes"] == sum(item["bytes"] for item in planned["items"] if item["freed"]) > 0

    with runs.held(idle.run):
        assert {run: said for run, said in outcome().items() if len(run) == 6} == {
            applied.run: (True, "applied"),
            discarded.run: (True, "discarded"),
            ready.run: (False, "unapplied"),
            undone.run: (False, "unapplied: its apply was undone"),
            idle.run: (False, "in use"),
        }
    told = cli("gc", "--older-than", "0")[1]
    assert f"1 run (it changed nothing)  {idle.run}" in told
    assert f"1 run (unapplied)  {ready.run}" in told.partition("Kept")[2]
    assert ready.apply() == ("b",)
    assert outcome(unapplied=True)[undone.run][0]
    assert outcome() == {}
    assert {path.name for path in (home / "runs").glob("*/*")} == {runs.REVIEW, runs.PATCH}
    assert cli("gc", "--older-than", "-1")[0] == cli("gc", "--older-than", "nan")[0] == 2


def test_a_pruned_run_can_still_be_read_and_its_id_is_not_given_out_again(cart, cli, monkeypatch):
    result = change(cart, "notes.txt")
    result.apply()
    readings = [(command, result.run) for command in ("show", "diff", "export", "replay")]
    readings += [("show", result.run, "--json"), ("search", "notes", "--all")]
    before = [cli(*reading) for reading in readings]
    assert outcome()[result.run] == (True, "applied")
    assert [cli(*reading) for reading in readings] == before
    assert "[pruned] cart: write notes.txt" in cli("list", "--all")[1]
    for command in (["apply"], ["undo"], ["resume"], ["discard"], ["revise", "more"]):
        status, _, err = cli(command[0], result.run, *command[1:])
        assert (status, "was pruned" in err) == (2, True)
    draws = iter([bytes(map(runs._LETTERS.index, result.run)), bytes(6)])
    with monkeypatch.context() as patch:
        patch.setattr(os, "urandom", lambda count: next(draws))
        assert runs.new_id() == "aaaaaa"


def test_a_conversation_with_work_newer_than_its_last_apply_is_kept(cart):
    with ModelServer([FIX, "Fixed.", call("write", path="more.txt", content="x"), "Wrote it."]) as server:
        options = {"model": "chat:scripted", "base_url": server.url, "no_check": True}
        with closing(Conversation(cart, options, runs.ignore, None)) as chat:
            chat.say("fix it"), chat.apply(), chat.say("write more")
            run = chat.run
            assert outcome(unapplied=True)[run] == (False, "in use")
    assert outcome()[run] == (False, "unapplied: it has work newer than its last apply")
    smolforge.load(run).apply()
    assert outcome()[run] == (True, "applied")


def killed(cart, start, *options):
    """The id of a run that was killed at its first request."""
    asked = threading.Event()

    def wait(request):
        asked.set()
        server.closing.wait(120)
        return "Too late."

    with ModelServer([wait]) as server:
        process = start(
            "run", "fix it", "-C", cart, "--no-check", "--model", "chat:x", "--base-url", server.url, *options
        )
        assert asked.wait(120)
        process.kill(), process.wait()
    return runs.find("last", cart)


def test_the_copy_of_a_killed_run_is_an_unapplied_change(cart, start):
    folder = runs.folder(run := killed(cart, start))
    assert outcome(dry_run=True)[run] == (True, "it changed nothing")
    (folder / "copy/cart.py").write_text(FIXED)  # as a command had, of which the log knows nothing
    (folder / "checkouts/abc").mkdir(parents=True)
    assert [(item.kind, item.freed) for item in prune(30) if item.name == run] == [("leftovers", True), ("run", False)]
    assert outcome()[run] == (False, "unapplied")
    assert ((folder / "copy/cart.py").read_text(), (folder / "checkouts").exists()) == (FIXED, False)
    assert outcome(unapplied=True)[run] == (True, "unapplied")
    assert f"+{FIXED}" in smolforge.load(run).diff


def test_the_files_that_a_killed_run_could_not_see_are_not_taken_for_deleted(cart, start):
    run = killed(cart, start, "--read", "cart.py")
    assert outcome(dry_run=True)[run] == (True, "it changed nothing")
    (runs.folder(run) / "copy/cart.py").write_text(FIXED)
    assert outcome(unapplied=True)[run] == (True, "unapplied")
    assert [(file.path, file.status) for file in smolforge.load(run).files] == [("cart.py", "modified")]


def test_work_that_was_rewound_past_is_unapplied(cart):
    result, given_up = change(cart, "a"), change(cart, "b")
    result.rewind(0), given_up.rewind(0).discard()
    told = outcome()
    assert told[result.run] == (False, "unapplied: it has checkpoints that were rewound past")
    assert told[given_up.run] == (True, "discarded")
    assert result.rewind(1).apply() == ("a",)
    assert outcome()[result.run] == (True, "applied")


def test_the_kept_patch_fits_a_folder_that_has_part_of_the_work(cart, cli):
    result = change(cart, "a")
    result.apply()
    with ModelServer([call("write", path="a", content="text\nmore\n"), "Done."]) as server:
        revised = result.revise("more", base_url=server.url)
    exported = cli("export", result.run)
    assert outcome(unapplied=True)[result.run][0]
    assert (smolforge.load(result.run), cli("export", result.run)) == (revised, exported)
    subprocess.run(["git", "apply"], cwd=cart, input=cli("diff", result.run)[1], text=True, check=True)
    assert (cart / "a").read_text() == "text\nmore\n"


def test_what_smolforge_did_not_make_is_left_whatever_its_name(home):
    names = ["verify-results/a", "grade-2/a", "runs/train1/a", "runs/train2/a", "runs/train2/review.json"]
    write(home, dict.fromkeys([*names, "environments/staging/a", "outlines/book.md"], "mine"))
    age(*home.rglob("*"))
    before = contents(home)
    assert outcome(unapplied=True) == {}
    assert before.items() <= contents(home).items()


def test_what_cannot_be_judged_is_kept(cart, store):
    damaged, unlogged, cut_off = (change(cart, name) for name in "abc")
    (runs.folder(damaged.run) / "workspace.json").write_text("{")
    store.remove(unlogged.run)
    cut_off.apply()
    journal = runs.folder(cut_off.run) / "applied.json"
    journal.write_text(json.dumps([[], json.loads(journal.read_text())[0][0]]))
    told = outcome()
    for result, reason in ((damaged, "damaged"), (unlogged, "not in the log"), (cut_off, "cut off")):
        assert (told[result.run][0], reason in told[result.run][1]) == (False, True)


def test_leftovers_go_unless_their_owner_lives(home, tmp_path):
    starting, stillborn = runs.new_id(), runs.new_id()
    (runs.folder(stillborn) / "copy").mkdir()
    (home / "verify-dead/run").mkdir(parents=True)
    (home / "verify-dead" / runs.MARKER).touch()
    (tmp_path / runs.MARKER).touch()
    (tmp_path / "mine").write_text("mine")
    (home / "verify-dead/run/link").symlink_to(tmp_path)
    (home / "verify-dead/run").chmod(0o500)
    (home / "verify-link").symlink_to(tmp_path)
    with runs.scratch("verify-") as live:
        age(live, home / "verify-dead", runs.folder(stillborn), days=1)
        assert outcome(30) == {
            starting: (False, "used recently"),
            stillborn: (True, "it never started"),
            "verify-dead": (True, "left by a killed process"),
            Path(live).name: (False, "in use"),
        }
    assert [path.name for path in home.glob("verify-*")] == ["verify-link"]
    assert (tmp_path / "mine").exists()


def test_caches_go_by_their_last_use_and_only_while_nothing_is_at_work(home, own_caches):
    cache = Cache(own_caches, runs.ignore, 10)
    old, used, aliased = map(key, ("old", "used", "aliased"))
    for name in (old, used, aliased):
        cache.publish(key(name), cache.ensure(name, lambda folder: (folder / "file").write_text("x")))
    (home / "outlines").mkdir()
    for name in ("cards-0.db", "cards-1.db"):
        (home / "outlines" / name).write_text("x")
    age(*own_caches.iterdir(), home / "outlines/cards-0.db")
    cache.find(used), cache.find(key(aliased))
    (own_caches / "tmp-killed_1").mkdir()
    with runs.held(runs.new_id()):
        assert not any(freed for freed, _ in outcome(30).values())
    assert {name for name, (freed, _) in outcome(30).items() if freed} == {old, "cards-0.db", "tmp-killed_1"}
    assert [name for name in (old, key(old), used, aliased) if cache.find(name)] == [used, aliased]
    assert not [*own_caches.glob("old*"), *own_caches.glob("tmp-*")]

    own_caches.symlink_to(own_caches.rename(home / "shared"))
    assert not outcome()[used][0]
