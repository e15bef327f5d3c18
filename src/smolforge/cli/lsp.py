"""The command that serves an editor over the Language Server Protocol."""

from typing import Any

import click

from smolforge.cli import options
from smolforge.cli.help import Command


@click.command(cls=Command)
@click.option("--stdio", is_flag=True, expose_value=False, help="Some editors pass this. There is no other transport.")
@options.of_a_new_run
@click.option("--prompt-tokens", metavar="N", help="The size of a completion's prompt, as for `complete`.")
def lsp(prompt_tokens: str | None, **given: Any) -> int:
    """Give an editor inline completion, and the code action "Fix with smolforge"."""
    from smolforge.choices import need_extra

    need_extra("lsp", "lsp")
    from smolforge.editor.lsp.server import serve

    return serve(given, prompt_tokens)
