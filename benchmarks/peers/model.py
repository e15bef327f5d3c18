"""A scripted model on loopback that asks for shell commands, checks that they ran, and notes when it was called."""

import json
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]
MODEL = "scripted"


@dataclass(frozen=True)
class Shell:
    """How an agent's shell tool is called."""

    tool: str
    argument: str = "command"
    options: Json = field(default_factory=dict)
    farewell: str | None = None  # the command that ends a run, for an agent that takes no plain answer


@dataclass(frozen=True)
class Exchange:
    asked: float  # when the whole request had arrived
    answered: float  # when the reply was ready to send
    size: int


class Script:
    """One turn for each command, and then a plain answer to whatever else is asked."""

    def __init__(self, shell: Shell | None, commands: Sequence[str]) -> None:
        self.shell = shell
        self.commands = commands
        self.exchanges: list[Exchange] = []
        self.faults: list[str] = []

    def reply(self, request: Json) -> Json | None:
        """The next tool call, or None for the plain answer."""
        turn = len(self.exchanges)
        if 0 < turn <= len(self.commands):
            newest = json.dumps((request.get("messages") or request["input"])[-1])
            if f"hi {1000 + turn}" not in newest:
                self.faults.append(f"command {turn} did not run to its end: {newest[-600:]}")
        if self.shell is None:
            return None
        command = self.shell.farewell
        if turn < len(self.commands) and not self.faults:
            # The sum appears in no command, so only a shell can have put it in the next request.
            command = f"{self.commands[turn]}echo hi $((1000 + {turn + 1}))"
        if command is None:
            return None
        return {"name": self.shell.tool, "arguments": json.dumps({self.shell.argument: command} | self.shell.options)}

    def turn_seconds(self) -> float:
        """The mean time from a reply to the next request, which leaves out the server's own."""
        turns = self.exchanges[: len(self.commands) + 1]
        return sum(turns[n].asked - turns[n - 1].answered for n in range(1, len(turns))) / len(self.commands)


def chat(call: Json | None, turn: int, tokens: int, stream: bool) -> str:
    message: Json = {"role": "assistant", "content": None if call else "Done."}
    if call:
        message["tool_calls"] = [{"index": 0, "id": f"call_{turn}", "type": "function", "function": call}]
    finish = "tool_calls" if call else "stop"
    usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
    common = {"id": f"chatcmpl-{turn}", "object": "chat.completion", "created": 0, "model": MODEL}
    if not stream:
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return json.dumps(common | {"choices": [choice], "usage": usage})
    common["object"] = "chat.completion.chunk"
    chunks = [
        common | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        common | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        common | {"choices": [], "usage": usage},
    ]
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def responses(call: Json | None, turn: int, tokens: int) -> str:
    item: Json = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if call:
        item = {"type": "function_call", "call_id": f"call_{turn}", **call}
    item |= {"id": f"item_{turn}", "status": "completed"}
    usage = {"input_tokens": tokens, "output_tokens": 10, "total_tokens": tokens + 10}
    response = {"id": f"resp_{turn}", "model": MODEL}
    events: list[Json] = [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {
            "type": "response.completed",
            "response": response | {"status": "completed", "output": [item], "usage": usage},
        },
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def serve(script: Script, port: int, on_request: Callable[[], None]) -> ThreadingHTTPServer:
    """Start answering Chat Completions and Responses requests on a thread."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):  # an agent may exit without closing its connection
                super().handle()

        def do_GET(self) -> None:
            self.answer(404, "application/json", "{}")

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            asked = time.perf_counter()
            if self.path not in ("/v1/chat/completions", "/v1/responses"):
                self.do_GET()
                return
            on_request()
            request = json.loads(body)
            call, turn, stream = script.reply(request), len(script.exchanges), bool(request.get("stream"))
            tokens = len(body) // 4
            text = responses(call, turn, tokens) if "input" in request else chat(call, turn, tokens, stream)
            script.exchanges.append(Exchange(asked, time.perf_counter(), len(body)))
            self.answer(200, "text/event-stream" if stream else "application/json", text)

        def answer(self, status: int, kind: str, text: str) -> None:
            # One write, so that the agent never waits for a second packet.
            head = f"HTTP/1.1 {status} \r\nContent-Type: {kind}\r\nContent-Length: {len(text)}\r\n\r\n"
            self.wfile.write((head + text).encode("ascii"))

    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
