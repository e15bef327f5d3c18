"""Fuzz targets for a provider's stream: its framing, each adapter's assembly, and its errors."""

import json
import threading
from contextlib import closing, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

from fuzz.draws import PROSE, stored
from model_server import Answer, call, chunk
from vendor_servers import VENDORS

from smolforge.events import Retried, TextStreamed
from smolforge.models.anthropic import MessagesModel
from smolforge.models.chat import ChatModel
from smolforge.models.failures import MAX_WAIT, TransientError, classify, output_ceiling
from smolforge.models.gemini import GeminiModel
from smolforge.models.ollama import OllamaModel
from smolforge.models.responses import ResponsesModel
from smolforge.models.transport import DONE, Endpoint
from smolforge.seams import Prompt, ProviderError, ToolMessage, UserMessage

SERVERS = {vendor.kind: vendor.__new__(vendor) for vendor in VENDORS}  # to render events, they need no socket
ADAPTERS = {"chat": ChatModel, "openai": ResponsesModel, "anthropic": MessagesModel, "gemini": GeminiModel}
WORDS = [
    *("error", "message", "timings", "cache_n", "predicted_n", "refusal", "extra_content", "text", "input", "id"),
    *("length", "pause_turn", "tool_use", "CONTINUATION", "continuationToken", "response.failed", "output"),
]
ERRORS = [
    '{"error": {"code": 429, "message": "Please try again in 1m2.5s", "details": [{"retryDelay": "9s"}]}}',
    '[{"error": {"code": 400, "message": "max_tokens is too large: at most 8,192 (exclusive)"}}]',
    '{"detail": "You have reached your specified API usage limits", "quotaId": "PerMinute", "type": "a_policy"}',
]
WAITS = ["", "1", "-1", "nan", "inf", "1e999", "Wed, 21 Oct 2015 07:28:00 GMT", "1 Jan 99999 1:1 +9999"]


class Playback:
    """An endpoint that answers every request with the same events."""

    url, host, hosted = "http://localhost", "localhost", False

    def __init__(self, events):
        self._events, self.bodies = events, []

    def events(self, path, body, deadline, *, over, **_):
        self.bodies.append(body)
        for data in self._events:
            yield data
            if data == DONE or over():
                return

    def error(self, status, headers, body):
        return classify(status, headers, body, host=self.host, key_variable="KEY")

    def redact(self, text):
        return text


def ask(kind, events, messages=()):
    """The reply, or None if it was refused; the text that was shown; and the request."""
    endpoint, shown = Playback(events), []
    if kind == "ollama":
        model = OllamaModel("m", endpoint, 10**6, has_tools=True)
    else:
        model = ADAPTERS[kind]("chat", kind, endpoint, None)  # as a kind that has no prices to load

    def emit(event):
        assert stored(event) == event
        if isinstance(event, Retried):
            raise ProviderError(event.text)
        shown.append(event.text if isinstance(event, TextStreamed) else "")

    try:
        reply = model.complete(Prompt("", (UserMessage("go"), *messages)), emit)
    except ProviderError as error:
        assert str(error).encode()
        reply = None
    return reply, "".join(shown), endpoint.bodies[0]


def rendered(kind, answer):
    return [json.dumps(event) for event in SERVERS[kind].render(answer, 1)]


def sent_again(kind, reply):
    """The next request, read as strictly as a server reads it."""
    results = [ToolMessage(each.id, "ok") for each in reply.calls]
    request = _strict(ask(kind, [], [stored(reply), *results])[2])
    for item in request.get("input", ()) if kind == "openai" else ():
        assert item.get("type") != "function_call" or isinstance(_strict(item["arguments"]), dict)
    for each in request["messages"][1].get("tool_calls", ()) if kind == "chat" else ():
        assert isinstance(_strict(each["function"]["arguments"]), dict)
    return request


def _strict(text):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    value = json.loads(text, parse_constant=refuse)
    assert json.dumps(value, ensure_ascii=False).encode()
    return value


def _answer(draw):
    calls = draw.some(lambda: call("sh", command=draw.text(PROSE)), 2)
    finish = "length" if draw.one_in(5) else None
    return Answer("a" + draw.text(PROSE), calls, finish, thinking=draw.text(PROSE, 2), cached=draw.below(50))


def _said(reply):
    return reply.text, [(each.name, json.loads(each.arguments)) for each in reply.calls], reply.cut


def cut_short(draw):
    """A whole stream gives the reply that was sent. One that stops anywhere gives that too, or none."""
    kind, answer = draw.pick(list(SERVERS)), _answer(draw)
    events = rendered(kind, answer)
    reply, shown, _ = ask(kind, events)
    assert (reply.text, shown, reply.cut) == (answer.text, answer.text, bool(answer.finish))
    assert reply.cut or _said(reply)[1] == [("sh", json.loads(each.arguments)) for each in answer.calls]
    if kind in ("chat", "gemini"):  # as when a gateway adds an ending of its own
        assert _said(ask(kind, events + rendered(kind, Answer()))[0]) == _said(reply)
    *before, last = events[: 1 + draw.below(len(events))]
    partial = ask(kind, [*before, last[: 1 + draw.below(len(last))]] if draw.one_in(2) else before)[0]
    assert partial is None or _said(partial) == _said(reply)


