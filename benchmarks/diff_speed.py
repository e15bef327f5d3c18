"""How long a 5,000-line diff takes to become highlighted JSON: python benchmarks/diff_speed.py"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from smolforge import diffs

LINES = 5000
CHECKOUT = Path(__file__).parents[1]


def measure(run: str) -> None:
    """In a process of its own, so that the first time includes loading the lexer."""
    for _ in range(2):
        began = time.perf_counter()
        found = diffs.of_run(run)
        msgspec.json.encode(found)
        print((time.perf_counter() - began) * 1000)
    print(sum(len(hunk.lines) for file in found.files for hunk in file.hunks))


def main() -> None:
    sys.path.append(str(CHECKOUT / "tests"))
    from reviewing.support import stored

    code = [line for path in sorted(CHECKOUT.glob("src/**/*.py")) for line in path.read_bytes().splitlines(True)]
    chunks = {f"m{at}.py": code[at : at + 200] for at in range(0, 2 * LINES, 200)}
    edited = {
        name: [line.rstrip() + b"  # x\n" if at % 16 == 8 else line for at, line in enumerate(lines)]
        for name, lines in chunks.items()
    }
    for title, before, after in (("one new file", {}, {"a.py": code[:LINES]}), ("50 edited files", chunks, edited)):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["SMOLFORGE_HOME"] = f"{folder}/home"
            (root := Path(folder, "app")).mkdir()
            put(root, before)
            run = stored(root, lambda copy, after=after: put(copy, after))
            outputs = [subprocess.check_output([sys.executable, __file__, run]).split() for _ in range(5)]
            first, again, lines = (statistics.median(map(float, column)) for column in zip(*outputs, strict=True))
            print(f"{title}: {lines:,.0f} lines in {first:.0f} ms, and {again:.0f} ms when asked again")


def put(root: Path, files: dict[str, list[bytes]]) -> None:
    for name, lines in files.items():
        (root / name).write_bytes(b"".join(lines))


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
