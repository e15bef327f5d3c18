"""Tools that cost a few words until they are wanted. One fixed tool leads to them all, so the prompt never changes."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from smolforge.events import Call
from smolforge.seams import MalformedCallError, Tool, ToolSpec

NAME = "more"
MAX_SIGNATURES = 24  # past that many tools, only their names are listed

_PARAMETERS = {
    "type": "object",
    "properties": {"tool": {"type": "string"}, "arguments": {"type": "object"}},
    "required": ["tool"],
}


class Shelf(Struct, frozen=True):
    tools: Mapping[str, Tool]

    @classmethod
    def of(cls, tools: Mapping[str, Tool], names: Sequence[str]) -> "Shelf":
        return cls({name: tools[name] for name in names if name in tools})

    @property
    def spec(self) -> ToolSpec:
        signatures = (f"{name}({','.join(t.spec.parameters.get('required', ()))})" for name, t in self.tools.items())
        listed = " ".join(signatures if len(self.tools) <= MAX_SIGNATURES else self.tools)
        return ToolSpec(NAME, f"Call a further tool, or without `arguments` read about it: {listed}", _PARAMETERS)

    def unwrap(self, call: Call) -> Call:
        """The call that this one stands for, so that the log has the tool's real name."""
        if call.name == NAME:
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                given = json.loads(call.arguments)
                if given["tool"] in self.tools and (inner := given["arguments"]) is not None:
                    return Call(call.id, given["tool"], inner if isinstance(inner, str) else json.dumps(inner))
        return call

    def __call__(self, arguments: str) -> str:
        try:
            spec = self.tools[json.loads(arguments)["tool"]].spec
        except (ValueError, LookupError, TypeError, RecursionError):
            raise MalformedCallError(f"`tool` must be one of: {', '.join(self.tools)}.") from None
        return f"{spec.description}\nTo call it, give `arguments`: {json.dumps(dict(spec.parameters))}"
