"""What the outline ranks first, what it costs, and what it keeps."""

import random
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import pytest
from model_server import call
from projects import CART, said, solve, write

from smolforge.outline import Outline, cache, cards, definitions, imports, outline, sketch
from smolforge.outline.search import Passage, passages
from smolforge.text import tokens
from smolforge.workspace.snapshots import blob_id

FILLER = {f"other/part{n}.py": f"def chore{n}(value):\n    return value + {n}\n" for n in range(60)}
SHOP = {
    "shop/__init__.py": "from .api import *\n",
    "shop/api.py": "from .zeta import (\n    checkout,  # the entry\n)\n",
    "shop/zeta.py": "from shop import yard\n\n\ndef checkout(items):\n    return yard.settle(items)\n",
    "shop/yard.py": 'def settle(items):\n    """Round the amounts owed to whole pennies."""\n    return sum(items)\n',
    "shop/web.py": "from shop import checkout\n\n\ndef page():\n    return checkout([])\n",
    "tests/test_flow.py": "from shop import checkout\n\n\ndef test_it():\n    assert checkout([1]) == 2\n",
    "tests/test_yard.py": "def test_nothing():\n    pass\n",
}
PROJECTS = {
    "pytest": (SHOP, "FAILED tests/test_flow.py::test_it - assert 1 == 2", ["shop/zeta.py", "shop/yard.py"]),
    "traceback": (
        SHOP,
        'File "/srv/app/shop/zeta.py", line 5, in checkout\n  x\nFile "/srv/app/shop/yard.py", line 3, in settle\n'
        'File "/usr/lib/python3.11/other/part9.py", line 1, in f',
        ["shop/yard.py", "shop/zeta.py"],
    ),
    "node": (
        {
            "src/index.ts": "export * from './zeta.js';\n",
            "src/zeta.ts": "import { settle } from './yard';\nexport const checkout = (items) => {\n"
            "  return settle(items);\n};\n",
            "src/yard.ts": "export function settle(items: number[]): number {\n  return 1;\n}\n",
            "test/flow.test.ts": "import { checkout } from '../src';\ntest('it', () => {\n"
            "  expect(checkout([1])).toBe(2);\n});\n",
        },
        "Expected: 2\n    at Object.<anonymous> (file:///srv/app/test/flow.test.ts:3:25)",
        ["src/zeta.ts", "src/yard.ts"],
    ),
    "rust": (
        {
            "src/lib.rs": "mod yard;\nmod zeta;\npub use zeta::checkout;\n",
            "src/zeta.rs": "use crate::{yard::settle};\npub fn checkout(n: u8) -> u8 {\n    settle(n)\n}\n",
            "src/yard.rs": "pub(crate) fn settle(n: u8) -> u8 {\n    n\n}\n",
            "tests/flow.rs": "use shop::checkout;\n#[test]\nfn it() {\n    assert_eq!(checkout(1), 2);\n}\n",
        },
        "thread 'it' panicked at tests/flow.rs:4:5:",
        ["src/zeta.rs", "src/yard.rs"],
    ),
    "go": (
        {
            "shop/zeta.go": 'package shop\n\nimport "example.com/m/yard"\n\nfunc Checkout() int {\n'
            "\treturn yard.Settle()\n}\n",
            "yard/yard.go": "package yard\n\nfunc Settle() int {\n\treturn 1\n}\n",
            "shop/flow_test.go": "package shop\n\nfunc TestIt(t *testing.T) {\n\tif Checkout() != 2 {\n"
            '\t\tt.Fatal("no")\n\t}\n}\n',
        },
        "--- FAIL: TestIt (0.00s)\n    flow_test.go:5: no",
        ["shop/zeta.go", "yard/yard.go"],
    ),
}
DEFINITIONS = {
    "a.py": (
        'X = 1\n"""\ndef ghost(): ...\n"""\nclass A(B):\n    @cache\n    async def go(\n'
        "        self,  # é\n    ) -> int:\n"
        "        def inner(): ...\n",
        [(1, "X = 1"), (5, "class A(B)"), (7, "async def go(self) -> int")],
    ),
    "a.ts": (
        "export interface I {\n  a: 1\n}\nexport class A {\n  go(n: number) {\n  }\n}\nconst f = (a) => {\n};\n",
        [(1, "interface I"), (4, "class A"), (5, "go(n: number)"), (8, "f = (a) =>")],
    ),
    "a.rs": (
        "pub struct A {\n}\nimpl A {\n    pub fn go(&self) -> u8 {\n        1\n    }\n}\n",
        [(1, "pub struct A"), (3, "impl A"), (4, "pub fn go(&self) -> u8")],
    ),
    "a.go": ("package a\ntype A struct {\n}\nfunc (a *A) Go() {\n}\n", [(2, "type A struct"), (4, "func (a *A) Go()")]),
    "A.java": (
        "public class A {\n    static int go(int n) {\n        return add(n,\n 1);\n    }\n}\n",
        [(1, "public class A"), (2, "static int go(int n)")],
    ),
    "a.rb": ("module A\n  def self.go(n)\n  end\nend\n", [(1, "module A"), (2, "def self.go(n)")]),
}