def any_events(draw):
    """Odd events give a ProviderError, or a reply that can be stored, and sent again to any provider."""
    kind = draw.pick(list(SERVERS))
    events = rendered(kind, _answer(draw))
    for _ in range(1 + draw.below(3)):
        at = draw.below(len(events))
        other = draw.pick([draw.odd_json(), draw.pick(events), draw.mangled(events[at])])
        events[at] = other if draw.one_in(4) else draw.altered(events[at], WORDS)
    if reply := ask(kind, events)[0]:
        assert stored(reply) == reply and all(ids := [each.id for each in reply.calls]) and len(set(ids)) == len(ids)
        assert 0 <= reply.usage.cached_tokens <= reply.usage.input_tokens < 2**63 > reply.usage.output_tokens >= 0
        sent_again(kind, reply)
        sent_again(draw.pick(list(SERVERS)), reply)


def _units(text):
    """As JavaScript holds it, so that a split may fall within a character."""
    data = text.encode("utf-16-be")
    return "".join(chr(int.from_bytes(data[at : at + 2])) for at in range(0, len(data), 2))


def pieces(draw):
    """Where a server splits text and arguments makes no difference to what is shown, run or sent again."""
    text = "a" + draw.text(PROSE)
    arguments = json.dumps({"command": draw.text(PROSE)}, ensure_ascii=False) + draw.pick(["", "\n"])
    name = draw.pick([None, "sh"])  # some servers repeat it
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "a", "name": "sh"}}

    def outcomes(texts, parts):
        chat = [chunk(content=piece) for piece in texts] + [chunk(tool_calls=[{"id": "a", "function": {"name": "sh"}}])]
        chat += [chunk(tool_calls=[{"function": {"name": name, "arguments": part}}]) for part in parts]
        deltas = [{"type": "content_block_delta", "index": 0, "delta": {"partial_json": part}} for part in parts]
        streams = {"chat": [*chat, chunk("stop")], "anthropic": [start, *deltas, {"type": "message_stop"}]}
        for kind, events in streams.items():
            reply, shown, _ = ask(kind, list(map(json.dumps, events)))
            yield shown, _said(reply), sent_again(kind, reply)

    assert list(outcomes(draw.split(_units(text)), draw.split(_units(arguments)))) == list(
        outcomes([text], [arguments])
    )


class _Verbatim(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        with suppress(OSError):
            self.wfile.write(self.server.answer)


@cache
def _loopback():
    server = HTTPServer(("127.0.0.1", 0), _Verbatim)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server, Endpoint(f"http://127.0.0.1:{server.server_port}", "", "KEY")


def _response(label, parts):
    head = f"HTTP/1.1 200 OK\r\nContent-Type: {label}\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
    return head.encode() + b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in [*parts, b""])


def _events(response, *, ndjson=False):
    server, endpoint = _loopback()
    server.answer = response
    try:
        with closing(endpoint.events("/", b"{}", None, ndjson=ndjson)) as events:
            return [data.strip() for data in events]
    except ProviderError:
        return None


def received(label, parts):
    """The events that are read from these HTTP chunks, or None if they are refused."""
    return _events(_response(label, parts), ndjson="ndjson" in label)


def any_http(draw):
    """A response that is cut gives no part of an event, and one that is mangled raises only ProviderError."""
    events = ['{"a": 1}', '{"b": 2}']
    label = draw.pick(["text/event-stream", "text/plain"])
    response = _response(label, draw.split("".join(f"data: {event}\n\n" for event in events).encode(), 3))
    assert _events(response[: draw.below(len(response))]) in (None, [], events[:1], events)
    headers = [b"Content-Length: -1", b"Content-Length: " + b"9" * 30, b"Content-Encoding: gzip", b"Retry-After: \xff"]
    response = response.replace(b"Transfer-Encoding: chunked", draw.pick([b"Transfer-Encoding: chunked"] * 4 + headers))
    response = response.replace(b"200", draw.pick([b"200", b"200", b"100", b"204", b"429", b"999"]))
    pieces = [b"\r\n", b"\n", b"-", b"0", b"f" * 20, b";", b":", b" ", b"\xff", b"\0"]
    assert stored(read := tuple(_events(draw.mangled(response, pieces)) or ())) == read


def framing(draw):
    """Events come out as they went in, however they are framed. No bytes read differently for being split."""
    events = draw.some(lambda: json.dumps({"text": draw.text(PROSE)}, ensure_ascii=False), 4, 1)
    sse = "text/event-stream"
    label = draw.pick([sse, f"{sse}; charset=ISO-8859-1", "text/plain", "application/x-ndjson"])
    forms = ["data: {}\n\n", "data:{}\n\n", "event: a\nid: 1\ndata: {}\n\n", ": ping\n\ndata: {}\n\n"]
    text = "".join(draw.pick(["{}\n", "{}\n\n"] if "ndjson" in label else forms).format(event) for event in events)
    text = draw.pick(["", "\ufeff"]) + text.replace("\n", draw.pick(["\n", "\r\n"] + ["\r"] * (sse in label)))
    assert received(label, draw.split(text.encode())) == events
    data = draw.text([b"\xff", b"\xc3", b"\r", b"data:", b"event: error\n"], 3).join(draw.split(text.encode(), 3))
    assert received(label, draw.split(data)) == received(label, [data])


def errors(draw):
    """Any failed response makes a short, printable error, and a wait that can be kept."""
    body = draw.mangled(draw.altered(draw.pick(ERRORS), WORDS))
    headers = {name: draw.mangled(draw.pick(WAITS)) for name in ("retry-after", "retry-after-ms")}
    error = classify(draw.pick([200, 400, 429, 500]), headers, body, host="h", key_variable="KEY")
    assert str(error).isprintable() and len(str(error)) < 1000
    assert not isinstance(error, TransientError) or 0 <= (error.wait or 0) <= MAX_WAIT
    assert 0 < (output_ceiling(body, 50_000) or 1) < 50_000
