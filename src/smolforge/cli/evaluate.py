"""The command that measures configurations on tasks with hidden tests."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from smolforge.cli import options
from smolforge.cli.decide import print_json
from smolforge.cli.help import Command
from smolforge.cli.progress import LiveView
from smolforge.cli.terminal import err, out, uncoloured
from smolforge.events import Event, Notice, Progress, Retried
from smolforge.seams import ProviderError, UsageError

if TYPE_CHECKING:
    from smolforge.evals.ledger import Ledger
    from smolforge.evals.runner import Evaluation
    from smolforge.evals.task import TaskSet


def _run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for group in (options.budgets, options.sandbox, options.verdict, options.checks, options.method, options.model):
        command = group(command)
    return command


@click.command("eval", cls=Command)
@click.argument("name", metavar="SET", required=False)
@click.option("--out", "folder", metavar="DIR", help="Where results go. The same command resumes from them.")
@click.option("--trials", metavar="N", type=click.IntRange(1, 1000), default=1, help="Runs of each task. Default: 1.")
@click.option("--tasks", metavar="SELECTOR", multiple=True, help="Names, globs or slices such as 1::4, with commas.")
@click.option("--against", metavar="OPTIONS", help="Compare with the same configuration, changed by these options.")
@click.option("--validate", is_flag=True, help="Check that each task fails as given and passes with its solution.")
@click.option("--report-only", is_flag=True, help="Report on what --out holds, and run nothing.")
@_run_options
@options.as_json
def evaluate(
    name: str | None,
    folder: str | None,
    trials: int,
    tasks: tuple[str, ...],
    against: str | None,
    validate: bool,
    report_only: bool,
    as_json: bool,
    **given: Any,
) -> int:
    """Measure how many tasks are resolved, by tests that the agent cannot see.

    SET is a folder of tasks, humaneval, or exercism:FOLDER.

    \b
    smolforge eval humaneval --tasks 1::4 --out results --against "--strategy plain"
    smolforge eval my-tasks --validate
    """
    from smolforge.evals import bench, ledger, runner, sets

    if validate and report_only:
        raise click.UsageError("Choose one of --validate and --report-only.")
    if not (name or report_only):
        raise click.UsageError("Name a task set: a folder of tasks, humaneval, or exercism:FOLDER.")
    if not (folder or validate):
        raise click.UsageError("Name a folder for the results, such as: --out results")
    place = Path(os.path.realpath(os.path.expanduser(folder or ".")))
    if report_only or not name:
        _report(ledger.Ledger(place), as_json)
        return 0
    configurations = [bench.merged({}, given), *([] if against is None else [bench.merged(given, _parse(against))])]
    for configuration in configurations:
        bench.settings_for(configuration)
    chosen = sets.load(name, tasks)
    if validate:
        return _validate(chosen, configurations[0], as_json)
    with ledger.held(place) as results:
        status = _run(runner.Evaluation(chosen, configurations, trials, results))
        if results.trials:
            _report(results, as_json)
    if status:
        err().line("The trial that was under way is not scored. Run the same command again to go on.")
    return status


def _parse(against: str) -> dict[str, Any]:
    parser = click.command(add_help_option=False)(_run_options(lambda **given: None))
    try:
        return parser.make_context("--against", shlex.split(against)).params
    except (ValueError, click.ClickException) as error:
        why = error.format_message() if isinstance(error, click.ClickException) else str(error)
        raise UsageError(f'--against takes options of a run, such as "--strategy plain". {why}') from None


def _run(evaluation: "Evaluation") -> int:
    terminal = err()
    view = LiveView(terminal)

    def show(event: Event) -> None:
        if isinstance(event, Notice | Retried | Progress):
            view(event)

    try:
        for index, (task, number, label) in enumerate(evaluation.pending, 1):
            title = f"[{index}/{len(evaluation.pending)}] {task.name} {label}{number}"
            with closing(view):
                view(Progress(title))
                trial = evaluation.run(task, number, label, show)
            outcome = "resolved" if trial.resolved else "not resolved"
            style = "green" if trial.resolved else "red" if trial.verdict == "passed" else ""
            terminal.line(f"{title}: {outcome}, verdict {trial.verdict}, {trial.seconds:.1f} s", style)
    except ProviderError as error:
        terminal.line(f"Error: {error}", "red")
        return 4
    except KeyboardInterrupt:
        return 130
    return 0


def _validate(tasks: "TaskSet", given: Mapping[str, object], as_json: bool) -> int:
    from smolforge.evals.runner import validate

    found, terminal = [], err() if as_json else out()
    for item in validate(tasks, given):
        found.append(item)
        terminal.line(f"{'✓' if item.valid else '✗'} {item.task}: {item.reason}", "" if item.valid else "red")
        for line in uncoloured(item.output).splitlines()[-15:]:
            terminal.line(f"    {line}", "dim")
    terminal.line(f"{sum(item.valid for item in found)} of {len(found)} valid.")
    if as_json:
        print_json({"tasks": found})
    return 0 if all(item.valid for item in found) else 1


def _report(results: "Ledger", as_json: bool) -> None:
    from smolforge.evals import report

    summary, terminal = report.write(results), out()
    if as_json:
        print_json(summary)
        return
    terminal.line()
    for figures in summary.configurations:
        terminal.line(report.legend(figures), "bold")
    _table(report.overview(summary))
    if summary.comparison:
        head, *rows = report.by_task(summary)
        if differing := [row for row in rows if row[-1]]:
            _table([head, *differing])
        terminal.line(report.verdict(summary.comparison))
    terminal.line(f"Report: {results.folder / report.PAGE}")


def _table(rows: Sequence[Sequence[str]]) -> None:
    widths, terminal = [max(map(len, column)) for column in zip(*rows, strict=True)], out()
    terminal.line()
    for row in rows:
        terminal.line("   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    terminal.line()
