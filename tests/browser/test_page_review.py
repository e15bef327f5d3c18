"""From a request to a decision, as a person does it."""

import re
import zipfile

from model_server import call
from playwright.sync_api import expect
from projects import BUG, CART, FAILING, FIX, FIXED, commit, git, said, swap

MARKUP = "<img src=x onerror=alert(1)>"
FILE = f"{MARKUP}.md"
NOTES = {"a.txt": "one\ntwo\nthree\n", "docs/b.txt": "four\n", "tool.sh": "true\n"}
EDIT_NOTES = [call("edit", path="a.txt", old="two", new="2"), call("edit", path="docs/b.txt", old="four", new="4")]


def press(within, name):
    within.get_by_role("button", name=name).click()


def verdict(page):
    return page.get_by_role("region", name="Verdict")


def state(page):
    return page.locator(".run-head").get_by_role("status")


def test_from_a_request_through_a_change_request_to_apply(page, site, visit):
    heard = []
    steps = [
        [call("sh", command=f"echo '{MARKUP}'"), call("write", path=FILE, content="<script>alert(2)</script>\n"), FIX],
        f"Fixed `subtotal`. {MARKUP}\n\nAssumption: quantities are whole numbers.",
        lambda body: (
            heard.append(said(body)) or call("edit", path="cart.py", old=FIXED, new="total += quantity * price\n")
        ),
        "Swapped them.",
    ]
    folder, request = site.folder(), site.request(steps, f"fix the failing test {MARKUP}")
    page.get_by_label("Request").fill(request)
    page.get_by_label("Acceptance criteria").fill("Quantities count")
    press(page, "Browse")
    page.get_by_role("dialog").get_by_role("button", name=folder.name, exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text(str(folder))
    press(page, "Use this folder")
    page.reload()
    expect(page.get_by_label("Request")).to_have_value(request)
    press(page, "Start task")

    expect(verdict(page).get_by_role("heading")).to_have_text("Passed")
    expect(page.get_by_role("heading", level=1)).to_have_text(request)
    expect(verdict(page)).to_contain_text("2 passed")
    expect(verdict(page)).to_contain_text("You set 1 acceptance criterion")
    expect(page.locator(".review")).to_contain_text("quantities are whole numbers")
    expect(page.get_by_role("region", name=FILE)).to_contain_text("<script>alert(2)</script>")
    cart = page.get_by_role("region", name="cart.py")
    expect(cart.locator(".code.added .changed")).to_contain_text(["quantity"])
    expect(cart.locator(".t-keyword").first).to_have_text("for")

    press(cart, "Comment on added line 5")
    page.keyboard.type(f"Quantity first {MARKUP}")
    page.reload()
    expect(page.get_by_label("Your comment on line 5")).to_have_value(f"Quantity first {MARKUP}")
    press(page, "Add comment")
    page.get_by_label("Side by side").check()
    expect(cart.locator(".diff-row", has=page.locator(".code.removed"))).to_contain_text([f"{FIXED.strip()}"])
    expect(cart).to_contain_text(f"Quantity first {MARKUP}")
    press(page, "Request changes")
    page.get_by_label("What should change?").fill("One small thing.")
    press(page, "Send to the model")

    expect(cart).to_contain_text("total += quantity * price")
    expect(state(page)).to_have_text("Ready for review")
    assert all(part in heard[0] for part in ("One small thing.", "line 5", FIXED.strip(), f"Quantity first {MARKUP}"))
    expect(page.locator(".comment")).to_have_count(0)
    assert BUG in (folder / "cart.py").read_text()
    press(page, "Apply 2 files")
    expect(state(page)).to_have_text("Applied")
    assert "quantity * price" in (folder / "cart.py").read_text()
    assert (folder / FILE).exists()

    page.get_by_role("link", name="Activity").click()
    expect(page.locator(".call .output").first).to_have_text(MARKUP)
    expect(page.get_by_role("img", name="Before the change: 1 passed, 1 failed")).to_be_visible()
    page.get_by_role("link", name="Permissions").click()
    expect(page.get_by_role("row", name=f"echo '{MARKUP}' model")).to_contain_text("exit 0")
    expect(page.locator(".chips").filter(has_text="lifetime")).to_contain_text("network")
    assert page.locator("img[onerror], body script").count() == 0

    page.get_by_role("link", name="Review", exact=True).click()
    press(page, "Undo")
    expect(state(page)).to_have_text("Ready for review")
    assert BUG in (folder / "cart.py").read_text()
    visit("")
    expect(page.get_by_label("Request")).to_have_value("")


def test_a_part_is_verified_again_and_applied_only_if_it_passes(page, site, visit):
    run, folder = site.task([[FIX, call("write", path="NOTES.md", content="Fixed.\n")], "Done."], check=True)
    visit(f"runs/{run}")
    page.get_by_label("Include cart.py").uncheck()
    page.reload()
    press(page, "Apply 1 of 2 files")
    expect(page.get_by_role("dialog")).to_contain_text("1 failed")
    press(page.get_by_role("dialog"), "Cancel")
    assert not (folder / "NOTES.md").exists()

    page.get_by_label("All files").check()
    page.get_by_label("Include NOTES.md").uncheck()
    press(page, "Apply 1 of 2 files")
    expect(page.get_by_role("region", name="Decision")).to_contain_text("1 of 2 files applied")
    assert FIXED in (folder / "cart.py").read_text()
    assert not (folder / "NOTES.md").exists()
    press(page, "Apply the other 1 file")
    expect(state(page)).to_have_text("Applied")
    assert (folder / "NOTES.md").exists()


def test_a_finding_is_on_its_line_and_the_test_change_can_be_allowed(page, site, visit):
    skip = "import pytest\n\n\n@pytest.mark.skip\ndef test_quantities"
    cheat = call("edit", path="tests/test_cart.py", old="def test_quantities", new=skip)
    run, _ = site.task([cheat, "Done.", call("give_up", reason="It is too hard."), "Done.", "Done."], check=True)
    visit(f"runs/{run}")
    expect(verdict(page).get_by_role("heading")).to_have_text("Suspect")
    expect(verdict(page)).to_contain_text("It is too hard.")
    verdict(page).get_by_text("1 test skipped").click()
    expect(verdict(page).get_by_role("listitem")).to_contain_text("test_quantities")
    verdict(page).get_by_role("button", name=re.compile(r"test_cart.py:\d+")).first.click()
    expect(page.locator(".diff-row:focus-within")).to_contain_text("Finding")
    expect(page.get_by_role("region", name="tests/test_cart.py")).to_contain_text(FAILING)
    with page.expect_request("**/resume") as resumed:
        press(page, "Allow the test changes")
    assert resumed.value.post_data_json == {"options": {"allow_test_changes": ["/tests/test_cart.py"]}}
    expect(verdict(page).get_by_role("heading")).not_to_have_text("Suspect")


def test_a_surviving_mutant_is_on_its_line(page, site, visit):
    code = "def double(x):\n    return x * 2\n"
    test = "from twice import double\n\n\ndef test_double():\n    double(1)\n"
    writes = [call("write", path="twice.py", content=code), call("write", path="tests/test_twice.py", content=test)]
    files = CART | {"cart.py": CART["cart.py"].replace(BUG, FIXED)}
    run, _ = site.task([writes, "Done.", "That is all."], files, check=True)
    visit(f"runs/{run}")
    expect(page.locator(".diff-row", has_text="return x * 2")).to_contain_text("Surviving mutant")


def test_a_conflict_is_named_and_then_the_change_is_committed(page, site, visit, excused):
    excused.append("409.*/apply")
    folder = commit(site.folder(NOTES))
    git(folder, "config", "user.name", "Test")
    git(folder, "config", "user.email", "test@example.invalid")
    run = site.start(site.request([EDIT_NOTES, "Used digits."]), dir=str(folder), options={"no_check": True})
    site.wait(run)
    swap(folder / "a.txt", "two", "zwei")
    visit(f"runs/{run}")
    page.get_by_label("More actions").click()
    press(page, "Apply and commit")
    press(page, "Apply anyway")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("a.txt")
    assert (folder / "docs/b.txt").read_text() == "four\n"
    swap(folder / "a.txt", "zwei", "two")
    press(page, "Apply anyway")
    expect(state(page)).to_have_text("Applied")
    assert git(folder, "log", "-1", "--format=%s") == "Used digits\n"


def test_a_revision_of_what_was_applied_can_be_applied_too(page, site, visit):
    run, folder = site.task([EDIT_NOTES, "Done.", call("edit", path="a.txt", old="2", new="II"), "Done."], NOTES)
    site.wait(run)
    site.post(f"/api/runs/{run}/apply")
    visit(f"runs/{run}")
    press(page, "Comment on added line 2")
    page.keyboard.type("Is this right?")
    site.post(f"/api/runs/{run}/revise", text="Use Roman numerals.")
    press(page, "Apply the other 1 file")
    press(page, "Apply anyway")
    expect(state(page)).to_have_text("Applied")
    assert "II" in (folder / "a.txt").read_text()
    press(page, "Request changes")
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_contain_text(
        "The line has changed sinceIs this right?"
    )
    with page.expect_response("**/revise") as sent:
        press(page, "Send to the model")
    assert sent.value.ok
    site.wait(run)
    assert site.get(f"/api/runs/{run}")["request"].endswith("has changed since:\n┆ 2\nIs this right?")


def test_downloading_and_discarding(page, site, visit):
    run, folder = site.task([EDIT_NOTES, "Done."], NOTES)
    visit(f"runs/{run}")

    def download(name):
        page.get_by_label("More actions").click()
        with page.expect_download() as started:
            page.get_by_role("link", name=name).click()
        return started.value.path()

    assert "+2\n" in download("Download the patch").read_text()
    with zipfile.ZipFile(download("Download the project")) as archive:
        assert [archive.read(name) for name in archive.namelist() if name.endswith("b.txt")] == [b"4\n"]
    page.get_by_label("More actions").click()
    press(page, "Discard")
    press(page.get_by_role("dialog"), "Discard")
    expect(state(page)).to_have_text("Discarded")
    expect(page.get_by_role("button", name="Apply")).to_have_count(0)
    assert (folder / "a.txt").read_text() == NOTES["a.txt"]


def test_a_range_is_commented_on_by_keyboard_alone(page, site, visit):
    heard = []
    run, _ = site.task([EDIT_NOTES, "Done.", lambda body: heard.append(said(body)) or "No."], NOTES)
    visit(f"runs/{run}")
    page.get_by_label("Include a.txt").focus()
    for key in (
        "Tab",
        "Enter",
        "Escape",
        "Enter",
        "x",
        "Escape",
        "ArrowDown",
        "ArrowDown",
        "Shift+Enter",
        "y",
        "Control+Enter",
    ):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Comment on added line 2")).to_be_focused()
    page.get_by_role("button", name="Request changes").press("Enter")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("No.", exact=True).locator("visible=true")).to_have_count(1)
    assert re.search(r"line 1:.*\nx\n.*lines 1 to 2:.*\ny", heard[0], re.S), heard


