"""The command that checks this machine."""

from typing import Any

import click

from smolforge.cli import options
from smolforge.cli.decide import print_json
from smolforge.cli.terminal import out


@click.command()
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
