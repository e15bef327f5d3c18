"""What only one vendor does."""

import json
from dataclasses import replace

import pytest
from model_server import Answer, HttpError, Stream, ToolCall, call
from vendor_servers import (
    PROMPT,
    GeminiServer,
    MessagesServer,
    OllamaServer,
    ResponsesServer,
    connect,
    exchange_with,
    sealed,
)

from smolforge.events import Call, Reply, Usage
from smolforge.models import transport
from smolforge.models.failures import output_ceiling
from smolforge.models.gemini import GeminiDraft
from smolforge.models.kinds import KINDS
from smolforge.models.ollama import OllamaDraft
from smolforge.seams import ContextOverflowError, ToolMessage, UserMessage


def events_of(vendor, answer):
    with vendor([]) as server:
        return list(server.render(answer, 1))


def replayed(vendor, reply):
    messages = (UserMessage("Go"), reply, *(ToolMessage(each.id, "ok") for each in reply.calls))
    return exchange_with(vendor(["ok"]), messages=messages).server.requests[0][vendor.history][1:]


@pytest.mark.parametrize("vendor", [ResponsesServer, MessagesServer, GeminiServer])
def test_a_vendors_prices_and_window_hold_behind_a_proxy(vendor):
    steps = [Answer("ok", usage=(1000, 10)), Answer("ok", usage=(1000, 10), cached=900)]
    with vendor(steps) as server, connect(server, KINDS[vendor.kind].default) as model:
        assert model.window is None
        full, cached = (model.complete(PROMPT, print).usage.cost_usd for _ in steps)
        assert 0 < cached < full and model.window >= 200_000


def test_writing_to_the_cache_costs_more():
    def cost(vendor, model, events):
        reply = exchange_with(vendor([Stream(events)]), f"{vendor.kind}:{model}").reply
        assert (reply.usage.input_tokens, reply.usage.cached_tokens, type(reply.usage)) == (1000, 0, Usage)
        return reply.usage.cost_usd

    events = events_of(MessagesServer, Answer("ok", usage=(100, 1)))
    events[0]["message"]["usage"]["cache_creation_input_tokens"] = 900
    assert cost(MessagesServer, "claude-sonnet-4-6", events) == pytest.approx((100 * 3 + 900 * 3.75 + 15) / 1e6)
    events = events_of(ResponsesServer, Answer("ok", usage=(1000, 1)))
    plain = cost(ResponsesServer, "gpt-6.2-sol", events)
    events[-1]["response"]["usage"]["input_tokens_details"]["cache_write_tokens"] = 900
    assert cost(ResponsesServer, "gpt-6.2-sol", events) > plain


@pytest.mark.parametrize("vendor", [ResponsesServer, MessagesServer, OllamaServer])
def test_a_hosted_stream_is_left_at_its_last_event(vendor, monkeypatch):
    monkeypatch.setattr(transport, "is_loopback", lambda host: False)
    monkeypatch.setenv("no_proxy", "*")
    assert exchange_with(vendor([Stream(events_of(vendor, Answer("ok")), "silence")])).reply.text == "ok"


@pytest.mark.parametrize(
    ("complaint", "ceiling"),
    [
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 8192),
        ("`max_tokens` must be less than or equal to `16,384`", 16384),
        ("max_tokens is too large for m-20250101-4096", 25_000),
        ("Unknown field max_output_tokens", None),
        ("At most 1024 tools", None),
    ],
)
def test_a_models_own_limit_is_read_from_the_complaint(complaint, ceiling):
    assert output_ceiling(json.dumps({"error": {"code": 400, "message": complaint}}), 50_000) == ceiling


# Responses


def test_responses_items_are_replayed_as_they_were_finished():
    answer = Answer("Looking.", [call("sh")], thinking="Hm")
    done = [event["item"] for event in events_of(ResponsesServer, answer) if event["type"].endswith("item.done")]
    assert replayed(ResponsesServer, exchange_with(ResponsesServer([answer])).reply)[:-1] == done


