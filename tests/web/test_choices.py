import sys

from smolforge import choices


def test_a_sandbox_that_lacks_its_program_or_key_is_offered_with_the_reason(monkeypatch, tmp_path):
    monkeypatch.delenv("E2B_API_KEY", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    offered = {choice.name: choice for choice in choices.sandboxes()}
    assert offered["auto"].available
    assert offered["seatbelt"].available == (sys.platform == "darwin")
    for name, cause in {"e2b": "E2B_API_KEY", "container": "podman", "bwrap": "bubblewrap"}.items():
        assert (offered[name].available, cause in offered[name].reason) == (False, True)
