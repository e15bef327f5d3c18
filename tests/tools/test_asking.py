"""Questions for the user, and the tools on the shelf."""

import json
import time

from model_server import call
from projects import outputs_of, solve

from smolforge.events import ToolStarted

QUESTION = call("ask", question="Round up or down?", options=["up", "down"])


def names(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def test_an_answer_reaches_the_model_and_the_review(cart):
    result, (output,) = outputs_of(cart, QUESTION, on_question=lambda asked: f" {len(asked.options)}\n")
    assert output == "down"
    assert [(each.question, each.answer) for each in result.questions] == [("Round up or down?", "down")]


def test_unattended_the_model_chooses_and_the_review_lists_its_assumptions(cart):
    result, requests = solve(cart, [QUESTION, "Round prices\n\nAssumption: down."], no_check=True)
    assert "ask" not in names(requests[0])
    assert "Assumption:" in requests[1]["messages"][-1]["content"]
    assert (result.questions[0].answer, result.assumptions) == ("", ("down.",))


def test_the_wait_for_an_answer_is_not_charged_to_the_run(cart, monkeypatch):
    def slowly(asked):
        monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: real() + 10_000)
        return "up"

    result, requests = solve(cart, [QUESTION, "Done."], no_check=True, on_question=slowly)
    assert ("ask" in names(requests[0]), result.stopped) == (True, "done")


def test_a_model_cannot_ask_without_end(cart):
    asked = []
    _, outputs = outputs_of(
        cart, *(call("ask", question=f"{n}?") for n in range(7)), on_question=lambda q: asked.append(q) or "x"
    )
    assert (len(asked), "enough questions" in outputs[-1]) == (5, True)


def test_a_shelved_tool_is_described_and_called_without_changing_the_prompt(cart):
    events = []
    steps = [
        call("more", tool="remember"),
        call("more", tool="remember", arguments={"id": "style", "text": "Prices are cents."}),
        call("more", tool=["nonsense"]),
        "Done.",
    ]
    result, requests = solve(cart, steps, no_check=True, on_event=events.append)
    described, _, refused = (request["messages"][-1]["content"] for request in requests[1:])
    assert ('"text"' in described, "must be one of" in refused) == (True, True)
    assert [event.call.name for event in events if isinstance(event, ToolStarted)] == ["more", "remember", "more"]
    assert [entry.text for entry in result.remembered] == ["Prices are cents."]
    assert all(request["tools"] == requests[0]["tools"] for request in requests)
    assert len(json.dumps(requests[0], separators=(",", ":"))) <= 4500
