"""The command that puts the agent in an editor."""

from typing import Any

import click

from smolforge.cli import options
from smolforge.cli.help import Command


@click.command(cls=Command)
@options.of_a_new_run
def acp(**given: Any) -> int:
    """Serve the Agent Client Protocol on standard input and output, for an editor to start.

    The editor names the project folder of each conversation.
    """
    from smolforge.choices import need_extra

    need_extra("acp", "acp")
    from smolforge.editor.acp.agent import serve

    return serve(given)
