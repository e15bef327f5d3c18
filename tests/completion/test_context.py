"""What the model is shown, and what it never is."""

import json
import os
import random
import shutil
import time
from contextlib import suppress
from itertools import pairwise

import pytest
from projects import commit, git, write

from smolforge import UsageError
from smolforge.completion import WithheldError, index
from smolforge.redaction import Redactor
from smolforge.text import tokens

CART = "from shop.tax import with_tax\n\n\ndef total(net):\n    return ▮\n"
KEY = "sk-ant-" + "a1b2c3d4" * 4
PEM = "-----BEGIN PRIVATE KEY-----\n" + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7\n" * 200
PEM += "-----END PRIVATE KEY-----"

LANGUAGES = {
    "a wrapped signature": (
        {"lib.py": "def pay(\n    card,  # any\n    cents,\n):\n    pass\n"},
        ("app.py", "from lib import pay as settle\nx = ▮"),
        "def pay(card, cents):",
    ),
    "passed on by a package": (
        {
            "lib/__init__.py": "from .a import *",
            "lib/a.py": "class Till:\n    def __init__(self, float):\n        pass",
        },
        ("app.py", "from lib import Till\nx = ▮"),
        "class Till:\n    def __init__(self, float):",
    ),
    "a module": (
        {"a/lib.py": "def pay(card):\n    pass"},
        ("a/app.py", "from . import lib\nlib.pa▮"),
        "def pay(card):",
    ),
    "fields": (
        {"lib.py": 'class Item:\n    """\n    note: no\n    """\n    cents: int\n    def f(self):\n        x = 1'},
        ("app.py", "from lib import Item\nx = ▮"),
        "class Item:\n    cents: int\n    def f(self):\n\n",
    ),
    "typescript": (
        {"src/lib.ts": "export interface Item {\n  cents: number;\n}\n"},
        ("src/app.ts", "import {\n  type Item,\n} from './lib';\nconst x = ▮"),
        "export interface Item {\n  cents: number;",
    ),
    "a default export": (
        {"lib.js": "export default function pay(card) {\n  return 1;\n}\n"},
        ("app.js", "import settle from './lib.js';\n▮"),
        "export default function pay(card) {",
    ),
    "require": (
        {"lib.js": "exports.pay = function (card) {\n  return 1;\n};\n"},
        ("app.js", "const lib = require('./lib');\n▮"),
        "exports.pay = function (card) {",
    ),
    "go": (
        {"till/a.go": "package till\n\ntype Till struct {\n\tCents int\n}\n\nfunc (t *Till) Pay(n int) error {\n}\n"},
        ("main.go", 'package main\n\nimport (\n\t"example.org/shop/till"\n)\n\nfunc main() {\n\t▮\n}'),
        "type Till struct {\n\tCents int\nfunc (t *Till) Pay(n int) error {",
    ),
    "the same go package": (
        {"a.go": "package main\n\nfunc pay(n int) error {\n}\n"},
        ("main.go", "package main\n\nfunc main() {\n\t▮\n}"),
        "func pay(n int) error {",
    ),
    "rust": (
        {"src/till.rs": "pub struct Till {\n    pub cents: u32,\n}\nimpl Till {\n    pub fn new() -> Self {}\n}"},
        ("src/main.rs", "mod till;\nuse crate::till::Till;\n\nfn main() {\n    ▮\n}"),
        "pub struct Till {\n    pub cents: u32,\nimpl Till {\n    pub fn new() -> Self {",
    ),
}


@pytest.mark.parametrize(("files", "edited", "wanted"), LANGUAGES.values(), ids=LANGUAGES)
def test_signatures_in_reach_are_shown(shop, opened, place, files, edited, wanted):
    write(shop, files)
    assert wanted in opened().context(*place(edited[1], edited[0])).marked()


def test_no_context_shows_only_the_file(opened, place):
    gap = opened(no_context=True).context(*place(CART))
    assert (gap.snippets, gap.before + "▮" + gap.after) == ((), CART)


