"""A real `smolforge serve` in a process of its own, with a scripted model."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import count, repeat
from pathlib import Path

import httpx2
from model_server import HttpError, ModelServer
from projects import CART, write

TOKEN = "a-token-for-the-tests"
STOPPED = ("waiting_for_review", "succeeded", "failed", "canceled")


class Served:
    def __init__(self, project, home, steps, *flags, env=None):
        self.project, self.home, self.token = Path(project), Path(home), TOKEN
        self.model = ModelServer(steps)
        self.flags = list(map(str, flags))
        clean = {name: value for name, value in os.environ.items() if not name.startswith("SMOLFORGE_")}
        clean = {name: value for name, value in clean.items() if not name.endswith(("_API_KEY", "_COLOR"))}
        self._env = clean | {"SMOLFORGE_HOME": str(home), "SMOLFORGE_TOKEN": TOKEN, "VIRTUAL_ENV": sys.prefix}
        self._env |= env or {}
        self.port = 0

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self.model)
            self._errors = stack.enter_context(tempfile.TemporaryFile("a+"))
            stack.callback(self.stop)
            self._launch()
            headers = {"Authorization": f"Bearer {self.token}"}
            limits = httpx2.Limits(max_keepalive_connections=0)  # so that a restart leaves no dead connection
            self.http = stack.enter_context(
                httpx2.Client(base_url=self.url, headers=headers, timeout=60, limits=limits, trust_env=False)
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _launch(self):
        command = [sys.executable, "-m", "smolforge", "serve", "-C", self.project, "--port", str(self.port)]
        command += ["--model", "chat:scripted", "--base-url", self.model.url, *self.flags]
        self.process = subprocess.Popen(command, env=self._env, stdout=subprocess.PIPE, stderr=self._errors, text=True)
        with self.process.stdout:
            self.link = self.process.stdout.readline().removeprefix("Open ").strip()
        assert self.link, self.errors()
        url = httpx2.URL(self.link)
        self.port, self.token = url.port, url.params.get("token", self.token)
        self.url = f"http://127.0.0.1:{self.port}"
        self.login = f"{self.url}/?token={self.token}"

    def errors(self):
        """What the server has written to standard error."""
        self._errors.seek(0)
        return self._errors.read()

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.wait(20)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self._launch()

    def get(self, path, **params):
        return checked(self.http.get(path, params=params))

    def post(self, path, **body):
        return checked(self.http.post(path, json=body))

    def start(self, request="fix the failing test", **body):
        return self.post("/api/runs", request=request, **body)["run"]

    def wait(self, run, *states):
        """The run, once it is in one of these states, or by default once its work has stopped."""
        found = until(lambda: (now := self.get(f"/api/runs/{run}"))["state"] in (*states, *STOPPED) and now)
        assert found["state"] in (states or STOPPED), found
        return found

    @contextmanager
    def stream(self, path, **headers):
        with self.http.stream("GET", path, headers={k.replace("_", "-"): str(v) for k, v in headers.items()}) as reply:
            assert reply.status_code == 200
            yield frames(reply.iter_lines())


class Shared(Served):
    """Each task has a folder of its own, and a mark in its request that tells the model which script to follow."""

    def __init__(self, project, home):
        super().__init__(project, home, repeat(self._next_step), "--max-cost", "2", "--max-mutants", "1")
        self._scripts, self._numbers = {}, count(1)

    def _next_step(self, body):
        return next(self._scripts[re.search(r"ticket\d+x", json.dumps(body))[0]], HttpError(400, "no more steps"))

    def folder(self, files=CART):
        return write(self.project / f"project{next(self._numbers)}", files)

    def request(self, steps, text="fix the failing test"):
        mark = f"ticket{next(self._numbers)}x"
        self._scripts[mark] = iter(steps)
        return f"{text} ({mark})"

    def task(self, steps, files=CART, *, check=False, **body):
        """A run and its folder. Without `check` it is quick, and ends unverified."""
        folder = self.folder(files)
        options = {} if check else {"no_check": True}
        return self.start(self.request(steps), dir=str(folder), options=options, **body), folder


def checked(response):
    assert response.is_success, response.text
    return response.json()


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return found


def frames(lines):
    """The name, id and data of each server-sent event."""
    fields = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
            continue
        if "data" in fields:
            yield fields.get("event", "message"), fields.get("id"), json.loads(fields["data"])
        fields = {}


def sharing(tmp_path_factory, shared_environments):
    """The life of a server that many tests use, as the body of a fixture."""
    home = tmp_path_factory.mktemp("served")
    (home / "environments").symlink_to(shared_environments)
    with Shared(tmp_path_factory.mktemp("projects"), home) as served:
        yield served
        assert "Traceback" not in served.errors(), served.errors()
