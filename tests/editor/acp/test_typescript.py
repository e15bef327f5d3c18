"""An independent client: the protocol's TypeScript SDK, which checks each message against the schema."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from editor.acp.acp_editor import command
from model_server import ModelServer, call
from projects import CART, FIX, FIXED
from stacks.support import need

PACKAGES = ("@agentclientprotocol/sdk@2.14.0", "zod@4.6.7")


def spoken(step, kind):
    return [update["content"]["text"] for update in step["updates"] if update["sessionUpdate"] == kind]


@pytest.mark.registry
def test_it_cancels_applies_a_change_and_loads_the_conversation(cart, tmp_path):
    need("npm")
    (folder := tmp_path / "client").mkdir()
    shutil.copy(Path(__file__).with_name("client.mjs"), folder)
    subprocess.run(["npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", *PACKAGES], check=True)
    with ModelServer([call("sh", command="sleep 987"), FIX, "It multiplies now.", "For quantities."]) as server:
        arguments = ["node", folder / "client.mjs", cart, *command(server)]
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")  # the SDK reports an update that does not fit there
    report = json.loads(done.stdout)
    assert (report["initialized"]["agentCapabilities"]["loadSession"], report["exits"]) == (True, [0, 0])
    reasons = [report[step]["result"]["stopReason"] for step in ("cancelled", "fixed", "continued")]
    assert reasons == ["cancelled", "end_turn", "end_turn"]
    assert (report["permission"]["title"], report["whenAsked"]) == ("Apply 1 file: PASSED", CART["cart.py"])
    assert FIXED in report["permission"]["content"][1]["newText"] == (cart / "cart.py").read_text()
    assert spoken(report["loaded"], "user_message_chunk") == ["wait a while", "fix the failing test"]
    assert "> It multiplies now.\n\nApplied" in "".join(spoken(report["loaded"], "agent_message_chunk"))
    assert "It multiplies now." in json.dumps(server.requests[-1])
