"""An editor that speaks the protocol line by line, with no SDK."""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from queue import SimpleQueue

from model_server import ModelServer

PATIENCE = 120  # seconds
PROGRAM = ("-m", "smolforge")


class RefusedError(Exception):
    pass


def command(server, *options, program=PROGRAM):
    return [sys.executable, *program, "acp", "--model", "chat:scripted", "--base-url", server.url, *options]


@contextmanager
def editing(steps, *options, program=PROGRAM):
    with ModelServer(steps) as server:
        editor = Editor(command(server, *options, program=program))
        editor.requests = server.requests
        try:
            editor.call("initialize", protocolVersion=1)
            yield editor
        finally:
            editor.quit()


class Editor:
    def __init__(self, arguments):
        self.process = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.updates, self.permissions = [], []  # since the latest request
        self.decide = lambda request: "no"  # None leaves the request open
        self._lines, self._ids, self._replies = SimpleQueue(), count(), {}
        threading.Thread(target=lambda: [*map(self._lines.put, self.process.stdout)], daemon=True).start()

    def write(self, *messages):
        self.process.stdin.write(b"".join(json.dumps({"jsonrpc": "2.0", **m}).encode() + b"\n" for m in messages))
        self.process.stdin.flush()

    def start(self, method, then=(), **params):
        self.updates, self.permissions = [], []
        self.write({"id": (id := next(self._ids)), "method": method, "params": params}, *then)
        return id

    def until(self, is_so):
        while not is_so():
            message = json.loads(self._lines.get(timeout=PATIENCE))
            if "method" not in message:
                self._replies[message["id"]] = message
            elif message["method"] == "session/update":
                self.updates.append(message["params"]["update"] | {"sessionId": message["params"]["sessionId"]})
            elif message["method"] == "session/request_permission":
                self.permissions.append(message["params"])
                if choice := self.decide(message["params"]):
                    self.write(
                        {"id": message["id"], "result": {"outcome": {"outcome": "selected", "optionId": choice}}}
                    )

    def result(self, id):
        self.until(lambda: id in self._replies)
        if error := self._replies[id].get("error"):
            raise RefusedError(error["message"])
        return self._replies[id]["result"]

    def call(self, method, **params):
        return self.result(self.start(method, **params))

    def open(self, folder, *servers):
        return self.call("session/new", cwd=str(folder), mcpServers=servers)["sessionId"]

    def load(self, folder, session):
        return self.call("session/load", cwd=str(folder), sessionId=session, mcpServers=[])

    def begin(self, session, *blocks, then=()):
        prompt = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
        return self.start("session/prompt", then, sessionId=session, prompt=prompt)

    def say(self, session, *blocks):
        return self.result(self.begin(session, *blocks))["stopReason"]

    def cancel(self, session, id):
        self.write(cancellation(session))
        return self.result(id)["stopReason"]

    def of(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    @property
    def text(self):
        return "".join(update["content"]["text"] for update in self.of("agent_message_chunk"))

    @property
    def calls(self):
        """Each tool call as the editor would show it now."""
        found = {update["toolCallId"]: dict(update) for update in self.of("tool_call")}
        for update in self.of("tool_call_update"):
            found.get(update["toolCallId"], {}).update(update)
        return list(found.values())

    def quit(self):
        self.process.stdin.close()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()


def cancellation(session):
    return {"method": "session/cancel", "params": {"sessionId": session}}


def descendants(pid):
    """The living processes below this one, with their command lines."""
    rows = subprocess.run(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], capture_output=True, text=True).stdout
    table = [row.split(None, 3) for row in rows.splitlines()]
    found, parents = {}, [str(pid)]
    for parent in parents:
        for child, _, _, arguments in (row for row in table if row[1] == parent and row[2][0] != "Z"):
            found[int(child)] = arguments
            parents.append(child)
    return found


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


def eventually(is_so):
    deadline = time.monotonic() + PATIENCE
    while not (found := is_so()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def link(path, fragment=""):
    return {"type": "resource_link", "name": Path(path).name, "uri": Path(path).as_uri() + fragment}


def embedded(path, text, fragment=""):
    return {"type": "resource", "resource": {"uri": Path(path).as_uri() + fragment, "text": text}}
