"""The command that starts a chat."""

from typing import Any

import click

from smolforge.cli import options
from smolforge.cli.help import Command


@click.command(cls=Command)
@click.argument("message", required=False)
@click.option("-c", "--continue", "latest", is_flag=True, help="Go on with this project's latest run.")
@click.option("--resume", "name", metavar="RUN", help="Go on with this run, whether or not it began as a chat.")
@options.project
@options.of_a_new_run
def chat(message: str | None, latest: bool, name: str | None, dir: str | None, **given: Any) -> int:
    """Talk with the agent. It works in a private copy until you /apply.

    \b
    smolforge
    smolforge chat "why does test_total fail?"
    smolforge -c
    """
    if latest and name is not None:
        raise click.UsageError("Choose one of --continue and --resume.")
    from smolforge import runs
    from smolforge.cli.chat.talk import Talk, latest_run

    run = None if name is None else runs.find(name, runs.project(dir) if dir else None)
    return Talk(dir or ".", given, latest_run(dir or ".") if latest else run).hold(message)
