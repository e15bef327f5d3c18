"""Long conversations in small windows, against a server that counts tokens and refuses what does not fit."""

import base64
import json
import random
from itertools import count, pairwise, repeat

import pytest
from model_server import Answer, HttpError, ModelServer, Stream, call, chunk, chunks
from projects import BUG, FIX, said, write

import smolforge
from smolforge.budget import Budget
from smolforge.compaction import Window, limits
from smolforge.compaction.sizes import clip, share
from smolforge.events import (
    Compacted,
    Notice,
    Progress,
    Replied,
    Reply,
    RunStarted,
    Settings,
    Slot,
    ToolFinished,
    Usage,
    every,
)
from smolforge.seams import ContextOverflowError, Prompt, Stop, UserMessage
from smolforge.store import Store
from smolforge.text import tokens

REQUEST = "Fix the failing test. Don't touch $PRICES, größe or 数量."
SUMMARY = "Plan: look around, then multiply in cart.py. Next: edit."
TOO_LONG = HttpError(400, "Your input exceeds the context window.", "context_length_exceeded")


def counted(body):
    """Worse than a real tokenizer: three bytes of the JSON a token, and one for each digit or non-ASCII byte."""
    data = json.dumps([body["messages"], body.get("tools")], ensure_ascii=False).encode()
    dense = sum(byte > 127 or 48 <= byte <= 57 for byte in data)
    return dense + (len(data) - dense) // 3


def asks_for_summary(body):
    return "replaced by your notes" in said(body)


def is_fresh(body):
    return len(body["messages"]) == 2 and said(body).startswith("The context window was full")


class Strict(ModelServer):
    """Follows the script, answers requests for a summary beside it, and refuses what exceeds its window."""

    def __init__(self, steps, window=8000, *, summary=SUMMARY, refusal=TOO_LONG, reports=True):
        script, self.refused, self.events = iter(steps), [], []

        def answer(body):
            if counted(body) + body.get("max_tokens", 0) > window:
                self.refused.append(body)
                return refusal
            step = (summary() if callable(summary) else summary) if asks_for_summary(body) else next(script)
            if isinstance(step, Answer | HttpError | Stream):
                return step
            text, calls = (step, []) if isinstance(step, str) else ("", step if isinstance(step, list) else [step])
            return Answer(text, calls, usage=(counted(body), 20) if reports else None)

        super().__init__(repeat(answer))

    def run(self, root, request=REQUEST, **options):
        options = {"context_window": 8000, "no_check": True, "on_event": self.events.append} | options
        return smolforge.run(request, dir=root, model="chat:m", base_url=self.url, **options)

    @property
    def fresh(self):
        return [said(body) for body in self.requests if is_fresh(body)]


def looks(words=150):
    """Calls with results that all differ."""
    return (call("sh", command=f"echo look {n}; yes 'some words' | head -n {words // 2}") for n in count())


def some(steps, number):
    return [next(steps) for _ in range(number)]


def assert_append_only(requests):
    for earlier, later in pairwise(requests):
        assert json.dumps([later["messages"][0], later.get("tools")]) == json.dumps(
            [earlier["messages"][0], earlier.get("tools")]
        )
        if not is_fresh(later):
            assert json.dumps(later["messages"]).startswith(json.dumps(earlier["messages"])[:-1])


def assert_valid(body):
    called = [each["id"] for message in body["messages"] for each in message.get("tool_calls", ())]
    assert called == [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]
    assert body["messages"][-1]["role"] != "assistant"


def test_300_turns_pass_in_a_window_of_8000_tokens(cart, home):
    look = looks(60)
    steps = [call("write", path="NOTES.md", content=f"At {n}.\n") if n % 25 == 0 else next(look) for n in range(298)]
    with Strict([*steps, FIX, "Count quantities"]) as server:
        result = server.run(cart, no_check=False, max_turns=300)
    assert (result.verdict, result.stopped, result.summary, server.refused) == (
        "passed",
        "done",
        "Count quantities",
        [],
    )
    assert all(counted(body) + body["max_tokens"] <= 8000 for body in server.requests)
    assert_append_only(server.requests)
    assert 10 < len(server.fresh) < 30
    for text in server.fresh:
        assert text.count(REQUEST) == 1
        assert all(part in text for part in (SUMMARY, "The check is `", "assert 350 == 800", "so far: NOTES.md"))
    assert result.usage.requests == len(server.requests) == 300 + len(server.fresh)
    assert result.usage.input_tokens == sum(map(counted, server.requests))
    assert sum("was full" in event.text for event in every(server.events, Notice)) == len(server.fresh)
    store = Store(home)
    stored = store.read(result.run)
    store.close()
    assert len(every(stored, Replied)) == 300
    outputs = [event.output for event in every(stored, ToolFinished) if event.call.name == "sh"]
    assert outputs == [f"look {n}" + "\nsome words" * 30 for n in range(286)]


