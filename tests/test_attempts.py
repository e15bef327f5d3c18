"""Several attempts by the free strategy, against a scripted model that answers many at once."""

import json
import signal
import subprocess
import sys
import threading
import time
from itertools import repeat

import pytest
from model_server import HttpError, ModelServer, call
from projects import BUG, FIX, said, write

import smolforge
from smolforge.cli.markdown import markdown
from smolforge.events import AttemptEnded, Chosen, Notice, StageStarted, TextStreamed, ToolFinished, every
from smolforge.models.codec import Codec
from smolforge.store import Store

WRONG = call("edit", path="cart.py", old=BUG, new="total += price + quantity\n")
GIVE_UP = call("give_up", reason="Too hard.")
DOWN = HttpError(401, "bad key")
PATIENCE = 120  # seconds, so that a fault ends in a failure and not in a hang


class Scripts:
    """Gives each new conversation the next script, and knows it again by the id of its first call."""

    def __init__(self, *scripts, shared=()):
        self.waiting, self.shared, self.running = list(map(list, scripts)), list(shared), {}
        self.server = ModelServer(repeat(self.answer))
        self.lock = threading.Lock()

    def answer(self, body):
        with self.lock:
            first = next((m["tool_calls"][0]["id"] for m in body["messages"] if m.get("tool_calls")), None)
            if self.shared:
                return self.shared.pop(0)
            if first is None:
                turn = next(n for n, request in enumerate(self.server.requests, 1) if request is body)
                first = f"call_{turn}_0"
                self.running[first] = self.waiting.pop(0)
            return self.running[first].pop(0)

    def run(self, root, request="fix the failing test", **options):
        options = {"attempts": len(self.waiting), "max_mutants": 1} | options
        return smolforge.run(request, dir=root, model="chat:m", base_url=self.server.url, **options)

    def __enter__(self):
        self.server.__enter__()
        return self

    def __exit__(self, *_):
        self.server.__exit__()


def together(*steps):
    """Steps that are answered only once all of them have been asked for."""
    barrier = threading.Barrier(len(steps), timeout=PATIENCE)
    return [lambda body, step=step: (barrier.wait(), step)[1] for step in steps]


def leftovers(home):
    threads = [thread for thread in threading.enumerate() if thread.name == "smolforge-attempt"]
    return [*threads, *home.glob("runs/*/forks"), *home.glob("runs/*/copy"), *home.glob("runs/*/checkouts")]


def test_attempts_run_at_once_and_the_best_becomes_the_run(cart, home):
    wrong, fix, idle = together([WRONG, call("write", path="loser.txt", content="x")], FIX, GIVE_UP)
    note = call("write", path="NOTES.md", content="Quantities count.\n")
    seen, callers = [], set()

    def watch(event):
        seen.append(event)
        callers.add(threading.current_thread())

    winner = [fix, "Counted them.\nAssumption: whole cents.", note, "Noted."]
    with Scripts([wrong, GIVE_UP], winner, [idle]) as model:
        result = model.run(cart, on_event=watch)
        assert (result.verdict, result.stopped, [file.path for file in result.files]) == ("passed", "done", ["cart.py"])
        assert (result.summary, result.assumptions) == ("Counted them.", ("whole cents.",))
        assert (result.attempts.tried, result.attempts.green) == (3, 1)
        assert (result.usage.requests, result.usage.input_tokens, result.usage.output_tokens) == (5, 500, 50)
        assert "**3 attempts tried, 1 passed the checks**" in markdown(result)
        assert smolforge.load() == result
        assert result.resume().usage.requests == 5
        revised = result.revise("add a note")

    assert callers == {threading.current_thread()}
    assert not every(seen, TextStreamed)
    assert sorted(e.judgement.verdict for e in every(seen, AttemptEnded)) == ["failed", "failed", "passed"]
    assert "Attempt 2: Working" in [event.stage.title for event in every(seen, StageStarted)]
    asked = model.server.requests[5]
    assert (said(asked), "Counted them." in str(asked), "loser.txt" in str(asked)) == ("add a note", True, False)
    assert (revised.verdict, revised.usage.requests, revised.attempts.tried) == ("passed", 7, 1)
    assert revised.apply() == ("NOTES.md", "cart.py")
    assert [run.run for run in smolforge.list_runs()] == [result.run]
    store = Store(home)
    assert sum(len(store.read(f"{result.run}/{number}", ToolFinished)) for number in (1, 2, 3)) == 5
    store.close()
    assert not leftovers(home)


