"""Watching runs while they work, and what happens when the page or the server goes away."""

import json
import re
from threading import Event

import pytest
from model_server import Stream, call, chunk
from playwright.sync_api import expect
from projects import said
from serving import Served

NOTE = call("write", path="note.txt", content="hello\n")
OFFLINE = "ERR_(CONNECTION_(REFUSED|RESET)|INCOMPLETE_CHUNKED_ENCODING|EMPTY_RESPONSE)"


@pytest.fixture
def gate():
    """Holds the model back until it is set."""
    event = Event()
    yield event
    event.set()


def held(gate, first, rest):
    def pieces():
        yield chunk(role="assistant", content=first)
        gate.wait()
        yield chunk(content=rest)
        yield chunk("stop")

    return Stream(pieces())


def state(page):
    return page.locator(".run-head").get_by_role("status")


def test_text_files_and_usage_come_live_and_a_reload_repeats_none(page, site, visit, gate):
    run, _ = site.task([[call("sh", command="echo first"), NOTE], held(gate, "Half of it, ", "and the rest.")])
    visit(f"runs/{run}/activity")
    for _ in range(2):
        expect(page.locator(".streaming")).to_have_text("Half of it,")
        expect(page.locator(".call")).to_have_count(2)
        expect(page.get_by_role("complementary", name="Progress")).to_contain_text(re.compile("note.txt.*Tokens in100"))
        page.reload()
    page.get_by_role("link", name="Changes").click()
    expect(page.get_by_role("region", name="note.txt")).to_contain_text("hello")
    page.go_back()
    gate.set()
    expect(state(page)).to_have_text("Ready for review")
    expect(page.locator(".log").get_by_text("Half of it")).to_have_text(["Half of it, and the rest."])


def test_answering_a_question_and_sending_a_message(page, site, visit, gate):
    heard = []
    steps = [
        call("ask", question="Which <b>currency</b>?", options=["2", "1"]),
        lambda body: heard.append(said(body)) or call("ask", question="Rounded how?"),
        lambda body: heard.append(said(body)) or (gate.wait() and NOTE),
        lambda body: heard.append(json.dumps(body)) or "Done.",
    ]
    run, _ = site.task(steps)
    visit(f"runs/{run}")
    expect(page.locator(".question")).to_contain_text("Which <b>currency</b>?")
    expect(page).to_have_title(re.compile(r"^\(1\) "))
    page.get_by_role("button", name="2", exact=True).click()
    expect(page.locator(".question")).to_contain_text("Rounded how?")
    page.get_by_label("Your answer").fill("Down")
    page.reload()
    page.get_by_label("Your answer").press("Enter")
    expect(page.locator(".said").last).to_have_text("You answeredDown")
    page.get_by_label("Message").fill("Keep it short")
    page.get_by_label("Message").press("Control+Enter")
    expect(page.get_by_text("1 message will reach the model")).to_be_visible()
    gate.set()
    expect(page.get_by_role("region", name="Verdict")).to_be_visible()
    assert heard[:2] == ["2", "Down"]
    assert "Keep it short" in heard[2]


def test_cancelling_and_resuming(page, site, visit):
    run, _ = site.task([call("sh", command="sleep 600"), NOTE, "Done."])
    visit(f"runs/{run}")
    expect(page.locator(".call")).to_contain_text("sleep 600")
    page.get_by_role("button", name="Cancel run").click()
    expect(state(page)).to_have_text("Cancelled")
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("button", name="Apply 1 file")).to_be_visible()


def test_more_tabs_than_connections_share_one_stream(page, context, site, gate):
    run, _ = site.task([NOTE, held(gate, "So far", " so good.")])
    site.wait(run, "running")
    tabs = [context.new_page() for _ in range(6)]
    for tab in tabs:
        tab.goto(f"{site.url}/#/runs/{run}/activity")
        expect(tab.locator(".streaming")).to_have_text("So far")
    page.close()  # it held the stream
    gate.set()
    for tab in tabs:
        expect(state(tab)).to_have_text("Ready for review")
        expect(tab.locator(".log").get_by_text("So far")).to_have_text(["So far so good."])


def test_the_page_outlasts_the_server(context, cart, home, excused):
    excused += [OFFLINE, "401.*/session"]
    with Served(cart, home, [NOTE, "Done.", "Nothing more."], "--no-check") as served:
        run, page = served.start(), context.new_page()
        page.goto(f"{served.url}/#/runs/{run}/activity")
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("token")
        page.get_by_label("Token").fill(served.token)
        page.keyboard.press("Enter")
        expect(state(page)).to_have_text("Ready for review")

        served.kill()
        expect(page.get_by_text("Disconnected from the server")).to_be_visible()
        page.get_by_label("Message").fill("Anything else?")
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        served.restart()
        served.post(f"/api/runs/{run}/revise", text="Sent while the page was away.")
        expect(page.get_by_text("Disconnected from the server")).to_be_hidden()
        expect(page.locator(".entries > .prose")).to_have_text(["Done.", "Nothing more."])
        expect(page.locator(".said").last).to_contain_text("Sent while the page was away.")
        expect(page.get_by_label("Message")).to_have_value("Anything else?")


def test_a_task_whose_answer_was_lost_starts_once(page, site, excused):
    excused.append("ERR_FAILED.*/api/runs")
    request = site.request([NOTE, "Done."], "write a note")
    page.get_by_label("Request").fill(request)
    page.get_by_label("New folder in it").fill("fresh")
    page.get_by_text("Checks and limits").click()
    page.get_by_label("Checks", exact=True).fill("true")
    page.get_by_label("Turns").fill("7")
    page.route("**/api/runs", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_role("button", name="Start task").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.get_by_role("button", name="Start task").click()
    expect(page.get_by_role("region", name="Verdict")).to_be_visible()
    (started,) = [each for each in site.get("/api/runs")["runs"] if each["request"] == request]
    settings = site.get(f"/api/runs/{started['run']}/log")["events"][0]["event"]["settings"]
    assert (started["dir"], settings["check"], settings["max_turns"]) == (str(site.project / "fresh"), ["true"], 7)