def test_feedback_and_the_verifiers_words_survive(cart):
    wrong = call("edit", path="cart.py", old=BUG, new="total += price + quantity - 1\n")
    right = call("edit", path="cart.py", old="price + quantity - 1", new="price * quantity")
    big = call("sh", command="sed -i '1i # Cents.' cart.py; seq 3000")
    with Strict([call("give_up", reason="Unclear."), wrong, "Done.", big, right, "Done."]) as server:
        result = server.run(cart, no_check=False, max_mutants=1).revise("Prices are in cents.")
    assert (result.verdict, server.refused) == ("passed", [])
    text = server.fresh[-1]
    assert (text.count(REQUEST), text.count("Prices are in cents.")) == (1, 1)
    assert all(part in text for part in ("assert 353 == 800", "latest changes: failed", "had changed:\nsh "))


@pytest.mark.parametrize("reports", [True, False])
def test_results_larger_than_the_window_keep_head_and_tail(cart, reports):
    noise = base64.b64encode(random.Random(1).randbytes(15_000)).decode()
    bodies = {"a": "漢字かな" * 5000, "b": noise, "c": "1234567 " * 2500}
    write(cart, {name: f"HEAD-{name} {body} TAIL-{name}" for name, body in bodies.items()})
    reads = [call("read", path=name) for name in bodies]
    with Strict([reads[0], [*reads, call("sh", command="echo small")], "Done."], reports=reports) as server:
        result = server.run(cart)
    assert (result.stopped, server.refused, len(server.fresh)) == ("done", [], 2)
    assert_append_only(server.requests)
    kept = [f"{end}-{name}" for end in ("HEAD", "TAIL") for name in bodies]
    assert all(part in server.fresh[1] for part in (*kept, "}\nsmall", "left out", SUMMARY))
    assert every(server.events, ToolFinished)[2].output == f"HEAD-b {noise} TAIL-b"


def test_a_flood_of_parallel_calls_fits(cart):
    write(cart, {"a": "some words\n" * 100})
    with Strict([[call("read", path="a", start=n + 1) for n in range(100)], "Done."]) as server:
        assert (server.run(cart).stopped, server.refused, len(server.fresh)) == ("done", [], 1)


def test_dense_text_fits_when_the_server_reports_no_usage(cart):
    steps = [call("sh", command=f"echo {n} {'漢字' * 40}") for n in range(25)]
    with Strict([*steps, "Done."], reports=False) as server:
        assert (server.run(cart).stopped, server.refused) == ("done", [])
    assert len(server.fresh) > 1


def test_the_servers_count_is_believed_over_the_estimate(cart):
    with Strict([Answer(calls=[FIX], usage=(6900, 20)), "Done."]) as server:
        assert server.run(cart).stopped == "done"
    assert len(server.fresh) == 1


@pytest.mark.parametrize(("cached", "compactions"), [(0, 1), (50, 0)])
def test_a_low_count_is_believed_only_from_a_server_that_reports_cache_hits(cart, cached, compactions):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": cached}}
    replies = (chunks(Answer(calls=[step], usage=None), n) for n, step in enumerate(some(looks(1000), 4)))
    steps = [Stream([*reply, chunk() | {"choices": [], "usage": usage}]) for reply in replies]
    with Strict([*steps, "Done."], 100_000) as server:
        assert server.run(cart).stopped == "done"
    assert min(len(server.fresh), 1) == compactions


