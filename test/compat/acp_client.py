"""Drives `COMMAND acp` with the agent-client-protocol package: an approved edit, then a cancelled turn.

Prints the stop reasons, the titles of what it approved, and both directions of the wire, as JSON.
"""
import asyncio
import json
import os
import sys

import acp
from acp.schema import AllowedOutcome, RequestPermissionResponse, TextContentBlock


class Editor:
    def __init__(self):
        self.approved = []
        self.hanging = asyncio.Event()

    async def request_permission(self, options, session_id, tool_call, **_):
        self.approved.append(tool_call.title)
        return RequestPermissionResponse(outcome=AllowedOutcome(outcome="selected", option_id=options[0].option_id))

    async def session_update(self, session_id, update, **_):
        if update.session_update == "agent_message_chunk" and "never" in update.content.text:
            self.hanging.set()


async def main():
    editor = Editor()
    wire = {"incoming": [], "outgoing": []}
    observers = [lambda event: wire[event.direction.value].append(event.message)]
    async with acp.spawn_agent_process(editor, *sys.argv[1:], env=dict(os.environ), observers=observers) as (agent, _):
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        session_id = (await agent.new_session(cwd=os.getcwd(), mcp_servers=[])).session_id
        first = await agent.prompt(session_id=session_id, prompt=[TextContentBlock(type="text", text="change it")])
        second = asyncio.create_task(agent.prompt(session_id=session_id, prompt=[TextContentBlock(type="text", text="go on")]))
        await editor.hanging.wait()
        await agent.cancel(session_id=session_id)
        stops = [first.stop_reason, (await second).stop_reason]
    print(json.dumps({"stops": stops, "approved": editor.approved, **wire}))


asyncio.run(main())