def test_a_far_call_and_similar_code_nearby_are_shown(shop, opened, place):
    far = "from shop.tax import with_tax\n\ngross = with_tax(price, rate=REDUCED)\n"
    write(shop, {"a/b/far.py": far, "shop/near.py": "def total(net):\n    return round(net)\n", "c/d.py": "total(net)"})
    for path in shop.rglob("*.py"):
        os.utime(path, (0, 0))
    shown = opened().context(*place(CART)).marked()
    assert "rate=REDUCED" in shown and "round(net)" in shown and "c/d.py" not in shown


def test_a_file_that_was_just_changed_is_searched(shop, opened, place):
    os.utime(write(shop, {"c/d.py": "total(net, 1)"}) / "c/d.py", (0, 0))
    completer = opened()
    assert "c/d.py" not in completer.context(*place(CART)).marked()
    (shop / "c/d.py").write_text("total(net, 2)")
    assert any("total(net, 2)" in completer.context(*place(CART)).marked() for _ in range(5))


@pytest.mark.parametrize("settled", [0, 10**15], ids=["old stamps", "young stamps"])
def test_the_index_follows_the_disk_and_the_buffers(shop, opened, place, monkeypatch, settled):
    monkeypatch.setattr(index, "_SETTLED", settled)
    monkeypatch.setattr(index, "SWEEP_SECONDS", 60)
    completer, here = opened(), place("from far.away import pay\nx = ▮")

    def shown(**more):
        time.sleep(0.02)  # past a tick of the file system's clock
        return completer.context(*here, **more).marked()

    assert "def pay" not in shown()
    write(shop, {"far/away.py": "def pay(a): pass"})
    assert "def pay(a)" in shown()
    write(shop, {"far/away.py": "def pay(b): pass"})
    assert "def pay(b)" in shown()
    assert "def pay(c)" in shown(buffers={shop / "far/away.py": "\ufeffdef pay(c):\r\n  pass"})
    assert "def pay(b)" in shown()
    write(shop, {"far/.gitignore": "away.py"})
    assert "def pay" not in shown()
    write(shop, {"far/.gitignore": ""})
    assert "def pay(b)" in shown()
    shutil.rmtree(shop / "far")
    assert "def pay" not in shown()


def test_the_saved_file_never_stands_in_for_the_buffer(shop, opened, place):
    write(shop, {"shop/cart.py": CART.replace("▮", "with_tax(net, ANSWER)")})
    assert "ANSWER" not in opened().context(*place(CART)).marked()


def test_typing_only_adds_to_the_prompt(opened, place):
    completer, text = opened(prompt_tokens=400), "x = 1\n" * 200 + CART
    prompts = [completer.context(*place(text.replace("▮", "with_tax(net)"[:n] + "▮"))).joined() for n in range(14)]
    assert all(later.startswith(earlier) for earlier, later in pairwise(prompts))


def test_the_name_being_typed_brings_its_signature(shop, opened, place):
    methods = "".join(f"    def step{n}(self, first, second):\n        pass\n" for n in range(40))
    write(shop, {"lib.py": f"class Till:\n{methods}    def refund(self, receipt):\n        pass\n"})
    text, completer = "from lib import Till\ntill = Till()\n▮", opened(prompt_tokens=600)
    assert "refund" not in completer.context(*place(text)).marked()
    assert "def refund(self, receipt):" in completer.context(*place(text.replace("▮", "till.ref▮"))).marked()


def test_a_long_file_keeps_its_imports_and_open_blocks(opened, place):
    text = "from shop.tax import with_tax\nclass A:\n  def f(\n    self,\n  ):\n" + "    x = 1\n" * 500 + "    ▮"
    before = opened(prompt_tokens=400).context(*place(text)).before
    assert before.startswith("from shop.tax import with_tax\nclass A:\n  def f(self):\n    x = 1\n")