@pytest.mark.parametrize("window", [None, 200_000])
def test_no_output_limit_is_sent_where_the_window_does_not_bind(cart, window):
    with Strict([FIX, "Done."], 200_000) as server:
        server.run(cart, context_window=window)
    assert ["max_tokens" in body for body in server.requests] == [False, False]


@pytest.mark.parametrize("failure", [FIX, Answer("Half a pla", finish="length"), "", TOO_LONG])
def test_without_a_summary_the_log_stands_in_and_keeps_the_earlier_plan(cart, failure):
    summaries = iter([SUMMARY])
    steps = [call("sh", command="seq 3000"), Answer("I suspect the loop.", [call("sh", command="seq 3001")]), "Done."]
    with Strict(steps, summary=lambda: next(summaries, failure)) as server:
        result = server.run(cart)
    assert (result.stopped, result.files) == ("done", ())
    assert all(part in server.fresh[1] for part in (REQUEST, SUMMARY, "I suspect the loop.", "\n3001"))
    assert "Half a pla" not in server.fresh[1]


def test_a_spent_quota_or_budget_does_not_cost_the_summary(cart):
    summaries = iter([HttpError(429, "no credit", "insufficient_quota"), SUMMARY])
    with Strict([call("sh", command="seq 3000"), "Done."], summary=lambda: next(summaries)) as server:
        stopped = server.run(cart, max_turns=1)
        assert (stopped.stopped, len(server.requests)) == ("budget", 1)
        assert (stopped.resume().stopped, len(server.requests)) == ("provider", 2)
        assert (smolforge.load().resume(max_tokens=10).stopped, len(server.requests)) == ("budget", 3)
        assert smolforge.load().resume().stopped == "done"
    assert SUMMARY in server.fresh[0]


@pytest.mark.parametrize("refusal", [TOO_LONG, HttpError(400, "This model's maximum context length is 6000 tokens.")])
@pytest.mark.parametrize("claimed", [None, 100_000])
def test_an_overflow_teaches_the_window_for_good(cart, refusal, claimed):
    look = looks()
    with Strict([*some(look, 25), "Done.", *some(look, 20), "Done."], 6000, refusal=refusal) as server:
        result = server.run(cart, context_window=claimed)
        refused, compactions = len(server.refused), len(server.fresh)
        assert (result.stopped, result.revise("look again").stopped) == ("done", "done")
    assert 1 <= len(server.refused) == refused <= (6 if claimed and refusal is TOO_LONG else 1)
    assert len(server.fresh) > compactions > 0


def test_one_huge_result_does_not_hide_an_unknown_window(cart):
    with Strict([call("sh", command="seq 3000"), "Done."], 5000) as server:
        assert server.run(cart, context_window=None).stopped == "done"
    assert all(part in server.fresh[-1] for part in ("\n1\n2\n", "\n3000"))


@pytest.mark.parametrize("window", [None, 8000])
def test_a_request_that_cannot_fit_is_never_cut(cart, window):
    request = "Follow rule 1234567. " * 1000
    with Strict([]) as server:
        result = server.run(cart, request, context_window=window)
    assert (result.stopped, len(server.requests)) == ("budget", 0 if window else 1)
    assert "--context-window" in result.stop_reason
    with Strict(["Done."], 50_000) as larger:
        assert result.resume(base_url=larger.url, context_window=50_000).stopped == "done"
    assert request.strip() in said(larger.requests[0])


def test_calls_written_as_text(cart):
    steps = [f"```sh\necho look {n}; yes 'some words' | head -n 100\n```" for n in range(25)]
    fix = "```sh\nsed -i 's/+= price/& * quantity/' cart.py\n```"
    with Strict([*steps, fix, "Done."]) as server:
        assert (server.run(cart, tool_calls="text").files[0].path, server.refused) == ("cart.py", [])
    assert_append_only(server.requests)
    assert server.fresh
    assert all(SUMMARY in text for text in server.fresh)


@pytest.mark.parametrize(
    ("command", "warned", "stopped"), [("echo {n}; seq 3000", 15, 20), ("seq 3000 # {n}", 4, 6), ("seq 3000", 3, 5)]
)
def test_filling_windows_with_no_change_is_warned_and_then_stuck(cart, command, warned, stopped):
    with Strict(call("sh", command=command.format(n=n)) for n in count()) as server:
        result = server.run(cart)
    assert (result.stopped, len(every(server.events, Replied))) == ("stuck", stopped)
    assert ["run is stopped" in text for text in server.fresh].index(True) + 1 == warned


