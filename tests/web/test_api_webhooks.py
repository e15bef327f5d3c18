"""Webhooks, received on loopback."""

import base64
import hashlib
import hmac
import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from projects import FIX
from serving import until

from smolforge.seams import UsageError
from smolforge.web.ledger import Ledger
from smolforge.web.webhooks import Webhooks
from smolforge.worker import Status

KEY = b"a key that only the tests know"
SECRET = f"whsec_{base64.b64encode(KEY).decode()}"


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            signed = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}.".encode() + body
            signature = base64.b64encode(hmac.new(KEY, signed, hashlib.sha256).digest()).decode()
            message = json.loads(body) | {"id": self.headers["webhook-id"], "path": self.path}
            status = server.answer(message) if self.headers["webhook-signature"] == f"v1,{signature}" else 401
            server.got.append(message | {"status": status})
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.answer, server.url = [], lambda message: 200, f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_each_state_arrives_signed_and_in_order_although_the_server_is_killed(serve, receiver):
    receiver.answer = lambda message: 200 if is_up else 503
    is_up = False
    flags = ("--webhook", receiver.url, "--apply", "--max-mutants", "1")
    served = serve([FIX, "Fixed."], *flags, env={"SMOLFORGE_WEBHOOK_SECRET": SECRET})
    run = served.start()
    with served.stream(f"/api/runs/{run}/events") as frames:
        assert list(frames)[-1][2]["state"] == "succeeded"
    served.kill()
    is_up = True
    served.restart()
    until(lambda: receiver.got[-1]["type"] == "run.succeeded")
    taken = [message for message in receiver.got if message["status"] == 200]
    in_order = ["run.queued", "run.running", "run.succeeded"]
    assert [message["type"] for message in taken] in (in_order, in_order[1:])
    assert (taken[0]["id"], taken[-1]["data"]["run"]) == (receiver.got[0]["id"], run)


def test_tries_are_bounded_and_follow_no_redirect(home, receiver, caplog):
    receiver.answer = lambda message: 307 if message["type"] == "run.queued" else 200
    with closing(Ledger(home)) as ledger, closing(Webhooks(ledger, [receiver.url], SECRET, [0.01, 0.01])) as webhooks:
        webhooks.start()
        for state in ("queued", "queued", "failed"):
            webhooks.announce(Status("abc", state, "a request", "/project", 0))
        until(lambda: len(receiver.got) == 4)
    assert [(m["type"], m["path"]) for m in receiver.got] == [("run.queued", "/hook")] * 3 + [("run.failed", "/hook")]
    assert "after 3 tries: status 307" in caplog.text


@pytest.mark.parametrize(("url", "secret"), [("hook", SECRET), ("http://a.test", ""), ("http://a.test", "whsec_!")])
def test_a_bad_address_or_secret_is_refused(home, url, secret):
    with closing(Ledger(home)) as ledger, pytest.raises(UsageError):
        Webhooks(ledger, [url], secret)
