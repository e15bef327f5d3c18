"""The guided strategy, with a scripted model that only writes text."""

import subprocess
import sys
from itertools import repeat

import pytest
from model_server import HttpError, ModelServer
from projects import BUG, FIXED, said, solve, swap, write

import smolforge
from smolforge.models.chat import ChatModel
from smolforge.strategies.guided.plan import plan_grammar

RIGHT = 'def subtotal(items):\n    """The sum of price times quantity."""\n    return sum(p * q for p, q in items)\n'
WRONG = "def subtotal(items):\n    return sum(p for p, q in items)\n"


def block(code):
    return f"Here you are:\n\n```python\n{code}```\n\nI hope that helps."


def guide(root, steps, request="fix the failing test"):
    return solve(root, steps, request, strategy="guided")


def test_only_the_suspect_function_is_rewritten(cart):
    (cart / "cart.py").write_bytes(b"# caf\xe9\r\n" + (cart / "cart.py").read_bytes().replace(b"\n", b"\r\n"))
    result, requests = guide(cart, [block(WRONG), block(RIGHT + "\nprint(subtotal([]))\n")])
    assert result.verdict == "passed"
    assert all("tools" not in request and len(request["messages"]) == 1 for request in requests)
    assert "assert 350 == 800" in said(requests[1])
    result.apply()
    assert (cart / "cart.py").read_bytes() == b"# caf\xe9\r\n" + RIGHT.replace("\n", "\r\n").encode()


def test_the_same_wrong_code_again_and_again_is_stuck(cart):
    result, requests = guide(cart, repeat(block(WRONG)))
    assert (result.verdict, result.stopped, result.files) == ("failed", "stuck", ())
    assert len(requests) < 10


def test_a_repair_adds_a_forgotten_file(cart):
    write(cart, {"shop/__init__.py": "", "cart.py": "from shop.sums import subtotal\n"})
    result, _ = guide(cart, [block(RIGHT)])
    assert (result.verdict, [(f.path, f.status) for f in result.files]) == ("passed", [("shop/sums.py", "added")])


def test_a_feature_is_planned_tested_and_then_added(cart):
    swap(cart / "cart.py", BUG, FIXED)
    tests = block("from cart import count\n\ndef test_count():\n    assert count([(5, 2), (1, 3)]) == 5\n")
    code = block("def count(items):\n    return sum(q for _, q in items)\n")
    result, _ = guide(cart, ["- cart.py: def count(items)  # the number of things", tests, code], "count the things")
    assert result.verdict == "passed"
    assert [file.path for file in result.files] == ["cart.py", "tests/test_cart_2.py"]
    assert "-" not in [line[0] for line in result.diff.splitlines() if not line.startswith("---")]


@pytest.mark.registry
def test_a_new_project_is_planned_tested_written_and_repaired(tmp_path):
    plan = (
        "Sure! Here is the plan.\n- words/\n- words/core.py: def count(text: str) -> int  # the number of words\n"
        "- words/cli.py: def main(argv) -> None  # prints the count of argv[0]\n"
    )
    core_tests = "from words.core import count\n\ndef test_two():\n    assert count('a b') == 2\n\n"
    cli_tests = "def test_main(capsys):\n    main(['a b c'])\n    assert capsys.readouterr().out == '3\\n'\n"
    steps = [
        plan,
        block(core_tests + "def test_one():\n    assert count('a').size == 1\n"),
        "I cannot write code.",
        block(cli_tests),
        block("def count(text):\n    return len(re.findall(r'\\w+', text))\n"),
        block("def main(argv=None):\n    print(count((argv or sys.argv[1:])[0]))\n"),
        block("def test_one():\n    assert count('a') == 1\n"),
    ]
    result, requests = guide(tmp_path / "words", steps, "a Python CLI that counts words")
    assert result.verdict == "passed", result
    assert "findall" not in str(requests[-1])
    assert [dispute.test for dispute in result.disputes] == ["test_one"]
    assert [criterion.met for criterion in result.criteria] == [True, True]
    result.apply()
    ran = subprocess.run([sys.executable, "-m", "words", "x y"], cwd=tmp_path / "words", capture_output=True, text=True)
    assert ran.stdout == "2\n"


@pytest.mark.parametrize(("what", "grammar"), [("library", plan_grammar("words")), ("CLI", "")], ids=["library", "cli"])
def test_the_plan_of_a_new_python_library_is_asked_for_with_its_grammar(tmp_path, monkeypatch, what, grammar):
    """Only the built-in model is sent a grammar, so the prompt is read where it reaches the adapter."""
    prompts, complete = [], ChatModel.complete
    monkeypatch.setattr(ChatModel, "complete", lambda *given: prompts.append(given[1]) or complete(*given))
    guide(tmp_path / "words", [HttpError(401)], f"a Python {what} that counts words")
    assert [(prompt.prefill[:8], prompt.grammar) for prompt in prompts] == [("- words/", grammar)]


def test_a_resumed_run_goes_on_from_its_best_candidate(cart):
    write(cart, {"tests/test_none.py": "import cart\ndef test_none():\n    assert cart.subtotal(None) == 0\n"})
    better = block("def subtotal(items):\n    return sum(p * q for p, q in items)\n")
    worse = block("def subtotal(items):\n    return -1\n")
    with ModelServer([better, HttpError(401), "No idea.", worse]) as server:
        first = smolforge.run("fix the tests", dir=cart, model="chat:m", base_url=server.url, strategy="guided")
        result = first.resume(max_turns=2)
    assert (first.stopped, result.stopped, result.checks[0].passed) == ("provider", "budget", 2)


def test_a_run_without_a_plan_can_be_resumed(cart):
    with ModelServer(repeat("Hello!")) as server:
        result = smolforge.run("add a password", dir=cart, model="chat:m", base_url=server.url, strategy="guided")
        assert (result.stop_reason, len(server.requests)) == ("The model gave no plan that names a file.", 3)
        result.resume()
    assert len(server.requests) == 6


@pytest.mark.parametrize(("expected", "verdict"), [(5, "passed"), (6, "unverified")])
def test_code_that_no_test_notices_gets_one_round_of_stronger_tests(cart, expected, verdict):
    swap(cart / "cart.py", BUG, FIXED)
    tests = "from cart import count\n\ndef test_count():\n    assert count([(5, 2), (1, 3)]) {}\n"
    code = block("def count(items):\n    return sum(q for _, q in items)\n")
    steps = [
        "- cart.py: def count(items)",
        block(tests.format("is not None")),
        code,
        block(tests.format(f"== {expected}")),
    ]
    result, requests = guide(cart, steps, "count the things")
    assert "still pass with a wrong result" in said(requests[3])
    assert (result.verdict, result.stopped) == (verdict, "done")
    assert ("tests/test_cart_3.py" in result.diff) == (verdict == "passed")
