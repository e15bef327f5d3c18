"""Event streams: in order, resumable, and live."""

import threading
from itertools import takewhile

from model_server import Stream, chunk
from projects import FIX, solve


def stored(frames):
    return [(int(id), data["event"]["type"]) for name, id, data in frames if name == "message"]


def test_a_stream_ends_with_the_work_and_resumes_from_any_event(api):
    run, _ = api.task([FIX, "Fixed it."])
    path = f"/api/runs/{run}/events"
    with api.stream(path) as frames:
        live = list(frames)
    log = [(each["id"], each["event"]["type"]) for each in api.get(f"/api/runs/{run}/log")["events"]]
    assert (live[0][0], live[-1][0], live[-1][2]["state"]) == ("ready", "state", "waiting_for_review")
    assert stored(live) == log == sorted(log)
    assert (log[0][1], log[-1][1]) == ("RunStarted", "RunEnded")
    for index, (id, _) in enumerate(log, 1):
        with api.stream(f"{path}?after=1", last_event_id=id) as frames:
            assert stored(frames) == log[index:]
    page = api.get(f"/api/runs/{run}/log", after=log[0][0], limit=2)
    assert ([each["id"] for each in page["events"]], page["more"]) == ([log[1][0], log[2][0]], True)
    assert api.http.get(path, headers={"Last-Event-ID": "soon"}).status_code == 422


def test_a_reader_that_comes_late_gets_the_text_so_far(api):
    go_on = threading.Event()

    def pieces():
        yield from (chunk(content="Half\n\ndata: "), chunk(content="<b>"))
        go_on.wait(60)
        yield from (chunk(content=" done."), chunk("stop"))

    def text(frames, wanted):
        found = ""
        for name, _, data in frames:
            if name == "live" and data["run"] == run and data["event"]["type"] == "TextStreamed":
                found += data["event"]["text"]
            if found.endswith(wanted):
                return found
        return None

    with api.stream("/api/events") as early:
        run, _ = api.task([Stream(pieces())])
        assert text(early, "<b>") == api.get(f"/api/runs/{run}/log")["text"] == "Half\n\ndata: <b>"
    with api.stream(f"/api/runs/{run}/events") as late:
        assert text(late, "<b>") == "Half\n\ndata: <b>"
        go_on.set()
        assert text(late, "done.") == " done."
    api.wait(run)
    assert api.get(f"/api/runs/{run}/log")["text"] == ""


def test_one_stream_carries_every_run_of_the_projects_and_no_other(api, cart):
    def until_the_end_of(run, frames):
        return list(takewhile(lambda f: (f[2].get("run"), f[2].get("state")) != (run, "waiting_for_review"), frames))

    with api.stream("/api/events", last_event_id=10**9) as frames:  # as a page has after the store was replaced
        assert next(frames)[0] == "ready"
        first, _ = api.task([FIX, "Done."])
        seen = until_the_end_of(first, frames)
        foreign = solve(cart, ["Done."], no_check=True)[0].run
        second, _ = api.task([FIX, "Done."])
        seen += until_the_end_of(second, frames)
    runs = {data.get("run") for _, _, data in seen}
    assert {first, second} <= runs and foreign not in runs
    events = stored(seen)
    with api.stream("/api/events", last_event_id=events[2][0]) as frames:
        assert stored(takewhile(lambda frame: frame[1] != str(events[-1][0]), frames)) == events[3:-1]
