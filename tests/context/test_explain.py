"""Questions: by the command, by the API, and in a chat with a small model."""

import json
import subprocess
import sys
from contextlib import closing

import pytest
from model_server import Answer, HttpError, ModelServer, call
from projects import contents, said, write

import smolforge
from smolforge.conversation import Conversation
from smolforge.events import (
    BaselineChecked,
    Continued,
    PlanAsked,
    PlanClosed,
    PlanStep,
    RunStarted,
    Settings,
    StepStarted,
    TextStreamed,
    Verified,
)
from smolforge.strategies import View, is_question
from smolforge.text import tokens

QUESTION = "where is the subtotal computed?"


def explain(root, steps, question=QUESTION, **options):
    with ModelServer(steps) as server:
        result = smolforge.explain(question, dir=root, model="chat:scripted", base_url=server.url, **options)
    return result, server.requests


def cli(root, steps, *arguments):
    with ModelServer(steps) as server:
        model = ["--model", "chat:scripted", "--base-url", server.url]
        command = [sys.executable, "-m", "smolforge", "explain", "-C", root, *model, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout, done.stderr


def test_an_answer_is_read_checked_and_stored_and_changes_nothing(cart):
    before, events = contents(cart), []
    calls = [
        call("write", path="x.py", content="x"),
        call("sh", command="touch y"),
        call("read", path="cart.py", start=4),
    ]
    result, requests = explain(cart, [calls, "In cart.py:4-5."], on_event=events.append)
    assert [tool["function"]["name"] for tool in requests[0]["tools"]] == ["read", "search", "outline"]
    assert "\n5:         total += price\n" in said(requests[1])
    assert result.citations == (smolforge.Citation("cart.py", 4, 5, True, "for price, quantity in items:"),)
    assert (result.answer, result.sources, result.exit_code, result.usage.requests) == ("In cart.py:4-5.", (), 0, 2)
    assert not any(isinstance(event, BaselineChecked | Verified) for event in events)
    stored = smolforge.load(result.run)
    assert (stored.summary, stored.files, contents(cart)) == (result.answer, (), before)

    with ModelServer(["At cart.py:3."]) as server:
        assert stored.revise("and where does it start?", base_url=server.url).summary == "At cart.py:3."
    assert "You replied: In cart.py:4-5." in said(server.requests[0])


@pytest.mark.parametrize(
    ("replies", "told", "real", "status"),
    [
        (["In cart.py:90.", "In cart.py:5."], "cart.py:90: the file has 6 lines", [True], 0),
        (["In the cart.", "In cart.py:5 and sum.py:1."], "cited no place", [True, False], 0),
        (["In sum.py:1.", "In sum.py:1."], "sum.py:1: there is no such file", [False], 3),
    ],
)
def test_citations_get_one_round_of_mending(cart, replies, told, real, status):
    result, requests = explain(cart, replies)
    assert len(requests) == 2 and told in said(requests[1]) and requests[1]["messages"][:2] == requests[0]["messages"]
    assert (result.answer, [cited.real for cited in result.citations], result.exit_code) == (replies[1], real, status)


def test_a_spent_budget_leaves_no_answer(cart):
    result, _ = explain(cart, [Answer("Looking at cart.py:1.", [call("read", path="cart.py")])], max_turns=1)
    assert (result.answer, result.stopped, result.exit_code) == ("", "budget", 3)


def test_an_interrupt_is_passed_on_and_leaves_a_cancelled_run(cart):
    def interrupt(event):
        if isinstance(event, TextStreamed):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        explain(cart, ["In cart.py:5."], on_event=interrupt)
    assert smolforge.load(dir=cart).stopped == "cancelled"


def test_a_small_model_gets_one_short_prompt_whose_passages_are_the_sources(cart):
    body = "".join(f"    subtotal_{n} = subtotal(items) + {n}\n" for n in range(200))
    write(cart, {"big.py": f"def subtotals(items):\n{body}", "AGENTS.md": "Always be brief. " + "Words here. " * 300})
    question = f"{QUESTION} See @cart.py. " + "I have long wondered. " * 200
    result, (request,) = explain(cart, [Answer("It sums the prices", finish="length")], question, strategy="guided")
    assert "tools" not in request and sum(tokens(message["content"]) for message in request["messages"]) <= 700
    assert "1 def subtotal(items):" in said(request) and "Always be brief." in request["messages"][0]["content"]
    assert (result.answer, result.citations, result.exit_code) == ("It sums the prices […]", (), 0)
    assert result.sources[0].path == "cart.py"
    assert all(source.real and f"{source.path}:{source.line}-" in said(request) for source in result.sources)


def test_a_small_model_with_nothing_to_go_by_has_no_source(cart):
    result, _ = explain(cart, ["Paris."], "capital France?", strategy="guided")
    assert (result.answer, result.sources, result.exit_code) == ("Paris.", (), 3)


def test_the_command_flags_what_is_invented(cart):
    answer = "See \x1b[2Jit at cart.py:5 and gone.py:2."
    status, out, err = cli(cart, [answer], "--strategy", "guided", QUESTION)
    assert status == 0 and "\x1b" not in out and "gone.py" not in err
    assert "✓ cart.py:5  total += price" in out and "✗ gone.py:2  not real: there is no such file" in out
    assert "Shown to the model" in out


def test_the_command_gives_json_and_keeps_to_read(cart):
    steps = [call("read", path="tests/test_cart.py"), *["In tests/test_cart.py:1."] * 2]
    status, out, _ = cli(cart, steps, "--json", "--read", "/cart.py", QUESTION)
    result = json.loads(out)
    assert list(result) == "run question answer citations sources stopped stop_reason dir model usage".split()  # noqa: SIM905
    hidden = {"path": "tests/test_cart.py", "line": 1, "last_line": 1, "real": False, "text": ""}
    assert (status, result["citations"]) == (3, [{**hidden, "problem": "there is no such file"}])


def test_bad_usage_and_a_refusing_provider(cart):
    assert cli(cart, [HttpError(401)], QUESTION)[0] == 4
    with pytest.raises(smolforge.UsageError, match="question is empty"):
        explain(cart, [], " ")
    with pytest.raises(smolforge.UsageError, match="no folder"):
        explain(cart / "missing", [])


@pytest.mark.parametrize(
    ("mode", "strategy", "later", "expected"),
    [
        ("question", "free", [], True),
        ("task", "guided", [], False),
        ("chat", "free", [], False),
        ("chat", "guided", [], True),
        ("chat", "guided", ["fix it"], False),
        ("chat", "guided", ["fix it", "thanks", ""], True),
        ("chat", "guided", [PlanAsked()], False),
        ("chat", "guided", [PlanAsked(), "why?", PlanClosed()], True),
        ("chat", "guided", [StepStarted(PlanStep("1", "why?"), "why?"), PlanClosed()], False),
    ],
)
def test_when_a_round_is_a_question(mode, strategy, later, expected):
    settings = Settings(strategy=strategy)
    events = [Continued(settings, each) if isinstance(each, str) else each for each in later]
    assert is_question(View([RunStarted("r", "why?", "/p", settings, "", mode=mode), *events], None)) == expected


def test_a_small_model_chats_answers_follow_ups_and_changes_code(cart):
    fix = "```python\ndef subtotal(items):\n    return sum(p * q for p, q in items)\n```"
    with ModelServer(["Hello.", "It adds prices.", "No.", fix, "I multiplied."]) as server:
        options = {"model": "chat:scripted", "base_url": server.url, "strategy": "guided", "max_mutants": 1}
        with closing(Conversation(cart, options, lambda event: None, None)) as talk:
            answers = [talk.say(text) for text in ("hi", "what does subtotal do?", "is that right?")]
            changed, asked = talk.say("can you fix the failing test?"), talk.say("what did you change?")
    assert [(each.summary, each.files) for each in answers] == [("Hello.", ()), ("It adds prices.", ()), ("No.", ())]
    greeting, _, follow_up, _, last = map(said, server.requests)
    assert "```" not in greeting
    assert "You replied: It adds prices." in follow_up and "def subtotal" in follow_up
    assert (changed.verdict, asked.verdict, asked.diff) == ("passed", "passed", changed.diff)
    assert "I changed cart.py. The verdict is passed." in last