class Plain:
    def __init__(self, *groups):
        merged = {path: text for group in groups for path, text in group.items()}
        self.data = {path: text if isinstance(text, bytes) else text.encode() for path, text in merged.items()}
        self.paths, self.reads = sorted(self.data), []

    def read(self, path):
        self.reads.append(path)
        return self.data.get(path)


class Hashed(Plain):
    def digest(self, path):
        return blob_id(self.data[path])


@pytest.mark.parametrize(("project", "failure", "expected"), PROJECTS.values(), ids=PROJECTS)
def test_a_failure_leads_to_the_code_behind_it(project, failure, expected):
    found = outline(Plain(FILLER, project), "fix the failing test", failure, 1000, None)
    assert [path for path in found.paths if "test" not in path][:2] == expected


def test_a_name_in_the_request_brings_its_file_its_neighbours_and_its_tests():
    files = Plain(FILLER, SHOP)
    found = outline(files, "make checkout() faster", "", 1000, None)
    assert found.paths[0] == "shop/zeta.py"
    assert "shop/zeta.py\n 4 def checkout(items)\n" in found.text
    assert {"shop/yard.py", "shop/web.py", "tests/test_flow.py"} <= set(found.paths[:7])
    found = outline(files, "tidy yard.py.", "", 1000, None)
    assert found.paths[0] == "shop/yard.py"
    assert "tests/test_yard.py" in found.paths[:4]


@pytest.mark.parametrize("path", DEFINITIONS)
def test_definitions_have_their_lines_and_signatures(path):
    text, expected = DEFINITIONS[path]
    assert [(each.first, each.signature) for each in definitions.parsed(path, text)] == expected


def test_rust_use_trees_are_taken_apart():
    found = imports.written("a.rs", "use crate::{a::{B, C as D}, e::*, f};\n")
    assert found == (("crate/a", "B"), ("crate/a", "C"), ("crate/e", "*"), ("crate", "f"))


def test_the_budget_holds_and_every_path_reported_is_shown():
    files = Plain(FILLER, SHOP, {"日本/語 x.py": "def 名前(引数):\n    pass\n"})
    for budget in (1, 20, 45, 60, 90, 150, 300, 1000, 100_000):
        found = outline(files, "名前 checkout", "", budget, None)
        assert tokens(found.text) <= budget
        assert all(path.rpartition("/")[2] in found.text for path in found.paths)
    assert set(found.paths) == set(files.paths)


def test_no_tokens_or_a_tiny_project_reads_nothing():
    for files, budget in ((Plain(FILLER), 0), (Plain(CART), 1000)):
        assert outline(files, "fix subtotal", "", budget, None) == Outline()
        assert not files.reads


def test_the_result_does_not_depend_on_the_hash_seed_and_importing_is_light(tmp_path):
    script = f"""
        import sys
        from smolforge.outline import outline
        assert "ast_grep_py" not in sys.modules
        class Files:
            data = {FILLER | SHOP!r}
            paths = sorted(data)
            def read(self, path): return self.data[path].encode()
        print(outline(Files(), "chore value items", "tests/test_flow.py:5", 400, None))
    """
    command = [sys.executable, "-c", dedent(script)]
    first, second = (subprocess.check_output(command, env={"PYTHONHASHSEED": seed}) for seed in "12")
    assert first == second
    assert b"zeta" in first


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings_and_line_endings_make_no_difference(encoding):
    saved = {path: text.replace("\n", "\r\n").encode(encoding) for path, text in SHOP.items()}
    assert sketch(Plain(saved), "checkout", "", 500, None) == sketch(Plain(SHOP), "checkout", "", 500, None)


def test_generated_minified_huge_and_binary_files_are_left_out():
    code = "function checkout() {\n}\n"
    junk = {
        "a.min.js": code,
        "node_modules/b.js": code,
        "c.js": "// Code generated by x. DO NOT EDIT.\n" + code,
        "d.js": code + "a;" * 5000,
        "e.js": code * 50_000,
        "f.js": code + "\0",
    }
    assert sketch(Plain(junk, {"g.js": code}), "checkout", "", 500, None).paths == ("g.js",)


