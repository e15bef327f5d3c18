"""The parsers: attachments, citations, skills, short forms, and what a message asks for."""

import random
from dataclasses import dataclass, field

import pytest

from smolforge.citations import Checker
from smolforge.instructions import Instructions, named, skills
from smolforge.instructions.attachments import Mention, attachments, mentions, without
from smolforge.instructions.reading import resolve
from smolforge.instructions.short import MAX_SHORT, short_form
from smolforge.strategies.talk import kind_of


@dataclass
class Tree:
    texts: dict
    links: dict = field(default_factory=dict)

    @property
    def paths(self):
        return sorted([*self.texts, *self.links])

    def read(self, path):
        data = self.texts.get(path)
        return data.encode() if isinstance(data, str) else data

    def link(self, path):
        return self.links.get(path)


TEN = "".join(f"line {n}\n" for n in range(1, 11))
NAMES = ("src/cart.py", "a/util.py", "b/util.py", "my notes.md", "app/[id]/page.tsx", "Makefile", "cache/x.py", "é.py")
PROJECT = Tree({**dict.fromkeys(NAMES, TEN), "logo.png": b"\x89PNG\0"}, {"short.py": "src/cart.py", "out.py": "../x"})
CART = Mention("src/cart.py")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        *((text, [CART]) for text in ("@src/cart.py", "see @src/cart.py.", "(@./src/cart.py)?", "@cart.py's total")),
        *((text, [CART]) for text in ("@short.py", "@/p/src/cart.py", "**@src/cart.py**", "@cart.py, @src/cart.py")),
        ('@"my notes.md", and @Makefile:', [Mention("my notes.md"), Mention("Makefile")]),
        ("@app/[id]/page.tsx @é.py!", [Mention("app/[id]/page.tsx"), Mention("é.py")]),
        ("@src/cart.py:2-4.", [Mention("src/cart.py", False, 2, 4)]),
        ('@"my notes.md":3', [Mention("my notes.md", False, 3, 3)]),
        ("@src/ and @cache.", [Mention("src", True), Mention("cache", True)]),
        ("@./", [Mention("", True)]),
        *((text, []) for text in ("ann@src/cart.py", "ann@example.com", "@types/node", "@pytest.fixture", "a @ b @.")),
        *((text, []) for text in ("@cache\ndef f(): ...", "`@cache`", "```\n@cache\n```", "@cache()", "@ann: hi")),
    ],
)
def test_mentions(message, expected):
    warnings = []
    assert mentions(PROJECT, message, "/p", warnings.append) == expected
    assert not warnings


@pytest.mark.parametrize("name", ["util.py", "src/crat.py", ".env", "../x", "/elsewhere/x", "out.py", '"no such"'])
def test_a_path_that_matches_nothing_is_pointed_out(name):
    warnings = []
    assert mentions(PROJECT, f"read @{name}.", "/p", warnings.append) == []
    assert len(warnings) == 1 and "@" + name.strip('"') in warnings[0]


def test_attachments_share_their_budget():
    tree, warnings = Tree({"long": TEN * 100, "short": "all\r\nof it\r\n", "logo": b"\0", "d/e/f": ""}), []
    wanted = [Mention("long"), Mention("short"), Mention("logo"), Mention("d", True), Mention("long", False, 2, 3)]
    long, short, logo, folder, part = attachments(tree, wanted, 200, warnings.append, numbered=True)
    assert len(long) < 250 and "more lines follow]" in long
    assert "\n1: all\n2: of it\n<" in short and "\n2: line 2\n3: line 3\n<" in part
    assert "binary" in logo and "\nd/e/f\n" in folder
    assert [warning.split()[0] for warning in warnings] == ["@logo", "@long"]
    assert without(f"{long}\n\n{short}\n\n{part}", "long") == short


