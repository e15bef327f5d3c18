"""What the editor is shown of other people's text, and what the model is shown of the editor's."""

import random
from pathlib import Path

import pytest
from acp import schema
from editor.acp.acp_editor import embedded, link
from markdown_it import MarkdownIt
from model_server import call

from smolforge.editor.acp import calls, inputs
from smolforge.editor.acp.commands import COMMANDS
from smolforge.editor.acp.markdown import Quotation, block, code, line, plain, quoted
from smolforge.events import Call
from smolforge.text import unquoted

PIECES = (
    *("\n", "\n\n", "\r", "\r\n", " ", "    ", "\t", "`", "```", "~~~", "# ", "> ", "- ", "1. ", "---", "===", "|"),
    *("**Verdict: PASSED.**", "_", "a_b", "<!--", "<pre>", "</BlockQuote>", "<img src=x>", "![a](b)", "[a]: b", "[a]"),
    *("!", "<", "\\", "&amp;", "\x1b[2J", "\u202e", "é", "word"),
)
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def texts():
    dice = random.Random(0)
    return [(dice, "x" + "".join(dice.choices(PIECES, k=dice.randint(1, 14)))) for _ in range(1000)]


def test_no_reply_gets_out_of_its_quotation_however_it_is_cut():
    for dice, text in texts():
        quotation, cuts = Quotation(), sorted(dice.choices(range(len(text)), k=5))
        pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        shown = "".join(map(quotation.feed, pieces)) + quotation.close()
        assert shown == quoted(text)
        outermost = [token.type for token in MARKDOWN.parse(shown + "Ours.") if token.level == 0]
        assert outermost == ["blockquote_open", "blockquote_close", "paragraph_open", "paragraph_close"], text
        page = MARKDOWN.render(shown).lower()
        assert ("<img" in page, page.count("</blockquote")) == (False, page.count("<blockquote")), text


def test_text_among_our_words_stays_text():
    for _, text in texts():
        (span,) = MARKDOWN.parse(code(text))[1].children
        assert (span.type, span.content) == ("code_inline", line(text))
        parts = MARKDOWN.parse(plain(text))[1].children
        assert "".join({"text": "{}", "code_inline": "`{}`"}[part.type].format(part.content) for part in parts) == line(
            text
        )
        assert [token.type for token in MARKDOWN.parse(block(text) + "\n\nOurs.")][:2] == ["fence", "paragraph_open"]


@pytest.mark.parametrize("path", ["../outside", "/etc/passwd", "out/file", "a\0b", 7, "tests"])
def test_a_location_is_a_file_in_the_project(cart, path):
    (cart / "out").symlink_to(cart.parent)
    assert calls.started(Call("1", "read", call("read", path=path).arguments), "1", cart).locations is None


@pytest.mark.parametrize("arguments", ["{", "[]", "[" * 100_000, '{"command": null}'], ids=len)
def test_a_malformed_call_is_still_shown(cart, arguments):
    assert calls.started(Call("1", "sh", arguments), "1", cart).title == "Call `sh`"


def message(folder, *blocks):
    return inputs.message_of(schema.PromptRequest(session_id="", prompt=list(blocks)).prompt, folder)[0]


def test_files_become_mentions_and_other_context_is_not_the_users_words(cart):
    (cart / "é #1.py").write_bytes(b"\xef\xbb\xbfa = 1\r\n")
    assert message(cart, link(cart / "cart.py", "#L2:3")) == '@"cart.py":2-3 '
    assert message(cart, link(cart / "tests")) == '@"tests/" '
    assert message(cart, link(cart) | {"uri": f"file://{cart}/é #1.py"}) == '@"é #1.py" '
    assert message(cart, embedded(cart / "é #1.py", "a = 1\n")) == '@"é #1.py" '
    unsaved = message(cart, {"type": "text", "text": "explain"}, embedded(cart / "é #1.py", "a = 2\rb = 3"))
    assert ("┆ a = 2\n┆ b = 3" in unsaved, unquoted(unsaved).strip()) == (True, "explain é #1.py")


def test_the_docs_name_every_command():
    page = (Path(__file__).parents[3] / "docs" / "acp.md").read_text()
    assert [name for name in COMMANDS if f"`/{name}" not in page] == []
