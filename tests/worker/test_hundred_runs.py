"""The real server, three workers and PostgreSQL, through a kill of a worker and then of the server."""

import re
import threading
from collections import Counter
from itertools import repeat

from model_server import ModelServer, call
from projects import write
from worker.harness import serving, until

from smolforge import history
from smolforge.events import Applied, RunEnded, RunStarted
from smolforge.worker import BUSY

RUNS = 100


def number_of(request):
    return int(re.search(r"Write note (\d+)", str(request))[1])


def reply(request):
    """It goes by the conversation alone, so it answers the same whichever worker asks."""
    number, latest = number_of(request), request["messages"][-1]
    if latest["role"] == "tool" and not latest["content"].startswith("Error"):
        return "Done."
    return call("write", path=f"notes/{number}.txt", content=f"note {number}\n")


def test_every_run_finishes_and_is_applied_once(pool, tmp_path):
    project = write(tmp_path / "project", {"notes/keep.txt": "", "main.py": ""})
    server_is_dead = threading.Event()

    def start(client, number):
        body, key = {"request": f"Write note {number}"}, {"Idempotency-Key": f"start-{number}"}
        return client.post("/api/runs", json=body, headers=key).raise_for_status().json()["run"]

    def apply(client, run):
        client.post(f"/api/runs/{run}/apply", json={}, headers={"Idempotency-Key": run}).raise_for_status()

    def states(client):
        return {run: client.get(f"/api/runs/{run}").raise_for_status().json()["state"] for run in runs}

    def count(where):
        return pool.query(f"SELECT count(*) FROM smolforge_jobs WHERE {where}")[0][0]

    def reach(where, number):
        until(lambda: count(where) >= number, 600, 0.5)

    def kill_and_reply(request):
        """The first worker dies in the middle of a run, which has written its note."""
        victim, number = pool.workers[0], number_of(request)
        is_due = number >= 15 and request["messages"][-1]["role"] == "tool" and victim.poll() is None
        if is_due and count(f"run = '{runs[number]}' AND worker LIKE '%-{victim.pid}-%'"):
            victim.kill()
        if number >= 60:  # so that the server dies with runs at work and in the queue
            server_is_dead.wait(600)
        return reply(request)

    with ModelServer(repeat(kill_and_reply)) as model:
        options = ("--database-url", pool.url, "--model", "chat:scripted", "--base-url", model.url, "--no-check")
        with serving(project, *options) as (server, client):
            runs = [start(client, number) for number in range(RUNS)]
            for lease in ("5", "30", "30"):
                pool.add("--jobs", "2", "--lease", lease)
            reach("deaths > 0", 1)
            reach("closed", 40)
            early = [run for run, state in states(client).items() if state not in BUSY]
            for run in early:
                apply(client, run)
            server.kill()
        taken_in = count("closed")
        server_is_dead.set()
        reach("finished", taken_in + 5)  # the workers go on without a server
        with serving(project, *options) as (server, client):
            assert [start(client, number) for number in range(RUNS)] == runs
            reach("closed", RUNS)
            for run in runs:
                apply(client, run)
            assert set(states(client).values()) == {"succeeded"}

    assert 40 <= len(early) <= taken_in < RUNS
    assert [worker.poll() for worker in pool.workers] == [-9, None, None]
    assert len(set(runs)) == count("true") == RUNS
    for number, run in enumerate(runs):
        kinds = Counter(type(event) for _, event in history.timeline(run, None))
        assert (kinds[RunStarted], kinds[RunEnded], kinds[Applied]) == (1, 1, 1)
        assert (project / f"notes/{number}.txt").read_text() == f"note {number}\n"
