"""The commands that do work: run, revise, resume and verify."""

import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any, BinaryIO

import click

import smolforge
from smolforge.cli import options
from smolforge.cli.decide import asker, carry_out, print_json
from smolforge.cli.help import Command
from smolforge.cli.markdown import markdown
from smolforge.cli.progress import LiveView
from smolforge.cli.report import show_review
from smolforge.cli.terminal import err, out
from smolforge.text import decode

MAX_REQUEST_BYTES = 2**20

_apply = click.option("--apply", is_flag=True, help="Apply the change if the verdict is passed.")
_ask = click.option("--ask", is_flag=True, help="Let the model ask you when the request is ambiguous.")
_file = click.option("-f", "--file", type=click.File("rb"), help="Read the request from a file; - is standard input.")


def _going_on(command: Callable[..., int]) -> Callable[..., int]:
    """The options that may differ when a run is taken up again."""
    for option in (
        options.as_json,
        _apply,
        _ask,
        options.budgets,
        options.sandbox,
        options.verdict,
        options.extras,
        options.model,
        options.project,
    ):
        command = option(command)
    return command


@click.command(cls=Command)
@click.argument("request", required=False)
@_file
@options.project
@options.of_a_new_run
@click.option("--plan", metavar="NAME", help="Carry out a stored plan, step by step. The request is then optional.")
@click.option("--plan-first", is_flag=True, help="Draft a plan, and wait for approval before any work.")
@_ask
@_apply
@options.as_json
def run(
    request: str | None, file: BinaryIO | None, dir: str | None, apply: bool, as_json: bool, ask: bool, **given: Any
) -> int:
    """Carry out a request in a private copy of the project.

    \b
    smolforge run "fix the failing test"
    smolforge run -C wordcount "a Python CLI that counts words, with tests"
    """
    if request is None and file is None and given["plan"]:
        request = f"Carry out the plan {given['plan']}."
    if request is None and file is None:
        raise click.UsageError('Say what to do, such as: smolforge run "fix the failing test"')
    text, given["on_question"] = read_request(request, file), asker(ask)
    return carry_out(
        lambda view: smolforge.run(text, dir=dir or ".", on_event=view, **given), as_json=as_json, apply=apply
    )


@click.command(cls=Command)
@click.argument("name", metavar="RUN")
@click.argument("text")
@_going_on
def revise(name: str, text: str, dir: str | None, apply: bool, as_json: bool, ask: bool, **given: Any) -> int:
    """Ask for changes to a run's work, or to the plan that it proposes."""
    given["on_question"] = asker(ask)
    result, feedback = smolforge.load(name, dir=dir), read_request(text, None)
    return carry_out(
        lambda view: result.revise(feedback, on_event=view, **given), as_json=as_json, apply=apply, run=result.run
    )


@click.command(cls=Command)
@click.argument("name", metavar="RUN")
@_going_on
def resume(name: str, dir: str | None, apply: bool, as_json: bool, ask: bool, **given: Any) -> int:
    """Go on with a run that was stopped, or approve the plan that it proposes."""
    given["on_question"] = asker(ask)
    result = smolforge.load(name, dir=dir)
    return carry_out(lambda view: result.resume(on_event=view, **given), as_json=as_json, apply=apply, run=result.run)


@click.command(cls=Command)
@click.option("--base", metavar="REV", default="HEAD", help="What to compare with. Default: HEAD.")
@click.option("--request", metavar="TEXT", help="What the change was meant to do. Its examples are run.")
@_file
@options.project
@options.checks
@options.verdict
@options.sandbox
@options.as_json
@click.option("--markdown", "as_markdown", is_flag=True, help="Print a comment for a pull request.")
def verify(
    base: str,
    request: str | None,
    file: BinaryIO | None,
    dir: str | None,
    as_json: bool,
    as_markdown: bool,
    **given: Any,
) -> int:
    """Judge the working tree's changes, with no model.

    \b
    smolforge verify                  # uncommitted work
    smolforge verify --base main      # this branch
    """
    if as_json and as_markdown:
        raise click.UsageError("Choose one of --json and --markdown.")
    with closing(LiveView(err())) as view:
        result = smolforge.verify(
            dir=dir or ".", base=base, request=read_request(request, file), on_event=view, **given
        )
    if as_json:
        print_json(result)
    elif as_markdown:
        out().write(markdown(result))
    else:
        err().line()
        show_review(out(), result, diff=False)
    return result.exit_code


def read_request(text: str | None, file: BinaryIO | None) -> str:
    if text is not None and file is not None:
        raise click.UsageError("Give the request as text or with -f, not both.")
    if text == "-":
        file = sys.stdin.buffer
    if file is None:
        return text or ""
    data = file.read(MAX_REQUEST_BYTES + 1)
    if len(data) > MAX_REQUEST_BYTES:
        raise smolforge.UsageError("The request is over 1 MB. Put long material in the project, and name its file.")
    if "\0" in (request := decode(data)):
        raise smolforge.UsageError("The request is not plain text. Save it as UTF-8.")
    return request
