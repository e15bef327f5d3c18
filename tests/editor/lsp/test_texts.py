"""Positions, edits, encodings and the test under the cursor."""

import random

import pytest
from lsp_client import edited
from lsprotocol import converters
from lsprotocol.types import Position

from smolforge.buffers import as_saved
from smolforge.editor.lsp.edits import text_edits
from smolforge.editor.lsp.positions import offset_at, width
from smolforge.editor.lsp.requests import enclosing_test

PIECES = ["a", "é", "語", "😀", "\f", "\u2028", "\x85", " "]


def line(chance):
    return "".join(chance.choices(PIECES, k=chance.randrange(4)))


@pytest.mark.parametrize(("encoding", "column"), [("utf-8", 7), ("utf-16", 4), ("utf-32", 3)])
def test_columns_count_the_units_of_the_encoding(encoding, column):
    text = "\f\u2028\r\n\ré😀=1\r\n"
    assert text[offset_at(text, Position(2, column), encoding) :] == "1\r\n"
    assert text[offset_at(text, Position(2, 99), encoding) :] == "\r\n"
    assert offset_at(text, Position(9, 0), encoding) == len(text)


def test_a_position_inside_a_character_means_its_start():
    assert offset_at("a😀", Position(0, 2), "utf-16") == offset_at("a😀", Position(0, 4), "utf-8") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_every_position_finds_its_offset(encoding):
    chance = random.Random(1)
    for _ in range(500):
        above = [line(chance) + chance.choice(["\n", "\r\n"]) for _ in range(chance.randrange(4))]
        left, right = line(chance), line(chance)
        position = Position(len(above), width(left, encoding))
        assert offset_at("".join([*above, left, right]), position, encoding) == len("".join([*above, left]))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_edits_turn_any_text_into_any_other(newline):
    chance, converter = random.Random(2), converters.get_converter()
    for _ in range(2000):
        pool = [line(chance) for _ in range(3)]
        before, after = ("\n".join(chance.choices([*pool, ""], k=chance.randrange(7))) for _ in range(2))
        edits = converter.unstructure(text_edits(before, after, newline, "utf-16"))
        assert edited(before.replace("\n", newline), edits) == after.replace("\n", newline)


def test_lines_between_two_changes_are_left_alone():
    edits = text_edits("a\nb\nc\nd\n", "A\nb\nc\nD\n", "\n", "utf-16")
    assert [(edit.range.start.line, edit.new_text) for edit in edits] == [(0, "A\n"), (3, "D\n")]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "latin-1", "cp1252"])
def test_unsaved_text_is_encoded_as_its_file_is(encoding, newline):
    before, after = (text.replace("\n", newline).encode(encoding) for text in ("é\n", "é\nü\n"))
    assert as_saved("é\nü\n", before) == as_saved("\ufeffé\r\nü\r\n", before) == after


def test_text_that_fits_no_known_encoding_is_not_guessed_at():
    assert as_saved("語\n", "語\n".encode("shift-jis")) is None


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("class TestA:\n    async def test_é(\n        self,\n    ):\n\n        if x:\n            HERE", "test_é"),
        ("def test_a():\n    pass\n\ndef helper():\n    HERE", None),
        ("def test_a():\n    pass\nHERE", None),
        ("describe('cart', () => {\n  it.only(\"adds it's tax\", () => {\n    HERE", "adds it's tax"),
        ("func TestSum(t *testing.T) {\n\tHERE", "TestSum"),
        ("mod tests {\n    #[tokio::test]\n    async fn sums() {\n        HERE", "sums"),
        ("fn sums() {\n    HERE", None),
    ],
)
def test_the_test_around_the_cursor_is_found(source, name):
    assert enclosing_test(source.split("\n"), source.count("\n")) == name
