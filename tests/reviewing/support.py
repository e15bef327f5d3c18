"""Stored runs whose change is given, with no model and no sandbox."""

from contextlib import closing

from smolforge import config, runs
from smolforge.events import ChecksChosen, RunStarted, Settings, Snapshot
from smolforge.store import Store
from smolforge.workspace import Workspace


def stored(root, change=None, **settings):
    """The id of a run that is still going. `change` edits its copy."""
    run = runs.new_id()
    with closing(Workspace.create(root, runs.folder(run))) as workspace, closing(Store(config.home())) as store:
        start = RunStarted(run, "a request", str(root), Settings(**settings), workspace.base)
        store.append(run, start, ChecksChosen((), None, "user"))
    if change:
        go_on(run, change)
    return run


def go_on(run, change):
    with runs.opened(run, runs.ignore) as opened:
        change(opened.workspace.copy)
        opened.log.emit(Snapshot(opened.workspace.snapshot()))


def text_of(line):
    return "".join(text for _, text in line.tokens)
