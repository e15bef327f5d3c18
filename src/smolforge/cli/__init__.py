"""The command line."""

import io
import signal
import sys
from typing import Any, NoReturn

import click

from smolforge.cli import (
    archive,
    chat,
    checkpoints,
    evaluate,
    explain,
    history,
    memory,
    options,
    plan,
    serve,
    work,
    worker,
)
from smolforge.cli.decide import print_json
from smolforge.cli.terminal import err, out
from smolforge.seams import ConflictError, SmolforgeError
from smolforge.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, "--version", prog_name="smolforge")
def smolforge() -> None:
    """A small coding agent whose "done" can be trusted. With no command, it starts a chat.

    \b
    Exit status: 0 passed, 1 failed, 2 bad usage or no sandbox, 3 suspect or unverified,
    4 the model could not be reached, 130 interrupted.
    """


@smolforge.command()
@options.project
@options.model
@click.option("--sandbox", metavar="KIND", help="The sandbox to try.")
@options.as_json
def doctor(dir: str | None, as_json: bool, **given: Any) -> int:
    """Check that this machine is ready, and say how to mend it."""
    from smolforge.doctor import diagnose

    found, terminal = diagnose(dir or ".", given), out()
    if as_json:
        print_json({"diagnoses": found})
    for item in () if as_json else found:
        mark = terminal.paint("✓", "green") if item.ok else terminal.paint("✗", "red")
        detail = terminal.paint(item.detail.replace("\n", "\n" + " " * 12))
        terminal.write(f"{mark} {item.subject:9} {detail}\n")
    return 0 if all(item.ok for item in found) else 2


for command in (
    *(work.run, chat.chat, explain.explain, work.revise, work.resume, work.verify, evaluate.evaluate),
    *(history.list_runs, history.show, history.diff, history.apply, history.undo, history.discard),
    *(archive.search, archive.replay, archive.export, archive.gc),
    *(checkpoints.checkpoints, checkpoints.rewind, plan.plan, memory.memory, serve.serve, worker.worker),
):
    smolforge.add_command(command)


def _with_command(arguments: list[str]) -> list[str]:
    """With no command, smolforge is a chat. Without a terminal to chat on, it says how it is used."""
    if not arguments:
        return ["chat"] if sys.stdin.isatty() else []
    is_option = arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")
    return ["chat", *arguments] if is_option else arguments


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    for signum in (signal.SIGTERM, signal.SIGHUP):  # these too leave a run that can be resumed
        if signal.getsignal(signum) == signal.SIG_DFL:
            signal.signal(signum, signal.default_int_handler)
    try:
        status = smolforge.main(_with_command(sys.argv[1:]), prog_name="smolforge", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = 2
    except click.Abort:
        status = 130
    except SmolforgeError as error:
        err().line(f"Error: {error}", "red")
        status = 1 if isinstance(error, ConflictError) else 2
    sys.exit(status or 0)
