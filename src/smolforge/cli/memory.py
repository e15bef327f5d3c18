"""The commands that read and change a project's memory."""

import sys
from collections.abc import Sequence
from itertools import islice

import click

from smolforge.cli import options
from smolforge.cli.decide import print_json
from smolforge.cli.terminal import err, out
from smolforge.events import Memory
from smolforge.text import decode

MAX_INPUT_BYTES = 2**20


class AnyText(click.Command):
    """An argument that is not exactly one of the options is text, even `-O2` or `--no-cache`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        known = {name: each for each in self.get_params(ctx) if isinstance(each, click.Option) for name in each.opts}
        given, texts, rest = list[str](), list[str](), iter(args)
        for word in rest:
            if word == "--":
                texts += rest
            elif word in known:
                given += [word, *islice(rest, 0 if known[word].is_flag else 1)]
            else:
                (given if word.startswith("--") and word.partition("=")[0] in known else texts).append(word)
        # Put so, an option that lacks its value is still the last word.
        lacks_value = bool(given) and given[-1] in known and not known[given[-1]].is_flag
        return super().parse_args(ctx, given if lacks_value else [*given, "--", *texts])


@click.group()
def memory() -> None:
    """Keep facts about this project, which reach later runs when they are relevant."""


@memory.command(cls=AnyText)
@click.argument("id")
@click.argument("text")
@options.project
@options.as_json
def add(id: str, text: str, dir: str | None, as_json: bool) -> None:
    """Remember TEXT under ID, in place of what was there. With - the text is read from standard input."""
    from smolforge import memories, redaction

    if text == "-":
        text = decode(sys.stdin.buffer.read(MAX_INPUT_BYTES))
    entry, replaced = memories.add(dir or ".", id, text)
    if entry.text.count(redaction.MARK) > text.count(redaction.MARK):
        err().line(f"A secret was left out: {entry.text}", "yellow")
    _show(entry, f"{'Replaced' if replaced else 'Remembered'} {entry.id}.", as_json)


@memory.command()
@click.argument("id")
@options.project
@options.as_json
def get(id: str, dir: str | None, as_json: bool) -> None:
    """Print an entry's text."""
    from smolforge import memories

    entry = memories.get(dir or ".", id)
    _show(entry, entry.text, as_json)


@memory.command(cls=AnyText)
@click.argument("text", nargs=-1, required=True)
@options.project
@options.as_json
def search(text: tuple[str, ...], dir: str | None, as_json: bool) -> None:
    """Find the entries that have any of these words, best first."""
    from smolforge import memories

    _list(memories.search(dir or ".", " ".join(text)), "No entry matches.", as_json)


@memory.command("list")
@options.project
@options.as_json
def list_entries(dir: str | None, as_json: bool) -> None:
    """List every entry."""
    from smolforge import memories

    _list(memories.entries(dir or "."), "Nothing is remembered here yet. To add: smolforge memory add ID TEXT", as_json)


@memory.command()
@click.argument("id")
@options.project
@options.as_json
def forget(id: str, dir: str | None, as_json: bool) -> None:
    """Delete an entry."""
    from smolforge import memories

    entry = memories.forget(dir or ".", id)
    _show(entry, f"Forgot {entry.id}: {entry.text}", as_json)


def _show(entry: Memory, words: str, as_json: bool) -> None:
    if as_json:
        print_json(entry)
    else:
        out().line(words)


def _list(entries: Sequence[Memory], if_none: str, as_json: bool) -> None:
    if as_json:
        print_json({"memories": entries})
        return
    terminal = out()
    for entry in entries:
        text = terminal.paint(entry.text.replace("\n", "\n  "))
        terminal.write(f"{terminal.paint(entry.id, 'bold')}: {text}\n")
    if not entries:
        err().line(if_none)
