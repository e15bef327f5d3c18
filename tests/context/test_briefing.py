"""Instructions, skills and attachments, as they reach a scripted model."""

import json
from contextlib import closing, contextmanager

from model_server import ModelServer, call
from projects import said, solve, write

from smolforge.conversation import Conversation
from smolforge.events import Notice, every

SHOP = {
    "AGENTS.md": "Root rule.",
    "api/AGENTS.md": "Api rule.",
    "api/v1/CLAUDE.md": "Version rule.",
    "api/v1/routes.py": "ROUTES = []\n",
    "web/AGENTS.md": "Web rule.",
    "web/CLAUDE.md": "Overruled.",
    "web/page.py": "TITLE = 1\n",
}
SKILL = "---\nname: {0}\ndescription: For {0} work.\n---\nThe way to {0}.\n"


def run(root, steps, request="do it", **options):
    events = []
    _, requests = solve(root, steps, request, no_check=True, on_event=events.append, **options)
    return requests, "\n".join(notice.text for notice in every(events, Notice))


@contextmanager
def chat(root, steps):
    with ModelServer(steps) as server:
        options = {"model": "chat:scripted", "base_url": server.url, "no_check": True}
        with closing(Conversation(root, options, lambda event: None, None)) as talk:
            yield talk, server.requests


def crowded(root):
    """With enough likely files that no other folder ranks first."""
    return write(root, {**SHOP, **{f"{name}.py": f"def {name}():\n    pass\n" for name in ("aa", "bb", "cc")}})


def test_instructions_come_first_or_with_the_first_call_in_their_folder(tmp_path, home):
    write(home, {"AGENTS.md": "Own rule.".encode("utf-16")})
    steps = [
        call("sh", command="cat ./web/page.py"),
        call("read", path="web/page.py"),
        call("read", path="api/AGENTS.md"),
    ]
    requests, _ = run(crowded(tmp_path), [*steps, "Done."], "use aa.py, bb.py and cc.py in api/v1.")
    first = said(requests[0])
    places = [first.index(f"{name} rule.") for name in ("Own", "Root", "Api", "Version")]
    assert places == sorted(places) and "Web rule." not in first
    assert said(requests[1]).startswith("TITLE = 1") and "Web rule." in said(requests[1])
    assert (said(requests[2]), said(requests[3])) == ("TITLE = 1", "Api rule.")
    assert "Overruled" not in json.dumps(requests)


def test_the_folder_of_the_likeliest_file_is_given_unasked(tmp_path):
    write(crowded(tmp_path), {"web/page.py": "def render_banner():\n    pass\n"})
    assert "Web rule." in said(run(tmp_path, ["Done."], "change render_banner", outline_tokens=0)[0][0])


def test_links_work_within_the_project_and_nothing_else_leaks(tmp_path):
    files = {"docs/rules.md": "Linked rule.", ".gitignore": ".env\n", ".env": "SECRET", "a/x.py": "", "b/x.py": ""}
    root = write(tmp_path / "project", files)
    write(tmp_path, {"outside.md": "SECRET"})
    (root / "AGENTS.md").symlink_to("docs/rules.md")
    (root / "a/AGENTS.md").symlink_to("../../outside.md")
    (root / "b/AGENTS.md").symlink_to("../.env")
    requests, notices = run(root, ["Done."], "see @.env @../outside.md @a/AGENTS.md @b/AGENTS.md")
    assert "Linked rule." in said(requests[0]) and "SECRET" not in json.dumps(requests)
    assert "a/AGENTS.md is ignored" in notices and "Not attached: @.env, @../outside.md" in notices


def test_files_outside_the_read_scope_stay_out(tmp_path):
    write(
        tmp_path,
        {"a.py": "", "b.py": "SECRET", "AGENTS.md": "SECRET", ".agents/skills/s/SKILL.md": SKILL.format("SECRET")},
    )
    requests, notices = run(tmp_path, ["Done."], "see @b.py", read=["a.py"])
    assert "SECRET" not in json.dumps(requests) and "Not attached: @b.py" in notices


