"""From a failure to the next try. Tries start from the best work so far, so a bad one costs only its time."""

import re
import textwrap

from msgspec.structs import replace

from smolforge import syntax
from smolforge.events import (
    Chosen,
    Continued,
    Disputed,
    PlanClosed,
    Slot,
    Stage,
    TestResult,
    TestsLocked,
    Verified,
    every,
    since,
)
from smolforge.prompts import prompt
from smolforge.strategies import feedback
from smolforge.strategies.guided import acceptance, allowance, python
from smolforge.strategies.guided.build import first_plan
from smolforge.strategies.guided.suspects import Suspect, frames, function_slot, is_stub, suspects, test_code
from smolforge.strategies.steps import Finish, Lock, Put, Step, View
from smolforge.text import read_text, shorten
from smolforge.workspace.scope import is_writable

MAX_TRIES = 18  # without coming closer
MAX_REPEATS = 6  # tries in a row that gave nothing new
MAX_DISPUTES = 8
TRIES_BEFORE_DISPUTE = 2
SHORT_FUNCTION = 20  # lines
SMALL_FILE = 6000  # characters
_TURNS = (0, 0, 1, 0, 1, 2)  # which suspect each try goes to


def repair(view: View) -> Step:
    if dispute := view.dispute:
        is_rewritten = bool(view.stages("rewrite", since(view.events, Disputed)))
        return Lock() if is_rewritten else _rewrite(view, dispute)
    events = since(view.round, TestsLocked, Continued, PlanClosed)
    best = view.best
    if best.judgement.verdict == "passed":
        return Finish()
    if best.judgement.verdict == "unverified":
        # Tests that the same model wrote for one of several rival versions would settle nothing.
        choices = every(view.round, Chosen)
        is_contested = any(each.tree == best.tree and not each.attempts.is_settled for each in choices)
        return (None if is_contested else acceptance.stronger_tests(view, best)) or Finish()
    after = events[next((n for n, e in enumerate(events) if isinstance(e, Verified) and e.tree == best.tree), 0) :]
    tries = len(view.stages("repair", after))
    trees = [verified.tree for verified in every(events, Verified)]
    if len(trees) > MAX_REPEATS and set(trees[-MAX_REPEATS:]) <= set(trees[:-MAX_REPEATS]):
        return Finish("stuck", f"The last {MAX_REPEATS} tries gave code that had already failed.")
    if tries >= MAX_TRIES:
        return Finish("stuck", f"{MAX_TRIES} tries in a row came no closer.")
    # A missing import is mended where it shows, since the try that lacks it may otherwise be right.
    for candidate in (view.verdicts[-1], best):
        if (put := _missing_import(view, candidate)) and not _was_tried(view, put):
            return put
    return _dispute(view, best, tries) or _try(view, best, tries)


def has_lead(view: View, failed: Verified) -> bool:
    """Whether the failure points to some code."""
    return bool(_forgotten(view, failed) or _suspects(view, failed) or _whole_file(view, failed, [], 0))


def meets_stub(view: View, failed: Verified) -> bool:
    """Whether the tests fail for want of a function that is declared but not written."""
    return any(is_stub(suspect.function) for suspect in _suspects(view, failed)[:1])


def _suspects(view: View, failed: Verified) -> list[Suspect]:
    judgement = failed.judgement
    failures = judgement.failures or [TestResult("", "failed", message=c.output) for c in judgement.checks if c.exit]
    found = suspects(view.files_at(failed.tree), view.role, failures, view.request)
    return [each for each in found if is_writable(view.settings, each.source.path)]


