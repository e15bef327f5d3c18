"""The Chat Completions adapter against a scripted server."""

import itertools
import json
import socket
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import pytest
from model_server import Answer, CutStream, HttpError, ModelServer, Step, Stream, ToolCall, call, chunk, chunks
from vendor_servers import PROMPT, Exchange, exchange_with

from smolforge.events import Call, Reply, TextStreamed, Usage
from smolforge.models import open_model, transport
from smolforge.models.draft import MAX_REPLY_CHARACTERS
from smolforge.models.prices import look_up
from smolforge.seams import ContextOverflowError, ProviderError, ToolMessage, UserMessage

KEY = "sk-test-0123456789"


def ask(*steps: Step, name: str = "chat:m", **changes: Any) -> Exchange:
    return exchange_with(ModelServer(steps), name, **changes)


def test_text_is_streamed_and_counted() -> None:
    text = "A line separator \u2028 does not end an event."
    exchange = ask(Stream([json.dumps(event, ensure_ascii=False) for event in chunks(Answer(text), 1)]))
    assert "".join(event.text for event in exchange.events if isinstance(event, TextStreamed)) == text
    assert exchange.reply.text == text
    assert msgspec.structs.replace(exchange.reply.usage, seconds=0) == Usage(1, 100, 0, 10)


def test_reasoning_and_signatures_are_replayed() -> None:
    signature = {"google": {"thought_signature": "abc"}}
    started = {"id": "a", "function": {"name": "sh", "arguments": "{}"}}
    events = [chunk(reasoning_content="Hm"), chunk(reasoning_content="m."), chunk(tool_calls=[started])]
    first = ask(Stream([*events, chunk("stop", tool_calls=[{"extra_content": signature}])])).reply
    sent = ask("ok", messages=(first, ToolMessage("a", "ok"))).server.requests[0]["messages"][1]
    assert sent == json.loads(first.raw)
    assert (sent["reasoning_content"], sent["tool_calls"][0]["extra_content"]) == ("Hmm.", signature)


def test_cut_arguments_are_marked_and_do_not_poison_the_history() -> None:
    reply = ask(Answer(calls=[ToolCall("sh", '{"command": "l')], finish="length")).reply
    assert reply.cut
    assert reply.calls[0].arguments == '{"command": "l'
    assert json.loads(reply.raw)["tool_calls"][0]["function"]["arguments"] == "{}"


def test_a_call_id_from_an_earlier_turn_is_replaced() -> None:
    first = ask(call("sh")).reply
    second = ask(call("sh"), messages=(first, ToolMessage(first.calls[0].id, "ok"))).reply
    assert first.calls[0].id != second.calls[0].id == json.loads(second.raw)["tool_calls"][0]["id"]


def test_surrogates_survive_both_ways() -> None:
    events = [chunk(content="\ud83d"), chunk(content="\ude00 \udcff"), chunk("stop")]
    exchange = ask(Stream(events), messages=(UserMessage("caf\udce9"),))
    assert exchange.server.requests[0]["messages"][1]["content"] == "caf\ufffd"
    assert exchange.reply.text == "😀 \ufffd"
    assert msgspec.json.encode([exchange.reply, exchange.events])


def test_until_ends_the_reply_at_a_line_and_usage_is_estimated() -> None:
    reply = ask(Stream([chunk(content="a\nb\nc\n")], "silence"), until=lambda text: text.endswith("b\n")).reply
    assert (reply.text, reply.cut, json.loads(reply.raw)["content"]) == ("a\nb\n", False, "a\nb\n")
    assert reply.usage.input_tokens > 0 and reply.usage.output_tokens > 0


def test_an_endless_reply_is_cut() -> None:
    reply = ask(Stream(itertools.repeat(chunk(content="x" * 100_000)))).reply
    assert reply.cut and len(reply.text) <= MAX_REPLY_CHARACTERS + 100_000


