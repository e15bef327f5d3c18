"""Every route of the API."""

from smolforge.web.routes import agent_protocol, project, review, runs, server

ROUTES = (*server.route, *runs.route, *review.route, *project.route, *agent_protocol.route)
