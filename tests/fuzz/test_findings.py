"""What fuzzing, and reading the parsers with it in mind, has found."""

import json

import pytest
from fuzz.draws import stored
from fuzz.replies import read
from fuzz.reports import READERS, written
from fuzz.streams import SERVERS, ask, received, rendered, sent_again
from model_server import Answer, ToolCall, call, chunk

from smolforge import edit
from smolforge.events import Slot
from smolforge.models.draft import MAX_CALLS
from smolforge.models.failures import TransientError, classify
from smolforge.models.fences import blocks
from smolforge.seams import ToolError


def chat(*events):
    return ask("chat", [json.dumps(event) for event in (*events, chunk("stop"))])


def statuses(report):
    assert report.unfinished is None
    return [(test.name, test.status) for test in report.tests]


@pytest.mark.parametrize("slot", [None, Slot("files")])
def test_a_readme_does_not_swallow_the_next_file(slot):
    reply = read("README.md\n```\n# A\n```\n\nAnd the code:\n\na.py\n```\nx = 1\n```\n", slot)
    assert [json.loads(each.arguments)["content"] for each in reply.calls] == ["# A\n", "x = 1\n"]


def test_a_readme_may_still_list_files_in_a_block():
    readme = "Files:\n```\na.py\nb.py\n```\n"
    assert [block.code for block in blocks(f"README.md\n```\n{readme}```")] == [readme]


def test_a_text_call_with_half_a_surrogate_pair_can_be_stored():
    reply = read(r'{"name": "read", "arguments": "\ude00"}')
    assert stored(reply).calls[0].arguments == "\ufffd"


def test_a_text_call_may_be_nested_to_any_depth():
    depths = range(850, 1010)  # about where Python's stack ends
    nested = ('{"name": "read", "arguments": ' + '{"x":' * depth + "1" + "}" * (depth + 1) for depth in depths)
    assert all(len(read(text).calls) <= 1 for text in nested)


def test_an_edit_on_an_enormous_line_number_is_refused():
    with pytest.raises(ToolError, match="occurs 2 times"):
        edit.replace(b"a\na\n", "a", "b", line=2**63)


def test_tap_with_a_bom_and_crlf():
    assert statuses(READERS["tap"]("\ufeffok 1 - a\r\nnot ok 2 - b\r\n1..2\r\n")) == [("a", "passed"), ("b", "failed")]


def test_a_torn_line_of_a_probe_hides_no_failure():
    report = written("probe", [("a", "passed"), ("b", "failed")]).replace('"failed"}', '"fai')
    assert READERS["probe"](report).unfinished is not None


def test_output_that_runs_into_a_line_of_cargo_hides_no_failure():
    log = written("cargo", [("a", "passed"), ("b", "failed")]).replace("test a::b", "printedtest a::b")
    assert statuses(READERS["cargo"](log)) == [("a", "passed"), ("b", "failed")]
    assert READERS["cargo"](log.replace("    a::b\n", "")).unfinished is not None


def test_two_lines_of_cargo_that_run_together_make_no_pass():
    log = written("cargo", [("a", "passed"), ("b", "failed")]).replace("a::a ... ok\n", "a::a .")
    assert statuses(READERS["cargo"](log)) == [("b", "failed")]


def test_a_go_test_that_fails_once_in_several_runs_has_failed():
    assert statuses(READERS["go"](written("go", [("a", "failed"), ("a", "passed")]))) == [("a", "failed")]


def test_a_character_that_is_split_between_events_is_shown_whole():
    reply, shown, _ = chat(chunk(content="a\ud83d"), chunk(content="\ude00"))
    assert shown == reply.text == "a😀"


def test_a_character_that_is_split_in_arguments_is_sent_again():
    halved = ToolCall("sh", '{"a":"\ud83d\ude00"}    ')  # the server splits it in the middle
    reply = ask("anthropic", rendered("anthropic", Answer(calls=[halved])))[0]
    assert sent_again("anthropic", reply)["messages"][1]["content"][0]["input"] == {"a": "😀"}


def test_space_after_arguments_is_no_second_call():
    reply = chat(*(chunk(tool_calls=[{"function": {"name": "sh", "arguments": part}}]) for part in ("{}", "\n")))[0]
    assert len(reply.calls) == 1


@pytest.mark.parametrize("kind", ["chat", "gemini"])
def test_a_later_stop_does_not_make_a_cut_reply_whole(kind):
    assert ask(kind, rendered(kind, Answer("a", [call("sh")], "length")) + rendered(kind, Answer()))[0].cut


