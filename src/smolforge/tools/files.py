"""The tools that read and change files. They go through the sandbox, so they see just what a command sees."""

import errno
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from smolforge import edit
from smolforge.seams import ToolError
from smolforge.tools.bench import Bench, Offer
from smolforge.tools.function import FunctionTool
from smolforge.tools.scope import refuse_locked
from smolforge.workshop import Workshop

MAX_FILE_BYTES = 16 * 2**20
MAX_SHOWN = 24_000  # characters
MAX_MATCHES = 100

_SEARCH = """\
if command -v rg >/dev/null; then
  rg --no-config --no-require-git --hidden -g '!.git' -n -H --no-heading -M 300 --sort path -e {pattern} -- {path}
else
  grep -rnHIE --exclude-dir=.git --exclude-dir=.venv --exclude-dir=node_modules -e {pattern} -- {path}
fi 2>&1 | head -n {most} | cut -c 1-400"""


def offers(bench: Bench) -> list[Offer]:
    tools = FileTools(bench.workshop)
    return [Offer(FunctionTool(each), "prompt") for each in (tools.read, tools.search, tools.write, tools.edit)]


class FileTools(Struct, frozen=True):
    workshop: Workshop

    def read(self, path: str, start: int = 1, lines: int = 500) -> str:
        """Read a text file, from line `start`."""
        if start < 1 or lines < 1:
            raise ToolError("`start` and `lines` must be at least 1.")
        with _errors(path):
            data = self.workshop.shell.read(self._inside(path), MAX_FILE_BYTES)
        every = edit.view(data).removesuffix("\n").split("\n")
        if start > len(every):
            raise ToolError(f"{path} has only {len(every)} lines.")
        text = "\n".join(every[start - 1 : start - 1 + lines])
        if len(text) > MAX_SHOWN:
            whole_lines, _, _ = text[:MAX_SHOWN].rpartition("\n")
            text = whole_lines or text[:MAX_SHOWN] + "[… the line goes on]"
        end = start + text.count("\n")
        if (start, end) != (1, len(every)):
            return f"[lines {start}-{end} of {len(every)}]\n{text}"
        return text or "[empty file]"

    def search(self, pattern: str, path: str = ".") -> str:
        """Find the lines that match a regular expression."""
        if "\0" in pattern:
            raise ToolError("The pattern holds a NUL character.")
        quoted = {"pattern": shlex.quote(pattern), "path": shlex.quote(self._inside(path, git=True))}
        outcome = self.workshop.shell.run(_SEARCH.format(**quoted, most=MAX_MATCHES + 1), 60, keep=60_000)
        found = [line.removeprefix("./") for line in outcome.output.splitlines()]
        if len(found) > MAX_MATCHES or outcome.limit:
            found[MAX_MATCHES:] = ["[There are more. Narrow the pattern or the path.]"]
        return "\n".join(found) or "No match."

    def write(self, path: str, content: str) -> str:
        """Create a file, or replace all of it."""
        if path.endswith("/"):
            raise ToolError(f"{path} is a folder. Write a file in it, and the folder is made.")
        with _errors(path):
            target = self._writable(path)
            try:
                before = self.workshop.shell.read(target, MAX_FILE_BYTES)
            except FileNotFoundError:
                before = None
            self.workshop.shell.write(target, edit.rewrite(before, content))
        return f"Wrote {target}."

    def edit(self, path: str, old: str, new: str, line: int = 0) -> str:
        """Replace the exact text `old`, which must occur once, or start on `line`."""
        with _errors(path):
            target = self._writable(path)
            before = self.workshop.shell.read(target, MAX_FILE_BYTES)
            self.workshop.shell.write(target, edit.replace(before, old, new, line=line or None))
        return f"Edited {target}."

    def text(self, path: str) -> str | None:
        """A whole file for another tool's use, or None if there is none."""
        with _errors(path):
            try:
                return edit.view(self.workshop.shell.read(self._inside(path), MAX_FILE_BYTES))
            except FileNotFoundError:
                return None

    def _writable(self, path: str) -> str:
        refuse_locked(self.workshop.workspace, target := self._inside(path))
        return target

    def _inside(self, path: str, *, git: bool = False) -> str:
        """The path relative to the project, with links followed. Anything outside it is refused."""
        if not path or "\0" in path or "\n" in path:
            raise ToolError(f"{path!r} is not a file name.")
        shell, project = self.workshop.shell, self.workshop.workspace.root
        given = Path(path).relative_to(project) if Path(path).is_relative_to(project) else Path(path)
        with _errors(path):
            real = shell.resolve(str(given))
        if not real.is_relative_to(shell.root):
            raise ToolError(f"{path} is outside the project.")
        relative = real.relative_to(shell.root)
        if ".git" in relative.parts and not git:
            raise ToolError(f"{path} is git's own file. Use git commands.")
        return str(relative)


@contextmanager
def _errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.EFBIG:
            raise ToolError(f"{path} is over {MAX_FILE_BYTES >> 20} MB. Use sh for a file of that size.") from None
        raise ToolError(f"{path}: {error.strerror or error}.") from None