def test_a_change_in_the_files_starts_the_count_again(cart):
    with Strict([*(call("sh", command=f"echo {n} > a; seq 3000") for n in range(22)), "Done."]) as server:
        assert server.run(cart).stopped == "done"
    assert not any("run is stopped" in text for text in server.fresh)


@pytest.mark.parametrize("window", [8000, None])
@pytest.mark.parametrize("moment", [ToolFinished, Progress, Compacted, Notice])
def test_a_run_that_ends_around_a_compaction_resumes(cart, moment, window):
    class Killed(BaseException):
        """Unlike an interrupt, it leaves no ending in the log."""

    def kill(event):
        if server.requests and isinstance(event, moment):
            raise Killed

    with Strict([call("sh", command="seq 3000"), FIX, "Done."]) as server:
        with pytest.raises(Killed):
            server.run(cart, on_event=kill, context_window=window)
        result = smolforge.load().resume()
    assert (result.stopped, [file.path for file in result.files]) == ("done", ["cart.py"])
    assert all(part in server.fresh[-1] for part in (REQUEST, "\n3000"))
    for body in server.requests:
        assert_valid(body)


class Tiny:
    """A log and a model in one, with a window that is told after the first reply."""

    name = "tiny"

    def __init__(self, window, real):
        self.events, self.limits = [RunStarted("r", "x", ".", Settings(), "base")], []
        self.window, self._real = window, real

    def emit(self, event):
        self.events.append(event)

    def complete(self, prompt, emit):
        if (prompt.max_output or 0) >= self._real:
            raise ContextOverflowError(f"the maximum context length is {self._real} tokens")
        self.window = self.window or self._real
        self.limits.append(prompt.max_output)
        return Reply("ok", usage=Usage(1))

    def ask(self, words, most):
        request = Prompt("", (UserMessage("a " * words),), max_output=most, slot=Slot("text"))
        return Window(self, self, Budget(self, Settings(), float("inf"))).ask(request)


@pytest.mark.parametrize("window", [None, 1000, 5000])
def test_a_slot_gets_an_output_limit_that_fits_and_is_never_compacted(window):
    tiny = Tiny(window, 1000)
    tiny.name = "local:tiny"
    tiny.ask(700, 80)
    tiny.ask(700, 2000)
    assert tiny.limits[0] == 80
    assert 200 < tiny.limits[1] < 300
    with pytest.raises(Stop, match="--context-window"):
        tiny.ask(1000, 2000)
    assert not every(tiny.events, Compacted)


def test_a_model_that_may_reason_gets_room_for_that_beside_a_slot():
    tiny = Tiny(50_000, 50_000)
    tiny.ask(700, 80)
    assert tiny.limits == [8080]


@pytest.mark.parametrize(
    ("complaint", "window"),
    [
        ("answered 400: This model's maximum context length is 8192 tokens. However, you requested 9000", 8192),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        ("input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000, decrease", 200_000),
        ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", 1_048_576),
        ("request (600 tokens) exceeds the available context size (512 tokens), try increasing it", 512),
        ("the context window of 32,768 tokens", 32_768),
        ("127.0.0.1:8080 answered 413: too large", None),
    ],
)
def test_the_window_is_read_from_a_complaint(complaint, window):
    assert limits.stated(complaint) == window


def test_shortened_texts_fit_and_short_ones_stay_whole():
    chance = random.Random(4)
    for _ in range(100):
        pieces = ["word ", "漢", "😀", "7", "\r\n", "    ", "xQz", "\ud800", "\0"]
        texts = [
            "".join(chance.choice(pieces) * chance.randrange(200) for _ in range(chance.randrange(6))) for _ in "abc"
        ]
        most = chance.randrange(150, 1500)
        kept = share(texts, most)
        assert sum(map(tokens, kept)) <= most
        assert all(new == old for new, old in zip(kept, texts, strict=True) if tokens(old) <= most // 3)
        assert tokens(clip(texts[0], most)) <= most
