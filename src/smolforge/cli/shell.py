"""Tab completion for bash, zsh and fish. What a value can be is read from its placeholder in `--help`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, get_args, get_type_hints

import click
from click.shell_completion import CompletionItem, get_completion_class

import smolforge
from smolforge.cli.terminal import one_line, out, safe

VARIABLE = "_SMOLFORGE_COMPLETE"
_PATHS = {"DIR": "dir", "SET": "dir", "FILE": "file", "PATH": "file", "GLOB": "file", "FILE:LINE:COL": "file"}


@click.command("shell-completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def shell_completion(context: click.Context, shell: str) -> int:
    """Print the script that lets Tab complete commands, options and runs.

    \b
    eval "$(smolforge shell-completion bash)"    # in ~/.bashrc
    eval "$(smolforge shell-completion zsh)"     # in ~/.zshrc, after compinit
    smolforge shell-completion fish | source     # in ~/.config/fish/config.fish
    """
    kind = get_completion_class(shell)
    assert kind
    out().write(kind(context.find_root().command, {}, "smolforge", VARIABLE).source() + "\n")
    return 0


def offer_values(command: click.Command) -> None:
    """Prepare a command and those under it to answer the shell. They cannot be run afterwards."""
    for parameter in command.params:
        if parameter.metavar:
            parameter.type = _Placeholder(parameter.metavar.strip("[]."))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if found := command.get_command(context, name):
                offer_values(found)


class _Placeholder(click.ParamType):  # type: ignore[type-arg]  # older releases take no arguments
    def __init__(self, name: str) -> None:
        self.name = name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        if self.name in _PATHS:
            return [CompletionItem(incomplete, type=_PATHS[self.name])]
        with suppress(smolforge.SmolforgeError):  # an error would land in the middle of the user's line
            values = self._values(param.name, ctx.params.get("dir") or ".")
            return [CompletionItem(value, help=about) for value, about in values if value.startswith(incomplete)]
        return []

    def _values(self, option: str | None, folder: str) -> Iterable[tuple[str, str | None]]:
        from smolforge.events import Settings

        if self.name == "RUN":
            runs = smolforge.list_runs(dir=folder)
            return [("last", "the latest run"), *((run.run, safe(one_line(run.request, 60))) for run in runs)]
        if self.name == "KIND:NAME":
            from smolforge.choices import models

            return [(name, None) for name in models()]
        if option == "sandbox":
            return [(name, None) for name in get_args(get_type_hints(Settings)["sandbox"])]
        return [(name, None) for name in self.name.split("|") if name != self.name]
