"""The process in which a user's file of tools runs. It exchanges lines of JSON with smolforge."""

import inspect
import json
import os
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from functools import cached_property, wraps
from types import ModuleType
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import asdict

from smolforge.seams import MalformedCallError, ToolError
from smolforge.text import shorten
from smolforge.tools.function import FunctionTool
from smolforge.tools.own.source import MAX_RESULT

if TYPE_CHECKING:
    from asyncio import Runner


class Worker:
    def __init__(self) -> None:
        # The tools get no input, and what they print is kept apart from the exchange.
        self._requests, self._answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
        self._printed = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it lasts as long as the process)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(self._printed.fileno(), 1)
        self._lock = threading.Lock()
        self._path = ""

    def serve(self) -> None:
        self._path, source, project = json.loads(self._requests.readline())
        try:
            os.chdir(project)
            tools = self._load(source)
        except BaseException as error:
            self._send("error", self._describe(error))
            return
        self._send("result", [asdict(tool.spec) for tool in tools.values()])
        for line in self._requests:
            name, arguments = json.loads(line)
            try:
                if name not in tools:
                    raise ToolError(f"It no longer defines {name}.")
                self._send("result", tools[name](arguments))
            except BaseException as error:
                self._send("malformed" if isinstance(error, MalformedCallError) else "error", self._describe(error))

    def _load(self, source: str) -> dict[str, FunctionTool]:
        sys.dont_write_bytecode = True
        sys.argv = [self._path]
        sys.path.append(os.path.dirname(self._path))  # last, so that a file may be called json.py
        module = sys.modules["_tools"] = ModuleType("_tools")
        module.__file__ = self._path
        exec(compile(source, self._path, "exec"), vars(module))
        tools = {}
        for name, value in list(vars(module).items()):
            is_own = inspect.isfunction(inspect.unwrap(value)) and value.__module__ == module.__name__
            if is_own and name == value.__name__ and not name.startswith("_") and (value.__doc__ or "").strip():
                try:
                    tools[name] = FunctionTool(self._as_text(value), sh=self._sh)
                except (TypeError, NameError, AttributeError, SyntaxError) as error:
                    raise ToolError(f"In {name}(), {str(error).removesuffix('.')}.") from None
        if not tools:
            raise ToolError("It has no tool. A tool is a public function with a docstring and typed parameters.")
        return tools

    def _as_text(self, function: Callable[..., object]) -> Callable[..., str]:
        @wraps(function)
        def call(**arguments: object) -> str:
            sys.stdout.flush()
            self._printed.seek(0)
            self._printed.truncate()
            result = function(**arguments)
            if inspect.iscoroutine(result):
                result = self._runner.run(result)
            if result is None:
                sys.stdout.flush()
                self._printed.seek(max(self._printed.tell() - MAX_RESULT, 0))
                result = self._printed.read().rstrip()
            return shorten(_text(list(result) if inspect.isgenerator(result) else result), MAX_RESULT)

        return call

    @cached_property
    def _runner(self) -> "Runner":
        """One loop for every call, since a tool may keep a connection."""
        from asyncio import Runner

        return Runner()

    def _sh(self, command: str) -> str:
        if not isinstance(command, str):
            raise TypeError("sh takes a command as one string")
        with self._lock:
            self._send("sh", command)
            return str(json.loads(self._requests.readline()))

    def _send(self, kind: str, value: object) -> None:
        print(json.dumps([kind, value], default=str), file=self._answers, flush=True)

    def _describe(self, error: BaseException) -> str:
        if isinstance(error, ToolError):
            return shorten(str(error), MAX_RESULT)
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self._path]
        where = f" ({os.path.basename(self._path)}, line {lines[-1]})" if lines else ""
        return shorten(f"{type(error).__name__}: {error}", MAX_RESULT) + where


def _text(result: Any) -> str:
    if isinstance(result, bytes):
        return result.decode(errors="replace")
    if isinstance(result, str | os.PathLike):
        return str(result)
    try:
        return msgspec.json.encode(result, enc_hook=str).decode()
    except (TypeError, ValueError, RecursionError):
        return repr(result)
