"""A project's plans and memory."""

from pathlib import Path

from msgspec.structs import replace

from smolforge import memories, plans
from smolforge.events import Memory, Plan
from smolforge.runs import ignore
from smolforge.seams import UsageError
from smolforge.web.refusals import invalid, not_found
from smolforge.web.routing import Table
from smolforge.web.schemas import InFolder, Memories, PlanEdit, Plans, Recall, Text
from smolforge.web.site import Site

route = Table("project", "/api")


@route("GET", "/plans")
def list_plans(site: Site, query: InFolder) -> Plans:
    """A project's plans, oldest first."""
    return Plans(tuple(plans.all_plans(site.policy.folder(query.dir))))


@route("POST", "/plans", status=201)
def create_plan(site: Site, query: InFolder, body: Plan) -> Plan:
    """Store a new plan. A step whose `id` is empty gets a number."""
    if any(step.status == "done" for step in body.steps):
        raise invalid("No step of a new plan is done. Store the plan, and then mark the step.")
    return plans.create(site.policy.folder(query.dir), _unclaimed(body))


@route("GET", "/plans/{name}")
def get_plan(site: Site, name: str, query: InFolder) -> Plan:
    """One plan."""
    return _plan(site.policy.folder(query.dir), name)


@route("PUT", "/plans/{name}", slow=True)
def edit_plan(site: Site, name: str, query: InFolder, body: PlanEdit) -> Plan:
    """Store an edit of a plan. The check of a step that it marks done must pass first."""
    stored = _plan(folder := site.policy.folder(query.dir), name)
    if not body.base.name == body.plan.name == stored.name:
        raise invalid(f"`base` and `plan` must both have the name {stored.name}. A plan cannot be renamed.")
    return plans.save(folder, body.base, _unclaimed(body.plan), ignore, site.policy.defaults)


@route("DELETE", "/plans/{name}")
def remove_plan(site: Site, name: str, query: InFolder) -> Plan:
    """Remove a plan."""
    _plan(folder := site.policy.folder(query.dir), name)
    return plans.remove(folder, name)


@route("GET", "/memory")
def list_memories(site: Site, query: Recall) -> Memories:
    """What is remembered about a project: all of it, or what matches `q`."""
    folder = site.policy.folder(query.dir)
    return Memories(tuple(memories.search(folder, query.q) if query.q.strip() else memories.entries(folder)))


@route("PUT", "/memory/{id:path}")
def remember(site: Site, id: str, query: InFolder, body: Text) -> Memory:
    """Add or replace a memory. Secrets are taken out of it."""
    return memories.add(site.policy.folder(query.dir), id, body.text)[0]


@route("DELETE", "/memory/{id:path}")
def forget(site: Site, id: str, query: InFolder) -> Memory:
    """Remove a memory."""
    folder = site.policy.folder(query.dir)
    try:
        return memories.forget(folder, id)
    except UsageError as error:
        raise not_found(str(error)) from None


def _unclaimed(plan: Plan) -> Plan:
    """Only a run says which steps hold its work. Stored steps keep that through an edit."""
    return replace(plan, steps=tuple(replace(step, run="") for step in plan.steps))


def _plan(folder: Path, name: str) -> Plan:
    try:
        return plans.get(folder, name)
    except UsageError as error:
        raise not_found(str(error)) from None
