"""Reads what a request or a failure points at: files, lines and tests."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from smolforge.outline.kinds import is_test

MAX_PLACES = 200
MAX_GAP = 3  # lines between two frames of one trace

_PLACE = re.compile(r'(?<![\w./@+\\-])([\w./@+\\-]{1,400}+)(?:(?:", line |:|\()(\d{1,7})\b|::(?:\w+::)*(\w+))?')
_FOREIGN = re.compile(r"(?:^|/)(?:node_modules|(?:site|dist)-packages|lib/python[\d.]+|rustc|\.cargo|pkg/mod|go/src)/")
_TEST = re.compile(r"^(?:FAIL: |ERROR: |\s*--- FAIL: |test (?:\w+::)*(?=\w+ \.\.\. FAILED))(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Place:
    path: str
    line: int  # 0: none is given
    name: str  # of a test, as in `tests/test_cart.py::test_total`
    weight: float  # up to 1, for the frame in which a failure was raised


def places(text: str, paths: Iterable[str]) -> list[Place]:
    """The project's files that the text names, by any ending of their path, or by a longer one."""
    by_name = defaultdict(list)
    for path in paths if re.search(r"\.[^\s.]", text) else ():  # most requests name no file
        by_name[path.rpartition("/")[2]].append(path)
    traces: list[list[Place]] = []
    latest = -MAX_GAP - 1
    for number, line in enumerate(text.split("\n")):
        for written, row, name in _PLACE.findall(line):
            written = written.replace("\\", "/").rstrip(".").lstrip("@").removeprefix("./")
            known = by_name.get(written.rpartition("/")[2], []) if "." in written else []
            if not known or _FOREIGN.search(written):
                continue
            fitting = sorted((path for path in known if f"/{written}".endswith(f"/{path}")), key=len)[-1:]
            fitting = fitting or [path for path in known if path.endswith((f"/{written}", f" {written}"))][:8]
            if number - latest > MAX_GAP or not row:
                traces.append([])
            latest = number if row else -MAX_GAP - 1
            traces[-1] += [Place(path, int(row or 0), name, 1 / len(fitting)) for path in fitting]
    weights: dict[tuple[str, int, str], float] = {}
    for trace in traces:
        outward = 0
        for place in reversed(trace) if trace and trace[0].path.endswith(".py") else trace:  # innermost first
            key, share = (place.path, place.line, place.name), 1 if is_test(place.path) else 0.25 + 0.75 / (1 + outward)
            weights[key] = max(weights.get(key, 0), place.weight * share)
            outward += not is_test(place.path)
    return [Place(*key, weights[key]) for key in sorted(weights, key=lambda key: -weights[key])[:MAX_PLACES]]


def failing_tests(text: str) -> list[str]:
    """The names that unittest, Go and Cargo give without a file."""
    return list(dict.fromkeys(_TEST.findall(text)))[:MAX_PLACES]
