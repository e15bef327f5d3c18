"""The model hears why a dependency may not work."""

from model_server import call
from projects import outputs_of

from smolforge.environments import Environment
from smolforge.environments.manager import Environments


def test_a_warning_follows_an_install_and_a_failed_command(cart, monkeypatch):
    monkeypatch.setattr(Environments, "add", lambda *_, dev: {})
    monkeypatch.setattr(Environments, "prepare", lambda *_: Environment(warning="Approve it."))
    calls = call("install", packages=["alpha"]), call("sh", command="false"), call("sh", command="true")
    _, (installed, failed, passed) = outputs_of(cart, *calls)
    assert installed.endswith("stopped. Approve it.")
    assert (failed, passed) == ("[exit 1]\nApprove it.", "[no output]")
