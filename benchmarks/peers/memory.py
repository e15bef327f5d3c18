"""The resident memory of a set of processes, with each shared page counted once.

Summed PSS would share the pages of Python and libc with whatever else runs, this harness included, which flatters
an agent written in Python. So only anonymous memory goes by PSS, and a mapped file counts in full, once.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_MAPPING = re.compile(
    rb"^\w+-\w+ \S+ (\w+ \S+ \d+) .*\n(?:.*\n)*?Rss: +(\d+) kB\n(?:.*\n)*?Anonymous: +(\d+) kB", re.MULTILINE
)
_FIELD = re.compile(rb"^(\w+): +(\d+) kB", re.MULTILINE)


def read(pids: Iterable[int]) -> Iterator[tuple[bytes, bytes]]:
    """The `smaps_rollup` and `smaps` of each process that is still there."""
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):
            yield Path(f"/proc/{pid}/smaps_rollup").read_bytes(), Path(f"/proc/{pid}/smaps").read_bytes()


def resident(processes: Iterable[tuple[bytes, bytes]]) -> int:
    """Bytes in all. Parents come before their children."""
    anonymous = 0
    files: dict[bytes, int] = {}  # by offset, device and inode
    layouts = set()
    for rollup, smaps in processes:
        fields = dict(_FIELD.findall(rollup))
        layout = rollup.partition(b" ")[0]
        # Between vfork and exec a child shows its parent's memory, and unlike after a fork, all as its own.
        if not fields or (layout in layouts and fields[b"Pss_Anon"] == fields[b"Anonymous"]):
            continue
        layouts.add(layout)
        anonymous += int(fields[b"Pss_Anon"])
        for place, present, copied in _MAPPING.findall(smaps):
            files[place] = max(files.get(place, 0), int(present) - int(copied))
    return 1024 * (anonymous + sum(files.values()))