def test_responses_conversations_have_their_own_cache_keys():
    requests = [exchange_with(ResponsesServer(["ok"]), system=system).server.requests[0] for system in "aab"]
    first, again, other = (request["prompt_cache_key"] for request in requests)
    assert first == again != other


def test_the_responses_kind_uses_the_general_key_and_drops_what_is_unknown(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "vendor")
    monkeypatch.setenv("SMOLFORGE_API_KEY", "general")
    server = exchange_with(ResponsesServer([HttpError(400, "Unknown: include"), "ok"]), "responses:m").server
    assert server.headers[0]["authorization"] == "Bearer general"
    assert ["include" in request for request in server.requests] == [True, False]


@pytest.mark.parametrize(
    ("code", "expected"),
    [("server_error", "Gave up"), ("invalid_prompt", "No"), ("context_length_exceeded", "does not fit")],
)
def test_a_failed_response_is_judged_by_its_error_alone(code, expected):
    response = {"status": "failed", "instructions": "insufficient_quota", "error": {"code": code, "message": "No"}}
    exchange = exchange_with(ResponsesServer([Stream([{"type": "response.failed", "response": response}])] * 6))
    assert expected in exchange.failure() and bool(exchange.retries) == (code == "server_error")


def test_servers_that_do_not_stream_are_understood():
    def whole(*content):
        return HttpError(200, body=json.dumps({"object": "response", "output": [{"content": content}]}))

    assert exchange_with(ResponsesServer([whole({"type": "output_text", "text": "ok"})])).streamed == ["ok"]
    assert "refused: No" in exchange_with(ResponsesServer([whole({"type": "refusal", "refusal": "No"})])).failure()
    content = [{"type": "text", "text": "ok"}, {"type": "tool_use", "id": "a", "name": "sh", "input": {"b": 1}}]
    reply = exchange_with(
        MessagesServer([HttpError(200, body=json.dumps({"type": "message", "content": content}))])
    ).reply
    assert (reply.text, reply.calls) == ("ok", (Call("a", "sh", '{"b":1}'),))


@pytest.mark.parametrize("vendor", [ResponsesServer, MessagesServer])
def test_bad_arguments_and_a_used_id_do_not_poison_the_history(vendor):
    answer = Answer(calls=[ToolCall("sh", '{"command": "l'), ToolCall("sh", "")])
    first = exchange_with(vendor([answer])).reply
    history = (UserMessage("Go"), first, *(ToolMessage(each.id, "ok") for each in first.calls))
    second = exchange_with(vendor([answer]), messages=history).reply
    assert [each.arguments for each in second.calls] == ['{"command": "l', "{}"]
    assert len({each.id for each in first.calls + second.calls}) == 4
    assert "command" not in json.dumps(replayed(vendor, second))


# Anthropic


