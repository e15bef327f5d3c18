"""Real servers: one of its own for a test that needs it, and one that the rest share."""

import json
import re
import sys
from contextlib import ExitStack
from itertools import count, repeat

import pytest
from model_server import HttpError
from projects import CART, write
from serving import Served


@pytest.fixture
def serve(home, cart):
    with ExitStack() as stack:
        yield lambda steps=(), *flags, project=cart, **more: stack.enter_context(
            Served(project, home, steps, *flags, **more)
        )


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


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory, shared_environments):
    home = tmp_path_factory.mktemp("served")
    (home / "environments").symlink_to(shared_environments)
    with Shared(tmp_path_factory.mktemp("projects"), home) as served:
        yield served
        assert "Traceback" not in served.errors(), served.errors()


@pytest.fixture
def api(shared_server, home, monkeypatch):
    monkeypatch.setenv("SMOLFORGE_HOME", str(shared_server.home))
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    return shared_server
