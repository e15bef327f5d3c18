"""Times the real command on large projects, long runs and a full store, against a scripted model on loopback."""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from msgspec.structs import replace

from smolforge.events import RunStarted, every
from smolforge.store import Store
from smolforge.workspace.stamps import SETTLED_NS

SMOLFORGE = str(Path(sys.executable).with_name("smolforge"))
REQUEST = "the invoice total is wrong when a coupon expires; fix the rounding"
BARS = {5_000: (1000, 50), 50_000: (3000, 300)}  # files: milliseconds to the first request, and for a turn
TURNS = 10  # of each kind, on a large project
REPEATS = 2  # further runs of each project
STORED_RUNS, QUERY_BAR = 10_000, 300
NOUNS = """account address alarm album asset audit badge basket batch booking branch budget buffer bundle cache
calendar campaign channel chart client cluster column comment contact contract coupon cursor customer device digest
document domain draft driver entry event export feed field filter folder form gateway grant graph group header image
import index invoice issue item job journal label layer layout ledger license limit locale market member message metric
module network notice offer order packet page panel parcel partner payment permit plan policy price product profile
project query queue quota rate receipt record refund region report request review role route rule schedule schema score
segment session shipment signal slot source stock stream table task tax template tenant thread ticket token topic total
upload user vendor version view volume wallet widget window worker zone""".split()  # noqa: SIM905
VERBS = """add apply build check clear close compute convert create decode delete encode expire fetch find format load
merge open parse publish read refresh render reset resolve round save send sort split start sync update validate write
""".split()  # noqa: SIM905

Row = tuple[str, float, float | None, str]  # what, the figure, its bar and their unit


# The projects


def make_project(root: Path, count: int) -> None:
    """Six in ten files are modules, two are tests, and the rest documents and data. Folders hold about ten."""
    chance = random.Random(count)
    functions = [_function(chance) for _ in range(5000)]
    modules = ["app"]
    for first in range(0, count - 2, 10):
        package = "/".join((chance.choice(NOUNS[:20]), chance.choice(NOUNS[20:40]), f"{chance.choice(NOUNS)}{first}"))
        top, ending = {6: ("tests", "py"), 7: ("tests", "py"), 8: ("docs", "md"), 9: ("data", "json")}.get(
            first // 10 % 10, ("app", "py")
        )
        (root / top / package).mkdir(parents=True)
        for noun in chance.sample(NOUNS, min(10, count - 2 - first)):
            path = f"{top}/{package}/{'test_' * (top == 'tests')}{noun}"
            size = min(chance.lognormvariate(7.8, 1.2), 200_000)  # a median of 2.4 kB and a mean of 5 kB
            parts = [f"from {chance.choice(modules)} import {_name(chance)}\n" for _ in range(chance.randrange(6))]
            parts += [f'\nclass {noun.title()}{chance.choice(NOUNS).title()}:\n    """Part of {path}."""\n']
            parts += chance.choices(functions, k=int(size / 400))
            parts += [f"\n\ndef test_{noun}():\n    assert {_name(chance)}()\n"] * (top == "tests")
            text = "".join(parts)
            (root / f"{path}.{ending}").write_text(json.dumps(parts) if ending == "json" else text)
            modules += [path.replace("/", ".")] * (top == "app")
    (root / "pyproject.toml").write_text('[project]\nname = "app"\nversion = "1"\n')
    (root / ".gitignore").write_text("node_modules/\n*.log\n/build/\n")


def _name(chance: random.Random) -> str:
    return f"{chance.choice(VERBS)}_{chance.choice(NOUNS)}_{chance.choice(NOUNS)}"


def _function(chance: random.Random) -> str:
    a, b, c = chance.sample(NOUNS, 3)
    return (
        f"\n    def {_name(chance)}(self, {a}, {b}=None):\n"
        f'        """{chance.choice(VERBS).title()} the {a} of each {c}, unless its {b} is missing."""\n'
        f"        {c} = self.{_name(chance)}({a}, limit={chance.randrange(1000)})\n"
        f"        if {b} is None or not {c}.{chance.choice(NOUNS)}:\n"
        f'            raise ValueError(f"cannot {chance.choice(VERBS)} the {c} {{{a}!r}}")\n'
        f"        return [{_name(chance)}(each, {b}) for each in {c}]\n"
    )


