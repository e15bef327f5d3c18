"""Times the building of completion's context in Django, and has the built-in model fill in masked lines."""

import argparse
import ast
import json
import math
import random
import re
import statistics
import subprocess
import sys
import tarfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

from smolforge.completion import LOCAL_TOKENS, REMOTE_TOKENS, Completer
from smolforge.runs import ignore

VERSION = "5.2.7"
PLACES, KEYS = 200, 5
SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return, ast.Raise)


@dataclass(frozen=True)
class Mask:
    path: str
    line: int
    symbol: str
    answer: str  # the line from the symbol on
    text: str  # the file without the answer
    offset: int


def fetch(scratch: Path) -> Path:
    project, archive = scratch / f"django-{VERSION}", scratch / f"django-{VERSION}.tar.gz"
    if not (scratch / "unpacked").exists():
        scratch.mkdir(parents=True, exist_ok=True)
        if not archive.exists():
            wanted = ["--no-deps", "--no-binary", "django", f"django=={VERSION}"]
            subprocess.run([sys.executable, "-m", "pip", "-q", "download", "-d", scratch, *wanted], check=True)
        with tarfile.open(archive) as tar:
            tar.extractall(scratch, filter="data")
        (scratch / "unpacked").touch()
    return project


def first_calls(text: str) -> list[tuple[int, int, str]]:
    """Calls that are the file's first use of a name from the project, in one-line statements in functions."""
    tree, lines = ast.parse(text), text.split("\n")
    imports = (node for node in tree.body if isinstance(node, ast.ImportFrom))
    ours = {a.asname or a.name for n in imports if n.level or n.module.startswith("django") for a in n.names}
    firsts: dict[str, int] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name | ast.Attribute) and (name := ast.unparse(node)).partition(".")[0] in ours:
            firsts[name] = min(node.lineno, firsts.get(name, node.lineno))
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    found = set()
    for statement in (node for function in functions for node in ast.walk(function) if isinstance(node, SIMPLE)):
        line = lines[statement.lineno - 1].encode()
        if (
            statement.end_lineno == statement.lineno
            and line.strip() == line[statement.col_offset : statement.end_col_offset]
        ):
            calls = ((node, ast.unparse(node.func)) for node in ast.walk(statement) if isinstance(node, ast.Call))
            found |= {(call.lineno, call.col_offset, name) for call, name in calls if firsts.get(name) == call.lineno}
    return sorted(found)


def masks(project: Path, seed: int, *, tuning: bool) -> Iterator[Mask]:
    """One from each file, in a random order. A third of the files are for tuning, and are never measured."""
    chance = random.Random(seed)
    paths = sorted(str(path.relative_to(project)) for path in project.glob("django/**/*.py"))
    paths = [path for path in paths if (zlib.crc32(path.encode()) % 3 == 0) == tuning]
    for path in chance.sample(paths, len(paths)):
        text = (project / path).read_text()
        if calls := first_calls(text):
            (line, column, symbol), lines = chance.choice(calls), text.split("\n")
            answer = lines[line - 1].encode()[column:].decode()
            before = "\n".join(lines[:line]).removesuffix(answer)
            yield Mask(path, line, symbol, answer, "\n".join([before, *lines[line:]]), len(before))


def match(project: Path, ledger: Path, chosen: list[Mask], model: str, seconds: float) -> None:
    rows = [json.loads(line) for line in ledger.read_text().splitlines()] if ledger.exists() else []
    done, end = {(row["path"], row["context"]) for row in rows}, time.monotonic() + seconds
    with ExitStack() as stack:
        arms = {
            context: stack.enter_context(
                closing(Completer(project, {"model": model, "no_context": not context}, ignore))
            )
            for context in (True, False)
        }
        for mask, context in product(chosen, arms):
            if (mask.path, context) not in done and time.monotonic() < end:
                rows.append(attempt(arms[context], mask) | {"context": context})
                with ledger.open("a") as file:
                    print(json.dumps(rows[-1]), file=file)
                print(f"{'with' if context else 'without':8}{mask.answer}  <-  {rows[-1]['line']}", flush=True)
    report([row for row in rows if row["path"] in {mask.path for mask in chosen}])


