"""History, plans and memory; themes and small screens."""

from model_server import call
from playwright.sync_api import expect

NOTE = call("write", path="deep/" * 20 + "note.txt", content="wide" * 200)
TABS = {"review": ".diff-row", "activity": ".call", "permissions": "table", "try": ".field"}


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def test_searching_the_history(page, site):
    run, _ = site.task([call("sh", command="echo 🦊 zanzibar '<i>'"), "Done."])
    site.wait(run)
    page.get_by_role("heading", level=1).click()
    page.keyboard.press("/")
    page.keyboard.type("zanzibar")
    expect(page.locator("main mark")).to_have_text("zanzibar")
    page.reload()
    page.get_by_role("main").get_by_role("link", name="zanzibar '<i>'").click()
    expect(page.locator(".run-head")).to_contain_text(run)
    page.go_back()
    page.get_by_label("State").select_option("Queued")
    expect(page.get_by_text("No run matches")).to_be_visible()


def test_what_does_not_exist_is_said_so(page, visit, excused):
    excused.append("404.*/api/runs/nothing")
    visit("runs/nothing")
    expect(page.get_by_role("alert")).to_contain_text("Not found")
    visit("constructor/%")
    expect(page.get_by_text("There is no such page")).to_be_visible()


def test_memory(page, site, visit):
    visit("memory")
    expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()
    page.get_by_label("Name").fill("how/to?")
    page.get_by_label("Fact").fill("Run <make> first")
    press(page, "Remember")
    press(page, "Edit how/to?")
    page.keyboard.type(", twice")
    press(page, "Remember")
    expect(page.locator(".memory p")).to_have_text("Run <make> first, twice")
    assert site.get("/api/memory")["memories"] == [{"id": "how/to?", "text": "Run <make> first, twice"}]
    page.get_by_label("Search the memory").fill("absent")
    expect(page.get_by_text("No fact matches")).to_be_visible()
    page.get_by_label("Search the memory").fill("twice")
    press(page, "Forget how/to?")
    press(page.get_by_role("dialog"), "Forget")
    expect(page.get_by_text("No fact matches")).to_be_visible()
    assert site.get("/api/memory")["memories"] == []


def test_a_plan_is_written_reordered_and_carried_out(page, site, visit, excused):
    excused.append("400.*/api/plans/notes")
    folder = site.folder({"smolforge.toml": 'check = ["true"]\n'})
    visit(f"plans?dir={folder}")
    press(page, "New plan")
    page.get_by_label("Name").fill("notes")
    page.get_by_label("Goal").fill(site.request([NOTE, "Done.", "Done."], "Keep notes"))
    press(page, "Create plan")
    press(page, "Add steps")
    page.get_by_label("Title").fill("Read it")
    press(page, "Add a step")
    page.keyboard.type("Write it")
    page.get_by_label("Move up").last.click()
    page.get_by_label("After steps").last.fill("9")
    page.reload()
    press(page, "Save plan")
    expect(page.get_by_role("alert")).to_contain_text("no such step")
    page.get_by_label("After steps").last.fill("")
    press(page, "Save plan")
    expect(page.locator(".steps > li")).to_contain_text(["1. Write it", "2. Read it"])
    press(page, "Carry it out")
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("2 of 2 done")


def test_a_proposed_plan_is_approved(page, site, visit):
    draft = call("plan", action="create", name="drafted", steps=[{"title": "Write the note"}])
    run, _ = site.task([draft, "Planned.", NOTE, "Done."], plan_first=True)
    visit(f"runs/{run}")
    expect(page.locator(".review .steps")).to_contain_text("Write the note")
    press(page, "Approve and start")
    expect(page.get_by_role("button", name="Apply 1 file")).to_be_visible()


def test_the_theme_follows_the_system_until_one_is_chosen(page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.get_by_role("radio", name="Light theme").check()
    page.reload()
    assert background() == light


def test_every_view_fits_a_phone_and_names_its_controls(page, site, visit):
    run, _ = site.task([[NOTE, call("sh", command="echo " + "long" * 100)], "Done " + "x" * 300])
    site.wait(run)
    page.set_viewport_size({"width": 360, "height": 700})
    views = {f"runs/{run}/{tab}": shown for tab, shown in TABS.items()} | {
        "": "form",
        "history": ".run",
        "plans": "h1",
        "memory": "form",
    }
    for path, shown in views.items():
        visit(path)
        expect(page.locator(f"main {shown}").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        for role in ("button", "link", "textbox", "combobox", "checkbox", "radio"):
            assert page.get_by_role(role, name="", exact=True).count() == 0, (path, role)
    press(page, "Menu")
    page.get_by_role("link", name="History").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("History")
    expect(page.get_by_role("link", name="Plans")).to_be_hidden()
