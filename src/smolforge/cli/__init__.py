"""The command line."""

import gc
import os
import signal
import sys
from collections import UserDict
from importlib import import_module
from typing import Any, NoReturn

import click

from smolforge.cli.faults import complain, guarded
from smolforge.seams import ConflictError, SmolforgeError
from smolforge.version import __version__

_COMMANDS = {
    "acp": "acp:acp",
    "apply": "history:apply",
    "chat": "chat:chat",
    "checkpoints": "checkpoints:checkpoints",
    "complete": "complete:complete",
    "diff": "history:diff",
    "discard": "history:discard",
    "doctor": "doctor:doctor",
    "eval": "evaluate:evaluate",
    "explain": "explain:explain",
    "export": "archive:export",
    "gc": "archive:gc",
    "list": "history:list_runs",
    "lsp": "lsp:lsp",
    "memory": "memory:memory",
    "plan": "plan:plan",
    "replay": "archive:replay",
    "resume": "work:resume",
    "revise": "work:revise",
    "rewind": "checkpoints:rewind",
    "run": "work:run",
    "search": "archive:search",
    "serve": "serve:serve",
    "shell-completion": "shell:shell_completion",
    "show": "history:show",
    "undo": "history:undo",
    "verify": "work:verify",
    "worker": "worker:worker",
}


class _OnDemand(UserDict[str, Any]):
    """Imports a command when it is looked up, so that none pays for the others."""

    def __getitem__(self, name: str) -> Any:
        module, _, attribute = self.data[name].partition(":")
        return getattr(import_module(f"{__name__}.{module}"), attribute)


@click.group(
    commands=_OnDemand(_COMMANDS), context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, "--version", prog_name="smolforge")
def smolforge() -> None:
    """A small coding agent whose "done" can be trusted. With no command, it starts a chat.

    \b
    Exit status: 0 passed, 1 failed, 2 bad usage or no sandbox, 3 suspect or unverified,
    4 the model could not be reached, 130 interrupted.
    """


def _with_command(arguments: list[str]) -> list[str]:
    """With no command, smolforge is a chat. Without a terminal to chat on, it says how it is used."""
    if not arguments:
        return ["chat"] if sys.stdin.isatty() else []
    is_option = arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")
    return ["chat", *arguments] if is_option else arguments


def main() -> NoReturn:
    gc.set_threshold(20_000)  # imports make many objects and no garbage
    status = guarded(_run)
    gc.freeze()  # or the interpreter would look through them all as it ends
    sys.exit(status)


def _run() -> int:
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