def _try(view: View, best: Verified, tries: int) -> Step:
    files, judgement = view.files_at(best.tree), best.judgement
    failure = _failure(view, best)
    found = _suspects(view, best)[:3]
    unwritten = [suspect for suspect in found if _was_stub(view, suspect)]
    left = [suspect for suspect in unwritten or found if allowance.samples_left(view, _subject(suspect)) > 0]
    slot = _forgotten(view, best)
    is_built = all(check.built for check in judgement.checks)
    if slot is None and found and is_built and not left:
        names = ", ".join(suspect.function.name for suspect in unwritten or found)
        return Finish("stuck", f"No version of {names} passed. Resume the run to try more.")
    if slot is None and found and is_built and (tries % 6 != 5 or not view.is_new):
        suspect = left[_TURNS[tries % len(_TURNS)] % len(left)]
        slot = function_slot(suspect.source, suspect.function)
        subject, code = _subject(suspect), textwrap.dedent(slot.old)
    else:
        slot = slot or _whole_file(view, best, found, tries)
        if slot is None:
            return Finish("stuck", "The failure points to no code that a small model could rewrite.")
        subject, code = slot.path, shorten(read_text(files, slot.path), SMALL_FILE)
    earlier = sum(stage.subject == subject for stage in view.stages("repair"))
    shown = prompt("guided_failure", request=view.request, path=slot.path, code=code, failure=failure)
    # Shown its faulty code, a small model mostly copies it. So a short function is also written anew from its
    # signature and docstring, and that comes first where there is a docstring to go by.
    is_short = slot.shape == "function" and bool(slot.prefill) and slot.old.count("\n") < SHORT_FUNCTION
    afresh_first = is_short and '"""' in slot.prefill
    is_sampled = slot.shape == "function" and allowance.attempts(view) > 1
    is_new = slot.shape == "function" and bool(unwritten)
    if is_new and (is_sampled or not earlier % 2):
        brief = _first_writing(view, best, suspect, slot)
    elif is_short and earlier % 2 != afresh_first:
        brief = prompt("guided_afresh", request=view.request, tests=_tests(view, best), start=slot.prefill)
    else:
        brief = f"{shown}\n\n{prompt('guided_repair', what=_what(slot))}"
    limit = 300 + len(code) // 2 if slot.shape == "function" else 2500
    limit = allowance.max_output(view, subject, slot, limit) if is_sampled else limit
    title = f"{'Writing' if is_new else 'Repairing'} {subject}" + (f" (try {earlier + 1})" if earlier else "")
    samples, heat = allowance.samples_left(view, subject) * is_sampled, 0.8 if earlier or is_sampled else 0.2
    return Stage("repair", title, brief, "", ("write", "edit"), slot, subject, best.tree, heat, limit, samples)


def _is_open(view: View, path: str) -> bool:
    return view.role(path) == "source" and is_writable(view.settings, path)


def _subject(suspect: Suspect) -> str:
    return f"{suspect.function.full_name} in {suspect.source.path}"


def _was_stub(view: View, suspect: Suspect) -> bool:
    old = syntax.load(view.files_at(view.base), suspect.source.path)
    return any(f.full_name == suspect.function.full_name and is_stub(f) for f in old.functions) if old else False


def _first_writing(view: View, best: Verified, suspect: Suspect, slot: Slot) -> str:
    """A documented function is mostly written best from its documentation alone, and a short prompt saves seconds."""
    source, function = suspect.source, suspect.function
    others = "\n".join([*source.lines[: function.first - 1], *source.lines[function.last :]]).strip()
    needs_tests = '"""' not in slot.prefill and "'''" not in slot.prefill
    return prompt(
        "guided_write",
        request=view.request,
        others=f"{slot.path} also has:\n```\n{shorten(others, 800)}\n```" if len(source.functions) > 1 else "",
        tests=f"It must pass:\n```\n{_tests(view, best)}\n```" if needs_tests else "",
        start="" if allowance.is_built_in(view) else f"Complete this function:\n```\n{slot.prefill}```",
    )


def _what(slot: Slot) -> str:
    return {"function": "the corrected function", "addition": "only what is missing"}.get(
        slot.shape, f"all of {slot.path}"
    )


def _tests(view: View, best: Verified) -> str:
    files = view.files_at(best.tree)
    codes = dict.fromkeys(test_code(files, test) or test.message for test in best.judgement.failures[:2])
    return shorten("\n\n".join(codes), 1000)


def _failure(view: View, best: Verified) -> str:
    """The failing test and its error in few words: every line costs a small model time and attention."""
    if best.judgement.verdict == "suspect":
        return feedback.findings(best.judgement)
    failed = best.judgement.failures[:1]
    if not failed:
        return feedback.failures(best.judgement, 1600)
    errors = [line[1:].strip() for line in failed[0].message.splitlines() if line.startswith("E ")]
    error = "\n".join(errors[:4]) or failed[0].message
    return f"{shorten(test_code(view.files_at(best.tree), failed[0]), 700)}\n\n{shorten(error, 600)}".strip()


