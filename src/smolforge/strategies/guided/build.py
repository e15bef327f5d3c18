"""The first pass: a plan, tests from the plan, and then the code, one piece at a time."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from smolforge import syntax
from smolforge.events import (
    Continued,
    CriterionSet,
    Event,
    Slot,
    Stage,
    StageStarted,
    TestsLocked,
    ToolFinished,
    every,
    last,
    since,
    tree_of,
    work_of,
)
from smolforge.prompts import prompt
from smolforge.stacks import layout, package_name
from smolforge.strategies.guided import acceptance, python
from smolforge.strategies.guided.plan import Item, parse_plan, plan_grammar
from smolforge.strategies.guided.suspects import function_slot, outline
from smolforge.strategies.steps import Finish, Lock, Put, Step, View
from smolforge.text import read_text, shorten
from smolforge.workspace.scope import is_writable

TRIES = 3  # for a reply that holds no usable answer
_COMMAND = re.compile(r"\b(CLI|command.line)\b", re.I)
_WITH_TESTS = re.compile(r",? (with|and|including) (unit |pytest )?tests\b", re.I)  # they are written in any case
_NOT_CODE = re.compile(r"__main__\.py|[/ ]tests?[_. ]")


def build(view: View) -> Step | None:
    """The next step of the first pass, or None once it is over."""
    items = plan_of(view)
    tries = len(view.stages("plan", view.round if items else since(view.round, Continued)))
    # A function that returns nothing is one that a small model cannot write a test for.
    is_testable = not _is_new_python(view) or all(i.is_main or not i.signature.endswith("None") for i in items)
    if tries < TRIES and not (items and is_testable):
        return _plan(view, tries)
    if not items:
        return Finish("stuck", "The model gave no plan that names a file.")
    if _lacks_main(view, items):
        return _plan(view, 0, items)
    if view.stages("repair") or view.stages("rewrite"):
        return None
    # The plan is all that there is to check a small model's work by, unless the user gave a check.
    wants_tests = view.settings.tests_first or (view.settings.tests_first is None and not view.settings.check)
    if wants_tests and view.commands and not view.is_revision and (step := _tests_first(view, items)):
        return step
    for stage in _code_stages(view, items):
        if step := _unless_done(view, stage):
            return step
    main = next((item for item in items if item.is_main and _is_new_python(view)), None)
    pyproject = read_text(view.files, "pyproject.toml")
    if main and pyproject and "/" in main.path and "[project.scripts]" not in pyproject:
        return Put("Adding the command's entry point", python.entry_points(main, pyproject))
    return None


def plan_of(view: View) -> list[Item]:
    items = parse_plan(view.answer("plan"), view.files_at(view.base).paths)
    items = [item for item in items if is_writable(view.settings, item.path)]
    code = [item for item in items if view.role(item.path) in ("source", "prose", "data")]
    if _is_new_python(view):  # without a signature there is nothing to write a test against
        return [item for item in code if item.python_header and not _NOT_CODE.search(f"{item.path} {item.name}")]
    return code


def first_plan(view: View) -> list[Item]:
    """The plan that the locked tests were written from."""
    while view.is_revision:
        view = View(view.before(view.round), view.files_at)
    return plan_of(view)


def _is_new_python(view: View) -> bool:
    return view.is_new and not view.is_revision and view.stack is not None and view.stack.name == "python"


def _lacks_main(view: View, items: list[Item]) -> bool:
    wants_command = _is_new_python(view) and _COMMAND.search(view.request) and len(view.stages("plan")) <= TRIES
    return bool(wants_command) and not any(item.is_main for item in items)


def _plan(view: View, tries: int, so_far: Sequence[Item] = ()) -> Stage:
    grammar = ""
    if _is_new_python(view):
        brief = prompt("guided_plan_python", request=_WITH_TESTS.sub("", view.request))
        prefill = "".join(f"- {item.path}: {item}\n" for item in so_far) + f"- {package_name(view.project_name)}/"
        if _COMMAND.search(view.request):
            prefill += "cli.py: def main(argv: list[str]) -> None  #" if so_far else "core.py: def"
        else:
            grammar = plan_grammar(package_name(view.project_name))
    else:
        where = layout(view.stack, view.project_name) if view.stack and view.is_new else ""
        request = view.feedback or view.request
        brief = prompt("guided_plan", request=request, layout=where, outline=outline(view.files, view.role, request))
        prefill = "- "
    slot = Slot("text", prefill=prefill, max_lines=len(so_far) + 1 if so_far else 8, grammar=grammar)
    return Stage("plan", "Planning", brief, "", slot=slot, temperature=0.7 if tries else 0, max_output=400)


def _by_file(items: list[Item]) -> dict[str, list[Item]]:
    files: dict[str, list[Item]] = {}
    for item in sorted(items, key=lambda item: item.is_main):  # it uses the rest
        files.setdefault(item.path, []).append(item)
    return files


def _tests_first(view: View, items: list[Item]) -> Step | None:
    tested = [item for item in items if acceptance.path_for(view, item.path)]
    if view.locked:
        stated = len(every(work_of(view.events), CriterionSet))
        return acceptance.criterion(view, tested[stated]) if stated < len(tested) else None
    for path in dict.fromkeys(acceptance.path_for(view, item.path) for item in tested):
        brief, slot = acceptance.question(view, path, items)
        if step := _unless_done(
            view, Stage("tests", f"Writing {path}", brief, "", ("write",), slot, path, max_output=600)
        ):
            return step
        text = read_text(view.files, path)
        if path.endswith(".py") and "pytest." in text and python.parses(text) and "import pytest" not in text:
            return Put(f"Importing pytest in {path}", {path: python.with_import(text, "import pytest\n")})
    return Lock() if tested else None


def _code_stages(view: View, items: list[Item]) -> Iterator[Stage]:
    before = view.files_at(tree_of(view.before(view.round)) if view.is_revision else view.base)
    written: list[Item] = []
    for path, found in _by_file(items).items():
        if before.read(path):
            yield from (_change(view, item) for item in found)
        else:
            yield _new_file(view, path, found, written)
        written += found


def _new_file(view: View, path: str, items: list[Item], others: list[Item]) -> Stage:
    first = items[0]
    slot = Slot("file", path, prefill=first.python_header and f"{first.python_header}\n{_docstring(first)}")
    if len(items) == 1 and first.is_main:
        start = f"{python.MAIN}\n{_docstring(first)}{python.MAIN_START}"
        slot = Slot("addition", path, f"import sys\n\n{python.imports_of(others)}", prefill=start)
    elif len(items) == 1 and slot.prefill:  # the reply can then be ended where the function ends
        slot = replace(slot, shape="addition")
    brief = prompt(
        "guided_file",
        request=view.request,
        path=path,
        interface="\n".join(map(str, items)),
        others="It can use:\n" + "\n".join(f"{item.path}: {item}" for item in others) if others else "",
        tests=_tests_for(view, path),
    )
    return Stage("code", f"Writing {path}", brief, "", ("write",), slot, path, max_output=2000)


def _change(view: View, item: Item) -> Stage:
    """In a file that exists, only the planned function is written."""
    source, text = syntax.load(view.files, item.path), read_text(view.files, item.path)
    function = next((f for f in source.functions if f.name == item.name), None) if source else None
    if source and function:
        slot = function_slot(source, function, keep_start=False)
    elif source and item.name:
        slot = Slot(
            "addition", item.path, text, prefill=item.python_header and f"{item.python_header}\n{_docstring(item)}"
        )
    else:
        slot = Slot("file", item.path)
    shown = slot.old if slot.shape == "function" else shorten(text, 1500) if slot.shape == "addition" else text
    task = {"function": "Rewrite only this function", "addition": "Write only the new function"}.get(slot.shape)
    brief = prompt(
        "guided_change",
        request=view.feedback or view.request,
        path=item.path,
        code=shown,
        task=f"{task or 'Rewrite the whole file'}: {item}",
        tests="" if view.is_revision else _tests_for(view, item.path),
    )
    subject = f"{item.path} {item.name}".strip()
    return Stage("code", f"Changing {subject}", brief, "", ("write", "edit"), slot, subject, max_output=2000)


def _docstring(item: Item) -> str:
    text = item.purpose.replace("\\", "").replace('"', "'").rstrip(".")
    return f'    """{text[:1].upper()}{text[1:]}."""\n' if text else ""


def _tests_for(view: View, path: str) -> str:
    tests = read_text(view.files, acceptance.path_for(view, path)) if view.locked else ""
    return f"It must pass these tests:\n```\n{shorten(tests.strip(), 1500)}\n```" if tests else ""


def _unless_done(view: View, stage: Stage) -> Step | None:
    """The stage, if it has not run yet, or has just run and gave nothing usable."""
    starts = [
        index
        for index, event in enumerate(view.round)
        if isinstance(event, StageStarted) and (event.stage.name, event.stage.subject) == (stage.name, stage.subject)
    ]
    if not starts:
        return replace(stage, temperature=0.2)
    after = view.round[starts[-1] + 1 :]
    if last(after, StageStarted) or last(after, TestsLocked) or _is_usable(view, stage, after):
        return None
    resumed_at = len(view.round) - len(since(view.round, Continued))
    if sum(start >= resumed_at for start in starts) >= TRIES:
        return Finish("stuck", f"The model gave no usable code for {stage.subject} in {TRIES} replies.")
    first = view.round[starts[0]]
    assert isinstance(first, StageStarted)
    return replace(first.stage, temperature=0.7, start_from=tree_of(view.before(view.round[starts[0] :])))


def _is_usable(view: View, stage: Stage, events: Sequence[Event]) -> bool:
    assert stage.slot
    text = read_text(view.files, stage.slot.path)
    wrote = any(event.ok for event in every(events, ToolFinished))
    if not stage.slot.path.endswith(".py"):
        return wrote
    return wrote and python.parses(text) and (stage.name != "tests" or "assert" in text or "raises" in text)