@pytest.mark.parametrize(
    ("path", "real"),
    [("d/l", "x/y"), ("dir/y", "x/y"), ("dir/../z", "z"), ("loop", None), ("abs", None), ("up", None), ("../a", None)],
)
def test_links_are_followed_only_within_the_project(path, real):
    assert resolve(Tree({}, {"d/l": "../x/y", "dir": "x", "loop": "loop", "abs": "/x", "up": "../x"}), path) == real


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        *((text, ["src/cart.py:3"]) for text in ("At src/cart.py:3.", "(`cart.py:3`)", "./src/cart.py:3:14: x")),
        *((text, ["src/cart.py:3"]) for text in ("[src/cart.py:3](src/cart.py#L3)", "/p/src/cart.py:3", "@cart.py:3")),
        *((text, ["src/cart.py:3"]) for text in ("**src/cart.py:L3**", "`src/cart.py`:3", "see:src/cart.py:3")),
        ("src/cart.py:2\u20134,9", ["src/cart.py:2-4", "src/cart.py:9"]),
        ("in my notes.md:1, app/[id]/page.tsx:10", ["my notes.md:1", "app/[id]/page.tsx:10"]),
        ("Makefile:2 é.py:1", ["Makefile:2", "é.py:1"]),
        ("cart.py:11 cart.py:0 cart.py:5-2", ["!src/cart.py:11", "!src/cart.py:0", "!src/cart.py:5-2"]),
        ("lib/cart.py:1 util.py:1 no.go:1 logo.png:1", ["!lib/cart.py:1", "!util.py:1", "!no.go:1", "!logo.png:1"]),
        ("/p/src/p/cart.py:1 src/p/cart.py:2", ["!src/p/cart.py:1", "!src/p/cart.py:2"]),
        ("../src/cart.py:1", ["!../src/cart.py:1"]),
        ("At 12:30, http://localhost:8080, https://a.sh:1, example.com:443, python:3.11, x[a:1], 10.0.0.1:80", []),
    ],
)
def test_citations(answer, expected):
    cited = Checker(PROJECT, "/p").cited(answer)
    assert ["!" * (not each.real) + each.place for each in cited] == expected
    assert all((each.text, each.problem) == (f"line {each.line}", "") if each.real else each.problem for each in cited)


def test_the_projects_folder_is_dropped_only_from_the_start_of_a_path():
    command = "cat /app/src/app/a.py web/app/b.py '/app/c.py' --out=/app/d ./app/e"
    assert named(command, "/app") == ["cat", "src/app/a.py", "web/app/b.py", "c.py", "--out", "d", "./app/e"]


def test_any_text_can_be_read_and_only_what_exists_is_found():
    pieces = [
        *NAMES,
        " @cart.py",
        *'@@"`:-.,/()?\n ',
        " ",
        " @",
        "3",
        "11",
        "```",
        "..",
        "\0",
        "why",
        "can you ",
        "fix",
        "#L",
    ]
    chance, real = random.Random(5), 0
    for _ in range(1500):
        text = "".join(chance.choices(pieces, k=chance.randint(0, 14)))
        wanted = mentions(PROJECT, text)
        assert all(each.is_folder or each.path in PROJECT.texts for each in wanted)
        assert len(attachments(PROJECT, wanted, 50, lambda _: None)) == len(wanted)
        for cited in Checker(PROJECT).cited(text):
            assert cited.real == (cited.path in NAMES and 1 <= cited.line <= cited.last_line <= 10)
        assert kind_of(text) in ("change", "question", "remark")
        real += bool(wanted)
    assert real > 50


def found(data, name="tidy"):
    warnings = []
    return skills.find(Tree({f".agents/skills/{name}/SKILL.md": data}), None, warnings.append), warnings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "front",
    [
        'name: tidy\ndescription: "Café: use it"',
        "description: Café: use it\nmetadata:\n  tags: [a, b]",
        "name:\xa0tidy \ndescription: >-\n  Café:\n  use it",
    ],
)
def test_a_skill_as_people_save_it(front, encoding):
    (skill,), warnings = found(f"---\n{front}\n---\nOne\n\n---\nTwo\n".replace("\n", "\r\n").encode(encoding))
    assert (skill.name, skill.description, skill.body, warnings) == ("tidy", "Café: use it", "One\n\n---\nTwo", [])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Just text", "two lines of ---"),
        ("---\n---\n", "key: value"),
        ("---\nname: x\n---\n", "needs a `description`"),
        ("---\nname: ../x\ndescription: y\n---\n", "`name`"),
        ("---\ndescription: y\n  name: [\n---\n", "not valid YAML at line 3"),
        ("---\ndescription: y\nx: " + "[" * 1100 + "\n---\n", "not valid YAML"),
        ("\0", "as text"),
    ],
    ids=range(7),
)
def test_a_broken_skill_is_a_warning(text, problem):
    loaded, (warning,) = found(text)
    assert not loaded and problem in warning and "tidy/SKILL.md" in warning