def make_dependencies(folder: Path) -> None:
    """1 GB in 20,000 files."""
    data = os.urandom(50_000)
    for package in range(1000):
        (folder / f"package{package}").mkdir(parents=True)
        for number in range(20):
            (folder / f"package{package}" / f"{number}.js").write_bytes(data)


def commit(root: Path) -> None:
    """Packed, as a clone is."""
    git = ("git", "-C", str(root), "-c", "user.name=b", "-c", "user.email=b@localhost", "-c", "gc.auto=0")
    git += ("-c", "core.compression=1", "-c", "core.bigFileThreshold=1")
    for command in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Start")):
        subprocess.run([*git, *command], check=True)


# The model and the command


@contextmanager
def model(commands: Sequence[str], gaps: list[float]) -> Iterator[str]:
    """Calls each command and then ends. A gap runs from the start, or from a reply, to the end of the next request."""
    mark = time.perf_counter()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            nonlocal mark
            body = self.rfile.read(int(self.headers["Content-Length"]))
            gaps.append(1000 * (time.perf_counter() - mark))
            reply = _reply(len(gaps), commands[len(gaps) - 1 : len(gaps)], len(body) // 4)
            head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n" % len(reply)
            mark = time.perf_counter()
            self.wfile.write(head + reply)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _reply(turn: int, commands: Sequence[str], tokens: int) -> bytes:
    functions = [{"name": "sh", "arguments": json.dumps({"command": command})} for command in commands]
    calls = [{"index": 0, "id": f"call_{turn}", "type": "function", "function": each} for each in functions]
    delta = {"role": "assistant", "tool_calls": calls} if calls else {"role": "assistant", "content": "Done."}
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else "stop"}
    event = {"choices": [choice], "usage": {"prompt_tokens": tokens, "completion_tokens": 20}}
    return f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n".encode()


