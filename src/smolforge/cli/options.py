"""The options that commands share. Their values are checked in one place, with the settings files."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from smolforge.cli.help import Option
from smolforge.events import Settings

F = TypeVar("F", bound=Callable[..., Any])

_DEFAULTS = Settings()


def _option(topic: str, flag: str, metavar: str, text: str) -> Callable[[F], F]:
    default = getattr(_DEFAULTS, flag.removeprefix("--").partition("/")[0].replace("-", "_"))
    if not metavar:
        return click.option(flag, cls=Option, topic=topic, is_flag=True, default=None, help=text)
    if default not in (None, ()):
        text += f" Default: {default:,.10g}." if isinstance(default, int | float) else f" Default: {default}."
    return click.option(
        flag,
        cls=Option,
        topic=topic,
        metavar=metavar,
        multiple=default == (),
        help=text + " Repeatable." * (default == ()),
    )


def _group(topic: str, *options: tuple[str, str, str]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = _option(topic, *option)(command)
        return command

    return decorate


project = click.option("-C", "dir", metavar="DIR", help="The project folder. Default: the current one.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON on standard output.")

model = _group(
    "Model",
    (
        "--model",
        "KIND:NAME",
        "KIND is openai, anthropic, gemini, ollama or local, or else chat or responses with --base-url. "
        "Default: a model of the vendor whose key is set, else the built-in one.",
    ),
    ("--base-url", "URL", "The endpoint, up to and with /v1."),
    ("--context-window", "N", "The model's window in tokens."),
)
method = _group(
    "Method",
    (
        "--strategy",
        "free|guided|plain",
        "plain is one call with no repair, as a baseline for eval. Default: guided for local models, else free.",
    ),
    ("--attempts", "N", "Independent tries, of which the best is kept. Default: 1 for free; guided chooses its own."),
    ("--tool-calls", "native|text", "Default: text for local models, else native."),
    (
        "--tests-first/--no-tests-first",
        "",
        "Write and lock acceptance tests before the code. Default: for a new project.",
    ),
)
scope = _group(
    "Scope",
    ("--read", "GLOB", "The only files that the model can see, beside those of --write."),
    ("--write", "GLOB", "The only files that the model can change."),
    ("--no-shell", "", "The model runs no commands. The checks still run."),
    ("--minimal", "", "One shell tool and no system prompt."),
)
extras = _group(
    "Context and tools",
    ("--outline-tokens", "N", "The size of the project's outline in the first prompt; 0 for none."),
    ("--writer-model", "KIND:NAME", "A cheaper model that the main one can hand the writing of files to."),
    ("--writer-base-url", "URL", "Its endpoint."),
    ("--web-search", "SERVICE", "brave, tavily, or the address of a SearXNG server."),
    ("--tool", "FILE", "A Python file of your own tools, which run on the host."),
)
checks = _group(
    "Project",
    ("--check", "CMD", "What decides success. Default: detected from the project."),
    ("--no-check", "", "Run no check; the verdict is then unverified."),
    ("--stack", "NAME", "python, node, typescript, react, rust, go, or one from your settings."),
    ("--include", "GLOB", "Ignored files that the sandbox may read."),
    ("--max-project-mb", "N", "The most that is copied."),
)
verdict = _group(
    "Verdict",
    ("--allow-test-changes", "GLOB", "Tests that the request may change."),
    ("--ignore-failing", "", "Excuse the tests that failed before the change."),
    ("--max-mutants", "N", "Deliberate faults to try the tests on."),
)
sandbox = _group(
    "Sandbox",
    ("--sandbox", "KIND", "auto (the default), bwrap, landlock, seatbelt, container, e2b, modal, or none: unconfined."),
    ("--image", "NAME", "For a container or hosted sandbox. Default: one for the project's stack."),
    ("--setup", "CMD", "A command to run as root on the image, cached as a layer."),
    ("--allow-host", "HOST", "A further host that installs and the fetch tool may reach."),
    ("--command-timeout", "SECONDS", "For each command and check."),
    ("--memory-mb", "N", "For all processes in a sandbox."),
    ("--disk-mb", "N", "What a sandbox may write."),
    ("--max-processes", "N", "In a sandbox at once."),
)
budgets = _group(
    "Limits",
    ("--max-turns", "N", "Replies from the model."),
    ("--max-tool-calls", "N", "Tool calls."),
    ("--max-tokens", "N", "Tokens in and out."),
    ("--max-cost", "USD", "Where the model's price is known."),
    ("--max-seconds", "N", "Time for the model's work."),
)


def of_a_new_run(command: F) -> F:
    groups: tuple[Callable[[F], F], ...] = (model, method, scope, extras, checks, verdict, sandbox, budgets)
    for group in reversed(groups):
        command = group(command)
    return command
