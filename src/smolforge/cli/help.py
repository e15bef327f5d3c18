"""Commands whose `--help` is sorted by topic."""

from collections import UserDict
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import click


class Option(click.Option):
    def __init__(self, *arguments: Any, topic: str, **given: Any) -> None:
        super().__init__(*arguments, **given)
        self.topic = topic


class Command(click.Command):
    """Its own options come first, then the shared ones under their topics."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        topics: dict[str, list[tuple[str, str]]] = {"Options": []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                topics.setdefault(option.topic if isinstance(option, Option) else "Options", []).append(row)
        for topic, rows in topics.items():
            with formatter.section(topic):
                formatter.write_dl(rows, col_max=24)


class Commands(click.Group):
    """`topics` gives each command's place as MODULE:NAME. One is imported when looked up, so none pays for the rest."""

    def __init__(self, *, topics: Mapping[str, Mapping[str, str]], **given: Any) -> None:
        places = {name: place for commands in topics.values() for name, place in commands.items()}
        super().__init__(commands=_OnDemand(places), **given)
        self._topics = topics

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for topic, names in self._topics.items():
            with formatter.section(topic):
                formatter.write_dl(
                    [(name.ljust(11), self.commands[name].get_short_help_str(200)) for name in names], 11
                )


class _OnDemand(UserDict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        module, _, attribute = self.data[name].partition(":")
        return getattr(import_module(f"smolforge.cli.{module}"), attribute)
