"""A workshop beside a stored run, in which nothing that is done can reach the run's copy or its change."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from smolforge import config, runs
from smolforge.events import ChecksChosen, Notice, footing_of, last, settings_of
from smolforge.runs import OpenRun
from smolforge.sandboxes import open_backend
from smolforge.seams import Emit, Sandbox
from smolforge.stacks import detect
from smolforge.workshop import Workshop


@contextmanager
def workshop(run: OpenRun, show: Emit, *, narrowed: bool = False) -> Iterator[Workshop]:
    """With `narrowed`, its copy is held to --read and --write as the model's was."""
    events = run.log.events
    settings = config.resumed(run.workspace.root, settings_of(events), {}, show)
    with runs.scratch("aside-") as folder:
        workspace = run.workspace.aside(Path(folder))
        if narrowed:
            workspace.narrow(settings, run.log)
        backend, chosen = open_backend(settings.sandbox), last(events, ChecksChosen)
        stack = chosen.stack if chosen else None
        opened = Workshop(workspace, backend, footing_of(events), settings, config.home(), show, stack, lambda: events)
        with closing(opened):
            yield opened


@contextmanager
def sandbox(run: OpenRun, tree: str, *, narrowed: bool = False) -> Iterator[tuple[Sandbox, str]]:
    """A new sandbox on a throw-away copy of a snapshot, and what went wrong with installing its dependencies."""
    notices: list[str] = []
    chosen = last(run.log.events, ChecksChosen)
    with workshop(run, lambda e: notices.append(e.text) if isinstance(e, Notice) else None, narrowed=narrowed) as shop:
        shop.workspace.restore(tree)
        first = shop.shell
        shop.equip((chosen and chosen.stack) or detect(shop.workspace.files(tree)), tree)
        if shop.shell is first:  # it was opened on an empty folder
            shop.reopen()
        yield shop.shell, "".join(f"[{notice}]\n" for notice in notices)
