"""A small task set, and the command run in this process."""

import sys

import pytest
from evals.support import TASK
from projects import write

from smolforge.cli.app import smolforge


@pytest.fixture(autouse=True)
def installed_pytest(monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)


@pytest.fixture
def tasks(tmp_path):
    return write(tmp_path / "set/double", TASK).parent


@pytest.fixture
def evaluate(capsys):
    def run(*arguments, server=None):
        model = ("--model", "chat:scripted", "--base-url", server.url, "--max-mutants", "1") if server else ()
        status = smolforge.main(["eval", *map(str, arguments), *model], standalone_mode=False)
        return status, *capsys.readouterr()

    return run