def test_skills_are_found_once_through_links_and_listed_within_a_budget():
    texts = {f"shared/{name}/SKILL.md": f"---\ndescription: {name * 400}\n---\n" for name in "ab"}
    texts[".agents/skills/c/SKILL.md"] = "---\ndescription: brief\n---\n"
    texts[".agents/skills/d/SKILL.md"] = "---\ndescription: x\ndisable-model-invocation: true\n---\n"
    tree = Tree(texts, {".claude/skills": "../shared", ".agents/skills/a": "../../shared/a"})
    listed = skills.catalogue(skills.find(tree, None, pytest.fail), 110).split("\n")
    assert [(line[:6], len(line)) for line in listed] == [("- a: a", 50), ("- c: b", 10), ("- b: b", 50)]


def test_the_short_form_keeps_rules_first():
    story = " ".join(f"Part {n} of the history is long." for n in range(60))
    root = Instructions("AGENTS.md", "", f"# Title\n{story}\n```\nuse code\n```\n- **Never** use\n  floats.\n")
    text, is_whole = short_form([Instructions("api/AGENTS.md", "api", "Return JSON."), root])
    assert text.endswith("- Never use floats.\n- In api/: Return JSON.")
    assert not is_whole and len(text) < MAX_SHORT + 50 and "Title" not in text and "use code" not in text
    assert short_form([]) == ("", True)


KINDS = {
    "question": """\
why does the test fail?|what does subtotal do|How can we speed it up?|where is the total computed|is it tested?
explain cart.py|Can you explain how it works?|please describe the layout|show me the parser|and the tax?|why?
hi, what is this project?|I'm new here. What does cart.py do?|The total is wrong. Why?|does it handle empty carts
What do add, remove and update do?|how do I fix this?|could you tell me why it fails|list the functions|why not?
I want to know where it is called|should I use a dict here?|which tests cover it|when is it called|¿qué hace esto?
the test fails, why|add() returns None?|what about empty carts?|can it return None?|don't we need a lock?|help
What does `fix it` mean?|tell me what you changed|do you know why?|ok but how|find the bug
can you check why the test fails?|could you look into the slow query?|who are you?""",
    "remark": """\
hello|Hi there!|thanks|thank you so much!|ok|great, thanks|that looks good|I see|nice work|good morning|👍
thanks for the help|no|lgtm|great job!""",
    "change": """\
can you fix the failing test?|fix the test|Could you please add a count function?|would you mind renaming it?
add tests?|the total is wrong|it should return 0 for an empty cart|a Python CLI that counts words|make it faster
why is it slow? Speed it up.|why does it fail, and can you fix it?|find and fix the bug|explain it, then add a test
thanks, now add a discount|ok do it|When the cart is empty, return 0|let's use decimals|how about adding a flag?
why don't you use a set?|I want a discount function|it still fails|show the total in euros|please handle None
no, use a dict|I'd like you to split it|that doesn't work|hi! subtotal ignores the quantity|yes, go ahead
don't use floats|is it tested? if not, add a test|subtotal must ignore negatives|arregla el test|help me fix this
list should be sorted|review is broken|read the config from a file|Look at cart.py and add a discount""",
}


@pytest.mark.parametrize("kind", KINDS)
def test_what_a_message_asks_for(kind):
    messages = KINDS[kind].replace("\n", "|").split("|")
    assert {message: kind_of(message) for message in messages if kind_of(message) != kind} == {}
