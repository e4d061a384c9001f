"""Drives minicoder through a Python SDK and prints what it saw as JSON. Usage: MODULE SCENARIO [ARGUMENT]"""

import asyncio
import importlib
import json
import shutil
import sys

module, scenario, *arguments = sys.argv[1:]
sdk = importlib.import_module(module)
seen = {"results": [], "kinds": [], "asked": [], "hooked": []}


def options(**fields):
    if module == "claude_code_sdk":  # It has no cli_path, and runs the `claude` on PATH.
        return sdk.ClaudeCodeOptions(**fields)
    return sdk.ClaudeAgentOptions(cli_path=shutil.which("minicoder"), **fields)


def note(message):
    seen["kinds"].append(type(message).__name__)
    if isinstance(message, sdk.ResultMessage):
        seen["results"].append(vars(message))


async def ask(client, prompt):
    await client.query(prompt)
    async for message in client.receive_response():
        note(message)


async def one_shot():
    chosen = options(allowed_tools=["Write", "Read"], system_prompt="Be terse.", max_turns=5, resume=[*arguments, None][0])
    async for message in sdk.query(prompt="--write it", options=chosen):
        note(message)


async def callbacks():
    async def can_use_tool(name, tool_input, _context):
        seen["asked"].append(tool_input["command"])
        if "no" in tool_input["command"]:
            return sdk.PermissionResultDeny(message="not that one")
        return sdk.PermissionResultAllow(updated_input={"command": "touch rewritten"})

    async def after_tool(hook_input, _call_id, _context):
        seen["hooked"].append(hook_input["tool_name"])
        return {}

    hooks = {"PostToolUse": [sdk.HookMatcher(matcher=None, hooks=[after_tool])]}
    async with sdk.ClaudeSDKClient(options(can_use_tool=can_use_tool, hooks=hooks)) as client:
        await ask(client, "go")


async def in_process_tool():
    @sdk.tool("double", "Doubles a number", {"n": int})
    async def double(tool_input):
        return {"content": [{"type": "text", "text": f"twice is {tool_input['n'] * 2}"}]}

    servers = {"maths": sdk.create_sdk_mcp_server(name="maths", tools=[double])}
    async with sdk.ClaudeSDKClient(options(mcp_servers=servers, allowed_tools=["mcp__maths__double"])) as client:
        await ask(client, "go")


async def interrupt():
    async with sdk.ClaudeSDKClient(options(include_partial_messages=True)) as client:
        await client.query("first")
        async for message in client.receive_response():
            note(message)
            if getattr(message, "event", {}).get("type") == "message_start":
                await client.interrupt()
        await ask(client, "second")


asyncio.run(asyncio.wait_for(globals()[scenario](), 120))
print(json.dumps(seen, default=str))
