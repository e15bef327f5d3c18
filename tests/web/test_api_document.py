"""The OpenAPI document holds for the running server, whatever is sent to it."""

import json
import re
import sys
from itertools import repeat
from pathlib import Path

from model_server import Stream
from projects import FIX, solve

from smolforge.web.app import TABLE

TASKS = "/ap/v1/agent/tasks"


def test_schemathesis_finds_no_server_error(serve, cart, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, f"{sys.prefix}/fuzzing"])  # where `make test` puts them
    import hypothesis
    import schemathesis
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

    monkeypatch.chdir(tmp_path)
    run = solve(cart, [FIX, "Fixed."], no_check=True)[0].run
    served = serve(repeat(Stream([], "pings")), "--jobs", "1", "--no-check")
    served.wait(served.start(), "running")  # it keeps the only place, so the generated runs stay in the queue
    document = served.get("/api/openapi.json")
    schema = schemathesis.openapi.from_dict(document)
    schema.validate()
    served.post("/api/plans", name="launch", steps=[{"id": "", "title": "First"}])
    known = {"run": run, "name": "launch", "task_id": served.post(TASKS, input="fix it")["task_id"]}
    checks = [not_a_server_error, content_type_conformance, response_schema_conformance]
    # Streams do not end, and have tests of their own. Routes that take the run away from review go last.
    routes = [route for route in TABLE if route.gives != "text/event-stream"]
    late = ("/messages", "/revise", "/resume", "/cancel", "/discard")
    routes.sort(key=lambda route: (route.method == "DELETE", [0, *(route.path.endswith(end) for end in late)][::-1]))
    answered = set()

    def fuzz(route):
        operation = schema[route.path.replace(":path", "")][route.method]
        cases = hypothesis.strategies.one_of(*(operation.as_strategy(mode) for mode in schemathesis.GenerationMode))

        @hypothesis.settings(
            max_examples=12,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(cases, hypothesis.strategies.integers(0, 3))
        def call(case, stray):
            if stray < 3:
                case.path_parameters = {name: known.get(name, v) for name, v in (case.path_parameters or {}).items()}
            if route.handler.__name__ == "execute_step":
                case.body = (case.body if isinstance(case.body, dict) else {}) | {"additional_input": {"wait": 0}}
                case.media_type = "application/json"
            if re.search(r'"model": "(local|ollama)', json.dumps(case.body, default=repr)):
                return  # these need no key, so they would be real
            headers = {"Authorization": f"Bearer {served.token}"}
            if case.call_and_validate(base_url=served.url, headers=headers, checks=checks).status_code < 300:
                answered.add(route.handler.__name__)

        call()

    for route in routes:
        fuzz(route)
    assert {"get_run", "get_diff", "get_audit", "apply", "execute_step", "list_plans"} <= answered
    assert len(answered) > len(routes) / 2
    assert "Traceback" not in served.errors()


def test_the_manual_names_every_route():
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    for route in TABLE:
        path = re.sub(r"{(\w+?)(_id|:path)?}", lambda name: name[1].upper(), route.path)
        short = path.replace("/api/runs/RUN/", "…/").replace(f"{TASKS}/TASK/", "…/")
        assert re.search(rf"`[A-Z, ]*{route.method}[A-Z, ]* {re.escape(short)}`", manual), (route.method, path)