def attempt(completer: Completer, mask: Mask) -> dict:
    place = Path(mask.path), mask.text, mask.offset
    gap = completer.context(*place)
    if any(snippet.path == mask.path for snippet in gap.snippets):
        raise SystemExit(f"The saved {mask.path}, which holds the answer, reached the prompt.")
    result = completer.complete(*place)
    line = result.text.partition("\n")[0].strip()
    return {
        "path": mask.path,
        "at": mask.line,
        "answer": mask.answer,
        "line": line,
        "model": result.model,
        "exact": line == mask.answer,
        "calls": re.search(rf"(?<![\w.]){re.escape(mask.symbol)}\(", line) is not None,
        "twin": mask.answer in gap.marked(),  # the same line is written elsewhere, and was shown
        "tokens": result.usage.input_tokens,
        "seconds": result.usage.seconds,
    }


def report(rows: list[dict]) -> None:
    arms = [{row["path"]: row for row in rows if row["context"] == context} for context in (True, False)]
    pairs = [(row, arms[1][path]) for path, row in arms[0].items() if path in arms[1]]
    print(f"\n{len(pairs)} lines with both answers, from {', '.join({row['model'] for row in rows})}")
    if not pairs:
        return
    print(f"{'':28}{'with':>6}{'without':>9}  only with, only without, two-sided sign test")
    for title, key in (("exact match", "exact"), ("calls the masked symbol", "calls")):
        ours, alone = (sum(pair[arm][key] for pair in pairs) for arm in (0, 1))
        wins, losses = sum(a[key] > b[key] for a, b in pairs), sum(a[key] < b[key] for a, b in pairs)
        tail = sum(math.comb(wins + losses, n) for n in range(min(wins, losses) + 1)) / 2 ** (wins + losses)
        print(f"{title:28}{ours:6}{alone:9}  {wins}, {losses}, p = {min(1, 2 * tail):.3f}")
    twins = (sum(pair[arm]["exact"] and pair[arm]["twin"] for pair in pairs) for arm in (0, 1))
    print("{:28}{:6}{:9}".format("exact, with a twin in sight", *twins))
    for key in ("tokens", "seconds"):
        medians = (statistics.median(pair[arm][key] for pair in pairs) for arm in (0, 1))
        print("{:28}{:6.1f}{:9.1f}".format(f"median {key}", *medians))


def speed(project: Path, seed: int) -> None:
    """One index serves random lines of random files. At each, the first characters are typed one by one."""
    paths = sorted(path for path in project.rglob("*.py") if path.stat().st_size > 1000)
    print(f"{sum(path.is_file() for path in project.rglob('*')):,} files, {PLACES} places, {KEYS} keys at each")
    for budget in (LOCAL_TOKENS, REMOTE_TOKENS):
        chance, arrivals, keys = random.Random(seed), [], []
        began = time.perf_counter()
        with closing(Completer(project, {"model": "local", "prompt_tokens": budget}, ignore)) as completer:
            opening = time.perf_counter() - began
            for path in chance.sample(paths, PLACES + 1):
                text = path.read_text()
                line = chance.choice(list(re.finditer(r"(?m)^ *(\S.*)", text)))
                for count in range(KEYS + 1):
                    before = text[: line.start(1)] + line[1][:count]
                    buffer, began = before + text[line.end() :], time.perf_counter()
                    completer.context(path, buffer, len(before))
                    (keys if count else arrivals).append(1000 * (time.perf_counter() - began))
        print(f"\n{budget} tokens: cold {1000 * opening + arrivals.pop(0):.0f} ms")
        for title, times in (("first request in a file", arrivals), ("each key after that", keys)):
            middle, high = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            print(f"  {title:25} median {middle:5.1f} ms, p95 {high:5.1f} ms, most {max(times):5.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("speed", "match"))
    parser.add_argument("scratch", type=Path, help="a folder for Django and the answers")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lines", type=int, help="only the first so many")
    parser.add_argument("--model", default="local")
    parser.add_argument("--tuning", action="store_true", help="draw from the files that are never measured")
    parser.add_argument("--seconds", type=float, default=3600, help="stop asking then; a later call goes on")
    given = parser.parse_args()
    scratch = given.scratch.resolve()
    project = fetch(scratch)
    if given.action == "speed":
        speed(project, given.seed)
    else:
        chosen = list(islice(masks(project, given.seed, tuning=given.tuning), given.lines))
        name = re.sub(r"\W", "-", f"answers-{given.model}-{given.seed}{'-tuning' * given.tuning}")
        match(project, scratch / f"{name}.jsonl", chosen, given.model, given.seconds)


if __name__ == "__main__":
    main()
