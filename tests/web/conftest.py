"""Real servers: one of its own for a test that needs it, and one that the rest share."""

import sys
from contextlib import ExitStack

import pytest
from serving import Served, sharing


@pytest.fixture
def serve(home, cart):
    with ExitStack() as stack:
        yield lambda steps=(), *flags, project=cart, **more: stack.enter_context(
            Served(project, home, steps, *flags, **more)
        )


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory, shared_environments):
    yield from sharing(tmp_path_factory, shared_environments)


@pytest.fixture
def api(shared_server, home, monkeypatch):
    monkeypatch.setenv("SMOLFORGE_HOME", str(shared_server.home))
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    return shared_server
