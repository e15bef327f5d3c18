"""Holds every tool to --read and --write, and tells the model what was put back."""

from msgspec import Struct

from smolforge.seams import Tool, ToolError, ToolSpec
from smolforge.tools.bench import Bench
from smolforge.workspace import Workspace
from smolforge.workspace.paths import listed

MAX_NAMED = 20


def guarded(tool: Tool, bench: Bench) -> Tool:
    workspace = bench.workshop.workspace
    return _Guarded(tool, workspace) if workspace.scope else tool


def refuse_locked(workspace: Workspace, *paths: str) -> None:
    if locked := [path for path in paths if not workspace.may_change(path)]:
        raise ToolError(f"This task may not change {listed(locked, MAX_NAMED)}. {_rule(workspace)}")


class _Guarded(Struct, frozen=True):
    tool: Tool
    workspace: Workspace

    @property
    def spec(self) -> ToolSpec:
        return self.tool.spec

    def __call__(self, arguments: str) -> str:
        try:
            result = self.tool(arguments)
        except ToolError as error:
            raise type(error)(f"{error}{self._note()}") from None
        return result + self._note()

    def _note(self) -> str:
        self.workspace.snapshot()
        paths = listed(self.workspace.put_back(), MAX_NAMED)
        return paths and f"\n[Put back, as this task may not change them: {paths}. {_rule(self.workspace)}]"


def _rule(workspace: Workspace) -> str:
    if workspace.scope and workspace.scope.write:
        return f"You may change only: {listed(workspace.scope.write, MAX_NAMED)}."
    return "The project has files there that are hidden from you. Use another name."
