"""The Agent Protocol, used as its clients use it."""

from model_server import call
from projects import BUG, FIX, FIXED, said
from serving import checked

TASKS = "/ap/v1/agent/tasks"
QUICK = {"options": {"no_check": True, "tests_first": False}, "test_run_id": "a client's own key"}


def steps_until_last(api, path, **first):
    steps = [api.post(f"{path}/steps", **first)]
    while not steps[-1]["is_last"]:
        steps.append(checked(api.http.post(f"{path}/steps")))
    return steps


def test_a_task_in_a_project_with_a_question(api):
    folder, heard = api.folder(), []
    request = api.request([call("ask", question="Which file?"), lambda body: heard.append(said(body)) or FIX, "Fixed."])
    task = api.post(TASKS, input=request, additional_input=QUICK | {"dir": str(folder)})
    path = f"{TASKS}/{task['task_id']}"
    assert (task["input"], task["artifacts"], api.get("/api/runs", dir=str(folder))["runs"]) == (request, [], [])
    asking = api.post(f"{path}/steps", input=request, additional_input={"wait": 60})
    assert (asking["output"], asking["is_last"], asking["status"]) == ("Which file?", False, "completed")
    steps = [asking, *steps_until_last(api, path, input="the cart")]
    assert "the cart" in heard[0] and steps[-1]["output"].startswith("Fixed.\n\nVerdict: unverified.")

    (artifact,) = api.get(f"{path}/artifacts")["artifacts"]
    assert [artifact] == steps[-1]["artifacts"] == api.get(path)["artifacts"]
    assert (artifact["file_name"], artifact["agent_created"]) == ("cart.py", True)
    assert FIXED in api.http.get(f"{path}/artifacts/{artifact['artifact_id']}").text
    assert BUG in (folder / "cart.py").read_text()
    assert api.get(f"{path}/steps/{asking['step_id']}") == asking
    assert api.get(f"{path}/steps", current_page=2, page_size=1) == {
        "steps": [steps[1]],
        "pagination": {"total_items": len(steps), "total_pages": len(steps), "current_page": 2, "page_size": 1},
    }
    assert task["task_id"] in [each["task_id"] for each in api.get(TASKS, page_size=100)["tasks"]]
    for missing in (f"{TASKS}/none", f"{path}/steps/none", f"{path}/artifacts/none"):
        assert (found := api.http.get(missing)).status_code == 404 and found.json()["message"]


def test_a_task_works_on_its_uploads(api):
    request = api.request([call("sh", command="tr a-z A-Z < in/data.bin > 'résultat.txt'"), "Done."])
    path = f"{TASKS}/{api.post(TASKS, input=request, additional_input=QUICK)['task_id']}"

    def upload(name="data.bin", folder="in/"):
        return api.http.post(f"{path}/artifacts", files={"file": (name, b"abc\xff")}, data={"relative_path": folder})

    assert [upload(*bad).status_code for bad in (("../x", ""), ("x", "a/../.."), ("config", ".git"))] == [422] * 3
    given = checked(upload())
    assert (given["relative_path"], given["agent_created"]) == ("in", False)
    made = steps_until_last(api, path)[-1]["artifacts"]
    assert "résultat.txt" in [artifact["file_name"] for artifact in made]
    result = next(artifact for artifact in made if artifact["file_name"] == "résultat.txt")
    assert [api.http.get(f"{path}/artifacts/{a['artifact_id']}").content for a in (given, result)] == [
        b"abc\xff",
        b"ABC\xff",
    ]
    assert upload().status_code == 409