def test_of_those_that_pass_the_one_that_most_agree_with_is_kept(cart):
    odd = call("edit", path="cart.py", old=BUG, new="total += price * min(quantity, 3)\n")
    swapped = call("edit", path="cart.py", old=BUG, new="total += quantity * price\n")
    with Scripts(*([edit, "Done.", "Done."] for edit in (odd, FIX, swapped))) as model:
        result = model.run(cart)
    assert (result.verdict, "min(" in result.diff) == ("passed", False)
    assert (result.attempts.tried, result.attempts.green, result.attempts.agreeing) == (3, 3, 2)
    assert result.attempts.disagreements[0].call.startswith("subtotal(")


@pytest.mark.parametrize(
    ("limit", "requests", "calls"),
    [({"max_turns": 4}, [4], [4]), ({"max_tool_calls": 2}, range(3, 6), [2]), ({"max_tokens": 500}, range(5, 8), None)],
    ids=str,
)
def test_all_attempts_share_one_allowance(cart, limit, requests, calls):
    scripts = [[first, *(call("sh", command=f"echo {n}") for n in "abcdefgh")] for first in together(*[WRONG] * 3)]
    seen = []
    with Scripts(*scripts) as model:
        result = model.run(cart, no_check=True, on_event=seen.append, **limit)
    assert (result.stopped, next(iter(limit)).replace("_", "-") in result.stop_reason) == ("budget", True)
    assert result.usage.requests == len(model.server.requests)
    assert result.usage.requests in requests
    assert calls is None or sum(event.ok for event in every(seen, ToolFinished)) in calls
    assert [file.path for file in result.files] == ["cart.py"]


def test_a_local_model_takes_attempts_in_turn_and_resume_begins_those_that_the_budget_did_not(cart, monkeypatch):
    monkeypatch.setattr(Codec, "name", "ollama:m")
    with Scripts([WRONG, GIVE_UP], [FIX, "Fixed."]) as model:
        first = model.run(cart, max_turns=2)
        assert (first.verdict, first.stopped, first.attempts.tried) == ("failed", "budget", 1)
        assert [len(request["messages"]) for request in model.server.requests] == [2, 4]
        result = first.resume()
    assert (result.verdict, result.stopped, result.summary) == ("passed", "done", "Fixed.")
    assert (result.attempts.tried, result.usage.requests) == (2, 4)


def test_a_provider_error_in_one_attempt_loses_nothing_of_the_others(cart):
    seen = []
    with Scripts([WRONG, DOWN], [FIX, "Fixed."]) as model:
        result = model.run(cart, on_event=seen.append)
    assert (result.verdict, result.exit_code, result.usage.requests) == ("passed", 0, 3)
    assert any("1 of 2 attempts did not finish" in notice.text for notice in every(seen, Notice))


def test_after_an_outage_only_the_unfinished_go_on(cart):
    with Scripts([WRONG, GIVE_UP], [call("read", path="cart.py"), DOWN, FIX, "Fixed."]) as model:
        first = model.run(cart)
        assert (first.verdict, first.exit_code, "price + quantity" in first.diff) == ("failed", 4, True)
        result = first.resume()
    assert (result.verdict, result.summary, result.attempts.tried) == ("passed", "Fixed.", 2)
    assert (result.usage.requests, len(model.server.requests)) == (5, 6)


def test_a_provider_that_is_down_is_not_asked_for_every_attempt(cart):
    with ModelServer(repeat(DOWN)) as server:
        result = smolforge.run("fix it", dir=cart, model="chat:m", base_url=server.url, attempts=50, no_check=True)
    assert (result.stopped, len(server.requests) < 12) == ("provider", True)


