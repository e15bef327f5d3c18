import os
import threading
from contextlib import ExitStack

import pytest
from engines import use_podman
from environments.support import Registry

from smolforge.sandboxes import open_backend
from smolforge.sandboxes.container.images import stored
from smolforge.seams import SandboxSpec


@pytest.fixture
def image(request, home, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    yield use_podman(request)
    for _, layer in stored(home):
        layer.remove()


@pytest.fixture
def copy(tmp_path):
    (folder := tmp_path / "copy").mkdir()
    return folder


@pytest.fixture
def open_box(image, copy, tmp_path):
    with ExitStack() as opened:

        def open_one(**fields):
            spec = SandboxSpec(**{"copy": copy, "root": tmp_path / "project", "image": image, **fields})
            opened.callback((sandbox := open_backend("container")(spec)).close)
            return sandbox

        yield open_one


def _serve():
    with Registry() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


server = pytest.fixture(_serve, name="server")
stranger = pytest.fixture(_serve, name="stranger")