@pytest.mark.parametrize(
    "step",
    [
        HttpError(200, body=json.dumps({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]})),
        HttpError(200, body=f"data: {json.dumps(chunk('stop', content='ok'))}\n\ndata: [DONE]\n\n"),
        Stream([chunk("stop", content="ok")], "end"),
        Stream([chunk("novel", content=[{"type": "text", "text": "ok"}], novel=1), "[DONE]"], "silence"),
    ],
)
def test_dialects_are_understood(step: Step) -> None:
    assert ask(step).reply.text == "ok"


@pytest.mark.parametrize(
    "fault",
    [
        CutStream(call("sh", command="rm -r src")),
        Stream([chunk(content="half")], "end"),
        Stream([chunk(content="half"), {"error": {"message": "overloaded"}}]),
        Stream([chunk("error", content="half")]),
        Stream(["{not json"]),
        HttpError(200, "overloaded"),
        HttpError(408),
        HttpError(502, body="<html>Bad gateway</html>"),
        HttpError(400, headers={"x-should-retry": "true"}),
        HttpError(429, "reduce the length of the messages or wait"),
        Answer(" \n"),
        Answer(finish="length"),
    ],
)
def test_passing_faults_are_retried_visibly(fault: Step) -> None:
    exchange = ask(fault, "ok")
    assert (exchange.reply.text, exchange.reply.calls, exchange.reply.usage.requests) == ("ok", (), 1)
    assert len(exchange.retries) == 1


@pytest.mark.parametrize(("fault", "tries"), [(HttpError(503), 6), (Answer(), 3), (Answer(finish="length"), 3)])
def test_retries_are_bounded(fault: Step, tries: int) -> None:
    exchange = ask(*[fault] * 10)
    assert f"Gave up after {tries} tries" in exchange.failure()
    assert len(exchange.server.requests) == tries


def test_discarded_replies_are_counted() -> None:
    assert ask(Answer(finish="length", usage=(100, 500)), "ok").reply.usage.output_tokens == 510


@pytest.mark.parametrize(
    ("fault", "wait"),
    [
        (HttpError(429, headers={"retry-after": "7"}), 7),
        (HttpError(429, headers={"retry-after": "7", "retry-after-ms": "250"}), 0.25),
        (HttpError(429, headers={"retry-after": "Thu, 01 Jan 2015 00:00:00 GMT"}), 0),
        (HttpError(429, headers={"retry-after": "nan"}), 0.5),
        (HttpError(429, body='[{"error": {"details": [{"retryDelay": "58s"}]}}]'), 58),
    ],
)
def test_the_asked_wait_is_taken(fault: Step, wait: float, waits: list[float]) -> None:
    assert ask(fault, "ok").reply.text == "ok"
    assert waits == [wait]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (HttpError(429, code="insufficient_quota"), "quota is spent"),
        (HttpError(402), "quota is spent"),
        (HttpError(429, headers={"retry-after": "259200"}), "4,320 minutes"),
        (HttpError(401), "Check SMOLFORGE_API_KEY"),
        (Stream([{"error": {"code": 401, "message": "no"}}]), "Check SMOLFORGE_API_KEY"),
        (HttpError(404, "no such model"), "no such model. Check --model"),
        (HttpError(500, headers={"x-should-retry": "false"}), "answered 500"),
        (HttpError(200, body="<html>", headers={"Content-Type": "text/html"}), "ends in /v1"),
        (Stream([chunk("stop", refusal="I will not")]), "refused: I will not"),
        (Answer(calls=[call("sh")], finish="content_filter"), "content filter"),
    ],
)
def test_final_faults_stop_at_once(fault: Step, expected: str) -> None:
    assert expected in ask(fault, "never sent").failure()


@pytest.mark.parametrize(
    "fault",
    [
        HttpError(400, code="context_length_exceeded"),
        HttpError(400, "prompt is too long: 9 > 8"),
        HttpError(400, body='{"error": "the input length exceeds the context length"}'),
        HttpError(400, body='{"error": {"type": "exceed_context_size_error"}}'),
        Stream([{"error": {"message": "This model's maximum context length is 8"}}]),
    ],
)
def test_overflow_has_its_own_error(fault: Step) -> None:
    assert "window" in ask(fault).failure(ContextOverflowError)