def test_any_text_stays_inside_the_budget(shop, opened):
    chance = random.Random(1)
    pieces = [
        *CART.split(" "),
        "\n",
        "\n    ",
        "with_tax(",
        ")",
        "日本語" * 9,
        "9" * 900,
        '"""',
        "\r\n",
        "class A:",
        "\ud800",
    ]
    for budget in (200, 400, 2000):
        completer = opened(prompt_tokens=budget)
        for _ in range(40):
            text = CART + "".join(chance.choices(pieces, k=chance.choice([5, 400])))
            write(shop, {"shop/other.py": text.encode(errors="replace")})
            gap = completer.context(shop / "shop/cart.py", text, chance.randrange(len(text) + 1))
            assert tokens(gap.joined() + gap.after) <= budget


HIDDEN = "def with_tax(HIDDEN):\n    return total(net)\n"


@pytest.mark.parametrize(
    ("path", "files", "options", "reason"),
    [
        ("shop/tax.py", {".gitignore": "tax.py"}, {}, "is ignored"),
        ("lib/tax.py", {".gitignore": b"\xef\xbb\xbflib/\r\n"}, {}, "is ignored"),
        ("shop/tax.py", {".git/info/exclude": "tax.py"}, {}, "is ignored"),
        ("shop/Secrets.py", {}, {}, "has the name of a secret"),
        ("credentials/tax.py", {}, {}, "has the name of a secret"),
        ("shop/tax.py", {}, {"read": ["shop/cart.py"]}, "is outside --read"),
        ("shop/tax.py", {"smolforge.toml": 'read = ["shop/cart.py"]'}, {}, "is outside --read"),
    ],
)
def test_a_withheld_file_is_in_no_prompt(shop, opened, place, path, files, options, reason):
    git(shop, "init", "-q")
    write(shop, {path: HIDDEN})
    text = CART.replace("shop.tax", path.removesuffix(".py").replace("/", "."))
    assert ("HIDDEN" in opened().context(*place(text)).marked()) == (reason != "has the name of a secret")
    write(shop, files)
    completer = opened(**options)
    assert "HIDDEN" not in completer.context(*place(text), buffers={shop / path: HIDDEN}).marked()
    assert "HIDDEN" not in completer.context(*place(text)).marked()
    result = completer.complete(shop / path, HIDDEN, 3)
    assert (result.text, result.model, result.reason) == ("", None, f"{path} {reason}")


def test_the_users_hidden_paths_are_withheld(shop, opened, place, home):
    (home / "config.toml").write_text(f'hide = ["{shop}/shop/tax.py"]')
    assert "def with_tax" not in opened().context(*place(CART)).marked()


def test_no_link_is_followed_out(shop, opened, place, tmp_path):
    write(tmp_path, {"outside/tax.py": HIDDEN, "project/.env": HIDDEN})
    (shop / "shop/tax.py").unlink()
    for link, target in (("shop/tax.py", "outside/tax.py"), ("lib", "outside"), ("shop/env.py", "project/.env")):
        (shop / link).symlink_to(tmp_path / target)
    completer = opened()
    assert "HIDDEN" not in completer.context(*place("from lib.tax import with_tax\n" + CART)).marked()
    assert "outside the project" in completer.complete(shop / "lib/tax.py", HIDDEN, 0).reason
    assert "secret" in completer.complete(shop / "shop/env.py", HIDDEN, 0).reason


def test_a_link_on_the_way_is_judged_by_its_own_name(shop, opened, tmp_path):
    for link, target in ((shop / "secrets", "shop"), (tmp_path / ".aws", "shop"), (tmp_path / "alias", "")):
        link.symlink_to(shop / target)
    completer = opened()
    assert "name of a secret" in completer.complete(shop / "secrets/tax.py", HIDDEN, 0).reason
    assert "outside the project" in completer.complete(tmp_path / ".aws/tax.py", HIDDEN, 0).reason
    assert completer.context(tmp_path / "alias/shop/tax.py", HIDDEN, 0).path == "shop/tax.py"


