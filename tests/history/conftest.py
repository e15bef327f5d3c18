import subprocess
import sys
from contextlib import closing

import pytest

from smolforge.store import Store


@pytest.fixture
def store(home):
    with closing(Store(home)) as opened:
        yield opened


@pytest.fixture
def cli(monkeypatch, capfd):
    """The command, in this process: its status, standard output and standard error."""
    from smolforge.cli import main

    def run(*arguments):
        capfd.readouterr()
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr(sys, "argv", ["smolforge", *map(str, arguments)])
            patch.setattr("signal.signal", lambda *_: None)
            main()
        return ended.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def start():
    """The command as a process of its own, which does not outlive the test."""
    started = []

    def run(*arguments, **options):
        command = [sys.executable, "-m", "smolforge", *map(str, arguments)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, text=True, **pipes | options))
        return started[-1]

    yield run
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def own_caches(home):
    """In place of the environments that all tests share."""
    (home / "environments").unlink()
    (home / "environments").mkdir()
    return home / "environments"
