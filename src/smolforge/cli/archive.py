"""The commands that search, play back, export and prune stored runs."""

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from smolforge.cli import options
from smolforge.cli.decide import print_json
from smolforge.cli.memory import AnyText
from smolforge.cli.terminal import Terminal, err, one_line, out
from smolforge.seams import UsageError

if TYPE_CHECKING:
    from smolforge.history import Match
    from smolforge.pruning import Item

MAX_NAMES = 8  # in one line of gc's report

_run = click.argument("name", metavar="[RUN]", default="last")


def _finite(context: click.Context, parameter: click.Parameter, value: float) -> float:
    if not math.isfinite(value):
        raise click.BadParameter("Give a number.")
    return value


@click.command(cls=AnyText)
@click.argument("text", nargs=-1, required=True)
@options.project
@click.option("--all", "everywhere", is_flag=True, help="Runs of every project.")
@click.option("-n", "--limit", type=click.IntRange(1), default=20, metavar="N", help="How many runs. Default: 20.")
@options.as_json
def search(text: tuple[str, ...], dir: str | None, everywhere: bool, limit: int, as_json: bool) -> None:
    """Find runs by their requests, messages, replies, commands and file names."""
    from smolforge import history

    hits, terminal = history.search(" ".join(text), None if everywhere else dir or ".", limit), out()
    if as_json:
        print_json({"runs": hits})
        return
    if not hits:
        err().line("No run matches." if everywhere else "No run here matches. --all searches those of other projects.")
    several = everywhere or len({hit.dir for hit in hits}) > 1
    for hit in hits:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(hit.started))
        what = f"{hit.dir.rpartition('/')[2]}: {hit.request}" if several else hit.request
        what = terminal.paint(one_line(what, max(terminal.width - 27, 20)))
        terminal.write(f"{terminal.paint(hit.run, 'bold')}  {when}  {what}\n")
        for match in hit.matches:
            terminal.write(f"  {terminal.paint(f'{match.kind:8}', 'dim')}{_marked(terminal, match)}\n")


@click.command()
@_run
@options.project
@click.option(
    "--speed", type=click.FloatRange(0.01), callback=_finite, default=1.0, metavar="N", help="N times as fast."
)
def replay(name: str, dir: str | None, speed: float) -> None:
    """Play a run back as it happened. Nothing is run again."""
    from smolforge import history
    from smolforge.cli.replay import play

    play(history.timeline(name, dir), out(), speed)


@click.command()
@_run
@options.project
@click.option("-o", "--output", metavar="FILE", default="-", help="Write to a file, and not to standard output.")
def export(name: str, dir: str | None, output: str) -> None:
    """Print a run's whole trace as JSON Lines, with secrets redacted."""
    from smolforge import history

    lines = [f"{line}\n" for line in history.export(name, dir)]  # first, so that a wrong name spoils no file
    if output == "-":
        out().write("".join(lines))
        return
    try:
        with open(output, "w", encoding="ascii") as file:
            file.writelines(lines)
    except OSError as error:
        raise UsageError(f"Cannot write {output}: {error.strerror}. Name another file with -o.") from None
    err().line(f"Wrote {len(lines):,} lines to {output}. Redaction goes by patterns, so read it before you share it.")


@click.command()
@click.option(
    "--older-than",
    "days",
    type=click.FloatRange(0),
    callback=_finite,
    default=30.0,
    metavar="DAYS",
    help="Prune what was last used longer ago than this. Default: 30.",
)
@click.option("--unapplied", is_flag=True, help="Also prune old runs whose change was never applied.")
@click.option("--dry-run", is_flag=True, help="Say what would be freed, and remove nothing.")
@options.as_json
def gc(days: float, unapplied: bool, dry_run: bool, as_json: bool) -> None:
    """Free the disk of old runs' files and old caches, for every project. The record of each run stays."""
    from smolforge.pruning import prune

    items = list(prune(days, unapplied=unapplied, dry_run=dry_run))
    freed, kept = [item for item in items if item.freed], [item for item in items if not item.freed]
    total, terminal = sum(item.bytes for item in freed), out()
    if as_json:
        print_json({"dry_run": dry_run, "freed_bytes": total, "items": items})
        return
    verb = "Would free" if dry_run else "Freed"
    _tell(terminal, f"{verb} {_size(total)}" if freed else "Nothing to free.", freed)
    if kept:
        _tell(terminal, f"Kept {_size(sum(item.bytes for item in kept))}", kept)
    if any("unapplied" in item.reason for item in kept):
        terminal.line("Apply or discard an unapplied run, or add --unapplied, which keeps only its record and patch.")


def _marked(terminal: Terminal, match: "Match") -> str:
    """The snippet on one line, from a little before its first match."""
    width = max(terminal.width - 12, 30)
    start = max(min(match.spans[0][0] - width // 3, len(match.snippet) - width), 0) if match.spans else 0
    end = start + width
    edges = [start, *(min(edge, end) for span in match.spans for edge in span), end]
    pieces = (match.snippet[edges[n] : edges[n + 1]] for n in range(len(edges) - 1))
    line = "".join(terminal.paint(piece, *("bold", "yellow") * (n % 2)) for n, piece in enumerate(pieces))
    return "…" * (start > 0) + line + "…" * (end < len(match.snippet))


def _tell(terminal: Terminal, heading: str, items: Sequence["Item"]) -> None:
    terminal.line(heading, "bold")
    groups: dict[tuple[str, str], list[Item]] = {}
    for item in items:
        groups.setdefault((item.kind, item.reason), []).append(item)
    for (kind, reason), group in groups.items():
        noun = {"leftovers": "run's leftovers", "scratch": "scratch folder"}.get(kind, kind)
        plural = "runs' leftovers" if kind == "leftovers" else f"{noun}s"
        names = [item.name for item in group] if kind in ("run", "leftovers") else []
        listed = " ".join(names[:MAX_NAMES]) + " …" * (len(names) > MAX_NAMES)
        counted = f"{len(group):,} {noun if len(group) == 1 else plural}"
        terminal.line(f"  {_size(sum(item.bytes for item in group)):>9}  {counted} ({reason})  {listed}".rstrip())


def _size(count: int) -> str:
    unit, scale = ("GB", 1e9) if count >= 1e9 else ("MB", 1e6) if count >= 1e6 else ("kB", 1e3)
    return f"{count / scale:,.1f} {unit}"
