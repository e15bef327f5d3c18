"""Here a sandbox is a hosted one, on a stand-in for its service."""

import pytest
from sandboxes.hosted.services import stand_in


@pytest.fixture
def backend():
    return "e2b"


@pytest.fixture
def service(request, backend):
    return stand_in(request, backend)


@pytest.fixture
def open_sandbox(service, open_sandbox):
    return open_sandbox
