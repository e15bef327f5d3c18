"""The commands that list a run's checkpoints and go back to one."""

import click

from smolforge.cli import options
from smolforge.cli.decide import carry_out, print_json
from smolforge.cli.history import load_change
from smolforge.cli.terminal import one_line, out


@click.command()
@click.argument("name", metavar="[RUN]", default="last")
@options.project
@options.as_json
def checkpoints(name: str, dir: str | None, as_json: bool) -> None:
    """List a run's checkpoints."""
    from smolforge import runs
    from smolforge.checkpoints import listing

    run, terminal = runs.find(name, None if dir is None else runs.project(dir), questions=False), out()
    with runs.opened(run, runs.ignore, hold=False) as opened:
        found = listing(opened)
    if as_json:
        print_json({"run": run, "checkpoints": found})
        return
    if not found:
        terminal.line(f"Run {run} has no checkpoints. To go back to its start: smolforge rewind {run} 0")
        return
    for each in found:
        subject = one_line(each.message.partition("\n")[0], max(terminal.width - 17, 20))
        terminal.line(f"{each.number:3}  {each.state:9}  {subject}", "dim" * (each.state == "abandoned"))
    terminal.line(f"To go to one, or with 0 to the start: smolforge rewind {run} N", "dim")


@click.command()
@click.argument("name", metavar="RUN")
@click.argument("number", metavar="N", type=int)
@options.project
@options.as_json
def rewind(name: str, number: int, dir: str | None, as_json: bool) -> int:
    """Take a run's work to checkpoint N, or with 0 to the start, and judge it again.

    Nothing is lost: work since the last checkpoint is kept as a new one, and you can go forward again.
    """
    result = load_change(name, dir)
    return carry_out(lambda view: result.rewind(number, on_event=view), as_json=as_json, run=result.run)