@pytest.mark.parametrize(
    ("request_", "failure"), [("speed up `checkout`", ""), ("fix it", "FAILED tests/test_deep.py::test_it")]
)
def test_past_the_limit_names_and_imports_still_lead_to_their_files(monkeypatch, request_, failure):
    monkeypatch.setattr("smolforge.outline.MAX_AT_START", 8)
    files = Plain(FILLER, SHOP, {"tests/test_deep.py": "from shop.zeta import checkout\n"})
    assert {"shop/zeta.py", "shop/yard.py"} <= set(outline(files, request_, failure, 1000, None).paths)


def test_past_the_limit_the_files_nearest_to_the_request_are_read(monkeypatch):
    monkeypatch.setattr("smolforge.outline.MAX_AT_START", 8)
    files = Plain(FILLER, SHOP)
    assert outline(files, "speed up the yard", "", 1000, None).paths[0] == "shop/yard.py"
    assert len(set(files.reads)) <= 8


def test_only_changed_files_are_read_again(home):
    cards.index(Hashed(SHOP), SHOP, "", home)
    files = Hashed(SHOP, {"shop/yard.py": "def renamed(): ...\n"})
    assert cards.index(files, SHOP, "", home)["shop/yard.py"].defined == "renamed"
    assert files.reads == ["shop/yard.py"]


def test_a_shared_damaged_or_unwritable_cache_changes_nothing(home):
    def ask(where=home):
        return outline(Hashed(FILLER, SHOP), "checkout", "", 500, where)

    expected = ask(None)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, [home] * 4)) == [expected] * 4
    db = sqlite3.connect(home / cache.FILE, isolation_level=None)
    assert db.execute("UPDATE cards SET card = 'junk'").rowcount
    db.close()
    assert ask() == expected
    (home / cache.FILE).write_bytes(b"junk" * 1000)
    assert ask() == expected
    assert cache.load(home, [blob_id(SHOP["shop/web.py"].encode()) + ".py"])
    assert ask(home / cache.FILE) == expected  # a file where the folder should be


def test_the_cache_drops_its_oldest_rows(home, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ROWS", 2)
    cache.save(home, {"a": b"1", "b": b"2", "c": b"3"})
    assert cache.load(home, ["a", "b", "c"]) == {"b": b"2", "c": b"3"}


def test_passages_match_split_and_stemmed_words_in_code_and_prose():
    prose = {"README.md": "# Shop\n\nA shop.\n\n# Deploying\n\nPush the release tag.\n"}
    files = Plain(FILLER, SHOP, prose, {"a.js": "const x = 1;\n\n// Dates.\nfunction parseIsoDate(s) {\n}\n"})
    assert passages(files, "How is an amount rounded to a penny?", 1) == [Passage("shop/yard.py", 1, 3)]
    assert passages(files, "where is the parsing of ISO dates", 1) == [Passage("a.js", 3, 5)]
    assert passages(files, "how do we deploy", 5) == [Passage("README.md", 5, 7)]
    assert passages(files, "zebras", 5) == passages(files, "", 5) == passages(files, "shop", 0) == []


def test_mangled_code_and_output_are_no_error():
    chance = random.Random(5)
    texts = {path: text for project, _, _ in PROJECTS.values() for path, text in project.items()}
    texts |= {path: text for path, (text, _) in DEFINITIONS.items()}
    pieces = [piece for text in texts.values() for piece in text.split(" ")] + list("\n{}().,*é\t\x0c") + ["../"]

    def mangled(text):
        words = text.split(" ")
        for _ in range(3):
            words.insert(chance.randrange(len(words) + 1), chance.choice(pieces))
        return " ".join(words)

    for _ in range(25):
        files = Plain({path: mangled(text) for path, text in texts.items()})
        failure = "\n".join(f"{path}:{chance.randrange(12)}" for path in chance.sample(files.paths, 4))
        assert 0 < tokens(sketch(files, mangled("checkout"), failure, 400, None).text) <= 400
        for found in passages(files, mangled("checkout settle go"), 50):
            assert 1 <= found.first <= found.last <= files.data[found.path].count(b"\n") + 1


def test_the_first_prompt_has_the_outline_and_the_tool_sees_later_writes(cart):
    write(cart, FILLER)
    steps = [
        call("write", path="other/refunds.py", content="def refund_all(orders):\n    pass\n"),
        call("more", tool="outline", arguments={"query": "refund_all"}),
        call("outline", query="x", tokens=1),
        call("give_up", reason="Enough."),
    ]
    _, requests = solve(cart, steps)
    assert "by line:\ncart.py\n 1 def subtotal(items)\n" in said(requests[0])
    assert "by line:\nother/refunds.py\n 1 def refund_all(orders)\n" in said(requests[2])
    assert "`tokens` must be from" in said(requests[3])


def test_the_outline_can_be_turned_off(cart):
    _, requests = solve(write(cart, FILLER), ["Done."], "look at subtotal", no_check=True, outline_tokens=0)
    assert "def subtotal" not in said(requests[0])
