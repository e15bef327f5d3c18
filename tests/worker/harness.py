"""A private PostgreSQL, real workers, and ways to wait for them."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from smolforge.events import every
from smolforge.worker import BUSY

SMOLFORGE = (sys.executable, "-m", "smolforge")


def until(condition, seconds=240, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(pause)
    return found


def settled(dispatcher, run):
    until(lambda: dispatcher.status(run).state not in BUSY)
    return dispatcher.status(run)


def logged(dispatcher, run, kind):
    return every([each.event for each in dispatcher.events(run)], kind)


def scripted(server, **options):
    return {"model": "chat:scripted", "base_url": server.url, **options}


class Hold:
    """A step of a script that keeps the run waiting for the model until it is let go."""

    def __init__(self, then="Done."):
        self.reached, self.released, self._then = threading.Event(), threading.Event(), then

    def __call__(self, request):
        self.reached.set()
        self.released.wait(600)
        return self._then

    def wait(self):
        assert self.reached.wait(240)


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += map(int, listing.read_text().split())
    return [each for child in found for each in (child, *descendants(child))]


def command_of(pid):
    """Empty once it has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes().decode().replace("\0", " ")
    except OSError:
        return ""


def job_of(pid):
    (job,) = [each for each in descendants(pid) if "smolforge.worker.job" in command_of(each)]
    return job


class Cluster:
    """It listens on a socket in its own folder, and on no port."""

    def __init__(self):
        found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed.")
        self._programs, self._folder = Path(found[0]).parent, tempfile.mkdtemp(prefix="smolforge-pg-")
        self._how = {"cwd": self._folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._how |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        arguments = ("-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        subprocess.run([self._programs / "initdb", *arguments], check=True, **self._how)
        self.start()

    def url(self, database):
        return f"postgresql://test@/{database}?host={self._folder}"

    def create(self):
        with psycopg.connect(self.url("postgres"), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {(name := f'queue_{os.urandom(4).hex()}')}")
        return self.url(name)

    def start(self):
        def is_up():
            with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
                return True

        arguments = ("-D", "data", "-k", self._folder, "-c", "listen_addresses=", "-c", "fsync=off")
        self._server = subprocess.Popen([self._programs / "postgres", *arguments], **self._how)
        until(is_up)

    def stop(self):
        self._server.send_signal(signal.SIGINT)
        self._server.wait()

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)


class Pool:
    """Workers, each with a state folder of its own."""

    def __init__(self, url, folder):
        self.url, self._folder, self.workers = url, folder, []

    def add(self, *arguments, **variables):
        home = self._folder / f"worker-{len(self.workers)}"
        home.mkdir(exist_ok=True)
        env = {**os.environ, "SMOLFORGE_HOME": str(home), **variables}
        self.workers.append(subprocess.Popen([*SMOLFORGE, "worker", "--database-url", self.url, *arguments], env=env))
        return self.workers[-1]

    def named(self, name):
        return next(worker for worker in self.workers if f"-{worker.pid}-" in name)

    def query(self, statement):
        with psycopg.connect(self.url) as db:
            return db.execute(statement).fetchall()

    def close(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()


@contextmanager
def serving(project, *arguments):
    """The real `serve` on a free port: its process, and a client."""
    import httpx2

    command = [*SMOLFORGE, "serve", "-C", project, "--port", "0", *arguments]
    env = {**os.environ, "SMOLFORGE_TOKEN": "a-token-for-these-tests"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[-1]
            headers = {"Authorization": f"Bearer {env['SMOLFORGE_TOKEN']}"}
            with httpx2.Client(base_url=address, headers=headers, timeout=60, trust_env=False) as client:
                yield process, client
        finally:
            process.kill()
