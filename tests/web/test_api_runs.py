"""A run's life over HTTP."""

import io
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

from model_server import call
from projects import BUG, CART, FIX, FIXED, contents, said, solve, swap
from serving import checked, until

NOTE = call("write", path="notes/<b>.md", content="a note\n")


def refusal(response):
    return response.status_code, response.json()["code"]


def test_from_a_request_through_a_comment_to_a_partial_and_a_whole_apply(api):
    told = []
    steps = [FIX, "Fixed.", lambda body: told.append(said(body)) or NOTE, "Noted."]
    folder = api.folder()
    created = api.http.post(
        "/api/runs", json={"request": api.request(steps), "dir": folder.name, "criteria": ["Quantities count"]}
    )
    assert (created.status_code, created.json()["state"]) == (201, "queued")
    run = created.json()["run"]
    path, result = f"/api/runs/{run}", api.wait(run, "waiting_for_review")
    assert (result["verdict"], result["checks"][0]["passed"], result["dir"]) == ("passed", 2, str(folder))
    assert FIXED.strip() in result["diff"] and api.get(path, diff=False)["diff"] == ""
    assert api.get(f"{path}/audit")["criteria"] == ["Quantities count"]
    seen = api.get(f"{path}/diff")
    assert [(file["path"], file["added"]) for file in seen["files"]] == [("cart.py", 1)]

    api.post(f"{path}/revise", comments=[{"path": "cart.py", "line": 5, "text": "Write a note on this"}])
    api.wait(run, "waiting_for_review")
    assert "Write a note on this" in told[0] and FIXED.strip() in told[0]
    assert refusal(api.http.post(f"{path}/apply", json={"tree": seen["tree"]})) == (409, "state")

    broken = api.post(f"{path}/apply", files=["notes/<b>.md"])
    assert (broken["applied"], broken["selection"]["verdict"]) == (False, "failed")
    assert contents(folder).keys() == CART.keys()
    assert api.post(f"{path}/apply", files=["cart.py"])["changed"] == ["cart.py"]
    whole = api.post(f"{path}/apply", tree=api.get(f"{path}/diff")["tree"])
    assert (whole["changed"], whole["status"]["state"]) == (["notes/<b>.md"], "succeeded")
    assert api.post(f"{path}/undo")["changed"] == ["notes/<b>.md"]
    assert FIXED in (folder / "cart.py").read_text()


def test_downloads_a_trial_a_conflict_and_a_discard(api):
    run, folder = api.task([FIX, "Fixed."])
    path = f"/api/runs/{run}"
    diff = api.wait(run)["diff"]
    patch = api.http.get(f"{path}/patch")
    assert (patch.text, patch.headers["content-disposition"]) == (diff, f'attachment; filename="{run}.patch"')
    with zipfile.ZipFile(io.BytesIO(api.http.get(f"{path}/project").content)) as archive:
        assert FIXED.encode() in archive.read(next(n for n in archive.namelist() if n.split("/")[-1] == "cart.py"))
    tried = api.post(f"{path}/try", command="grep -c 'price \\* quantity' cart.py; exit 3")
    assert (tried["exit"], tried["output"].strip()) == (3, "1")

    swap(folder / "cart.py", BUG, "total += 1\n")
    conflict = api.http.post(f"{path}/apply")
    assert (*refusal(conflict), conflict.json()["paths"]) == (409, "conflict", ["cart.py"])
    assert api.post(f"{path}/discard")["state"] == "canceled"
    assert refusal(api.http.post(f"{path}/apply")) == (409, "state")


def test_a_question_a_message_a_cancel_and_a_resume(api):
    heard, is_held, go_on = [], threading.Event(), threading.Event()

    def held(body):
        heard.append(said(body))
        is_held.set()
        go_on.wait(60)
        return call("sh", command="true")

    ask = call("ask", question="Round up?", options=["up", "down"])
    run, _ = api.task([ask, held, lambda body: heard.append(said(body)) or ask, FIX, "Fixed."])
    path = f"/api/runs/{run}"
    waiting = api.wait(run, "waiting_for_answer")
    assert (waiting["question"]["options"], waiting["verdict"], "reason" in waiting) == (["up", "down"], None, False)
    for decision in ("apply", "undo", "discard", "resume"):
        assert refusal(api.http.post(f"{path}/{decision}")) == (409, "state")
    api.post(f"{path}/answer", text="down, always")
    assert is_held.wait(60)
    assert refusal(api.http.post(f"{path}/answer", json={"text": "again"})) == (409, "state")
    api.post(f"{path}/messages", text="mind the cents")
    go_on.set()
    until(lambda: len(heard) == 2)
    api.wait(run, "waiting_for_answer")
    assert "down, always" in heard[0] and "mind the cents" in heard[1]
    api.post(f"{path}/cancel")
    api.wait(run, "canceled")
    api.post(f"{path}/resume")
    assert api.wait(run, "waiting_for_review")["files"] == [{"path": "cart.py", "status": "modified"}]


