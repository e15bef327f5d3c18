"""The table of commands, and the exit status of each way that one can end."""

import os
import signal
import sys

import click

from smolforge.cli.faults import complain
from smolforge.cli.help import Commands
from smolforge.seams import ConflictError, SmolforgeError
from smolforge.version import __version__

_TOPICS = {
    "Work": {
        "run": "work:run",
        "chat": "chat:chat",
        "explain": "explain:explain",
        "verify": "work:verify",
    },
    "Review and decide": {
        "show": "history:show",
        "diff": "history:diff",
        "apply": "history:apply",
        "undo": "history:undo",
        "revise": "work:revise",
        "resume": "work:resume",
        "discard": "history:discard",
        "checkpoints": "checkpoints:checkpoints",
        "rewind": "checkpoints:rewind",
    },
    "History": {
        "list": "history:list_runs",
        "search": "archive:search",
        "replay": "archive:replay",
        "export": "archive:export",
        "plan": "plan:plan",
        "memory": "memory:memory",
    },
    "Editors and browsers": {
        "complete": "complete:complete",
        "lsp": "lsp:lsp",
        "acp": "acp:acp",
        "serve": "serve:serve",
        "worker": "worker:worker",
    },
    "Upkeep": {
        "doctor": "doctor:doctor",
        "gc": "archive:gc",
        "eval": "evaluate:evaluate",
        "shell-completion": "shell:shell_completion",
    },
}


@click.group(
    cls=Commands, topics=_TOPICS, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, "--version", prog_name="smolforge")
def smolforge() -> None:
    """A small coding agent whose "done" can be trusted. With no command, it starts a chat.

    \b
    smolforge run "fix the failing test"    # in a private copy, in a sandbox
    smolforge apply last                    # your folder changes only now

    Exit status: 0 passed, 1 failed, 2 bad usage or no sandbox, 3 suspect or unverified,
    4 the model could not be reached, 130 interrupted.
    """


def _with_command(arguments: list[str]) -> list[str]:
    """With no command, smolforge is a chat. Without a terminal to chat on, it says how it is used."""
    if not arguments:
        return ["chat"] if sys.stdin.isatty() else []
    is_option = arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")
    return ["chat", *arguments] if is_option else arguments


def run() -> int:
    for signum in (signal.SIGTERM, signal.SIGHUP):  # these too leave a run that can be resumed
        if signal.getsignal(signum) == signal.SIG_DFL:
            signal.signal(signum, signal.default_int_handler)
    if "_SMOLFORGE_COMPLETE" in os.environ:
        from smolforge.cli.shell import offer_values

        offer_values(smolforge)
    try:
        status = smolforge.main(_with_command(sys.argv[1:]), prog_name="smolforge", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = 2
    except click.Abort:
        status = 130
    except SmolforgeError as error:
        complain(error, str(error))
        status = 1 if isinstance(error, ConflictError) else 2
    return status or 0
