"""Markdown, completion and the status line, without a terminal."""

import io
import random
import re
import signal
import time
from contextlib import closing

import pytest
from model_server import ModelServer, call
from projects import commit, git, write
from prompt_toolkit.document import Document

from smolforge.cli.chat.completion import Completions, best, listing
from smolforge.cli.chat.interrupts import Interrupts
from smolforge.cli.chat.outcome import sizes, status_line
from smolforge.cli.chat.prose import Prose
from smolforge.cli.chat.screen import Screen
from smolforge.cli.chat.view import ChatView
from smolforge.conversation import Conversation, Status
from smolforge.events import Replied, Reply, Slot, Stage, StageStarted, TextStreamed, Usage


def shown(*pieces):
    stream = io.StringIO()
    prose = Prose(Screen(stream))
    for piece in pieces:
        prose.feed(piece)
    prose.close()
    return stream.getvalue()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("\n# Title\r\n\r\n\r\nSome *words* in `a*b*c`.\n\n", "Title\n\nSome words in a*b*c.\n"),
        ("- one\n  - two\n10. ten\n> said", "• one\n  • two\n10. ten\n│ said\n"),
        ("__init__.py has Vec<T> and [docs](http://a.invalid)", "__init__.py has Vec<T> and docs (http://a.invalid)\n"),
        ("````md\n```\n# *kept*\n\n```\n````\n*out*", "  ```\n  # *kept*\n\n  ```\nout\n"),
        ("1. Run:\n   ```sh\n   ls *a*\n   ```\n2. Done", "1. Run:\n     ls *a*\n2. Done\n"),
        ("Code:\n\n    a*b*c", "Code:\n\n    a*b*c\n"),
        ("| a | n |\n|---|--:|\n| `x|y` | 10 |\nEnd", "a      n\n────────\nx|y   10\nEnd\n"),
        ("- " + "word " * 25, "• " + "word " * 18 + "word\n  " + "word " * 5 + "word\n"),
    ],
)
def test_markdown(source, expected):
    assert shown(source) == expected


def test_any_text_looks_the_same_however_it_arrives_and_holds_only_colours(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    parts = ["\n", "\n", "\n\n", "```", "```py\n", "|", "|-|\n", "- ", "> ", "# ", "*", "**", "_", "`", " ", "    "]
    parts += ["\x1b[2J", "\x9b", "\r", "\t", "\u202e", "[a](", ")", "[red]", "&#27;", "<x:%1b>", '"""', "日本", "\\"]
    rng = random.Random(5)
    for _ in range(200):
        pieces = [rng.choice(parts) if rng.random() < 0.8 else "plum" for _ in range(40)]
        text = "".join(pieces)
        whole = shown(text)
        assert shown(*text) == whole
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", re.sub(r"\x1b\[[0-9;]*m", "", whole))


def test_nothing_of_an_enormous_line_or_table_is_lost():
    assert shown(*["[*a "] * 20_000).count("a") == 20_000
    assert shown("| x | y |\n" * 450).count("x") == 450
    assert "deep" in shown("> " * 500 + "deep")


def test_code_that_fills_a_slot_leaves_no_trace_but_an_answer_does():
    stream = io.StringIO()
    screen = Screen(stream)
    screen.is_live = True
    view = ChatView(screen, screen)
    for name, text in (("code", "x = 1"), ("answer", "It **adds**.")):
        view(StageStarted(Stage(name, "Writing a.py", "", slot=Slot("text"))))
        view(TextStreamed(text))
        view(Replied(Reply(text)))
    assert stream.getvalue() == "● Writing a.py\n\nIt adds.\n"


def test_files_are_ranked_by_how_well_their_names_fit():
    paths = [f"pkg/m{n}/file{n}.py" for n in range(50_000)]
    paths += ["c/a/r/t.py", "tests/test_cart.py", "src/shop/Cart.py", "a[1]^.py"]
    assert best(paths, "cart") == ["src/shop/Cart.py", "tests/test_cart.py", "c/a/r/t.py"]
    assert best(paths, "[1]^") == ["a[1]^.py"]
    assert best(paths, "file4999")[0] == "pkg/m4999/file4999.py"


def test_a_folder_is_listed_without_what_is_ignored_with_or_without_git(tmp_path):
    write(tmp_path, {".gitignore": b"\xef\xbb\xbfout/\r\n*.log\r\n", "out/a": "", "src/a.log": "", "src/a.py": ""})
    assert sorted(listing(tmp_path)) == [".gitignore", "src/a.py"]
    git(commit(tmp_path), "config", "core.fsmonitor", "touch ran; false")
    assert sorted(listing(tmp_path)) == [".gitignore", "src/a.py"]
    assert not (tmp_path / "ran").exists()


def test_lines_are_counted_for_each_file(tmp_path):
    commit(write(tmp_path, {"a b.txt": "-- x\nkept\n", "gone": "1\n"}))
    write(tmp_path, {"a b.txt": "kept\n++ y\ndiff --git z\n", "é.bin": b"\0\1"})
    (tmp_path / "gone").unlink()
    git(tmp_path, "add", "-A")
    found = sizes(git(tmp_path, "diff", "--cached", "--binary", "--no-renames"))
    assert found == {"a b.txt": "+2 -1", "gone": "+0 -1 (deleted)", "é.bin": "binary (new)"}


def test_the_status_line_fits_the_screen():
    status = Status("anthropic:a-model-with-a-long-name", 12_400, 200_000, Usage(requests=2, cost_usd=0.25), 2)
    wide = "anthropic:a-model-with-a-long-name · context 12k of 200k (6%) · $0.25 · 2 files pending"
    assert status_line(status, 100) == wide
    assert status_line(status, 40) == "a-model-with-… · 6% · $0.25 · 2 pending"


def test_a_string_of_several_lines_is_coloured_to_its_end(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    rows = shown('```python\nx = """a\nif\nif"""\nif y: pass\n```').split("\n")
    inside, still_inside, keyword = (re.search(r"\x1b\[([\d;]+)mif", row)[1] for row in rows[1:4])
    assert inside == still_inside != keyword


def test_an_interrupt_lets_an_import_finish_and_a_second_one_is_ignored(tmp_path, monkeypatch):
    write(tmp_path, {"interrupted.py": "import signal\nsignal.raise_signal(signal.SIGINT)\nIS_WHOLE = True\n"})
    monkeypatch.syspath_prepend(tmp_path)
    interrupts = Interrupts(has_editor=False)
    with interrupts.installed():
        interrupts.arm()
        with pytest.raises(KeyboardInterrupt):
            __import__("interrupted")
            time.sleep(60)
        signal.raise_signal(signal.SIGINT)
        assert __import__("interrupted").IS_WHOLE


def test_an_interrupt_that_a_finaliser_swallows_comes_again():
    class Doomed:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    interrupts = Interrupts(has_editor=False)
    with interrupts.installed(), pytest.raises(KeyboardInterrupt):
        interrupts.arm()
        Doomed()
        time.sleep(60)


def test_completion_offers_only_what_the_model_may_see(cart):
    def offered():
        return {each.text for each in Completions(chat, {}).get_completions(Document("@"), None)}

    with ModelServer([call("write", path="made.md", content="x"), "Done."]) as server:
        options = {"model": "chat:scripted", "base_url": server.url, "no_check": True, "read": ["cart.py"]}
        with closing(Conversation(cart, options, lambda event: None, None)) as chat:
            assert offered() == {"@cart.py"}
            chat.say("write")
            write(cart, {"private.md": "x"})
            assert offered() == {"@cart.py", "@made.md"}
