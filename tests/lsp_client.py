"""An editor for the language server's tests, which shares no code with the server or with pygls."""

import io
import json
import os
import queue
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

ABLE = {
    "window": {"workDoneProgress": True},
    "workspace": {
        "applyEdit": True,
        "workspaceEdit": {"documentChanges": True, "resourceOperations": ["create", "delete"]},
    },
}
PATIENCE = 120


class Editor:
    def __init__(self, root, *arguments, encoding="utf-16", abilities=ABLE):
        self.root, self.heard, self.versions = root, [], {}
        self._unread, self._arrived, self._count = [], queue.Queue(), 0
        self.process = subprocess.Popen(
            [sys.executable, "-m", "smolforge", "lsp", "--stdio", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        threading.Thread(target=self._read, daemon=True).start()
        abilities = abilities | {"general": {"positionEncodings": [encoding]}}
        hello = {"processId": os.getpid(), "rootUri": root.as_uri(), "capabilities": abilities}
        self.capabilities = self.call("initialize", hello)["capabilities"]
        self.notify("initialized", {})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()

    def notify(self, method, params=None):
        self._send(method=method, params=params)

    def request(self, method, params=None):
        self._count += 1
        self._send(id=self._count, method=method, params=params)
        return self._count

    def response(self, number):
        return self._take(lambda message: "method" not in message and message["id"] == number)

    def call(self, method, params=None):
        return self.response(self.request(method, params))["result"]

    def expect(self, *methods):
        return self._take(lambda message: message.get("method") in methods)

    def reply(self, request, result):
        self._send(id=request["id"], result=result)

    def told(self):
        return self.expect("window/showMessage")["params"]["message"]

    def name(self, path):
        return {"uri": (self.root / path).as_uri()}

    def open(self, path, text=None):
        text = (self.root / path).read_text() if text is None else text
        self.versions[path] = 1
        self.notify(
            "textDocument/didOpen", {"textDocument": self.name(path) | {"languageId": "", "version": 1, "text": text}}
        )

    def change(self, path, text):
        self.versions[path] += 1
        name = self.name(path) | {"version": self.versions[path]}
        self.notify("textDocument/didChange", {"textDocument": name, "contentChanges": [{"text": text}]})

    @contextmanager
    def at_once(self):
        """What is sent meanwhile arrives together, however busy the machine is."""
        stream, self.process.stdin = self.process.stdin, io.BytesIO()
        yield
        stream.write(self.process.stdin.getvalue())
        stream.flush()
        self.process.stdin = stream

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def _take(self, is_wanted):
        while (found := next(filter(is_wanted, self._unread), None)) is None:
            message = self._arrived.get(timeout=PATIENCE)
            assert isinstance(message, dict), f"Not a message: {message!r}, after {self.heard[-3:]}"
            self.heard.append(message)
            self._unread.append(message)
            if message.get("method") == "window/workDoneProgress/create":
                self.reply(message, None)
        self._unread.remove(found)
        return found

    def _read(self):
        with self.process.stdout as stream:
            while length := re.fullmatch(rb"Content-Length: (\d+)\r\n", line := stream.readline()):
                while stream.readline().strip():
                    pass
                self._arrived.put(json.loads(stream.read(int(length[1]))))
        self._arrived.put(line)


def model_options(server):
    return "--model", "chat:scripted", "--base-url", server.url


def edited(text, edits):
    """The text after these edits, whose positions are in UTF-16."""
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)

    def offset(position):
        above, line = lines[: position["line"]], "".join(lines[position["line"] : position["line"] + 1])
        return len("".join(above)) + len(line.encode("utf-16-le")[: 2 * position["character"]].decode("utf-16-le"))

    spans = sorted((offset(edit["range"]["start"]), offset(edit["range"]["end"]), edit["newText"]) for edit in edits)
    for start, end, new in reversed(spans):
        text = text[:start] + new + text[end:]
    return text


def descendants(pid):
    children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in _children(task)]
    return [*children, *(each for child in children for each in descendants(child))]


def _children(task):
    return (task / "children").read_text().split()


def is_gone(pid):
    for _ in range(20 * PATIENCE):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.05)
    return False