def test_an_interrupt_ends_attempts_that_wait_for_a_command_or_a_reply(cart, home):
    asked = threading.Event()

    def silence(body):
        asked.set()
        model.server.closing.wait()
        return DOWN

    def once_both_wait(body):
        deadline = time.monotonic() + PATIENCE
        while not (asked.is_set() and list(home.glob("runs/*/forks/*/ran"))) and time.monotonic() < deadline:
            time.sleep(0.02)
        return GIVE_UP

    def interrupt(event):
        if isinstance(event, AttemptEnded) and event.stopped == "gave_up":
            raise KeyboardInterrupt

    sleep = call("sh", command="touch ran; sleep 600")
    with Scripts([[FIX, sleep], "Fixed."], [WRONG, silence, GIVE_UP], [once_both_wait]) as model:
        with pytest.raises(KeyboardInterrupt):
            model.run(cart, on_event=interrupt, command_timeout=1000)
        stopped = smolforge.load()
        assert (stopped.exit_code, stopped.usage.requests, leftovers(home)) == (130, 3, [])
        result = stopped.resume()
    assert (result.verdict, result.usage.requests) == ("passed", 5)
    assert [file.path for file in result.files] == ["cart.py", "ran"]


@pytest.mark.parametrize(("signum", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_command_resumes_after_a_signal(cart, home, signum, status):
    command = [sys.executable, "-m", "smolforge"]
    sleep = call("sh", command="echo once >> ran.txt; sleep 600")
    with Scripts([WRONG, GIVE_UP], [FIX, sleep, "Fixed."]) as model:
        run = [*command, "run", "fix", "--attempts=2", "--max-mutants=1", "--model=chat:m", "--base-url"]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*run, model.server.url], cwd=cart, **pipes) as process:
            assert any("Attempt" in line and "Too hard." in line for line in process.stderr)
            while process.poll() is None and not list(home.glob("runs/*/forks/*/ran.txt")):
                time.sleep(0.05)
            process.send_signal(signum)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode == status
        done = subprocess.run([*command, "resume", "last", "--json"], cwd=cart, capture_output=True, text=True)
    result = json.loads(done.stdout)
    assert (result["verdict"], result["diff"].count("+once"), result["attempts"]["tried"]) == ("passed", 1, 2)
    assert result["usage"]["requests"] == len(model.server.requests) == 5
    assert "2 attempts tried, 1 passed the checks" in done.stderr
    assert not leftovers(home)


def test_an_error_in_the_users_callback_stops_every_attempt_and_loses_nothing(cart, home):
    def fail(event):
        if isinstance(event, ToolFinished):
            raise ZeroDivisionError

    with Scripts(*([fix, "Fixed."] for fix in together(FIX, FIX))) as model:
        with pytest.raises(ZeroDivisionError):
            model.run(cart, no_check=True, on_event=fail)
        assert not list(home.glob("runs/*/forks/*"))
        seen = []
        result = smolforge.load().allow_test_changes(["none"], on_event=seen.append)
    assert ([file.path for file in result.files], len(every(seen, Chosen))) == (["cart.py"], 1)
    assert result.usage.requests > 0


TEST = "from cart import subtotal\n\n\ndef test_bulk():\n    assert subtotal([(1, 100)]) == 90\n"
BULK = call("edit", path="cart.py", old=BUG, new="total += price * (90 if quantity > 99 else quantity)\n")
DISPUTE = call("dispute", path="tests/test_bulk.py", test="test_bulk", reason="No discount.")


@pytest.mark.parametrize(("rival", "disputes"), [([BULK, "Done.", "Done."], 0), ([WRONG, GIVE_UP], 1)])
def test_tests_are_written_once_and_an_easier_verdict_never_wins_unnoticed(cart, rival, disputes):
    write(cart, {"tests/test_cart.py": "def test_nothing():\n    assert 1\n"})
    shared = [call("write", path="tests/test_bulk.py", content=TEST), "Written."]
    seen = []
    first, second = together([FIX, DISPUTE], rival[0])  # or else the fresh start could take the rival's script
    with Scripts([first], [second, *rival[1:]], shared=shared) as model:
        answer = model.answer

        def with_author(body):
            if "tools" in body:
                return answer(body)
            model.waiting.append([call("read", path="cart.py"), "Done.", "Done."])  # its work starts afresh
            return f"```python\n{TEST.replace('90', '100')}```"

        model.server._steps = repeat(with_author)
        result = model.run(cart, "give a bulk discount", tests_first=True, on_event=seen.append)
    assert [event.stage.name for event in every(seen, StageStarted)].count("tests") == 1
    assert [event.judgement.verdict for event in every(seen, AttemptEnded)].count("passed") == 2 - disputes
    assert (result.verdict, len(result.disputes), result.attempts.green) == ("passed", disputes, 1)
    assert sum("rewritten" in notice.text for notice in every(seen, Notice)) == disputes
    assert result.usage.requests == len(model.server.requests)