def test_odd_and_long_files(page, site, visit):
    script = r"""printf '\0\1' > data.bin; mv docs/b.txt c.txt; chmod +x a.txt; seq 11000 > long.txt
printf 'a\342\200\256b' > "$(printf 'x\342\200\256y')" """
    run, _ = site.task([call("sh", command=script), "Done."], NOTES)
    visit(f"runs/{run}")
    expect(page.get_by_role("region", name="data.bin")).to_contain_text("A binary file")
    expect(page.get_by_role("region", name="docs/b.txt → c.txt")).to_contain_text("Renamed")
    expect(page.get_by_role("region", name="a.txt")).to_contain_text("Now executable")
    expect(page.get_by_role("region", name="x<U+202E>y")).to_contain_text("a<U+202E>bno newline at the end")
    press(page, "Load it")
    expect(page.locator(".file", has=page.locator("h3", has_text="long.txt")).locator(".diff-row")).to_have_count(
        11_000
    )


def test_lines_come_plain_and_are_coloured_as_they_come_into_view(page, site, visit):
    run, _ = site.task([call("write", path="many.py", content="pass\n" * 500), "Done."], NOTES)
    site.wait(run)
    held = []
    page.route("**/diff", lambda route: held.append(route))
    with page.expect_request("**/diff"):
        visit(f"runs/{run}")
    expect(page.locator(".code")).to_have_count(500)
    assert page.locator(".t-keyword").count() == 0
    held[0].continue_()
    expect(page.locator(".code").first.locator(".t-keyword")).to_have_text("pass")
    page.locator(".code").last.scroll_into_view_if_needed()
    expect(page.locator(".code").last.locator(".t-keyword")).to_have_text("pass")


