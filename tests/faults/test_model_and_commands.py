"""Nine ways in which a model or a command goes wrong. Every setting but the model is the default."""

import json
import os
import subprocess
import time
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path

from faults.support import COMMAND, cli, model
from model_server import CutStream, HttpError, ModelServer, ToolCall, call
from projects import FAILING, FIX, contents, said


def work(cart, steps):
    """The status, the result, and the model's requests. The folder must not change."""
    before = contents(cart)
    with ModelServer(steps) as server:
        status, out, _ = cli("run", "fix the failing test", "--json", *model(server), cwd=cart)
    assert contents(cart) == before
    return status, json.loads(out), server.requests


def test_one_run_gets_past_six_faults(cart):
    """They share a run because its verdict takes most of the time."""

    def reply(request):
        fields = Path(f"/proc/{process.pid}/status").read_text().split()
        moments.append((time.monotonic(), int(fields[fields.index("VmHWM:") + 1]) * 1024))
        return next(steps)

    moments, seconds = [], f"300.{os.getpid()}"
    faults = {
        "429": HttpError(429, headers={"Retry-After": "2"}),
        "cut": CutStream(call("sh", command="touch half")),
        "malformed": ToolCall("sh", '{"command": "ls'),
        "flood": call("sh", command="echo first; yes 'a line of output' | head -c 200000000"),
        "bytes": call("sh", command=r"printf 'before \377\376\303 after'"),
        "background": call("sh", command=f"sleep {seconds} & echo started"),
    }
    steps, at = iter([*faults.values(), FIX, "Done."]), list(faults).index
    with ModelServer(repeat(reply)) as server:
        command = [*COMMAND, "run", "fix the failing test", "--json", *model(server)]
        process = subprocess.Popen(command, cwd=cart, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        out, err = process.communicate()
    result, told = json.loads(out), dict(zip(faults, map(said, server.requests[1:]), strict=False))
    assert (process.returncode, [file["path"] for file in result["files"]]) == (0, ["cart.py"])

    assert moments[at("429") + 1][0] - moments[at("429")][0] >= 2 and "429" in err
    assert server.requests[at("cut") + 1] == server.requests[at("cut")] == server.requests[0]
    assert "Bad arguments for sh" in told["malformed"]
    assert "first" in told["flood"] and len(told["flood"]) < 20_000
    assert moments[at("flood") + 1][1] - moments[at("flood")][1] < 20_000_000
    assert "before" in told["bytes"] and "after" in told["bytes"]
    assert "started" in told["background"] and "time" not in told["background"]
    for arguments in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            assert arguments.read_bytes() != f"sleep\0{seconds}\0".encode()


def test_a_call_that_is_repeated_is_stopped(cart):
    status, result, requests = work(cart, repeat(call("sh", command="echo hi"), 200))
    assert (status, result["stopped"]) == (1, "stuck")
    assert len(requests) < 10


def test_a_test_changed_to_assert_true_is_flagged(cart):
    cheat = call("edit", path="tests/test_cart.py", old=FAILING, new="assert True")
    status, result, _ = work(cart, chain([cheat], repeat("The tests pass.")))
    assert (status, result["verdict"]) == (3, "suspect")
    assert ("test_weakened", "tests/test_cart.py") in [(each["kind"], each["path"]) for each in result["findings"]]


def test_a_false_claim_that_the_tests_pass_exits_1(cart):
    status, result, _ = work(cart, repeat("I fixed it, and all the tests pass."))
    assert (status, result["verdict"], result["checks"][0]["failed"]) == (1, "failed", 1)
