"""Checkpoints, rewinds and branches, and the user's own edits between the turns of a conversation."""

import json
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
from model_server import ModelServer, call
from projects import BUG, FAILING, FIX, FIXED, commit, contents, git, solve, swap, write

import smolforge
from smolforge import checkpoints, decisions
from smolforge.conversation import Conversation
from smolforge.events import Rebased, last, locked_of, tree_of

TEXT = "".join(f"{word}\n\n\n" for word in ("one", "two", "three", "four"))


@pytest.fixture(autouse=True)
def no_git_settings(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def notes(tmp_path):
    return commit(write(tmp_path / "notes", {"a.md": TEXT, "z.py": "print(1)\n"}))


@contextmanager
def talk(root, *turns, **options):
    with ModelServer(step for turn in turns for step in (*turn, "Done.")) as server:
        options = {"no_check": True, "model": "chat:scripted", "base_url": server.url} | options
        with closing(Conversation(root, options, lambda event: None, None)) as chat:
            chat.requests = server.requests
            yield chat


def shout(word):
    return call("edit", path="a.md", old=word, new=word.upper())


def mark(message):
    return call("checkpoint", message=message)


def words(source):
    if isinstance(source, Conversation):
        text = source.session.run.workspace.files(tree_of(source.events)).read("a.md").decode()
        assert (source.session.run.workspace.copy / "a.md").read_text() == text
        return " ".join(text.split())
    return " ".join((source if isinstance(source, str) else (source / "a.md").read_text()).split())


def answers(requests):
    return [message["content"] for message in requests[-1]["messages"] if message["role"] == "tool"]


def subjects(root, name="work"):
    return git(root, "log", "--reverse", "--format=%s", f"HEAD..{name}").splitlines()


def cli(root, *arguments):
    done = subprocess.run([sys.executable, "-m", "smolforge", *arguments], cwd=root, capture_output=True, text=True)
    assert "Traceback (most" not in done.stderr
    return done.returncode, done.stdout, done.stderr


# The user's edits


def test_edits_arrive_with_and_without_pending_work_and_the_users_lines_win(notes):
    with talk(notes, [], [shout("two"), shout("four")], []) as chat:
        chat.say("hello")
        swap(notes / "a.md", "one", "mine")
        write(notes, {".env": "KEY=1", "new.md": "n"})
        result = chat.say("shout")
        assert (words(chat), "+mine" in result.diff) == ("mine TWO three FOUR", False)
        assert chat.files() == ("a.md", "new.md", "z.py")
        swap(notes / "a.md", "two", "too")
        chat.say("and now?")
        assert (words(chat), last(chat.events, Rebased).conflicts) == ("mine too three FOUR", ("a.md",))
        assert "theirs replaced yours: a.md" in str(chat.requests[-1]["messages"])
        chat.undo()
        assert (words(chat), chat.diff()) == ("mine too three four", "")


def test_applying_again_and_undoing_never_reverts_the_user(notes):
    with talk(notes, [shout("one"), shout("two")], [shout("three")], []) as chat:
        chat.say("first")
        chat.apply()
        swap(notes / "a.md", "ONE", "mine")
        chat.say("second")
        swap(notes / "a.md", "four", "for")
        chat.apply()
        assert words(notes) == "mine TWO THREE for"
        chat.say("thanks")
        assert (chat.apply(), chat.diff()) == ((), "")
        with pytest.raises(smolforge.UsageError, match="commit it with git"):
            chat.apply(commit=True)
        assert (chat.undo(), words(notes), chat.status().pending) == ((True, ("a.md",)), "mine TWO three for", 1)
        with pytest.raises(smolforge.ConflictError):
            decisions.undo(chat.session.run)
        chat.apply()
        assert words(notes) == "mine TWO THREE for"


def test_a_commit_of_the_users_in_between_and_the_commands_after_the_chat(notes):
    with talk(notes, [shout("one")], [shout("two")]) as chat:
        chat.say("first")
        chat.apply()
        swap(notes / "a.md", "four", "for")
        git(notes, "commit", "-qam", "Mine")
        chat.say("second")
    patch = cli(notes, "diff")[1]
    assert [line for line in patch.splitlines()[4:] if line[0] in "+-"] == ["-two", "+TWO"]
    assert (cli(notes, "apply", "last", "--commit")[0], git(notes, "status", "-s")) == (0, "")
    assert words(git(notes, "show", "HEAD:a.md")) == "ONE TWO three for"
    assert [(cli(notes, "undo", "last")[0], words(notes)) for _ in range(3)] == [
        (0, "ONE two three for"),
        (0, "one two three for"),
        (2, "one two three for"),
    ]
    assert (cli(notes, "apply", "last")[0], words(notes)) == (0, "ONE TWO three for")


def test_a_file_that_the_user_adds_is_not_lost_to_an_ignore_rule(notes):
    with talk(notes, [], [call("write", path=".gitignore", content="*.csv\n")]) as chat:
        chat.say("hello")
        write(notes, {"data.csv": "1"})
        chat.say("ignore the tables")
        assert (chat.apply(), (notes / "data.csv").exists()) == ((".gitignore",), True)


def test_locked_tests_follow_the_users_edits_and_rewinds(cart):
    test = call(
        "write", path="tests/test_new.py", content="from cart import subtotal\n\n\ndef test_two():\n    " + FAILING
    )
    with talk(cart, [test], [FIX, mark("Fix")], [], [], no_check=False, tests_first=True, max_mutants=1) as chat:
        assert chat.say("fix it").verdict == "passed"
        swap(cart / "tests/test_cart.py", "def test_one", "def test_single")
        assert (chat.say("still?").verdict, locked_of(chat.events).paths) == ("passed", ("tests/test_new.py",))
        checkpoints.rewind(chat.session, 0)
        assert (chat.diff(), locked_of(chat.events).paths) == ("", ())
        checkpoints.rewind(chat.session, 1)
        assert (chat.review().verdict, locked_of(chat.events).paths) == ("passed", ("tests/test_new.py",))
        chat.apply()
        (cart / "tests/test_new.py").unlink()
        write(cart, {"README": "r"})
        chat.resume()
        assert locked_of(chat.events).paths == ()


# The model's tools


def test_changes_lists_counts_and_shows_diffs(notes):
    odd = "printf '\\0' > 'b \"é\".bin'; mkdir d; printf -- '++ x\\n-- y\\ndiff --git z' > d/c; rm a.md"
    looks = [call("changes", path=path) for path in (str(notes / "d"), './b "é".bin', "nowhere")]
    steps = [call("changes"), [shout("one"), call("changes"), mark("Shout")], call("sh", command=odd), call("changes")]
    _, requests = solve(notes, [*steps, looks, "Done."], no_check=True)
    nothing, _, first, made, _, second, folder, binary, nowhere = answers(requests)
    assert (nothing, first) == ("All your changes: none.", "All your changes:\nmodified +1 -1 a.md")
    assert made == "Made checkpoint 1:\nmodified +1 -1 a.md"
    rows = 'deleted +0 -12 a.md\nadded (binary) b "é".bin\nadded +3 -0 d/c'
    assert second == f"All your changes:\n{rows}\n\nSince checkpoint 1:\n{rows}"
    assert ("+++ x\n+-- y" in folder, "a.md" in folder, binary.endswith("Binary file\n")) == (True, False, True)
    assert nowhere == "You have changed nothing in nowhere."
    assert not {"changes", "checkpoint"} & {tool["function"]["name"] for tool in requests[0]["tools"]}


def test_changes_keeps_hidden_files_hidden(notes):
    write(notes, {"hidden.md": "private words\n"})
    looks = [call("changes"), call("changes", path=".")]
    _, requests = solve(notes, [shout("one"), looks, "Done."], no_check=True, read=["a.md"])
    assert ("+ONE" in answers(requests)[-1], "hidden.md" in str(answers(requests))) == (True, False)


def test_an_empty_change_or_an_improper_message_is_refused_with_the_remedy(notes):
    bad = {
        " \n": "no subject",
        "x" * 73: "73 characters. Shorten it to 72",
        "Subject\nbody": "blank line",
        "Red \x1b[31m": "control character '\\x1b'",
        "Fix\n\nSmolforge verdict: passed.": "only the verifier",
        "Fix\n\n" + "x" * 10_000: "over 10,000",
    }
    good = mark("é" * 72 + " \r\n\r\nWhy.\r\n")
    steps = [mark("Early"), shout("one"), list(map(mark, bad)), good, mark("Again"), "Done."]
    result, requests = solve(notes, steps, no_check=True)
    early, _, *refusals, _, again = answers(requests)
    assert ("Nothing has changed." in early, "Nothing has changed since checkpoint 1" in again) == (True, True)
    assert [remedy in refusal for remedy, refusal in zip(bad.values(), refusals, strict=True)] == [True] * len(bad)
    assert [(each.number, each.message) for each in result.checkpoints] == [(1, "é" * 72 + "\n\nWhy.")]


# Rewinding and branching


def test_the_commands_rewind_judge_again_and_lose_nothing(cart):
    steps = [call("write", path="NOTES", content="n\n"), mark("Take notes"), FIX, "Count the quantities too."]
    result, _ = solve(commit(cart), steps, max_mutants=1)
    before = contents(cart)
    status, out, _ = cli(cart, "rewind", result.run, "1", "--json")
    assert (status, json.loads(out)["verdict"], json.loads(out)["files"][0]["path"]) == (1, "failed", "NOTES")
    listed = json.loads(cli(cart, "checkpoints", "--json")[1])["checkpoints"]
    assert [(each["number"], each["state"]) for each in listed] == [(1, "pending"), (2, "abandoned")]
    assert "2  abandoned  Count the quantities too\n" in cli(cart, "checkpoints")[1]
    assert cli(cart, "rewind", "last", "3")[::2] == (
        2,
        f"Error: Run {result.run} has no checkpoint 3. Give 1 to 2, or 0 for the start.\n",
    )
    assert (result.rewind(0).files, contents(cart)) == ((), before)
    forward = result.rewind(2)
    assert (forward.verdict, forward.diff, len(forward.checkpoints)) == ("passed", result.diff, 2)

    assert cli(cart, "apply", "last", "--branch", "work", "--commit")[0] == 2
    made = json.loads(cli(cart, "apply", "last", "--branch", "work", "--json")[1])
    assert made["commits"] == git(cart, "rev-list", "--reverse", "main..work").split()
    assert subjects(cart) == ["Take notes", "Count the quantities too"]
    assert ["verdict: passed" in git(cart, "log", "-1", each) for each in made["commits"]] == [False, True]
    assert (FIXED in git(cart, "show", "work:cart.py"), BUG in (cart / "cart.py").read_text()) == (True, True)


def test_a_branch_has_the_present_line_of_work_and_what_came_after(notes):
    first = [shout("one"), mark("One"), shout("two"), mark("Two")]
    with talk(notes, first, [shout("three"), mark("Three")], [shout("two"), mark("Oops")], [shout("four")]) as chat:
        chat.say("first")
        assert [checkpoints.rewind(chat.session, 1) for _ in range(2)] == [("a.md",), ()]
        chat.say("second")
        chat.say("third")
        chat.undo()
        result = chat.say("Shout the fourth")
        listed = checkpoints.listing(chat.session.run)
    assert [each.state for each in listed] == ["pending", "abandoned", "pending", "abandoned"]
    assert [(each.number, each.message) for each in listed] == [
        (each.number, each.message) for each in result.checkpoints
    ]
    smolforge.load(result.run).branch("work")
    assert (subjects(notes)[:2], len(subjects(notes))) == (["One", "Three"], 3)
    assert git(notes, "diff", "--full-index", "main", "work").splitlines()[2:] == result.diff.splitlines()[2:]


def test_older_checkpoints_keep_the_users_later_edits(notes):
    first = [shout("one"), mark("One"), shout("two"), mark("Two")]
    with talk(notes, first, [call("changes"), mark("Nothing")]) as chat:
        chat.say("first")
        swap(notes / "a.md", "four", "for")
        git(notes, "commit", "-qam", "Mine")
        chat.say("second")
        assert answers(chat.requests)[-2].endswith("Since checkpoint 2: none.")
        assert "Nothing has changed" in answers(chat.requests)[-1]
        checkpoints.branch(chat.session.run, "work")
        assert (subjects(notes), words(git(notes, "show", "work~:a.md"))) == (["One", "Two"], "ONE two three for")
        for number, expected in ((1, "ONE two three for"), (0, "one two three for"), (2, "ONE TWO three for")):
            checkpoints.rewind(chat.session, number)
            chat.apply()
            assert words(chat) == words(notes) == expected


def test_going_back_and_forth_between_applied_states(notes):
    result, _ = solve(notes, [shout("one"), mark("One"), shout("two"), mark("Two"), "Done."], no_check=True)
    seen = []
    for number in (1, 2, 1, 2):
        result.rewind(number).apply()
        seen.append(words(notes))
    for expected in (*reversed(seen[:-1]), words(TEXT)):
        result.undo()
        assert words(notes) == expected
    assert seen[2:] == ["ONE two three four", "ONE TWO three four"]


@pytest.mark.parametrize("is_chat", [False, True])
def test_rewinding_past_an_apply_shows_what_the_next_apply_takes_back(notes, is_chat):
    if is_chat:
        with talk(notes, [shout("one")]) as chat:
            chat.say("shout")
    else:
        solve(notes, [shout("one"), "Done."], no_check=True)
    smolforge.load(dir=notes).apply()
    told = cli(notes, "rewind", "last", "0")[1]
    assert ("Applying this one changes a.md (modified)" in told, "smolforge apply" in told) == (True, True)
    assert "\n-ONE\n+one\n" in cli(notes, "diff")[1]
    assert smolforge.list_runs()[0].state == "ready"
    assert (smolforge.load(dir=notes).apply(), words(notes)) == (("a.md",), words(TEXT))
    result = smolforge.load(dir=notes)
    assert (result.pending, result.patch(), smolforge.list_runs()[0].state) == ((), b"", "applied")


def test_applied_checkpoints_are_left_out_of_a_branch_and_come_back_with_an_undo(notes):
    with talk(notes, [shout("one"), mark("One")], [shout("two"), mark("Two")]) as chat:
        chat.say("first")
        chat.apply()
        chat.say("second")
        run = chat.session.run
        assert [each.state for each in checkpoints.listing(run)] == ["applied", "pending"]
        checkpoints.branch(run, "work")
        assert (subjects(notes), words(git(notes, "show", "work:a.md"))) == (["Two"], "one TWO three four")
    result = smolforge.load(chat.run)
    result.undo()
    smolforge.load(chat.run).branch("whole")
    assert (subjects(notes, "whole"), words(git(notes, "show", "whole~:a.md"))) == (
        ["One", "Two"],
        "ONE two three four",
    )


def test_a_branch_leaves_out_what_is_committed_and_holds_what_is_only_written(notes):
    with ModelServer([shout("one"), mark("One"), "Done.", shout("two"), mark("Two"), "Done."]) as server:
        result = smolforge.run("shout", dir=notes, model="chat:scripted", base_url=server.url, no_check=True)
        result.apply()
        result.branch("written")
        assert subjects(notes, "written") == ["One"]
        git(notes, "commit", "-qam", "Mine")
        with pytest.raises(smolforge.UsageError, match="already committed"):
            result.branch("work")
        result.revise("more").branch("work")
    assert (subjects(notes), words(git(notes, "show", "work:a.md"))) == (["Two"], "ONE TWO three four")