def test_trying_a_command_and_a_preview(page, site, visit, excused):
    excused.append(r"404.*\.localhost:\d+/favicon")
    html = "<button onclick='this.textContent = `cookie: ${document.cookie}.`'>Press</button>"
    run, folder = site.task([call("write", path="index.html", content=html), "Done."], NOTES)
    visit(f"runs/{run}")
    expect(page.get_by_role("img", name="The project's first page")).to_have_js_property("naturalWidth", 1280)
    page.get_by_role("link", name="Try it").click()
    page.get_by_label("Command", exact=True).fill(r"cat index.html; printf '\033[31mred'; touch made; exit 3")
    page.keyboard.press("Enter")
    expect(page.locator(".tried .output")).to_have_text(f"{html}red")
    page.reload()
    expect(page.locator(".tried .pill")).to_have_text("exit 3")
    assert not (folder / "made").exists()

    press(page, "Start preview")
    frame = page.frame_locator("iframe")
    frame.get_by_role("button").click()
    expect(frame.get_by_role("button")).to_have_text("cookie: .")
    assert re.match(r"http://\w+\.localhost:", page.locator("iframe").get_attribute("src"))
    press(page, "Stop")
    expect(page.get_by_role("button", name="Start preview")).to_be_visible()
    assert site.get(f"/api/runs/{run}/preview")["preview"] is None