WRAPPED = [
    'SECRET_KEY = (\n    "hunter2hunter2"\n)\n',
    'SECRET_KEY: str = (  # noqa\r\n    "hunter2-one"\r\n    "hunter2-two"\r\n)\r\n',
    "const apiKey =\n  'hunter2-one' +\n  'hunter2-two';\n",
    'const settings = {\n\tapiKey:\n\t\t"hunter2hunter2",\n};\n',
    'password = \\\n    "hunter2 and more words"\n',
]


@pytest.mark.parametrize("secret", WRAPPED)
def test_a_wrapped_secret_is_redacted_wherever_the_cursor_is(shop, opened, place, secret):
    write(shop, {"shop/near.py": f"total(net)\n{secret}total(net, 1)\n"})
    completer = opened()
    shown = completer.context(*place(secret + CART + secret)).marked()
    assert ("hunter2" in shown, "shop/near.py" in shown) == (False, True)
    assert "hunter2" not in Redactor().text(secret) + Redactor().text(json.dumps(secret)[:-1])
    for offset in range(len(secret)):
        with suppress(WithheldError):
            assert "hunter2" not in completer.context(shop / "a.py", secret, offset).marked().replace("<CURSOR>", "")


@pytest.mark.parametrize(
    "text",
    [
        'PASSWORD_HASHERS = (\n    "shop.hashers.Argon2",\n)',
        'SECRET_KEY_WARNING = (\n    "Your key is too short."\n)',
        'class BadPassword:\n    """Raised at login."""',
        'secret:\n  "name": shop',
        'print("Your password:\\n" + stars)',
    ],
)
def test_other_wrapped_text_stays(shop, opened, text):
    assert opened().context(shop / "a.py", text, len(text)).before == text


@pytest.mark.parametrize("piece", ['token=("', 'token=(\n "a" ', "#token=\n", "= ", "\"token=( 'a' \" "])
def test_long_repetitions_of_wrapping_are_got_through(piece):
    """Anything quadratic would take hours here."""
    assert Redactor().text(piece * (200_000 // len(piece)) + f"\n{WRAPPED[0]}").endswith('"[redacted]"\n)\n')


def test_secrets_in_code_are_redacted(shop, opened, place, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "plain-looking-value")
    write(shop, {"shop/tax.py": f'def with_tax(key="{KEY}"):\n    net = """{PEM}"""\n'})
    text = f'a = """{PEM}"""\nb = "plain-looking-value"\n{CART}password = "hunter2hunter2"\n'
    shown = opened().context(*place(text)).marked()
    assert 'def with_tax(key="[redacted]")' in shown
    assert not any(secret in shown for secret in ("a1b2", "MIIE", "plain-looking", "hunter2"))


@pytest.mark.parametrize("secret", [KEY, PEM])
def test_a_cursor_inside_a_secret_asks_nothing(opened, place, secret):
    text = f'x = """{secret[: len(secret) // 2]}▮{secret[len(secret) // 2 :]}"""'
    assert opened().complete(*place(text)).reason == "the cursor is inside a secret"


def test_the_projects_git_settings_run_nothing(shop, opened, place, tmp_path):
    commit(write(shop, {".gitattributes": "* filter=mark"}))
    for name in ("core.fsmonitor", "filter.mark.clean", "filter.mark.smudge"):
        git(shop, "config", name, f"touch {tmp_path}/ran")
    write(shop, {"shop/tax.py": "def with_tax(changed): pass"})
    assert "changed" in opened().context(*place(CART)).marked()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("budget", [0, 199, 10**6, "many", 1.5])
def test_a_bad_budget_is_refused(opened, budget):
    with pytest.raises(UsageError, match="--prompt-tokens must be"):
        opened(prompt_tokens=budget)
