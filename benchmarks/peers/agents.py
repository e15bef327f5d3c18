"""The agents: where each comes from, and how it is pointed at the scripted model with its telemetry off."""

import json
from dataclasses import dataclass, field
from typing import Literal

from .model import MODEL, Shell
from .trial import URL

REQUEST = "fix the failing test"


@dataclass(frozen=True)
class Agent:
    name: str  # its program, and its name for --only
    title: str
    source: Literal["checkout", "npm", "pypi"]
    package: str
    version: str
    arguments: list[str]
    shell: Shell | None
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # in its home
    sandboxed: bool = False
    exit_code: int = 0


CODEX_CONFIG = f"""\
model = "{MODEL}"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}
model_providers.scripted = {{ name = "scripted", base_url = "{URL}", wire_api = "responses" }}
"""
PI_PROVIDER = {"baseUrl": URL, "api": "openai-completions", "apiKey": "none", "models": [{"id": MODEL}]}
# Without its own price list, LiteLLM would first try to download one.
LITELLM = {"OPENAI_API_BASE": URL, "OPENAI_API_KEY": "none", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

SMOLFORGE = Agent(
    name="smolforge",
    title="smolforge",
    source="checkout",
    package="smolforge",
    version="",
    arguments=["run", REQUEST, "--model", f"chat:{MODEL}", "--base-url", URL, "--sandbox", "bwrap", "--no-check"],
    shell=Shell("sh"),
    sandboxed=True,
    exit_code=3,  # unverified, as no check is run
)
CODEX = Agent(
    name="codex",
    title="Codex CLI",
    source="npm",
    package="@openai/codex",
    version="0.177.3",
    arguments=["exec", "--sandbox", "workspace-write", REQUEST],
    shell=Shell("exec_command", "cmd", {"yield_time_ms": 30_000}),  # or it comes back before a long command ends
    files={".codex/config.toml": CODEX_CONFIG},
    sandboxed=True,
)
PI = Agent(
    name="pi",
    title="Pi",
    source="npm",
    package="@earendil-works/pi-coding-agent",
    version="1.10.0",
    arguments=["--provider", "scripted", "--model", MODEL, "--print", REQUEST],
    shell=Shell("bash"),
    env={"PI_OFFLINE": "1"},
    files={".pi/agent/models.json": json.dumps({"providers": {"scripted": PI_PROVIDER}})},
)
MINI = Agent(
    name="mini",
    title="mini-swe-agent",
    source="pypi",
    package="mini-swe-agent",
    version="2.4.6",
    arguments=["--model", f"openai/{MODEL}", "--yolo", "--exit-immediately", "--task", REQUEST],
    shell=Shell("bash", farewell="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
    env=LITELLM | {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"},
)
AIDER = Agent(
    name="aider",
    title="Aider",
    source="pypi",
    package="aider-chat",
    version="0.86.2",
    arguments=[
        *("--model", f"openai/{MODEL}", "--yes-always", "--message", REQUEST),
        *("--no-analytics", "--no-check-update", "--no-show-release-notes", "--no-show-model-warnings"),
    ],
    shell=None,
    env=LITELLM | {"BROWSER": "true"},  # --yes-always also agrees to open links
)
AGENTS = {agent.name: agent for agent in (SMOLFORGE, CODEX, PI, MINI, AIDER)}
