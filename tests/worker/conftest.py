from contextlib import closing

import pytest
from model_server import ModelServer
from worker.harness import Cluster, Pool, scripted

from smolforge.worker import Dispatcher


@pytest.fixture(autouse=True)
def bytecode(monkeypatch):
    """Every job is a new Python, and would compile all of smolforge again."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture(scope="session")
def cluster():
    made = Cluster()
    yield made
    made.remove()


@pytest.fixture
def pool(cluster, tmp_path, cart):
    with closing(Pool(cluster.create(), tmp_path)) as made:
        yield made


@pytest.fixture
def options():
    """For runs that never get as far as asking the model."""
    with ModelServer([]) as model:
        yield scripted(model)


@pytest.fixture
def local(cart):
    with Dispatcher() as dispatcher:
        yield dispatcher


@pytest.fixture
def remote(pool):
    with Dispatcher(pool.url) as dispatcher:
        yield dispatcher


@pytest.fixture(params=["local", "remote"])
def either(request):
    """A server on SQLite, or one on PostgreSQL with a worker."""
    if request.param == "remote":
        request.getfixturevalue("pool").add()
    return request.getfixturevalue(request.param)
