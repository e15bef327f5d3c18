"""Handing files to a second model."""

from model_server import Answer, HttpError, ModelServer, call
from projects import BUG, CART, FIXED, outputs_of, said, write


def delegating(root, script, *calls):
    with ModelServer(script) as writer:
        result, outputs = outputs_of(root, *calls, writer_model="chat:cheap", writer_base_url=writer.url)
    return result, outputs, writer.requests


def test_the_writer_sees_its_files_alone_and_is_billed_to_the_run(cart):
    (cart / "cart.py").write_bytes(CART["cart.py"].replace("\n", "\r\n").encode())
    right = CART["cart.py"].replace(BUG, FIXED)
    handed = call("delegate", path="cart.py", instructions="Multiply.", context=["tests/test_cart.py"])
    result, (output,), (request,) = delegating(cart, [Answer(f"Sure:\n```python\n{right}```", usage=(7, 5))], handed)
    assert (request["model"], "tools" in request) == ("cheap", False)
    assert all(text in said(request) for text in ("Multiply.", "def test_one", BUG))
    assert f"+        {FIXED}" in output
    assert (result.usage.requests, result.usage.input_tokens) == (3, 207)
    result.apply()
    assert (cart / "cart.py").read_bytes() == right.replace("\n", "\r\n").encode()


def test_a_writer_that_fails_costs_one_call_and_writes_nothing(cart):
    script = ["I would rather not.", Answer("```python\ndef f(", finish="length"), HttpError(401)]
    result, outputs, _ = delegating(cart, script, *(call("delegate", path=f"{n}.py", instructions="x") for n in "abc"))
    assert all("yourself" in output for output in outputs)
    assert (result.files, result.stopped) == ((), "done")


def test_the_writer_is_not_shown_what_the_sandbox_cannot_see(cart, tmp_path):
    write(tmp_path, {"secret.txt": "marker", "cart/.gitignore": ".env\n", "cart/.env": "marker"})
    tries = (call("delegate", path="a.py", instructions="x", context=[path]) for path in ("../secret.txt", ".env"))
    _, outputs, requests = delegating(cart, [], *tries)
    assert ("outside the project" in outputs[0], "no file .env" in outputs[1], requests) == (True, True, [])
