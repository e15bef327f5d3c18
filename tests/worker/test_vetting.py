"""What comes back from a worker is checked before it is stored. Here the test plays the worker."""

from contextlib import closing

import msgspec
import pytest
from msgspec.structs import replace
from worker.harness import settled

from smolforge import UsageError, config, plans
from smolforge.events import Applied, Continued, Notice, Plan, RunStarted, Snapshot
from smolforge.store import Store
from smolforge.store.plans import Kept
from smolforge.store.rows import Row
from smolforge.worker.database import jobs
from smolforge.worker.wire import Parcel
from smolforge.workspace import Workspace
from smolforge.workspace.git import Git


class Played:
    def __init__(self, server, project, state, options):
        self.server, self.table = server, server._jobs
        self.run = server.start("fix", project, options).run
        self.job = self.table.find(jobs.c.run == self.run)
        first = msgspec.msgpack.decode(self.table.parcels(self.job.id, 0)[0], type=Parcel)
        self.workspace = Workspace.rebuild(state / self.run, first.workspace, first.pack)
        self.git = Git.private(state / self.run / "snapshots")
        self.start = RunStarted(self.run, "fix", str(project), self.job.order.settings, self.workspace.base)

    def parcel(self, *events, log=None, **more):
        rows = (Row(0, log or self.run, 1.0, type(e).__name__, msgspec.json.encode(e).decode()) for e in events)
        return Parcel(tuple(rows), **more)

    def tree(self, *entries):
        """Each entry is a mode, a name, and bytes or a tree."""
        raw = b""
        for mode, name, content in entries:
            id = content if isinstance(content, str) else self._store("blob", content)
            raw += f"{mode} {name}\0".encode() + bytes.fromhex(id)
        return self._store("tree", raw)

    def snapshot(self, *entries):
        tree = self.tree(*entries)
        return self.parcel(self.start, Snapshot(tree), pack=self.workspace.pack([tree]))

    def hand_in(self, parcel):
        body = parcel if isinstance(parcel, bytes) else msgspec.msgpack.encode(parcel)
        assert self.table.deliver(self.job, 1, body)
        self.table.deliver(self.job, 1, body)  # as after an answer that was lost
        self.table.finish(self.job, "")
        self.workspace.close()
        return settled(self.server, self.run)

    def _store(self, kind, data):
        return self.git.run("hash-object", "-w", "--literally", "-t", kind, "--stdin", feed=data).decode().strip()


def plan(name, goal):
    return msgspec.json.encode(Kept(Plan(name, goal))).decode()


def test_only_the_work_that_was_ordered_is_taken_in(remote, cart, tmp_path, options):
    plans.create(cart, Plan("mine", "The user's"))
    file = ("100644", "x", b"x")
    cases = [
        ("not a file of the project: ../x", lambda w: w.snapshot(("40000", "..", w.tree(file)))),
        ("not a file of the project: .GIT/x", lambda w: w.snapshot(("40000", ".GIT", w.tree(file)))),
        ("not a file of the project: a.", lambda w: w.snapshot(("120000", "a", b".."), ("40000", "a", w.tree(file)))),
        ("bad object", lambda w: w.parcel(w.start, Snapshot("1" * 40))),
        ("id is not valid", lambda w: w.parcel(w.start, Snapshot("--all"))),
        ("pack", lambda w: w.parcel(w.start, pack=b"not a pack, but as long as one")),
        ("another project", lambda w: w.parcel(replace(w.start, dir=str(tmp_path)))),
        ("another run", lambda w: w.parcel(w.start, log="abc123")),
        ("exactly once", lambda w: w.parcel(w.start, w.start)),
        ("exactly once", lambda w: w.parcel(Notice("hello"))),
        ("user's decision", lambda w: w.parcel(w.start, Applied(w.workspace.base))),
        ("other settings", lambda w: w.parcel(w.start, Continued(replace(w.start.settings, sandbox="none")))),
        ("same version", lambda w: Parcel((Row(0, w.run, 1.0, "Invented", "{}"),))),
        ("refused", lambda w: b"\xc1"),
        ("plan mine was changed", lambda w: w.parcel(w.start, plans={"mine": (None, plan("mine", "The worker's"))})),
    ]
    for message, make in cases:
        worker = Played(remote, cart, tmp_path, options)
        status = worker.hand_in(make(worker))
        assert (status.state, status.started) == ("failed", False), message
        assert message in status.error
    assert plans.get(cart, "mine").goal == "The user's"

    worker = Played(remote, cart, tmp_path, options)
    assert worker.hand_in(worker.snapshot(file)).started
    assert [type(each.event) for each in remote.events(None)] == [RunStarted, Snapshot]


def test_a_run_that_was_changed_on_the_server_meanwhile_keeps_one_history(remote, cart, tmp_path, options):
    worker = Played(remote, cart, tmp_path, options)
    with closing(Store(config.home())) as store:
        store.append(worker.run, worker.start)
    assert "was changed here" in worker.hand_in(worker.parcel(worker.start)).error
    assert len(remote.events(worker.run)) == 1


def test_what_cannot_go_to_a_worker_is_refused_at_once(remote, cart, home, monkeypatch, options):
    with pytest.raises(UsageError, match="--tool names files that a worker does not get"):
        remote.start("fix", cart, options | {"tool": [str(cart / "cart.py")]})
    monkeypatch.setattr("smolforge.workspace.transfer.MAX_PACK_MB", 0)
    with pytest.raises(UsageError, match="most that goes to or from a worker"):
        remote.start("fix", cart, options)
    assert remote.statuses() == list((home / "runs").iterdir()) == []
