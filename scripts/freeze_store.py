"""Has a release write a whole store, and keeps that as text for the tests of later releases.

    .venv/bin/python scripts/freeze_store.py COMMIT tests/history/stores/NAME

It works in a mount namespace of its own, so that every path in the store starts with /mnt. It needs `unshare`,
`sqlite3`, bubblewrap and /usr/bin/python3.
"""

import base64
import json
import os
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(CHECKOUT / "tests"))

from model_server import ModelServer, call  # noqa: E402
from projects import BUG, CART, FIX, commit, write  # noqa: E402

PROJECT, HOME = Path("/mnt/cart"), Path("/mnt/store")
COMMAND = ["/mnt/python/bin/python3", "-m", "smolforge"]
ENV = {"PATH": "/usr/bin:/bin", "HOME": "/mnt/user", "SMOLFORGE_HOME": str(HOME), "LANG": "C.UTF-8"}
ENV |= {"PYTHONPATH": "/mnt/release/src:/mnt/packages", "PYTHONDONTWRITEBYTECODE": "1"}
ASSERTION = "self.assertEqual(subtotal([(250, 2), (100, 3)]), 800)"
FILES = {
    "cart.py": CART["cart.py"],
    "test_cart.py": f"""\
        import unittest

        from cart import subtotal


        class Subtotal(unittest.TestCase):
            def test_quantities(self):
                {ASSERTION}
        """,
    "smolforge.toml": 'check = "python3 -m unittest"\nmax_turns = 300\n',  # only a trusted project may raise a limit
}
SETTINGS = f'trusted = ["{PROJECT}"]\nmodel = "chat:scripted"\nmax_mutants = 1\n'
GIVE_UP = call("give_up", reason="That is all I can do.")


def note(name, text):
    return call("write", path=f"{name}.md", content=f"{text}\n")


def smolforge(*arguments, steps=None, input=""):
    with ModelServer(steps or ()) as server:
        command = [*COMMAND, *arguments, *(("--base-url", server.url) if steps else ())]
        done = subprocess.run(command, cwd=PROJECT, env=ENV, input=input, capture_output=True, text=True)
    assert done.returncode in (0, 1, 3), done.stderr
    return done.stdout


def killed(request, steps, sign):
    """A run that is killed in a command, with its copy ahead of its log."""
    with ModelServer(steps) as server:
        command = [*COMMAND, "run", request, "--base-url", server.url]
        with subprocess.Popen(command, cwd=PROJECT, env=ENV) as process:
            while process.poll() is None and not list(HOME.glob(f"runs/*/copy/{sign}")):
                time.sleep(0.1)
            process.kill()


def work():
    smolforge("run", "pruned: note the tax", "--no-check", steps=[note("tax", "No tax."), "Noted."])
    smolforge("discard", "last")
    smolforge("gc", "--older-than", "0")
    smolforge("run", "discarded: note the fees", "--no-check", steps=[note("fees", "No fees."), "Noted."])
    smolforge("discard", "last")
    smolforge("run", "failed: fix the test", steps=[call("edit", path="cart.py", old=BUG, new="total += 1\n"), GIVE_UP])
    cheat = call("edit", path="test_cart.py", old=ASSERTION, new="self.assertTrue(True)")
    smolforge("run", "suspect: fix the test", steps=[cheat, "Done.", GIVE_UP])
    first = [note("why", "Quantities count."), call("checkpoint", message="Say why")]
    remember = call("remember", id="cents", text="Prices are in cents.")
    smolforge("run", "passed: fix the test", steps=[first, [FIX, remember], "The subtotal now counts quantities."])
    either = [lambda request: "Done." if request["messages"][-1]["role"] == "tool" else FIX] * 4
    smolforge("run", "attempts: fix the test", "--attempts", "2", steps=either)
    plan = call("plan", action="create", name="discounts", steps=[{"title": "Note them", "check": "test -f off.md"}])
    smolforge("run", "plan: describe discounts", "--plan-first", "--no-check", steps=[plan, "Planned."])
    smolforge("explain", "question: where is the sum?", steps=["In `cart.py:1`."])
    turns = ["Hello.", note("chat", "From a café."), "Written."]
    smolforge("chat", "--no-check", steps=turns, input="chat: hello\nleave a note\n")
    killed("interrupted: fix the test", [FIX, call("sh", command="echo half > half.md; sleep 60")], "half.md")
    smolforge("run", "applied: note the currency", "--no-check", steps=[note("currency", "Euro."), "Noted."])
    smolforge("apply", "last")
    smolforge("revise", "last", "and the rounding", steps=[note("rounding", "Half up."), "Noted too."])
    smolforge("apply", "last")
    smolforge("search", "quantities")  # which makes the index


def answers():
    """What the release itself says of each run."""
    for summary in json.loads(smolforge("list", "--json"))["runs"]:
        shown = json.loads(smolforge("show", summary["run"], "--json"))
        yield {"list": summary, "show": shown, "diff": smolforge("diff", summary["run"])}


def entries():
    """Every file and empty folder but the log, the caches and the indexes of git's packs, which can be made again."""
    for path in sorted([*HOME.glob("runs/**/*"), HOME / "config.toml", *PROJECT.rglob("*")]):
        entry = {"path": str(path)}
        if path.is_file() and path.suffix not in (".idx", ".rev", ".pyc"):
            try:
                yield entry | {"text": path.read_bytes().decode()}
            except UnicodeDecodeError:
                yield entry | {"base64": base64.b64encode(path.read_bytes()).decode()}
        elif path.is_dir() and not any(path.iterdir()):
            yield entry


def furnish(revision):
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/mnt"], check=True)
    for name in ("python", "packages", "release", "user"):
        Path("/mnt", name).mkdir()
    subprocess.run(["mount", "--bind", sys.base_prefix, "/mnt/python"], check=True)
    subprocess.run(["mount", "--bind", sysconfig.get_path("purelib"), "/mnt/packages"], check=True)
    source = subprocess.check_output(["git", "-C", CHECKOUT, "archive", revision, "src"])
    subprocess.run(["tar", "-xC", "/mnt/release"], input=source, check=True)
    os.environ["GIT_TEMPLATE_DIR"] = "/mnt/user"  # no sample hooks
    commit(write(PROJECT, FILES))
    write(HOME, {"config.toml": SETTINGS})


def freeze(revision, target):
    furnish(revision)
    work()
    texts = {
        "answers.jsonl": "".join(f"{json.dumps(answer)}\n" for answer in answers()),
        "files.jsonl": "".join(f"{json.dumps(entry)}\n" for entry in entries()),
        "events.sql": subprocess.check_output(["sqlite3", HOME / "events.db", ".dump"], text=True),
    }
    version = subprocess.check_output(["sqlite3", HOME / "events.db", "PRAGMA user_version"], text=True).strip()
    texts["events.sql"] += f"PRAGMA user_version = {version};\nPRAGMA journal_mode = WAL;\n"
    for private in (str(CHECKOUT), f"{Path.home()}/"):
        assert not any(private in text for text in texts.values()), f"The store names {private}."
    target.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (target / name).write_text(text)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [revision, target, "--inside"]:
            freeze(revision, Path(target))
        case [_, _]:
            os.execvp("unshare", ["unshare", "--mount", "--map-root-user", sys.executable, *sys.argv, "--inside"])
        case _:
            sys.exit(__doc__)
