"""A signed-in page in real Chromium. An error in its console, or a breach of its security policy, fails the test."""

import re

import pytest
from browsing import chromium
from playwright.sync_api import expect
from serving import sharing
from stacks.support import need

PATIENCE = 60_000  # milliseconds: some steps wait for a verdict
REPORT_BREACHES = "addEventListener('securitypolicyviolation', (e) => console.error('CSP', e.violatedDirective))"


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright runs, no other test could start an event loop."""
    need("chromium")
    expect.set_options(timeout=PATIENCE)
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def site(tmp_path_factory, shared_environments):
    yield from sharing(tmp_path_factory, shared_environments)


@pytest.fixture
def excused():
    """Patterns of the console errors that a test brings about on purpose, such as a refused request."""
    return []


@pytest.fixture
def context(browser, excused):
    errors = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(PATIENCE)
        context.add_init_script(REPORT_BREACHES)
        context.on("weberror", lambda raised: errors.append(raised.error.stack or str(raised.error)))
        context.on(
            "console", lambda said: said.type == "error" and errors.append(f"{said.text} {said.location['url']}")
        )
        yield context
    assert [error for error in errors if not any(re.search(pattern, error) for pattern in excused)] == []


@pytest.fixture
def page(context, site):
    page = context.new_page()
    page.goto(site.login)
    return page


@pytest.fixture
def visit(page, site):
    return lambda path: page.goto(f"{site.url}/#/{path}")