@pytest.mark.parametrize(
    ("complaint", "field", "value"),
    [
        ("Function tools with reasoning_effort are not supported", "reasoning_effort", "none"),
        ("Use max_completion_tokens instead", "max_completion_tokens", 9),
        ("Extra inputs are not permitted: stream_options", "stream_options", None),
    ],
)
def test_an_objection_is_met_once(complaint: str, field: str, value: object) -> None:
    exchange = ask(*[HttpError(400, complaint)] * 3, max_output=9)
    before, after = exchange.server.requests
    assert before.get(field) != after.get(field) == value
    assert complaint in exchange.failure()


@pytest.mark.parametrize(
    "step",
    [Stream([], "silence"), Stream([chunk(content="a")], "pings"), HttpError(429, headers={"retry-after": "60"})],
)
def test_the_deadline_holds(step: Step) -> None:
    assert "time" in ask(step, "too late", deadline=time.monotonic() + 0.3).failure(TimeoutError)


def test_nothing_is_sent_after_the_deadline() -> None:
    exchange = ask("too late", deadline=time.monotonic())
    assert exchange.failure(TimeoutError) and not exchange.server.requests


def test_an_echoed_key_is_hidden(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SMOLFORGE_API_KEY", KEY)
    exchange = ask(Stream([{"error": f"busy for {KEY}"}]), HttpError(401, f"bad key {KEY}"))
    assert all("[key]" in text and KEY not in text for text in (exchange.retries[0].text, exchange.failure()))


def test_loopback_bypasses_the_proxy(monkeypatch: pytest.MonkeyPatch) -> None:
    with ModelServer([]) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        assert ask("ok").reply.text == "ok"


def test_a_server_that_is_down_is_named() -> None:
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}/v1"
        with (
            closing(open_model("chat:m", base_url=url, window=None, home=Path(), emit=print)) as model,
            pytest.raises(ProviderError, match=r"Cannot reach 127\.0\.0\.1.*that the server is running"),
        ):
            model.complete(PROMPT, print)


def test_a_hosted_stream_that_lingers_after_its_end_is_left(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(transport, "is_loopback", lambda host: False)
    monkeypatch.setenv("no_proxy", "*")
    reply = ask(Stream([chunk("stop", content="ok"), "[DONE]"], "pings")).reply
    assert (reply.text, reply.usage.cost_usd) == ("ok", None)


def test_prices_follow_the_endpoint_and_the_cache() -> None:
    url = "https://api.openai.com/v1"  # only a key into the bundled table
    full, window = look_up(url, "gpt-4o", Usage(1, 1000, 0, 100))
    cached, _ = look_up(url, "gpt-4o", Usage(1, 1000, 900, 100))
    assert full and cached and cached < full
    assert window == 128_000
    assert look_up(url, "unheard-of", Usage(1, 1, 0, 1)) == (None, None)


@pytest.mark.parametrize("wanted", ["reasoning_content", "thought_signature"])
def test_another_models_calls_get_what_the_server_insists_on(wanted: str) -> None:
    history = (Reply("", (Call("a", "sh", "{}"),)), ToolMessage("a", "ok"))
    before, after = ask(HttpError(400, f"Missing {wanted}"), "ok", messages=history).server.requests
    assert wanted not in str(before) and wanted in str(after["messages"][1])
    assert "Missing" in ask(*[HttpError(400, f"Missing {wanted}")] * 2, "ok", messages=history).failure()


def test_a_wait_named_only_in_the_message_is_kept(waits: list[float]) -> None:
    ask(Stream([{"error": {"message": "Rate limit reached. Please try again in 1m2.5s."}}]), "ok")
    assert waits == [62.5]
