"""A run is killed at seeded random points, and each time resumes to the same change."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import closing

import msgspec
import pytest
from model_server import ModelServer, call
from projects import BUG, FIXED, write

import smolforge
from smolforge.events import Continued, RunEnded, ToolFinished, ToolStarted, every
from smolforge.store import Store

KILLS = 50
COMMANDS = range(3)
WORK = [
    call("sh", command="echo ran 0 >> tally/0; sleep 0.05"),
    call("write", path="notes/new.md", content="Notes\n"),
    call("sh", command="echo ran 1 >> tally/1; mv old.txt moved.txt"),
    call("checkpoint", message="Move the old notes aside"),
    call("edit", path="cart.py", old=BUG, new=FIXED),
    call("remember", id="cents", text="Prices are in cents."),
    call("sh", command="sleep 0.05; echo ran 2 >> tally/2"),
]
# Reports each event once it is stored. The kill comes from outside, a random moment after a random one of them.
CHILD = """
import sys, msgspec, smolforge
def report(event):
    if type(event).__name__ not in ("TextStreamed", "Progress"):
        print(msgspec.json.encode(event).decode(), flush=True)
smolforge.run("fix the failing test", dir=sys.argv[1], model="chat:scripted", base_url=sys.argv[2], check=sys.argv[3],
              max_mutants=1, on_event=report)
print("{}", flush=True)
sys.stdin.read()
"""
CHECK = "python3 -c 'from cart import subtotal; assert subtotal([(2, 3)]) == 6'"


def model(request):
    """Works from the conversation alone, as a model does. It looks before it repeats a call that may have run."""
    made = {c["id"]: c["function"] for m in request["messages"] for c in m.get("tool_calls") or ()}
    results = [message for message in request["messages"] if message["role"] == "tool"]
    assert made.keys() == {result["tool_call_id"] for result in results}
    outputs = {made[result["tool_call_id"]]["arguments"]: result["content"] for result in results}
    due = []
    for step in WORK:
        output = outputs.get(step.arguments)
        if output is None or "was not run" in output or ("was interrupted" in output and step.name != "sh"):
            due.append(step)
        elif "was interrupted" in output:
            number = json.loads(step.arguments)["command"].partition("tally/")[2][0]
            mend = f"test -s tally/{number} || echo ran {number} > tally/{number}"
            finish = call("sh", command=mend + "; test -e moved.txt || mv old.txt moved.txt" * (number == "1"))
            due += [finish] * (finish.arguments not in outputs)
    return due[:2] or "Fix the subtotal"


@pytest.fixture
def project(cart):
    return write(cart, {"old.txt": "old\n", "tally/README": "A line for each time that a command ran.\n"})


def start(project, server):
    command = [sys.executable, "-c", CHILD, str(project), server.url, CHECK]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True)


@pytest.mark.parametrize("batch", range(5))
def test_every_kill_resumes_to_the_same_diff(project, home, batch):
    chance = random.Random(batch)
    with ModelServer(iter(lambda: model, None)) as server:
        times = []
        with start(project, server) as whole:
            times += [time.monotonic() for _ in iter(whole.stdout.readline, "{}\n")]
        expected = smolforge.load("last", dir=project)
        assert (expected.verdict, len(expected.files)) == ("passed", 7)
        assert all(expected.diff.count(f"+ran {number}\n") == 1 for number in COMMANDS)

        for _ in range(KILLS // 5):
            count = chance.randrange(1, len(times))
            with start(project, server) as child:
                lines = [child.stdout.readline() for _ in range(count)]
                time.sleep(chance.random() * (times[count] - times[count - 1]))
                os.kill(child.pid, signal.SIGKILL)
                lines += child.stdout.readlines()
            shown = [json.loads(line) for line in lines if line.endswith("\n") and line != "{}\n"]
            result = smolforge.load(shown[0]["run"]).resume()
            with closing(Store(home)) as store:
                events = store.read(result.run)

            assert (result.diff, result.verdict) == (expected.diff, "passed"), f"killed after {shown[-1]}"
            assert [json.loads(msgspec.json.encode(event)) for event in events[: len(shown)]] == shown
            started = [event.call.id for event in every(events, ToolStarted)]
            finished = [event.call.id for event in every(events, ToolFinished)]
            assert len(set(started)) == len(started)
            assert len(set(finished)) == len(finished)
            assert set(started) <= set(finished)
            assert (len(every(events, Continued)), type(events[-1])) == (1, RunEnded)
