"""Run the fuzz targets under atheris, and then the search for slow inputs.

make fuzz                                 every target, for 30 seconds each
make fuzz FUZZ="--seconds 600 codec"      some of them, for longer
make fuzz FUZZ="codec --replay FILE"      an input that failed
"""

import argparse
import random
import re
import subprocess
import sys
import time
from pathlib import Path

from fuzz.draws import Draw


def guided(name, *flags):
    """LibFuzzer ends the process, so each target needs one of its own."""
    import atheris

    with atheris.instrument_imports(include=["smolforge", "fuzz"]):
        from fuzz.targets import TARGETS
    atheris.Setup([name, *flags], lambda data: TARGETS[name](Draw(data)))
    atheris.Fuzz()


def fuzz(name, seconds, folder):
    (corpus := folder / name).mkdir(parents=True, exist_ok=True)
    for seed in range(20):
        (corpus / f"seed-{seed}").write_bytes(random.Random(seed).randbytes(256))
    flags = [f"-max_total_time={seconds}", "-max_len=512", "-timeout=10", "-print_final_stats=1"]
    program = "import sys; from fuzz.campaign import guided; guided(*sys.argv[1:])"
    command = [sys.executable, "-c", program, name, *flags, f"-artifact_prefix={corpus}-", corpus]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    count = re.search(r"number_of_executed_units: (\d+)", done.stdout)
    return int(count[1]) if count else 0, [done.stdout[-4000:]] if done.returncode else []


def grow(seconds):
    from fuzz.growth import slow_input

    chance, end, tries = random.Random(), time.monotonic() + seconds, []
    while time.monotonic() < end:
        tries.append(slow_input(chance))
    return len(tries), sorted(filter(None, set(tries)))


def main():
    from fuzz.targets import TARGETS

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = [*TARGETS, "growth"]
    parser.add_argument("targets", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--seconds", type=int, default=30, help="for each target")
    parser.add_argument("--folder", type=Path, default=Path(".venv/corpus"), help="keeps inputs for the next campaign")
    parser.add_argument("--replay", type=Path, metavar="FILE")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS if options.replay else names):
        parser.error(f"name a target that fits, not {', '.join(sorted(unknown))}")
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    if options.replay:
        return TARGETS[options.targets[0]](Draw(options.replay.read_bytes()))
    failed = False
    for name in options.targets:
        count, found = grow(options.seconds) if name == "growth" else fuzz(name, options.seconds, options.folder)
        print(f"{name:12}{count:>10,} executions, {len(found)} failed", *found, sep="\n", flush=True)
        failed |= bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