def _forgotten(view: View, best: Verified) -> Slot | None:
    """A file, or a name in one, that is imported but was never written."""
    files, text = view.files_at(best.tree), feedback.failures(best.judgement)
    prefix = "src/" if any(path.startswith("src/") for path in files.paths) else ""
    if found := re.search(r"No module named '([\w.]+)'", text):
        path = f"{prefix}{found[1].replace('.', '/')}.py"
        is_ours = any(other.startswith(path.rpartition("/")[0] + "/") for other in files.paths) and "." in found[1]
        return Slot("file", path) if is_ours and path not in files.paths else None
    if found := re.search(r"cannot import name '(\w+)' from '([\w.]+)'", text):
        path = next((path for path in files.paths if python.module_of(path) == found[2]), "")
        if path and view.role(path) == "source":
            start = f"{'class' if found[1][0].isupper() else 'def'} {found[1]}"
            return Slot("addition", path, read_text(files, path), prefill=start)
    if found := re.search(r"Cannot find module '(?:[^']*/)?(src/[\w./-]+\.\w+)'", text):
        return Slot("file", found[1]) if found[1] not in files.paths else None
    return None


def _whole_file(view: View, best: Verified, found: list[Suspect], tries: int) -> Slot | None:
    files, base = view.files_at(best.tree), view.files_at(view.base)
    named = [path for path, _ in reversed(frames(feedback.failures(best.judgement), files))]
    named += [finding.path for finding in best.judgement.findings] + [suspect.source.path for suspect in found]
    changed = [path for path in files.paths if view.role(path) == "source" and files.read(path) != base.read(path)]
    for paths in (named, changed):
        small = [p for p in dict.fromkeys(paths) if _is_open(view, p) and 0 < len(files.read(p) or b"") <= SMALL_FILE]
        if small:
            return Slot("file", small[tries // 2 % len(small)])
    return None


def _missing_import(view: View, verified: Verified) -> Put | None:
    files = view.files_at(verified.tree)
    for test in verified.judgement.failures:
        name, places = re.search(r"NameError: name '(\w+)' is not defined", test.message), frames(test.message, files)
        if name and places and _is_open(view, path := places[-1][0]):
            sources = (other for other in files.paths if other.endswith(".py") and view.role(other) == "source")
            text, statement = read_text(files, path), python.import_for(name[1], path, files, sources)
            if statement and statement not in text and python.parses(text):
                return Put(f"Importing {name[1]} in {path}", {path: python.with_import(text, statement)}, verified.tree)
    return None


def _was_tried(view: View, put: Put) -> bool:
    trees = {verified.tree for verified in view.verdicts}
    return any(all(read_text(view.files_at(tree), path) == text for path, text in put.files.items()) for tree in trees)


def _dispute(view: View, best: Verified, tries: int) -> Disputed | None:
    """A test that the model wrote itself is as likely to be wrong as its code."""
    if not view.locked or len(every(view.round, Disputed)) >= MAX_DISPUTES:
        return None
    files = view.files_at(best.tree)
    planned = {acceptance.path_for(view, item.path) for item in first_plan(view)}.intersection(view.locked.paths)
    for test in best.judgement.failures:
        if test.path not in planned:
            continue
        places = frames(test.message, files)
        is_own_fault = not test.asserted and bool(places) and places[-1][0] == test.path and not _forgotten(view, best)
        if is_own_fault or "fixture '" in test.message:
            return Disputed(test.path, test.name or test.path, "It crashes in its own code.")
        # Only once: to ask again and again would be to search for a test that agrees with the code.
        is_first = not any(earlier.test == test.name for earlier in every(view.round, Disputed))
        if tries >= TRIES_BEFORE_DISPUTE and test.name and is_first:
            return Disputed(test.path, test.name, f"{tries + 1} versions of the code all failed it.")
    return None


def _rewrite(view: View, dispute: Disputed) -> Stage:
    """The test is written anew from the plan. Its author is not told what the code returned."""
    tree = view.best.tree
    plan, tests = first_plan(view), syntax.load(view.files_at(tree), dispute.path)
    function = next((f for f in tests.functions if f.name == dispute.test), None) if tests else None
    if tests and function and tests.family == "python":
        brief, start = acceptance.question_again(view, tests, function, plan)
        slot = replace(function_slot(tests, function), prefill=start)
    else:
        brief, slot = acceptance.question(view, dispute.path, plan)
    return Stage(
        "rewrite", f"Rewriting {dispute.test}", brief, "", ("write", "edit"), slot, dispute.path, tree, 0.7, 600
    )
