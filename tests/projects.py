"""Small projects, and a scripted model to work on them."""

import subprocess
from textwrap import dedent

from model_server import ModelServer, call

import smolforge

BUG, FIXED = "total += price\n", "total += price * quantity\n"
FAILING = "assert subtotal([(250, 2), (100, 3)]) == 800"
CART = {
    "cart.py": f'''\
def subtotal(items):
    """The sum of price times quantity."""
    total = 0
    for price, quantity in items:
        {BUG}    return total
''',
    "tests/test_cart.py": f"""\
from cart import subtotal


def test_one():
    assert subtotal([(250, 1)]) == 250


def test_quantities():
    {FAILING}
""",
    "pyproject.toml": '[project]\nname = "cart"\nversion = "1"\n\n[tool.pytest.ini_options]\npythonpath = ["."]\n',
}
FIX = call("edit", path="cart.py", old=BUG, new=FIXED)


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
    return root


def swap(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def contents(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def git(root, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True, text=True).stdout


def commit(root):
    git(root, "init", "-q", "-b", "main")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Start", "--allow-empty")
    return root


def solve(root, steps, request="fix the failing test", **options):
    """The result of a run with this script, and the requests that the model got."""
    with ModelServer(steps) as server:
        result = smolforge.run(request, dir=root, model="chat:scripted", base_url=server.url, **options)
    return result, server.requests


def outputs_of(root, *calls, **options):
    """The result of a run that makes these calls and has no check, and what each call gave."""
    result, requests = solve(root, [list(calls), "Done."], no_check=True, **options)
    return result, [message["content"] for message in requests[1]["messages"] if message["role"] == "tool"]


def said(request):
    """The last thing that the model was told."""
    return request["messages"][-1]["content"]


def places(result):
    return [(finding.kind, finding.path, finding.line) for finding in result.findings if not finding.advice]
