"""A Google ADK agent that hands coding tasks to minicoder.

    pip install google-adk anthropic claude-agent-sdk    # the last one is optional
    PROJECT_DIR=~/shop adk run examples/adk
"""

import asyncio
import json
import os
import shutil

from google.adk.agents import Agent
from google.adk.models.anthropic_llm import AnthropicLlm

MINICODER = shutil.which("minicoder") or "minicoder"
PROJECT_DIR = os.environ.get("PROJECT_DIR", ".")
# minicoder enforces the timeout itself, and leaves no process behind.
LIMITS = {"permission-mode": "auto", "max-turns": "20", "timeout": "300"}


async def through_sdk(task: str) -> dict:
    from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, ResultMessage

    options = ClaudeAgentOptions(
        cli_path=MINICODER,
        cwd=PROJECT_DIR,
        system_prompt={"type": "preset", "preset": "claude_code"},  # Keeps minicoder's own prompt.
        extra_args=LIMITS,
    )
    async with ClaudeSDKClient(options) as client:
        await client.query(task)
        async for message in client.receive_response():
            if isinstance(message, ResultMessage):
                return vars(message)
    raise RuntimeError("minicoder ended without a result")


async def through_subprocess(task: str) -> dict:
    flags = [f"--{name}={value}" for name, value in LIMITS.items()]
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        MINICODER, "-p", "--output-format=json", *flags, cwd=PROJECT_DIR, stdin=pipe, stdout=pipe
    )
    stdout, _ = await process.communicate(task.encode())
    return json.loads(stdout)


async def invoke_minicoder(task: str) -> dict:
    """Has a coding agent carry out a task in the project, and returns its report."""
    try:
        try:
            via, result = "sdk", await through_sdk(task)
        except ImportError:  # Only then: after any later failure the task may already have run.
            via, result = "subprocess", await through_subprocess(task)
    except Exception as error:
        return {"status": "error", "summary": str(error)}
    return {
        "status": "error" if result["is_error"] else "success",
        "summary": (result.get("result") or " ".join(result.get("errors") or []))[:2000],
        "session_id": result["session_id"],
        "cost_usd": result["total_cost_usd"],
        "via": via,
    }


root_agent = Agent(
    name="coordinator",
    model=AnthropicLlm(model="claude-sonnet-5-6"),
    instruction="Hand every coding task to invoke_minicoder, then tell the user what it reported.",
    tools=[invoke_minicoder],
)
