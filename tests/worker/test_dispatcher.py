"""What a server can do with a run, whether it works in place or on a worker."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from model_server import ModelServer, call
from projects import FIX, FIXED, said, solve
from worker.harness import Hold, command_of, descendants, job_of, logged, scripted, serving, settled, until

import smolforge
from smolforge.events import Answered, Applied, Continued, Replied, RunEnded, TextStreamed, Told, ToolStarted
from smolforge.worker import Dispatcher, KeyReusedError, Live, Logged, StateError, Status, UnknownRunError


def test_a_run_streams_in_order_and_is_applied_from_the_servers_store(either, cart, monkeypatch):
    monkeypatch.setattr("smolforge.worker.feed.PATIENCE", 30)  # a busy machine may not drop streamed text
    news, hold = [], Hold("I multiplied by the quantity.")
    either.subscribe(news.append)
    with ModelServer([FIX, hold]) as model:
        queued = either.start("fix the failing test", cart, scripted(model, max_mutants=1))
        assert (queued.state, queued.started) == ("queued", False)
        hold.wait()
        until(lambda: any(isinstance(each, Status) and each.state == "running" for each in news))
        hold.released.set()
        status = settled(either, queued.run)
    assert (status.state, status.verdict, status.error) == ("waiting_for_review", "passed", "")
    assert FIXED not in (cart / "cart.py").read_text()
    assert smolforge.load(queued.run).apply() == ("cart.py",)
    assert FIXED in (cart / "cart.py").read_text()

    until(lambda: isinstance(news[-1], Status) and news[-1].state == "succeeded")
    stored = either.events(queued.run)
    assert [each for each in news if isinstance(each, Logged)] == stored == either.events(None)
    assert either.events(queued.run, stored[2].id, 2) == stored[3:5]
    words = [each.event for each in news if isinstance(getattr(each, "event", None), TextStreamed | Replied)]
    assert "".join(piece.text for piece in words[1:-1]) == words[-1].reply.text == "I multiplied by the quantity."
    assert all(each.run == queued.run for each in news if isinstance(each, Live))


def test_a_question_a_message_and_a_revision_reach_the_model(either, cart):
    early, late = Hold(call("write", path="a.txt", content="a")), Hold()
    steps = [call("ask", question="Which?", options=["tea", "coffee"]), early, late, "Noted."]
    with ModelServer([*steps, call("write", path="b.txt", content="b"), "Done."]) as model:
        run = either.start("make a drink", cart, scripted(model, no_check=True)).run
        assert until(lambda: either.status(run).question).options == ("tea", "coffee")
        assert either.status(run).state == "waiting_for_answer"
        with pytest.raises(StateError, match="is waiting for answer"):
            either.revise(run, "hurry")
        either.send(run, "no sugar")
        assert either.answer(run, "2").state == "running"
        with pytest.raises(StateError, match="not waiting"):
            either.answer(run, "1")
        early.released.set()
        late.wait()
        either.send(run, "and milk")
        late.released.set()
        assert settled(either, run).state == "waiting_for_review"
        either.revise(run, "add b")
        assert settled(either, run).state == "waiting_for_review"
    assert [message["content"] for message in model.requests[1]["messages"][-2:]] == ["coffee", "no sugar"]
    assert "and milk" in said(model.requests[3])
    assert logged(either, run, Told) == [Told("no sugar", by_user=True)]
    result = smolforge.load(run)
    assert result.request == "make a drink\n\nno sugar\n\nand milk\n\nadd b"
    assert [file.path for file in result.files] == ["a.txt", "b.txt"]


def test_cancel_stops_a_command_and_the_run_can_be_resumed(either, cart):
    with ModelServer([call("sh", command="sleep 971"), "Done."]) as model:
        run = either.start("wait", cart, scripted(model, no_check=True), apply=True).run
        sleeper = until(lambda: [pid for pid in descendants(os.getpid()) if command_of(pid) == "sleep 971 "])[0]
        either.send(run, "are you there?")
        either.cancel(run)
        assert settled(either, run).state == "canceled"
        assert smolforge.load(run).stopped == "cancelled"
        until(lambda: not command_of(sleeper))
        either.resume(run)
        assert settled(either, run).state == "waiting_for_review"
    assert said(model.requests[1]) == "are you there?"


def test_a_revision_that_was_cancelled_in_the_queue_is_not_lost(cart):
    result, _ = solve(cart, [call("write", path="a.txt", content="a"), "Done."], no_check=True)
    hold = Hold()
    with ModelServer([hold, "Fine.", "Fine."]) as model, Dispatcher(jobs=1) as server:
        server.start("take the only place", cart, scripted(model, no_check=True))
        hold.wait()
        for feedback in ("add b", "add c"):
            server.revise(result.run, feedback, scripted(model))
            server.cancel(result.run)
            assert settled(server, result.run).state == "canceled"
        hold.released.set()
        for _ in range(2):
            server.resume(result.run, scripted(model))
            settled(server, result.run)
        assert [each.feedback for each in logged(server, result.run, Continued)] == ["add b\n\nadd c", ""]


def test_a_resumed_run_is_still_applied_if_it_passes(local, cart):
    hold = Hold()
    with ModelServer([hold, FIX, "Done."]) as model:
        run = local.start("fix the failing test", cart, scripted(model, max_mutants=1), apply=True).run
        hold.wait()
        local.cancel(run)
        assert settled(local, run).state == "canceled"
        hold.released.set()
        local.resume(run)
        assert settled(local, run).state == "succeeded"
    assert FIXED in (cart / "cart.py").read_text()


def test_a_key_gives_one_run_however_often_it_comes(cart, pool, options):
    with Dispatcher(pool.url) as server, ThreadPoolExecutor(4) as threads:
        (run,) = set(threads.map(lambda _: server.start("fix", cart, options, key="k\0é").run, range(4)))
    with Dispatcher(pool.url) as server:
        assert server.start("fix", cart, options, key="k\0é").run == run
        with pytest.raises(KeyReusedError):
            server.start("fix more", cart, options, key="k\0é")
        assert [(status.run, status.state) for status in server.statuses([cart])] == [(run, "queued")]
        assert server.statuses([cart / "tests"]) == server.statuses([f"{cart}2"]) == []
        server.cancel(run)
        assert settled(server, run).state == "canceled"


def test_mistakes_are_refused_at_once_or_told_in_the_status(local, cart, options):
    for request, folder, more, message in (
        (" ", cart, {}, "request is empty"),
        ("fix", cart, {"max_turns": 0}, "--max-turns"),
        ("fix", cart, {"base_url": options["base_url"].replace("//", "//me:secret@")}, "must not hold"),
        ("fix", cart / "cart.py", {}, "is a file"),
    ):
        with pytest.raises(smolforge.UsageError, match=message):
            local.start(request, folder, options | more)
    assert local.statuses() == []
    for name in ("abc123", "../x", "a\0", ""):
        for action in (local.status, local.cancel, local.resume, local.events):
            with pytest.raises(UnknownRunError):
                action(name)
    with pytest.raises(smolforge.UsageError, match="Another server"):
        Dispatcher()

    (cart / "big.bin").write_bytes(bytes(2 << 20))
    with ModelServer(["Done."]) as model:
        run = local.start("fix", cart, scripted(model, max_project_mb=1, no_check=True)).run
        status = settled(local, run)
        assert (status.state, status.started) == ("failed", False)
        assert "too large to copy" in status.error
        local.resume(run, {"max_project_mb": 10})
        assert settled(local, run).state == "waiting_for_review"


def test_runs_of_the_command_line_are_listed_and_revised(local, cart):
    result, _ = solve(cart, [call("write", path="a.txt", content="a"), "Done."], no_check=True)
    assert [(status.run, status.state) for status in local.statuses()] == [(result.run, "waiting_for_review")]
    with ModelServer(["Fine."]) as model:
        local.revise(result.run, "look again", scripted(model))
        assert settled(local, result.run).state == "waiting_for_review"
    smolforge.load(result.run).discard()
    assert local.status(result.run).state == "canceled"
    with pytest.raises(StateError, match="discarded"):
        local.send(result.run, "more")


def test_a_run_whose_process_keeps_dying_fails_with_a_reason(local, cart):
    def kill(request):
        os.kill(job_of(os.getpid()), signal.SIGKILL)
        return "Too late."

    with ModelServer([kill, kill, kill, "Done."]) as model:
        run = local.start("fix", cart, scripted(model, no_check=True)).run
        status = settled(local, run)
        assert (status.state, len(model.requests)) == ("failed", 3)
        assert "cut off 3 times, the last time because its process got signal 9" in status.error
        local.resume(run)
        status = settled(local, run)
    assert (status.state, status.error) == ("waiting_for_review", "")


def test_after_a_kill_of_the_server_its_runs_go_on_and_the_question_stands(cart):
    steps = [[FIX, call("ask", question="Is that all?")], "Done.", call("give_up", reason="No.")]
    with ModelServer(steps) as model:
        options = ("--model", "chat:scripted", "--base-url", model.url, "--max-mutants", "1", "--jobs", "1", "--apply")
        with serving(cart, *options) as (server, client):
            first, second = (client.post("/api/runs", json={"request": "fix"}).json()["run"] for _ in range(2))
            until(lambda: client.get(f"/api/runs/{first}").json()["state"] == "waiting_for_answer")
            assert client.get(f"/api/runs/{second}").json()["state"] == "queued"
            started = descendants(server.pid)
            server.kill()
            until(lambda: not any(map(command_of, started)))
        with Dispatcher(jobs=1) as again:
            assert again.status(first).question.question == "Is that all?"
            again.answer(first, "yes")
            assert [settled(again, run).state for run in (first, second)] == ["succeeded", "failed"]
            assert said(model.requests[1]) == "yes"
            counts = [len(logged(again, first, kind)) for kind in (ToolStarted, Answered, RunEnded, Applied, Continued)]
    assert counts == [2, 1, 1, 1, 0]
    assert FIXED in (cart / "cart.py").read_text()


def test_stopping_the_server_is_not_held_against_a_run(cart):
    holds = [Hold() for _ in range(3)]
    with ModelServer([*holds, "Done."]) as model:
        for hold in (*holds, None):
            with Dispatcher() as server:
                run = server.start("fix", cart, scripted(model, no_check=True), key="once").run
                if hold:
                    hold.wait()
                else:
                    assert settled(server, run).state == "waiting_for_review"


def test_neither_the_command_line_nor_a_job_loads_the_database_libraries():
    code = "".join(
        f"import sys, smolforge.{name}; print(*sys.modules);" for name in ("cli, smolforge.api", "worker.job")
    )
    cli, job = (line.split() for line in subprocess.check_output([sys.executable, "-c", code], text=True).splitlines())
    assert "smolforge.worker" not in cli
    assert {"dbos", "sqlalchemy", "psycopg"}.isdisjoint(job)
