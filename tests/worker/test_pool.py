"""Workers with disks of their own, on a real PostgreSQL."""

import os
import shutil
import signal
import subprocess

import pytest
from model_server import ModelServer, call
from projects import FIX, FIXED, write
from worker.harness import SMOLFORGE, Hold, command_of, descendants, job_of, logged, scripted, settled, until

import smolforge
from smolforge import memories, plans
from smolforge.events import Continued, Plan, PlanStep, Replied, RunEnded, RunStarted, ToolFinished, ToolStarted
from smolforge.worker import Dispatcher

SHORT = ("--lease", "3")


def test_a_dead_workers_run_goes_on_from_its_last_call(pool, remote, cart):
    first = pool.add(*SHORT)
    with ModelServer([[FIX, call("sh", command="sleep 972")], "Done."]) as model:
        run = remote.start("fix the failing test", cart, scripted(model, max_mutants=1), apply=True).run
        until(lambda: len(logged(remote, run, ToolStarted)) == 2)
        started = descendants(first.pid)
        first.kill()
        pool.add()
        until(lambda: not any(map(command_of, started)))
        assert settled(remote, run).state == "succeeded"
    edit, sleep = logged(remote, run, ToolFinished)
    assert edit.ok and "was interrupted" in sleep.output
    assert (len(model.requests), len(logged(remote, run, RunStarted)), logged(remote, run, Continued)) == (2, 1, [])
    assert FIXED in (cart / "cart.py").read_text()  # though no Snapshot had followed the edit
    assert pool.query("SELECT count(*) FROM smolforge_parcels") == [(0,)]


def test_a_worker_that_was_only_slow_is_fenced_off(pool, remote, cart):
    slow, stale, fresh = pool.add(*SHORT), Hold("From the slow one."), Hold("From the other.")
    with ModelServer([stale, fresh]) as model:
        run = remote.start("fix", cart, scripted(model, no_check=True)).run
        stale.wait()
        job = job_of(slow.pid)
        slow.send_signal(signal.SIGSTOP)
        pool.add()
        fresh.wait()
        stale.released.set()
        until(lambda: not command_of(job))  # it has finished, and all its events wait in the pipe
        slow.send_signal(signal.SIGCONT)
        until(lambda: not descendants(slow.pid))
        fresh.released.set()
        assert settled(remote, run).state == "waiting_for_review"
    assert [event.reply.text for event in logged(remote, run, Replied)] == ["From the other."]
    assert len(logged(remote, run, RunEnded)) == 1
    assert slow.poll() is None


def test_a_cancelled_run_stays_cancelled_when_its_worker_dies(pool, remote, cart):
    worker = pool.add(*SHORT, "--jobs", "1")
    with ModelServer([[FIX, call("sh", command="sleep 973")], "Done."]) as model:
        working, waiting, other = (remote.start("fix", cart, scripted(model, no_check=True)).run for _ in range(3))
        until(lambda: len(logged(remote, working, ToolStarted)) == 2)
        worker.kill()
        remote.cancel(working)
        remote.cancel(waiting)
        pool.add()
        states = [settled(remote, run).state for run in (working, waiting, other)]
    assert (states, len(model.requests)) == (["canceled", "canceled", "waiting_for_review"], 2)
    assert FIXED in smolforge.load(working).diff


def test_a_run_that_keeps_killing_workers_fails(pool, remote, cart):
    def kill(request):
        pool.named(remote.statuses()[0].worker).kill()
        return Hold()

    for _ in range(4):
        pool.add(*SHORT)
    with ModelServer([kill] * 4) as model:
        status = settled(remote, remote.start("fix", cart, scripted(model, no_check=True)).run)
    assert status.state == "failed"
    assert "cut off 3 times, the last time because its worker" in status.error
    assert [worker.poll() for worker in pool.workers].count(None) == 1