@pytest.mark.parametrize(
    "counts", [{"timings": {"cache_n": -9, "predicted_n": -1}}, {"usage": {"prompt_tokens": 10**400}}]
)
def test_impossible_counts_are_replaced_by_estimates(counts):
    assert (usage := chat(chunk(content="abcd") | counts)[0].usage).output_tokens == 1
    assert usage.cached_tokens == 0 < usage.input_tokens < 100


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize("arguments", ['{"odd": NaN}', r'{"odd": "\ud800"}'])
def test_arguments_that_only_python_reads_are_not_sent_again(kind, arguments):
    reply = ask("chat", rendered("chat", Answer(calls=[ToolCall("sh", arguments)])))[0]
    assert reply.calls[0].arguments == arguments
    assert "odd" not in json.dumps(sent_again(kind, reply))


@pytest.mark.parametrize(("depth", "is_read"), [(90, True), (700, False)])
def test_an_event_too_deep_to_send_again_is_refused(depth, is_read):
    nested = '{"x":' * depth + "1" + "}" * depth
    assert bool(ask("gemini", rendered("gemini", Answer(calls=[ToolCall("sh", nested)])))[0]) == is_read


@pytest.mark.parametrize(
    ("label", "stream"),
    [
        ("text/event-stream", '\ufeffdata: "é"\n\n'),
        ("application/x-ndjson", '\ufeff"é"\n'),
        ("text/event-stream; charset=ISO-8859-1", 'data: "é"\n\n'),
        ("text/plain", 'event: a\ndata: "é"\n\n'),
    ],
    ids=["bom", "bom in ndjson", "wrong charset", "wrong label"],
)
def test_the_transport_loses_no_event(label, stream):
    assert received(label, [bytes([byte]) for byte in stream.encode()]) == ['"é"']


# These inputs were read in quadratic time or worse. At these sizes, that would stall the suite.


def test_many_blocks():
    assert len(blocks("```\na\n```\n" * 20_000)) == 20_000


@pytest.mark.parametrize("line", ["~" * 300_000, "```" + " " * 300_000], ids=["tildes", "spaces"])
def test_a_long_line_that_is_nearly_a_fence(line):
    assert blocks(line + "a`") == []


def test_a_file_of_very_many_functions():
    code = "def f():\n" * 50_000
    (written_file,) = read(f"```python\n{code}```", Slot("file", "a.py", "def f():\n")).calls
    assert json.loads(written_file.arguments)["content"] == code


def test_many_broken_files():
    records = "".join(f'{{"event": "broken", "path": "{n}"}}\n' for n in range(20_000))
    errors = "".join(f"error: a\n --> {n}:1:1\n" for n in range(20_000))
    assert len(READERS["probe"](records).tests) == len(READERS["cargo"](f"/p\n{errors}").tests) == 20_000


def test_many_silent_failures_in_go():
    tests = [(f"a/{n}", "failed") for n in range(5000)]
    assert len(READERS["go"](written("go", tests, "")).tests) == len(tests)


@pytest.mark.parametrize(
    "printed", ["panicked at '', ", "assertion `", " Running a (", "---- a stdout ---- ", "--> a", "successes:\n"]
)
def test_a_rust_test_that_prints_the_same_again_and_again(printed):
    log = written("cargo", [("a", "failed")], printed * 50_000) + printed * 50_000
    assert statuses(READERS["cargo"](log)) == [("a", "failed")]


def test_very_long_names_in_cargo():
    tests = [("a::" * 50_000 + "b", "passed"), ("a - " * 50_000 + "::c", "passed")]
    assert sorted(statuses(READERS["cargo"](written("cargo", tests)))) == [("b", "passed"), ("c", "passed")]


def test_one_event_with_very_many_calls():
    reply = chat(chunk(tool_calls=[{"index": n, "id": f"c{n}"} for n in range(50_000)]))[0]
    assert reply.cut and len(reply.calls) == MAX_CALLS + 1


def test_a_name_that_is_repeated_with_every_piece_of_long_arguments():
    parts = ['{"a": "', *["x" * 20] * 30_000, '"}']
    reply = chat(chunk(tool_calls=[{"function": {"name": "sh", "arguments": part}} for part in parts]))[0]
    assert [each.arguments for each in reply.calls] == ["".join(parts)]


def test_a_long_error():
    assert isinstance(classify(500, {}, "reached your specified " * 20_000, host="", key_variable=""), TransientError)
