"""Cancelling, and ending with nothing left behind."""

import os
import signal
import subprocess
import sys

import pytest
from editor.acp.acp_editor import RefusedError, cancellation, descendants, editing, eventually, is_alive
from model_server import Stream, call, chunk
from projects import BUG, FIX

from smolforge import runs

SLEEP = call("sh", command="sleep 987")


def stalled():
    return Stream([chunk(content="Let me think\n")], "silence")


def sleeper(editor):
    return [pid for pid, arguments in descendants(editor.process.pid).items() if arguments == "sleep 987"]


def test_a_request_a_command_and_a_decision_are_cancelled_and_the_session_goes_on(cart):
    with editing([stalled(), SLEEP, FIX, "Done."], "--no-check") as editor:
        session = editor.open(cart)
        holder = list(descendants(editor.process.pid))
        assert editor.result(editor.begin(session, "at once", then=[cancellation(session)])) == {
            "stopReason": "cancelled"
        }
        prompt = editor.begin(session, "think")
        editor.until(lambda: "Let me think" in editor.text)
        assert editor.cancel(session, prompt) == "cancelled"

        prompt = editor.begin(session, "sleep")
        (pid,) = eventually(lambda: sleeper(editor))
        assert (editor.cancel(session, prompt), editor.calls[-1]["status"]) == ("cancelled", "failed")
        eventually(lambda: not is_alive(pid))

        editor.write(cancellation(session))  # of nothing
        editor.decide = lambda request: None
        prompt = editor.begin(session, "fix it")
        editor.until(lambda: editor.permissions)
        assert (editor.cancel(session, prompt), BUG in (cart / "cart.py").read_text()) == ("cancelled", True)
        editor.decide = lambda request: "yes"
        assert (editor.say(session, "/apply"), BUG in (cart / "cart.py").read_text()) == ("end_turn", False)
        assert all(map(is_alive, holder))


def test_sessions_work_side_by_side(cart):
    with editing([stalled(), "Hello from the second.", "Hello from the first."]) as editor:
        first, second = editor.open(cart), editor.open(cart)
        prompt = editor.begin(first, "think")
        editor.until(lambda: editor.text)
        assert editor.say(second, "hello") == "end_turn"
        assert {each["sessionId"] for each in editor.of("agent_message_chunk")} == {second}
        editor.write({"method": "$/cancel_request", "params": {"requestId": prompt}})
        with pytest.raises(RefusedError, match="cancelled"):
            editor.result(prompt)
        assert (editor.say(first, "hello"), "from the first" in editor.text) == ("end_turn", True)


def test_a_session_outlives_its_process(cart):
    with editing([FIX, stalled(), "Done."], "--no-check") as editor:
        session = editor.open(cart)
        (holder,) = descendants(editor.process.pid)
        prompt = editor.begin(session, "fix it")
        editor.until(lambda: editor.text)
        os.kill(holder, signal.SIGKILL)
        with pytest.raises(RefusedError, match="ended unexpectedly"):
            editor.result(prompt)
        editor.decide = lambda request: "yes"
        editor.say(session, "/resume")
    assert BUG not in (cart / "cart.py").read_text()


def test_a_turn_that_has_to_be_killed_ends_as_cancelled(cart):
    impatient = (
        "import runpy, smolforge.editor.acp.remote as remote; remote.GRACE_SECONDS = 0.2; "
        "runpy.run_module('smolforge', run_name='__main__')"
    )
    with editing([stalled(), "Hello again."], program=("-c", impatient)) as editor:
        session = editor.open(cart)
        (holder,) = descendants(editor.process.pid)
        prompt = editor.begin(session, "think")
        editor.until(lambda: editor.text)
        os.kill(holder, signal.SIGSTOP)
        assert (editor.cancel(session, prompt), is_alive(holder)) == ("cancelled", False)
        assert "unexpectedly" not in editor.text
        assert (editor.say(session, "hello"), "Hello again." in editor.text) == ("end_turn", True)


@pytest.mark.parametrize(("number", "status"), [(None, 0), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_no_process_outlives_the_agent(cart, number, status):
    with editing([SLEEP]) as editor:
        editor.begin(editor.open(cart), "sleep")
        eventually(lambda: sleeper(editor))
        started = descendants(editor.process.pid)
        if number:
            editor.process.send_signal(number)
            editor.process.wait(60)
        assert editor.quit() == status
        eventually(lambda: not any(map(is_alive, started)))
    (summary,) = runs.summaries(cart, 9)
    assert (summary.state, summary.verdict) == ("interrupted", "unverified")


def test_without_an_editor_it_says_what_it_is_for():
    arguments = [sys.executable, "-m", "smolforge", "acp"]
    done = subprocess.run(arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, "Have the editor start it" in done.stderr) == (2, "", True)
