"""A stand-in for E2B on loopback, for its real SDK: the control API and the Connect protocol of a sandbox's daemon."""

import base64
import json
import os
import re
import select
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "e2b_0123456789abcdef"
_TOKEN = "daemon-token"


class E2BService(ThreadingHTTPServer):
    def __init__(self, fleet):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.fleet = fleet
        self.sandboxes = {}
        self.created = []  # each request's body
        self.templates = {}  # by name: what was asked for, and "ready" once it is built
        self.inputs = {}
        self.skipped_wait = 0  # seconds that pass at once for a sandbox whose client has gone

    def install(self, monkeypatch):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        for name in [name for name in os.environ if name.startswith("E2B_") or name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name in ("E2B_API_URL", "E2B_SANDBOX_URL"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{self.server_port}")
        monkeypatch.setenv("E2B_API_KEY", KEY)
        monkeypatch.setenv("E2B_DOMAIN", "e2b.invalid")

    def handle_error(self, request, client_address):
        with suppress(ConnectionError):
            raise


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body, path = self._body(), self.path.partition("?")[0]
        if "E2b-Sandbox-Id" in self.headers:
            return self._daemon(path, body)
        if self.headers["X-API-KEY"] != KEY:
            return self._refuse(401, "Invalid API key")
        return self._control(f"{self.command} {path}", json.loads(body or "{}"))

    do_POST = do_DELETE = do_GET

    def _control(self, route, body):
        templates = self.server.templates
        if route == "POST /v2/sandboxes":
            return self._create(body)
        if route == "POST /v3/templates":
            templates[name := body["name"]] = body
            names = {"names": [name], "aliases": [name], "tags": []}
            return self._reply(202, {"templateID": name, "buildID": "build", "public": False, **names})
        if found := re.fullmatch(r"POST /v2/templates/(.+)/builds/build", route):
            templates[found[1]] |= body | {"ready": "no-such" not in body["fromImage"]}
            return self._reply(202)
        if found := re.fullmatch(r"GET /templates/(.+)/builds/build/status", route):
            status = {"status": "ready"}
            if not templates[found[1]]["ready"]:
                status = {"status": "error", "reason": {"message": "image not found"}}
            return self._reply(
                200, {"templateID": found[1], "buildID": "build", "logs": [], "logEntries": [], **status}
            )
        verb, name, action = re.fullmatch(r"(\w+) /sandboxes/(\w+)/?(\w*)", route).groups()
        machine = self.server.sandboxes.get(name)
        if not (machine and machine.is_running):
            return self._refuse(404, "The sandbox was not found")
        if (verb, action) == ("POST", "snapshots"):
            self.server.fleet.save(machine, snapshot := f"{body['name']}:default")
            return self._reply(201, {"snapshotID": snapshot, "names": [snapshot]})
        if (verb, action) == ("POST", "timeout"):
            machine.deadline = time.monotonic() + body["timeout"]
        else:
            assert (verb, action) == ("DELETE", "")
            machine.kill()
        return self._reply(204)

    def _create(self, body):
        template, network = body["templateID"], body.get("network", {})
        if template not in self.server.fleet.saved and not self.server.templates.get(template, {}).get("ready"):
            return self._refuse(404, f"template '{template}' not found")
        is_closed = "0.0.0.0/0" in network.get("denyOut", ()) or body.get("allow_internet_access") is False
        machine = self.server.fleet.start(template, network.get("allowOut", []) if is_closed else None)
        machine.deadline = time.monotonic() + body.get("timeout", 300)
        self.server.sandboxes[name := f"i{os.urandom(8).hex()}"] = machine
        self.server.created.append(body)
        tokens = {"envdAccessToken": _TOKEN, "trafficAccessToken": f"traffic-{name}"}
        about = {"templateID": template, "sandboxID": name, "clientID": "c", "envdVersion": "0.12.0"}
        return self._reply(201, about | tokens)

    def _daemon(self, path, body):
        machine = self.server.sandboxes[self.headers["E2b-Sandbox-Id"]]
        if not machine.is_running:
            return self._refuse(502, "The sandbox was not found")
        if path == "/health":
            return self._reply(204)
        if self.headers["X-Access-Token"] != _TOKEN:
            return self._refuse(401, "Invalid access token")
        if path == "/process.Process/Start":
            return self._start(machine, json.loads(body[5:]))
        assert path == "/process.Process/SendInput"
        request = json.loads(body)
        try:
            machine.feed(self.server.inputs[request["process"]["pid"]], base64.b64decode(request["input"]["stdin"]))
        except (OSError, ValueError):
            return self._reply(404, {"code": "not_found", "message": "no such process"})
        return self._reply(200, {})

    def _start(self, machine, request):
        assert self.headers["Authorization"] == f"Basic {base64.b64encode(b'root:').decode()}"
        assert request["stdin"] and "Connect-Timeout-Ms" not in self.headers
        # Not as a login shell: that would read the profile of an image that has none.
        stdin, stdout = machine.spawn([request["process"]["cmd"], "-c", request["process"]["args"][-1]])
        self.server.inputs[pid := int.from_bytes(os.urandom(3)) + 1] = stdin
        self.close_connection = True
        self.send_response(200)
        self.send_header("Content-Type", "application/connect+json")
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        self._frame({"event": {"start": {"pid": pid}}})
        with stdout:
            while stdout in select.select([stdout, self.connection], [], [])[0]:
                if not (data := stdout.read(1 << 15)):
                    break
                self._frame({"event": {"data": {"stdout": base64.b64encode(data).decode()}}})
            else:  # a process outlives its client
                machine.deadline -= self.server.skipped_wait
                return
        with suppress(OSError):
            stdin.close()
        with suppress(OSError):  # a sandbox that has ended just drops the stream
            machine.socket().close()
            self._frame({"event": {"end": {"exited": True}}})
            self._frame({}, flags=2)
            self.wfile.write(b"0\r\n\r\n")

    def _frame(self, message, flags=0):
        data = json.dumps(message).encode()
        self.wfile.write(b"%x\r\n%c%b%b\r\n" % (len(data) + 5, flags, len(data).to_bytes(4), data))

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while (chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]) != b"":
            body += chunk
        return body

    def _refuse(self, status, message):
        self._reply(status, {"code": status, "message": message})

    def _reply(self, status, body=None):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format, *args):
        pass
