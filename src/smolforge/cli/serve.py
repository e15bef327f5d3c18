"""The command that serves the page and the HTTP API."""

from typing import Any

import click

from smolforge.cli import options
from smolforge.cli.help import Command
from smolforge.cli.terminal import err, out
from smolforge.events import Event, Notice


@click.command(cls=Command)
@click.option("-C", "projects", metavar="DIR", multiple=True, help="A project. Default: this folder. Repeatable.")
@click.option("--port", metavar="N", type=click.IntRange(0, 65535), default=8765, help="Default: 8765. 0 takes any.")
@click.option("--host", metavar="ADDRESS", default="127.0.0.1", help="Where to listen. Default: 127.0.0.1.")
@click.option("--origin", "origins", metavar="URL", multiple=True, help="The server's address behind a proxy.")
@click.option("--webhook", "webhooks", metavar="URL", multiple=True, help="Where to post changes of state. Repeatable.")
@click.option("--database-url", metavar="URL", envvar="SMOLFORGE_DATABASE_URL", help="PostgreSQL, shared with workers.")
@click.option(
    "--jobs", metavar="N", type=click.IntRange(0, 256), help="Runs at once in this process. Default: 4; 0 with workers."
)
@options.of_a_new_run
@click.option("--plan-first", is_flag=True, help="Draft a plan, and wait for approval before any work.")
@click.option("--apply", is_flag=True, help="Apply each change whose verdict is passed.")
def serve(projects: tuple[str, ...], **given: Any) -> int:
    """Start, watch and review runs in a browser, or over HTTP.

    The options of run are the defaults of every run, and a caller cannot loosen them.
    """
    from smolforge.choices import need_extra

    need_extra("web", "serve")
    from smolforge.web import server

    def show(event: Event) -> None:
        if isinstance(event, Notice):
            err().line(event.text, "yellow")

    own = ("host", "port", "origins", "webhooks", "database_url", "jobs", "apply", "plan_first")
    setup = {name: given.pop(name) for name in own}
    server.serve(server.Setup(projects or (".",), given, **setup), show, lambda link: out().line(f"Open {link}"))
    return 0
