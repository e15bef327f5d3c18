"""Real servers: one of its own for a test that needs it, and one that the rest share."""

import sys
from contextlib import ExitStack

import pytest
from serving import Served, Shared


@pytest.fixture
def serve(home, cart):
    with ExitStack() as stack:
        yield lambda steps=(), *flags, project=cart, **more: stack.enter_context(
            Served(project, home, steps, *flags, **more)
        )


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
