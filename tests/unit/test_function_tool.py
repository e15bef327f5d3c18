from dataclasses import dataclass

import pytest

from smolforge.tools.function import FunctionTool


@dataclass
class Point:
    x: int


def test_a_nested_type_keeps_its_definition():
    def move(to: Point) -> str:
        """Move."""
        return str(to.x + 1)

    tool = FunctionTool(move)
    assert tool.spec.parameters["$defs"]["Point"]["required"] == ["x"]
    assert tool('{"to": {"x": 1}}') == "2"


def test_a_parameter_must_have_a_name_to_be_given_by():
    def join(*parts: str) -> str:
        """Join."""

    with pytest.raises(TypeError, match="`parts` cannot be given by name"):
        FunctionTool(join)
