"""The command that suggests code at a place in a file."""

import re
import sys
from contextlib import closing
from typing import Any

import click

from smolforge.cli import options
from smolforge.cli.terminal import Terminal, err, out
from smolforge.seams import ProviderError, UsageError


@click.command()
@click.argument("place", metavar="FILE:LINE:COL")
@options.project
@options.model
@click.option("--prompt-tokens", metavar="N", help="The prompt's size. Default: 400 for local models, else 2,000.")
@click.option("--no-context", is_flag=True, help="Show the model this file only.")
@click.option("--read", metavar="GLOB", multiple=True, help="The only files that the model can see. Repeatable.")
@click.option("--stdin", is_flag=True, help="Take the file's text from standard input, as for an unsaved buffer.")
@click.option("--show-prompt", is_flag=True, help="Print what the model would be shown, and ask no model.")
@options.as_json
def complete(place: str, dir: str | None, stdin: bool, show_prompt: bool, as_json: bool, **given: Any) -> int:
    """Suggest code to insert before a line and column, both counted from 1. Nothing is changed.

    \b
    smolforge complete cart.py:12:5
    smolforge complete cart.py:12:5 --stdin --json < unsaved.py

    \b
    Exit status: 0 a suggestion, 3 none, 4 the model could not be reached, 130 interrupted.
    """
    from smolforge.cli.decide import print_json
    from smolforge.cli.progress import LiveView
    from smolforge.completion import MAX_FILE_BYTES, Completer, locate
    from smolforge.runs import project

    if not (found := re.fullmatch(r"(.+):([0-9]{1,9}):([0-9]{1,9})", place, re.DOTALL)):
        raise UsageError(f"{place!r} is not a place. Write FILE:LINE:COL, such as cart.py:12:5.")
    root = project(dir or ".")
    unsaved = sys.stdin.buffer.read(MAX_FILE_BYTES + 1) if stdin else None
    cursor = locate(root, found[1], int(found[2]), int(found[3]), unsaved)
    try:
        with closing(LiveView(err())) as view, closing(Completer(root, given, view)) as completer:
            if show_prompt:
                context = completer.context(*cursor)
            else:
                result = completer.complete(*cursor)
    except ProviderError as error:
        err().line(f"Error: {error}", "red")
        return 4
    if as_json:
        print_json(context if show_prompt else result)
    elif show_prompt:
        _print(out(), context.marked())
    elif result.text:
        _print(out(), result.text)
    else:
        err().line(f"No suggestion: {result.reason}.", "yellow")
    return 0 if show_prompt or result.text else 3


def _print(terminal: Terminal, text: str) -> None:
    """A pipe gets exactly the text, ready to insert, in UTF-8 whatever the locale."""
    if sys.stdout.isatty():
        terminal.line(text.replace("\r\n", "\n"))
    else:
        sys.stdout.buffer.write(text.encode(errors="replace"))
