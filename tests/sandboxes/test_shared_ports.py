"""Whole runs under Landlock, whose sandboxes share the machine's ports and /tmp."""

import os
import shlex
import socket

from model_server import call
from projects import said, solve, write

from smolforge.events import StageStarted, every


def test_the_models_server_does_not_fail_the_check(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    listen = f"import socket, time; held = socket.create_server(('127.0.0.1', {port}))"
    serve = shlex.quote(f"{listen}; open('up', 'w'); time.sleep(90)")
    make = f"mkdir /tmp/smolforge-test-{os.urandom(6).hex()}"
    start = f"{make}; touch ~/mine; python3 -c {serve} & until test -f up; do sleep 0.05; done"
    check = f"{make} && python3 -c {shlex.quote(listen)} && echo free && test -f done"
    steps = [call("sh", command=start), "Done.", call("sh", command="ls ~; touch done"), "Done."]
    root = write(tmp_path / "app", {"app.py": "x = 1\n"})
    result, requests = solve(root, steps, sandbox="landlock", check=[check])
    assert said(requests[3]) == "[Background processes were ended, to free their ports for the checks.]\nmine"
    assert [each.exit for each in result.checks] == [0]


def test_attempts_take_turns(tmp_path):
    events, steps = [], [call("sh", command="sleep 0.5"), call("give_up", reason="No.")]
    root = write(tmp_path / "app", {"app.py": "x = 1\n"})
    _, requests = solve(root, steps * 2, sandbox="landlock", check=["false"], attempts=2, on_event=events.append)
    assert "Attempt 2: Working" in [event.stage.title for event in every(events, StageStarted)]
    assert [request["messages"][-1]["role"] for request in requests] == ["user", "tool"] * 2
