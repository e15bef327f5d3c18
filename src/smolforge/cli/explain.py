"""The command that answers a question."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import click

import smolforge
from smolforge.cli import options
from smolforge.cli.decide import print_json
from smolforge.cli.help import Command
from smolforge.cli.progress import LiveView
from smolforge.cli.report import Line, usage_line
from smolforge.cli.terminal import err, one_line, out
from smolforge.cli.work import read_request
from smolforge.events import Event, TextStreamed


@click.command(cls=Command)
@click.argument("question")
@options.project
@options.model
@click.option("--strategy", type=click.Choice(["free", "guided"]), help="Default: guided for local models, else free.")
@click.option("--read", metavar="GLOB", multiple=True, help="The only files that the model can see. Repeatable.")
@click.option("--sandbox", metavar="KIND", help="Where files are read and searched.")
@options.budgets
@options.as_json
def explain(question: str, dir: str | None, as_json: bool, **given: Any) -> int:
    """Answer a question, citing path:line. Nothing is changed.

    \b
    smolforge explain "where is the total computed?"
    smolforge explain "what does @cart.py do with an empty cart?"

    \b
    Exit status: 0 answered, 3 no answer or none that points to real lines,
    4 the model could not be reached, 130 interrupted.
    """
    from smolforge.explaining import ask

    with closing(LiveView(err())) as view:

        def show(event: Event) -> None:
            if not isinstance(event, TextStreamed):  # the answer is printed once, when it has been checked
                view(event)

        result = ask(read_request(question, None), dir or ".", show, given)
    err().line()
    if as_json:
        print_json(result)
    else:
        terminal = out()
        terminal.write("".join(terminal.paint(*line) + "\n" for line in _lines(result)))
    return result.exit_code


def _lines(result: "smolforge.Explanation") -> Iterator[Line]:
    yield (result.answer,) if result.answer else ("There is no answer.", "yellow")
    if result.stopped != "done":
        yield f"Stopped ({result.stopped.replace('_', ' ')}): {result.stop_reason}", "yellow"
    if result.citations:
        yield from [("",), ("Cited", "bold")]
    for cited in result.citations:
        if cited.real:
            yield f"  ✓ {cited.place}  {one_line(cited.text, 100)}".rstrip(), "cyan"
        else:
            yield f"  ✗ {cited.place}  not real: {cited.problem}", "red"
    if result.answer and result.sources:
        yield from [("",), ("Shown to the model, which may not have used them", "bold")]
        yield from ((f"  {source.place}  {one_line(source.text, 100)}", "cyan") for source in result.sources)
    if result.answer and result.exit_code == 3:
        yield from [("",), ("The answer points to no real line of the project, so nothing backs it.", "yellow")]
    yield from [("",), (usage_line(result.usage, result.model), "dim")]
