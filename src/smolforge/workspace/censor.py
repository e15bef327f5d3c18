"""Takes the lines of hidden files out of what a check printed, before the model reads it."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from smolforge.events import BaselineChecked, CheckRun, Event, StepEnded, Verified
from smolforge.seams import Files
from smolforge.text import decode

MARK = "[a line of a hidden file]"
_MOST_FILES, _MOST_BYTES = 2000, 8 << 20  # read unasked; beyond them, only a file that the output names is
_SHORTEST = 8  # characters, for a line that follows something else
_GUTTER_WORDS = 4  # before a quoted line, as in `E  `, `> 12 | ` and `app.c:12: `
_WORD = re.compile(r"\S+")


class Censor:
    """For one state of the user's folder. It knows a line by its text, so it stops accidents and not designs."""

    def __init__(self, whole: Files, seen: Files) -> None:
        self._whole, self._seen = whole, seen
        self._unread: dict[str, list[str]] = {}  # hidden files by their names
        self._done: dict[int, tuple[Event, Event]] = {}  # holding the original keeps its id from being used again

    def events(self, events: Sequence[Event]) -> list[Event]:
        return [self._event(e) if isinstance(e, BaselineChecked | Verified | StepEnded) else e for e in events]

    def text(self, text: str) -> str:
        secret = self._secret
        for name in self._unread.keys() & set(re.findall(r"[\w.+-]*\w", text)):
            for path in self._unread.pop(name):
                secret |= _lines(self._whole.read(path)) - self._known
        return "\n".join(self._line(line) for line in text.split("\n"))

    @cached_property
    def _known(self) -> set[str]:
        return {line for path in self._seen.paths for line in _lines(self._seen.read(path))}

    @cached_property
    def _secret(self) -> set[str]:
        secret, room = set[str](), _MOST_BYTES
        for count, path in enumerate(sorted(set(self._whole.paths).difference(self._seen.paths))):
            if count < _MOST_FILES and room > 0:
                room -= len(data := self._whole.read(path) or b"")
                secret |= _lines(data)
            else:
                self._unread.setdefault(path.rpartition("/")[2], []).append(path)
        return secret - self._known

    def _line(self, line: str) -> str:
        if line.strip() in self._known:
            return line
        for count, word in zip(range(_GUTTER_WORDS + 1), _WORD.finditer(line), strict=False):
            rest = line[word.start() :].rstrip()
            if rest in self._secret and (not count or len(rest) >= _SHORTEST):
                return line[: word.start()] + MARK
        return line

    def _event(self, event: BaselineChecked | Verified | StepEnded) -> Event:
        if id(event) not in self._done:
            clean: Event
            if isinstance(event, BaselineChecked):
                clean = replace(event, checks=tuple(self._checks(*event.checks)))
            elif isinstance(event, StepEnded):
                clean = replace(event, check=next(self._checks(event.check))) if event.check else event
            else:
                checks = tuple(self._checks(*event.judgement.checks))
                findings = tuple(replace(each, message=self.text(each.message)) for each in event.judgement.findings)
                clean = replace(event, judgement=replace(event.judgement, checks=checks, findings=findings))
            self._done[id(event)] = event, clean
        return self._done[id(event)][1]

    def _checks(self, *checks: CheckRun) -> Iterator[CheckRun]:
        for check in checks:
            tests = check.tests and tuple(
                replace(test, message=self.text(test.message)) if test.message else test for test in check.tests
            )
            yield replace(check, output=self.text(check.output), tests=tests)


def _lines(data: bytes | None) -> set[str]:
    text = decode(data[:_MOST_BYTES]) if data else ""
    return set() if "\0" in text else {line.strip() for line in text.split("\n") if re.search(r"\w\w", line)}