def test_a_new_folder_is_made_by_apply_and_can_be_previewed(api):
    page = call("write", path="index.html", content="<h1>Hello</h1>")
    options = {"no_check": True, "minimal": False, "tests_first": False, "stack": "python"}
    run = api.start(api.request([page, "Done."], "a page"), new_folder="my site", options=options)
    path = f"/api/runs/{run}"
    assert api.wait(run)["dir"] == str(api.project / "my site")
    assert not (api.project / "my site").exists()
    assert api.get(f"{path}/preview")["preview"] is None
    url = api.post(f"{path}/preview")["preview"]["url"]
    host, port = url.removeprefix("http://").strip("/").split(":")
    assert host.endswith(".localhost")
    with type(api.http)(trust_env=False) as browser:
        assert "Hello" in browser.get(f"http://127.0.0.1:{port}/", headers={"Host": f"{host}:{port}"}).text
    assert checked(api.http.delete(f"{path}/preview"))["preview"] is None
    api.post(f"{path}/apply")
    assert (api.project / "my site/index.html").read_text() == "<h1>Hello</h1>"


def test_history_has_runs_from_the_command_line_but_none_of_other_projects(api, cart):
    folder = api.folder()
    first, second = (solve(folder, ["Done."], f"{word} giraffes", no_check=True)[0].run for word in ("count", "feed"))
    foreign = solve(cart, ["Done."], "hide giraffes", no_check=True)[0].run

    def listed(**query):
        found = api.get("/api/runs", **query)
        return [status["run"] for status in found["runs"]], found["more"]

    assert listed(limit=1) == ([second], True)
    assert listed(dir=str(folder), offset=1) == ([first], False)
    assert listed(dir=str(folder), state="queued") == ([], False)
    assert [hit["status"]["run"] for hit in api.get("/api/search", q="giraffes")["hits"]] == [second, first]
    for route in ("", "/patch", "/events", "/log"):
        assert refusal(api.http.get(f"/api/runs/{foreign}{route}")) == (404, "not_found")


def test_a_key_makes_one_run_and_one_apply_even_across_a_kill(serve):
    served = serve([FIX, "Fixed."], "--no-check")
    cart = served.project / "cart.py"

    def post(path, key, **body):
        return served.http.post(path, json=body, headers={"Idempotency-Key": key})

    assert refusal(post("/api/runs", "one", request=" ")) == (400, "invalid")  # which does not use the key up
    with ThreadPoolExecutor(4) as pool:
        (run,) = {checked(r)["run"] for r in pool.map(lambda _: post("/api/runs", "one", request="fix it"), range(4))}
    served.wait(run)
    applied = checked(post(f"/api/runs/{run}/apply", "two"))
    assert applied["changed"] == ["cart.py"]
    served.post(f"/api/runs/{run}/undo")
    served.flags += ["--max-turns", "9"]
    served.restart()

    assert checked(post("/api/runs", "one", request="fix it"))["run"] == run
    assert checked(post(f"/api/runs/{run}/apply", "two")) == applied
    assert BUG in cart.read_text()
    assert refusal(post("/api/runs", "one", request="break it")) == (422, "key_reused")
    assert refusal(post(f"/api/runs/{run}/apply", "two", commit=True)) == (422, "key_reused")
    assert len(served.get("/api/runs")["runs"]) == 1


def test_plans(api):
    where = {"dir": str(api.folder())}
    steps = [{"id": "", "title": "First"}, {"id": "", "title": "Second", "check": "false"}]
    base = checked(api.http.post("/api/plans", params=where, json={"name": "launch", "steps": steps}))
    assert api.get("/api/plans", **where) == {"plans": [base]}

    def edit(number, **changes):
        steps = [step | changes if step["id"] == number else step for step in base["steps"]]
        return api.http.put("/api/plans/launch", params=where, json={"base": base, "plan": base | {"steps": steps}})

    checked(edit("1", title="Begin"))
    assert [step["title"] for step in checked(edit("2", title="End"))["steps"]] == ["Begin", "End"]
    assert refusal(edit("1", title="Start")) == (409, "conflict")
    assert "exited with 1" in edit("2", status="done").json()["message"]
    checked(api.http.delete("/api/plans/launch", params=where))
    assert refusal(api.http.get("/api/plans/launch", params=where)) == (404, "not_found")


def test_memory(api):
    where, memory = {"dir": str(api.folder())}, {"id": "ci/build", "text": "Run make twice"}
    assert checked(api.http.put("/api/memory/ci%2Fbuild", params=where, json={"text": memory["text"]})) == memory
    assert api.get("/api/memory", q="twice", **where) == api.get("/api/memory", **where) == {"memories": [memory]}
    assert api.get("/api/memory", q="zebra", **where) == api.get("/api/memory") == {"memories": []}
    assert [api.http.delete("/api/memory/ci%2Fbuild", params=where).status_code for _ in range(2)] == [200, 404]
