"""Puts a stand-in where a hosted backend would find its service, for the length of one test."""

import socket

from sandboxes.hosted.machines import Fleet


def stand_in(request, name):
    monkeypatch = request.getfixturevalue("monkeypatch")
    fleet = Fleet(request.getfixturevalue("tmp_path_factory").mktemp("machines"))
    request.addfinalizer(fleet.close)
    if name == "e2b":
        from sandboxes.hosted.e2b_service import E2BService

        service = E2BService(fleet)
        request.addfinalizer(service.server_close)
        request.addfinalizer(service.shutdown)
    else:
        from sandboxes.hosted.modal_service import ModalService, isolate

        unheard = socket.socket()
        request.addfinalizer(unheard.close)
        unheard.bind(("127.0.0.1", 0))
        isolate(monkeypatch, fleet.folder, unheard.getsockname()[1])
        service = ModalService(fleet)
    service.install(monkeypatch)
    return service