def test_anthropic_is_asked_to_cache_and_to_think_unless_it_objects():
    from anthropic._constants import ANTHROPIC_API_VERSION

    objections = [HttpError(400, "adaptive thinking is not supported"), HttpError(400, "cache_control: not permitted")]
    server = exchange_with(MessagesServer([*objections, "ok"])).server
    first, _, last = server.requests
    assert server.headers[0]["anthropic-version"] == ANTHROPIC_API_VERSION
    assert first["cache_control"] == first["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert (first["thinking"], first["max_tokens"]) == ({"type": "adaptive"}, 32_000)
    assert "thinking" not in last and "cache_control" not in json.dumps(last)
    assert exchange_with(MessagesServer(["ok"]), window=8000).server.requests[0]["max_tokens"] == 2000


def test_anthropic_gets_its_blocks_back_in_order():
    events = events_of(MessagesServer, Answer("\n\n", [call("sh", command="ls")], thinking="Hm"))
    hidden = {"type": "redacted_thinking", "data": "abc"}
    events[1:1] = [
        {"type": "ping"},
        {"type": "novel"},
        {"type": "content_block_start", "index": 9, "content_block": hidden},
    ]
    assert replayed(MessagesServer, exchange_with(MessagesServer([Stream(events)])).reply)[0]["content"] == [
        hidden,
        {"type": "thinking", "thinking": "Hm", "signature": sealed("Hm")},
        {"type": "tool_use", "id": "toolu_1_0", "name": "sh", "input": {"command": "ls"}},
    ]


def test_a_paused_turn_goes_on_within_its_limit():
    pause = Answer("a", finish="pause_turn")
    exchange = exchange_with(MessagesServer([pause, pause, Answer("b", [call("sh")])]), max_output=100)
    reply, last = exchange.reply, exchange.server.requests[-1]
    assert (reply.text, len(reply.calls), reply.cut, reply.usage.output_tokens) == ("aab", 1, False, 30)
    assert last["messages"][1:] == [{"role": "assistant", "content": [{"type": "text", "text": "a"}] * 2}]
    assert last["max_tokens"] == 80
    for limit, requests in ((20, 2), (None, 9)):
        exchange = exchange_with(MessagesServer([pause] * 20), max_output=limit)
        assert exchange.reply.cut and len(exchange.server.requests) == requests


def test_anthropics_other_endings():
    full = Answer("a", finish="model_context_window_exceeded")
    assert "window" in exchange_with(MessagesServer([full])).failure(ContextOverflowError)
    broken = Answer(calls=[call("sh")], finish="schema_enforcement_failed")
    assert exchange_with(MessagesServer([broken, "ok"])).reply.calls == ()
    events = events_of(MessagesServer, Answer(finish="refusal"))
    events[-2]["delta"]["stop_details"] = {"type": "refusal", "explanation": "Not that"}
    assert "refused: Not that" in exchange_with(MessagesServer([Stream(events)])).failure()


# Gemini


def test_gemini_gets_signatures_on_their_own_parts_and_a_stand_in_for_foreign_calls():
    events = events_of(GeminiServer, Answer("Looking.", [call("sh"), call("sh")], thinking="Hm"))
    events[-3]["candidates"][0]["content"]["parts"][0]["functionCall"]["id"] = "given"
    reply = exchange_with(GeminiServer([Stream(events)]), "gemini:models/m").reply
    own, results = replayed(GeminiServer, reply)
    assert [part.get("thoughtSignature") for part in own["parts"]] == [None, None, sealed("Hm"), None]
    assert [part["functionResponse"].get("id") for part in results["parts"]] == [None, "given"]
    rebuilt, _ = replayed(GeminiServer, Reply("", reply.calls))
    assert [part.get("thoughtSignature") for part in rebuilt["parts"]] == ["skip_thought_signature_validator", None]


def test_geminis_other_endings():
    events = events_of(GeminiServer, Answer("a", finish="CONTINUATION"))
    events[-1]["candidates"][0]["continuationToken"] = "abcd"
    exchange = exchange_with(GeminiServer([Stream(events), "b"]))
    first, second = exchange.server.requests
    assert (exchange.reply.text, exchange.reply.cut, second) == ("ab", False, first | {"continuationToken": "abcd"})
    malformed = Answer("a", [call("sh")], finish="MALFORMED_FUNCTION_CALL")
    assert "malformed reply" in exchange_with(GeminiServer([malformed] * 3)).failure()
    blocked = Stream([{"promptFeedback": {"blockReason": "BLOCKLIST"}}])
    assert "blocked the prompt" in exchange_with(GeminiServer([blocked])).failure()


# Ollama


@pytest.mark.parametrize(
    ("asked", "trained", "window"),
    [(None, 131_072, 32_768), (None, 8192, 8192), (64_000, 131_072, 64_000), (9000, 8192, 8192)],
)
def test_ollamas_window_is_known_and_set_from_the_start(asked, trained, window):
    with OllamaServer([], trained) as server, connect(server, window=asked) as model:
        assert model.window == window
    exchange = exchange_with(OllamaServer(["ok"], trained), window=asked)
    assert (exchange.server.requests[0]["options"], exchange.reply.usage.cost_usd) == ({"num_ctx": window}, 0)
    assert bool(exchange.notices) == (asked == 9000)


def test_ollama_is_found_through_its_variable(monkeypatch):
    server = OllamaServer(["ok"])
    monkeypatch.setenv("OLLAMA_HOST", server.url.removeprefix("http://").removesuffix("/v1"))
    server.url = None
    assert exchange_with(server).reply.text == "ok"


def test_a_10k_prompt_is_never_cut_to_a_4k_window():
    messages = (UserMessage("abc " * 10_000),)
    exchange = exchange_with(OllamaServer(["cut"]), window=4096, messages=messages)
    assert "4,096-token window" in exchange.failure(ContextOverflowError) and not exchange.server.requests
    assert exchange_with(OllamaServer([Answer("ok", usage=(10_000, 1))]), messages=messages).reply.text == "ok"
    shifted = Answer("on and on", usage=(4000, 500))
    assert exchange_with(OllamaServer([shifted]), window=4096).failure(ContextOverflowError)


@pytest.mark.parametrize("bytes_per_token", [3.1, 4, 4.9])
@pytest.mark.parametrize("step", [150, 900, 5000])
def test_an_old_ollama_that_drops_messages_is_found_out(bytes_per_token, step):
    dropped = []

    def old_server(request):
        sizes = [int(len(message["content"]) / bytes_per_token) + 4 for message in request["messages"]]
        while sum(sizes) > 2048 and len(sizes) > 1:
            dropped.append(sizes.pop(0))
        return Answer("ok", usage=(sum(sizes), 0))

    prompt, used = replace(PROMPT, system="", tools=()), 0
    script = OllamaServer([old_server] * 99)
    with script as server, connect(server, window=2048) as model, pytest.raises(ContextOverflowError):
        while True:
            reply = model.complete(prompt, lambda event: None)
            assert not dropped
            used = reply.usage.input_tokens
            prompt = replace(prompt, messages=(*prompt.messages, reply, UserMessage("x" * step)))
    assert used + step / 2 > 2048  # and not much too early


def test_a_shortened_conversation_is_not_judged_by_its_old_size():
    long = replace(PROMPT, messages=(UserMessage("abc " * 1900),))
    with OllamaServer([Answer("ok", usage=(2000, 1)), "ok"]) as server, connect(server, window=2048) as model:
        messages = (UserMessage("abc"), model.complete(long, print), UserMessage("abc " * 500))
        assert model.complete(replace(PROMPT, messages=messages), print).text == "ok"


def test_ollamas_own_troubles_name_the_way_out():
    assert "--tool-calls text" in exchange_with(OllamaServer([], tools=False)).failure()
    assert exchange_with(OllamaServer(["ok"], tools=False), tools=()).reply.text == "ok"
    assert "--tool-calls text" in exchange_with(OllamaServer([HttpError(400, "m does not support tools")])).failure()
    assert "ollama pull missing" in exchange_with(OllamaServer([]), "ollama:missing").failure()
    heavy = HttpError(500, "model requires more system memory (9 GiB) than is available")
    assert "lower --context-window" in exchange_with(OllamaServer([heavy, "never sent"])).failure()


def test_gemini_stopping_for_a_limited_account_is_a_refusal():
    draft = GeminiDraft(None)
    draft.take(json.dumps({"candidates": [{"finishReason": "PUP_LIMITED_DISABLED"}]}))
    assert "PUP_LIMITED_DISABLED" in draft.refusal


def test_ollama_counts_cached_tokens_as_part_of_the_prompt():
    draft = OllamaDraft(None)
    draft.take(json.dumps({"done": True, "prompt_eval_count": 12, "prompt_eval_cached_count": 5, "eval_count": 3}))
    assert (draft.counts.input_tokens, draft.counts.cached_tokens, draft.counts.output_tokens) == (12, 5, 3)