def smolforge(home: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    env = os.environ | {"SMOLFORGE_HOME": str(home), "XDG_CONFIG_HOME": str(home / "config")}
    env["VIRTUAL_ENV"] = sys.prefix  # it has pytest, so that no run builds an environment
    return subprocess.run([SMOLFORGE, *arguments], env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def run(root: Path, home: Path, commands: Sequence[str]) -> list[float]:
    """The milliseconds to the first request, and those of each turn."""
    gaps: list[float] = []
    limits = ("--max-turns", "2000", "--max-tool-calls", "2000", "--max-tokens", "1000000000")
    with model(commands, gaps) as url:
        options = ("-C", str(root), "--no-check", "--json", "--model", "chat:scripted", "--base-url", url, *limits)
        done = smolforge(home, "run", REQUEST, *options)
    written = {command.rpartition("> ")[2] for command in commands if "> " in command}
    result = json.loads(done.stdout or "{}")
    if len(gaps) != len(commands) + 1 or {file["path"] for file in result.get("files", ())} != written:
        raise SystemExit(f"The run did not go as scripted.\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return gaps


def echoes(count: int) -> list[str]:
    return [f"echo turn {number}" for number in range(count)]


# The measures


def projects(scratch: Path, sizes: Sequence[int]) -> Iterator[Row]:
    make_dependencies(dependencies := scratch / "node_modules")
    commands = [*echoes(TURNS + 1), *(f"echo {number} > app/note{number}.txt" for number in range(TURNS))]
    for count in sizes:
        make_project(root := scratch / f"project{count}", count)
        dependencies = dependencies.rename(root / "node_modules")
        start, turn = BARS[count]
        for kind in ("no git", "git"):
            if kind == "git":
                commit(root)
            os.sync()  # the generator's writes are not the command's
            time.sleep(SETTLED_NS / 1e9)  # or the second run too would have to read what was just generated
            name, home = f"{count:,} files, {kind}", scratch / f"home-{count}-{kind}"
            runs = []
            for number in range(1 + REPEATS):
                runs.append(run(root, home, commands))
                with next(root.glob("app/*/*/*/*.py")).open("a") as edited:  # as a user would between runs
                    edited.write(f"# Edit {number}\n")
            yield f"{name}: first request, first run ever", runs[0][0], start, "ms"
            yield f"{name}: first request, later runs", statistics.median(gaps[0] for gaps in runs[1:]), start, "ms"
            for what, part in (
                ("the first turn", slice(1, 2)),
                ("a turn that changes nothing", slice(2, TURNS + 2)),
                ("a turn that writes a file", slice(TURNS + 2, None)),
            ):
                yield f"{name}: {what}", statistics.median(gap for gaps in runs for gap in gaps[part]), turn, "ms"


def long_run(scratch: Path) -> Iterator[Row]:
    root = _small_project(scratch / "long")
    runs = [run(root, scratch / "home-long", echoes(1005)) for _ in range(3)]
    early, late = (statistics.median(gap for gaps in runs for gap in gaps[at - 5 : at + 6]) for at in (10, 1000))
    yield "3 files: a turn, mean of the first 100", statistics.median(sum(g[1:101]) / 100 for g in runs), None, "ms"
    yield "3 files: turn 10", early, None, "ms"
    yield "3 files: turn 1,000", late, None, "ms"
    yield "Turn 1,000 against turn 10", late / early, 2, "times"


def full_store(scratch: Path) -> Iterator[Row]:
    """The events of one real run of ten turns, stored over and over with other requests and in 20 folders."""
    root, home, chance = _small_project(scratch / "stored"), scratch / "home-stored", random.Random(0)
    run(root, home, echoes(10))
    with closing(Store(home)) as store:
        events = store.read(store.runs()[0][0])
        (start,) = every(events, RunStarted)
        for number, folder in zip(range(1, STORED_RUNS), itertools.cycle([root, *(f"/p{n}" for n in range(19))])):
            request = f"{chance.choice(VERBS)} the {chance.choice(NOUNS)} of each {chance.choice(NOUNS)}"
            other = replace(start, run=f"r{number:05}", request=request, dir=str(folder))
            store.append(other.run, *(other if event is start else event for event in events))

    def timed(*arguments: str) -> float:
        began = time.perf_counter()
        done = smolforge(home, *arguments)
        if done.returncode or "r0" not in done.stdout:
            raise SystemExit(f"`{' '.join(arguments)}` found no run.\n{done.stdout}\n{done.stderr}")
        return 1000 * (time.perf_counter() - began)

    name = f"{STORED_RUNS:,} runs"
    yield f"{name}: the first search, which indexes them all", timed("search", "coupon", "--all"), QUERY_BAR, "ms"
    for what, arguments in (
        ("`list`", ("list", "-C", str(root))),
        ("`list --all`", ("list", "--all")),
        ("`search`", ("search", "coupon", "-C", str(root))),
        ("`search --all`, a word in every run", ("search", "echo", "--all")),
    ):
        yield f"{name}: {what}", statistics.median(timed(*arguments) for _ in range(5)), QUERY_BAR, "ms"


def _small_project(root: Path) -> Path:
    root.mkdir()
    (root / "cart.py").write_text("def total(prices):\n    return sum(prices)\n")
    (root / "test_cart.py").write_text("from cart import total\n\n\ndef test_total():\n    assert total([1]) == 1\n")
    (root / "README.md").write_text("# Cart\n")
    commit(root)
    return root


def main() -> None:
    parts = {
        "turns": long_run,
        "store": full_store,
        "projects": lambda scratch: projects(scratch, options.files or list(BARS)),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--files", type=int, choices=BARS, action="append", help="just this size of project")
    options = parser.parse_args()
    print("| Measure | Figure | Bar | |\n|---|---:|---:|---|")
    with tempfile.TemporaryDirectory(prefix="smolforge-scale-") as scratch:
        for part in options.only or parts:
            for what, figure, bar, unit in parts[part](Path(scratch)):
                outcome = "| " if bar is None else f"{bar:,} {unit} | {'held' if figure <= bar else '**missed**'}"
                print(f"| {what} | {figure:,.{1 if figure < 100 else 0}f} {unit} | {outcome} |", flush=True)


if __name__ == "__main__":
    main()