def test_a_stopped_worker_gives_its_run_back_and_a_restart_of_the_database_loses_nothing(cluster, pool, remote, cart):
    first, before, during = pool.add("--lease", "600"), Hold(), Hold(call("write", path="a.txt", content="a"))
    with ModelServer([before, during, "Done."]) as model:
        run = remote.start("fix", cart, scripted(model, no_check=True)).run
        before.wait()
        first.terminate()
        assert first.wait() == 0
        pool.add()
        during.wait()
        cluster.stop()
        try:
            during.released.set()
            until(lambda: len(model.requests) == 3)
            with pytest.raises(smolforge.SmolforgeError, match="Cannot use the queue's database"):
                remote.status(run)
        finally:
            cluster.start()
        assert settled(remote, run).state == "waiting_for_review"
    assert [file.path for file in smolforge.load(run).files] == ["a.txt"]
    assert pool.query("SELECT deaths FROM smolforge_jobs") == [(0,)]


def test_a_worker_needs_nothing_but_the_database_and_its_own_key(pool, remote, cart, tmp_path):
    write(cart, {".gitignore": ".env\n", ".env": "TOKEN=project-secret", "naïve\n.bin": bytes(range(256))})
    (cart / "link").symlink_to("cart.py")
    memories.add(cart, "build", "Run the tests with pytest -q.")
    shell = "cp naïve* copy.bin && chmod +x link && rm pyproject.toml && git log --oneline && ls -A"
    remember = call("more", tool="remember", arguments={"id": "prices", "text": "Prices are in cents."})
    with ModelServer([[call("sh", command=shell), remember], Hold()]) as model:
        run = remote.start("fix", cart, scripted(model, no_check=True)).run
        shutil.move(cart, tmp_path / "away")
        pool.add(SMOLFORGE_API_KEY="key-of-the-worker")
        until(lambda: len(model.requests) == 2 and len(logged(remote, run, ToolFinished)) == 2)
        tables = ("smolforge_jobs", "smolforge_parcels", "dbos.workflow_status")
        stored = repr([pool.query(f"SELECT * FROM {table}") for table in tables])
        remote.cancel(run)
        settled(remote, run)
    assert model.headers[0]["authorization"] == "Bearer key-of-the-worker"
    assert "key-of-the-worker" not in stored and "py_pickle" not in stored
    assert "pytest -q" in str(model.requests[0])
    output = logged(remote, run, ToolFinished)[0].output
    assert "The project before this run" in output and ".env" not in output
    assert [memory.id for memory in memories.entries(cart)] == ["build", "prices"]
    shutil.move(tmp_path / "away", cart)
    assert smolforge.load(run).apply() == ("cart.py", "copy.bin", "pyproject.toml")
    assert (cart / "copy.bin").read_bytes() == bytes(range(256))
    assert os.access(cart / "cart.py", os.X_OK)


def test_a_plan_is_carried_out_on_a_worker_within_its_scope(pool, remote, cart):
    pool.add()
    plans.create(cart, Plan("repair", "Mend the cart", (PlanStep("", "Fix the subtotal"),)))
    with ModelServer([call("sh", command="ls -A"), FIX, "Done."]) as model:
        options = scripted(model, max_mutants=1, read=["tests/"], write=["cart.py"])
        status = settled(remote, remote.start("carry it out", cart, options, plan="repair").run)
    assert (status.state, status.verdict, status.error) == ("waiting_for_review", "passed", "")
    assert "pyproject.toml" not in logged(remote, status.run, ToolFinished)[0].output
    assert [(step.status, step.run) for step in plans.get(cart, "repair").steps] == [("done", status.run)]


def test_attempts_come_back_from_a_worker_in_the_server_itself(pool, cart):
    def reply(request):
        return "Done." if request["messages"][-1]["role"] == "tool" else FIX

    with Dispatcher(pool.url, jobs=1) as server, ModelServer([reply] * 4) as model:
        status = settled(server, server.start("fix", cart, scripted(model, attempts=2, max_mutants=1)).run)
    assert (status.verdict, status.error) == ("passed", "")
    assert smolforge.load(status.run).attempts.tried == 2


@pytest.mark.parametrize(
    ("url", "message"),
    [("mysql://me:hunter2@/x", "not a PostgreSQL URL"), ("postgresql://me:hunter2@/x?host={}", "Cannot use the queue")],
)
def test_a_bad_url_is_explained_without_its_password(url, message, tmp_path):
    command = [*SMOLFORGE, "worker", "--database-url", url.format(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert message in done.stderr and "hunter2" not in done.stderr and "Traceback" not in done.stderr