def test_long_instructions_are_cut_with_a_notice(tmp_path):
    write(tmp_path, {"a.py": "", "CLAUDE.md": "".join(f"Rule {n}.\n" for n in range(5000))})
    requests, notices = run(tmp_path, ["Done."], context_window=16_000)
    assert "Rule 700.\n" in said(requests[0]) and "Rule 900." not in said(requests[0])
    assert "more characters are left out" in said(requests[0]) and "only the first 8,000" in notices


def test_a_chat_is_given_only_what_is_new_or_was_compacted_away(tmp_path):
    read = call("read", path="web/page.py")
    with chat(crowded(tmp_path), [read, "One.", "Two.", "Three.", "Notes.", read, "Four."]) as (talk, requests):
        talk.say("look at @aa.py, bb.py and cc.py")
        talk.say("again @aa.py")
        write(tmp_path, {"AGENTS.md": "Newer rule."})
        talk.say("and @bb.py")
        assert talk.compact()
        talk.say("go on with aa.py, bb.py and cc.py")
    assert '<attached path="aa.py">\ndef aa():' in said(requests[0]) and "Web rule." in said(requests[1])
    assert "Root rule." not in said(requests[2]) and "def aa" not in said(requests[2])
    assert "Newer rule." in said(requests[3]) and "def bb" in said(requests[3])
    assert "Web rule." in said(requests[6]) and json.dumps(requests[6]).count("Web rule.") == 1


def test_skills_are_listed_and_load_on_demand(tmp_path, home):
    project = {".claude/skills/ship/SKILL.md": SKILL.format("ship"), ".claude/skills/ship/list.md": "Step one."}
    write(tmp_path, {**project, "a.py": "", ".agents/skills/bad/SKILL.md": "No front matter."})
    own = {"skills/mine/SKILL.md": SKILL.format("mine"), "skills/mine/ref/long.md": "word\n" * 6000, "other": "SECRET"}
    write(home, {**own, "skills/ship/SKILL.md": "---\ndescription: Overruled.\n---\n"})
    (home / "skills/mine/link").symlink_to(home / "other")
    loads = [
        *({"name": "ship"}, {"name": "ship", "file": "list.md"}, {"name": "mine"}),
        *({"name": "mine", "file": "ref/long.md"}, {"name": "mine", "file": "ref/long.md", "start": 6000}),
        *({"name": "mine", "file": file} for file in ("../../other", "link", str(home / "other"))),
        {"name": "bad"},
    ]
    requests, notices = run(tmp_path, [[call("skill", **load) for load in loads], "Done."])
    (listed,) = (t["function"]["description"] for t in requests[0]["tools"] if t["function"]["name"] == "skill")
    assert listed.endswith("\n- ship: For ship work.\n- mine: For mine work.")
    assert "The way to" not in json.dumps(requests[0]) and "bad/SKILL.md is left out" in notices
    ship, step, mine, long, end, *refused = (m["content"] for m in requests[1]["messages"] if m["role"] == "tool")
    assert ship.startswith("The way to ship.") and "list.md" in ship and "ref/long.md" in mine
    assert (step, end) == ("Step one.", "word") and long.endswith("use start=4801.]")
    assert len(refused) == 4 and all(text.startswith("Error") and "SECRET" not in text for text in refused)


def test_without_skills_there_is_no_such_tool(cart):
    assert "skill" not in json.dumps(run(cart, ["Done."])[0][0]["tools"])


def test_guided_prompts_change_only_by_a_short_system_message(cart):
    request = "fix the failing test, by @spec.md, in @cart.py"
    write(cart, {"spec.md": "Prices are cents."})
    _, (bare,) = solve(cart, [], "fix the failing test", strategy="guided")
    write(cart, {"AGENTS.md": "# Rules\n\n" + "".join(f"Story {n}. " for n in range(500)) + "\n\nNever use floats."})
    _, (briefed,) = solve(cart, [], request, strategy="guided")
    system, user = briefed["messages"]
    assert [message["role"] for message in bare["messages"]] == ["user"]
    assert user["content"].replace(request, "fix the failing test") == said(bare)
    assert "Never use floats." in system["content"] and "Prices are cents." in system["content"]
    assert len(system["content"]) < 750 and "total += price" not in system["content"]
