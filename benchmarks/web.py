"""Times the page in Chromium: how soon events reach it under load, and how soon a long diff opens.

The model is scripted, so this measures smolforge alone. The server, the queue, the sandboxes and the checks are real.
"""

import json
import socket
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import repeat
from pathlib import Path
from selectors import EVENT_READ, DefaultSelector

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from browsing import chromium
from model_server import Answer, call
from playwright.sync_api import Page
from projects import CART, FIX, write
from serving import Served

RUNS, STREAMS = 20, 50
TURNS, THINKING = 20, 0.5  # replies with a command in each run, and the model's seconds for each
DIFF_LINES, OPENINGS = 5000, 5

# This listener comes after the page's own, so the page has dealt with the event when it is called.
LISTEN = """async () => {
  const { news } = await import("/static/lib/feed.js");
  Object.assign(window, { delays: [], ended: 0 });
  news.listen(({ kind, data }) => {
    if (kind !== "logged") return;
    if (data.event.type === "RunEnded") ended += 1;
    const handled = Date.now() - 1000 * data.time;
    requestAnimationFrame(() => delays.push([handled, Date.now() - 1000 * data.time]));
  });
}"""
# From the start of navigation until the frame after the one that has every line. Their colours come later.
AWAIT_DIFF = """window.opened = new Promise((resolve) => {
  const look = () => document.querySelectorAll(".code:is(.added, .removed)").length >= %d
    ? requestAnimationFrame(() => resolve(performance.now())) : requestAnimationFrame(look);
  look();
})"""
AWAIT_COLOURS = """new Promise((resolve) => {
  const look = () => document.querySelector(".t-keyword") ? resolve(performance.now()) : requestAnimationFrame(look);
  look();
})"""


def work(body: dict) -> object:
    turn = sum(message["role"] == "assistant" for message in body["messages"])
    time.sleep(THINKING)
    if turn < TURNS:
        return Answer(
            f"This is turn {turn}, and I will look at the code again.", [call("sh", command=f"cat cart.py # {turn}")]
        )
    return FIX if turn == TURNS else "Fixed."


@contextmanager
def streams(served: Served, many: int) -> Iterator[list[int]]:
    """Further readers of every run's events. Yields the bytes that each has read."""
    sizes, done = [0] * many, threading.Event()
    request = (
        f"GET /api/events HTTP/1.1\r\nHost: 127.0.0.1:{served.port}\r\nAuthorization: Bearer {served.token}\r\n\r\n"
    )

    def drain() -> None:
        while not done.is_set():
            for key, _ in selector.select(0.1):
                sizes[key.data] += len(key.fileobj.recv(1 << 20))

    with ExitStack() as stack, DefaultSelector() as selector:
        for number in range(many):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", served.port)))
            connection.sendall(request.encode())
            selector.register(connection, EVENT_READ, number)
        reader = threading.Thread(target=drain)
        reader.start()
        try:
            yield sizes
        finally:
            done.set()
            reader.join()


def delays(page: Page, root: Path) -> None:
    with Served(write(root / "cart", CART), root / "home", repeat(work), "--jobs", RUNS, "--max-mutants", 1) as served:
        page.goto(served.login)
        page.get_by_label("Request").wait_for()
        page.evaluate(LISTEN)
        with streams(served, STREAMS - 1) as sizes:
            began, runs = time.monotonic(), [served.start() for _ in range(RUNS)]
            page.goto(f"{served.url}/#/runs/{runs[0]}/activity")
            while page.evaluate("ended") < RUNS and time.monotonic() < began + 600:
                time.sleep(1)
            seconds = time.monotonic() - began
        verdicts = {served.wait(run)["verdict"] for run in runs}
        logs = [served.get(f"/api/runs/{run}/log")["events"] for run in runs]
    seen = page.evaluate("delays")
    events = [entry for log in logs for entry in log]
    if verdicts != {"passed"} or len(seen) != len(events) or min(sizes) < len(json.dumps(events)) / 2:
        raise SystemExit(
            f"Verdicts {verdicts}; the page got {len(seen)} of {len(events)}; a stream {min(sizes)} bytes."
        )
    overlap = min(log[-1]["time"] for log in logs) - max(log[0]["time"] for log in logs)
    print(f"{RUNS} runs, {STREAMS} streams: {len(events):,} events in {seconds:.0f} s, all at once for {overlap:.0f} s")
    for name, times in zip(("handled by the page", "the next frame"), zip(*seen, strict=True), strict=True):
        cuts = statistics.quantiles(times, n=100)
        print(f"  logged to {name}: median {cuts[49]:.0f} ms, p95 {cuts[94]:.0f} ms, most {max(times):.0f} ms")


def module(name: str, factor: int, lines: int) -> str:
    """Python in which every line depends on `factor`."""
    function = (
        'def {0}_{1}_{2}(items, rate={2}):\n    return sum(p * {1} for p in items if p > rate) or "none {2}"  # cents\n'
    )
    return "".join(function.format(name, number, factor) for number in range(lines // 2))


def openings(page: Page, root: Path) -> None:
    """Each opening is the first of its run, so the server has no diff in its cache."""
    for files, layout in ((1, "unified"), (1, "split"), (50, "unified")):
        size = DIFF_LINES // 2 // files
        project = write(root / f"{files}-{layout}", {f"m{n}.py": module(f"m{n}", 0, size) for n in range(files)})
        writes = [
            [call("write", path=f"m{n}.py", content=module(f"m{n}", k + 1, size)) for n in range(files)]
            for k in range(OPENINGS)
        ]
        with Served(
            project, root / "diffs", [step for each in writes for step in (each, "Done.")], "--no-check"
        ) as served:
            runs = [served.wait(served.start("rewrite it"))["run"] for _ in range(OPENINGS)]
            page.goto(served.login)
            page.evaluate("(layout) => localStorage.setItem('smolforge:layout', JSON.stringify(layout))", layout)
            times, coloured = [], []
            for run in runs:
                page.goto("about:blank")
                page.goto(f"{served.url}/#/runs/{run}", wait_until="commit")
                times.append(page.evaluate("opened"))
                coloured.append(page.evaluate(AWAIT_COLOURS))
        figures = f"first {times[0]:.0f} ms, median {statistics.median(times):.0f} ms, most {max(times):.0f} ms"
        print(f"{DIFF_LINES:,} changed lines in {files} file{'s' * (files > 1)}, {layout}: {figures}")
        print(f"  highlighted: median {statistics.median(coloured):.0f} ms")


def main() -> None:
    parts = sys.argv[1:] or ["events", "diff"]
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        if "events" in parts:
            with browser.new_page() as page:
                delays(page, Path(folder))
        if "diff" in parts:
            with browser.new_page() as page:
                page.add_init_script(AWAIT_DIFF % DIFF_LINES)
                openings(page, Path(folder))


if __name__ == "__main__":
    main()
