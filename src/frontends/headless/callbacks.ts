// What the agent asks of a host program: approvals, hook callbacks and calls to the MCP servers that live in it.

import type { JSONRPCMessage, Transport } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import type { LoadedCommand, LoadedExtension } from "../../agent/extension.js";
import type { Host } from "../../agent/workspace.js";
import { messageOf } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { findEvent } from "../../config/hooks.js";
import { withAbsolutePath } from "../../files/paths.js";
import { newSession } from "../../session/open.js";
import { type Channel, parse } from "./channel.js";

const object = z.looseObject({});
const hookGroup = z.object({
  matcher: z.string().nullish(),
  hookCallbackIds: z.array(z.string()),
  timeout: z.number().nullish(),
  onFailure: z.string().nullish(),
});
/** The hooks that a host registers, by event. */
export const hookGroups = z.record(z.string(), z.array(hookGroup));
const permissionUpdate = z.object({
  type: z.string(),
  mode: z.string().nullish(),
  directories: z.array(z.string()).nullish(),
  behavior: z.enum(["allow", "ask", "deny"]).nullish(),
  rules: z.array(z.object({ toolName: z.string(), ruleContent: z.string().nullish() })).nullish(),
});
const permissionAnswer = z.union(
  [
    z.object({
      behavior: z.enum(["allow", "deny"]),
      updatedInput: object.nullish(),
      updatedPermissions: z.array(permissionUpdate).nullish(),
      message: z.string().nullish(),
      interrupt: z.boolean().nullish(),
    }),
    // The form that claude-code-sdk sends.
    z.object({ allow: z.boolean(), input: object.optional(), reason: z.string().optional() }),
  ],
  'the answer needs a behavior of "allow" or "deny"',
);

type SetMode = (name: string) => Promise<void>;

/** Asks the host program to approve a tool call. Any failure counts as a denial. */
export function askHost(channel: Channel, agent: Promise<Agent>, setMode: SetMode): Host["approve"] {
  /** Applies a permission update that came with the host's answer. It holds for this run, and is not saved. */
  async function apply({ type, mode, directories, behavior, rules }: z.infer<typeof permissionUpdate>): Promise<void> {
    const { policy } = (await agent).workspace;
    if (type === "setMode" && mode) await setMode(mode);
    else if (type === "addDirectories" && directories) {
      for (const path of directories) policy.addRoot("work", path);
    } else if (type === "addRules" && behavior && rules) {
      const texts = rules.map(({ toolName, ruleContent }) => (ruleContent ? `${toolName}(${ruleContent})` : toolName));
      policy.addRules(behavior, texts);
    } else throw new Error(`minicoder does not support the permission update "${type}"`);
  }

  return async ({ tool, input, callId, reason }, signal) => {
    try {
      const { cwd, userHome } = (await agent).workspace.places;
      const shown = tool.startsWith("mcp__") ? input : withAbsolutePath(input, cwd, userHome);
      const question = { tool_name: tool, input: shown, tool_use_id: callId, decision_reason: reason };
      const answer = parse(permissionAnswer, await channel.request({ subtype: "can_use_tool", ...question }, signal));
      if ("allow" in answer) {
        return answer.allow ? { allow: true, input: answer.input } : { allow: false, message: answer.reason };
      }
      if (answer.behavior === "deny") {
        return { allow: false, message: answer.message ?? undefined, interrupt: answer.interrupt ?? false };
      }
      for (const update of answer.updatedPermissions ?? []) await apply(update);
      return { allow: true, input: answer.updatedInput ?? undefined };
    } catch (error) {
      return { allow: false, message: `The host's permission callback failed: ${messageOf(error)}` };
    }
  };
}

export async function hostExtensions(
  channel: Channel,
  matchers: z.infer<typeof hookGroups>,
  serverNames: string[],
  agent: Agent,
): Promise<LoadedExtension[]> {
  const hooks = Object.entries(matchers).flatMap(([event, groups]) =>
    groups.flatMap(({ matcher, hookCallbackIds, timeout, onFailure }) =>
      hookCallbackIds.map((callback_id) => ({
        event,
        matcher: matcher ?? undefined,
        timeoutSeconds: timeout ?? undefined,
        blocksOnFailure: (onFailure ?? "continue") !== "continue",
        run: (input: JsonObject, signal: AbortSignal) =>
          channel.request({ subtype: "hook_callback", callback_id, input, tool_use_id: input.tool_use_id }, signal),
      })),
    ),
  );
  const servers = serverNames.map((name) => ({ name, transport: hostTransport(channel, name) }));
  for (const event of Object.keys(matchers).filter((name) => !findEvent(name))) {
    agent.workspace.warn(`The host's ${event} hooks never run: minicoder has no such event.`);
  }
  const run = (): Promise<void> => agent.switchSession({ session: newSession(agent.store), source: "clear" });
  const clear: LoadedCommand = { name: "clear", description: "start a new session", replaceable: true, run };
  const extensions: LoadedExtension[] = [{ name: "host", commands: [clear] }];
  if (hooks.length > 0) extensions.push((await import("../../extensions/hooks/hooks.js")).createHooks(hooks, agent));
  if (servers.length > 0) extensions.push((await import("../../extensions/mcp/mcp.js")).createMcp(servers, agent));
  return extensions;
}

function hostTransport(channel: Channel, server_name: string): Transport {
  const closing = new AbortController();
  const transport: Transport = {
    async start(): Promise<void> {},
    async send(message: JSONRPCMessage): Promise<void> {
      const { mcp_response } = await channel.request({ subtype: "mcp_message", server_name, message }, closing.signal);
      // The host also answers notifications, with a dummy that is dropped here. The MCP client validates the rest.
      if ("id" in message && "method" in message) transport.onmessage?.(mcp_response as JSONRPCMessage);
    },
    async close(): Promise<void> {
      closing.abort();
      transport.onclose?.();
    },
  };
  return transport;
}
