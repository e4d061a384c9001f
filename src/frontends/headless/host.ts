// A host program, such as an Agent SDK: answers its requests, and asks it for approvals, hooks and MCP calls.

import { resolve } from "node:path";
import type { JSONRPCMessage, Transport } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import { listCommands } from "../../agent/commands.js";
import type { Approval, ApprovalRequest } from "../../agent/context.js";
import { inventoryOf, type LoadedCommand, type LoadedExtension } from "../../agent/extension.js";
import { attempt, messageOf, UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { findEvent } from "../../config/hooks.js";
import { measureContext } from "../../extensions/commands/usage.js";
import { describeIssues } from "../../files/config-file.js";
import { withAbsolutePath } from "../../files/paths.js";
import { modelNames } from "../../model/models.js";
import { parseMode } from "../../policy/modes.js";
import { newSession } from "../../session/open.js";
import { Channel, parse } from "./channel.js";
import type { Inbox, PrintOptions, Prompt, Setup } from "./input.js";
import { writeJson } from "./output.js";

/** The TypeScript SDK may put this between the parts of a system prompt. */
const PROMPT_BOUNDARY = "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__";
/** The error for unsupported fields that restrict the agent: ignoring one would allow what the host forbade. */
const UNSUPPORTED = "minicoder does not support this option; leave it out";

const object = z.looseObject({});
const plugin = z.object({
  type: z.literal("local"),
  path: z.string(),
  skipMcpDiscovery: z.literal(false, UNSUPPORTED).nullish(),
});
const serverConfig = z.object({ tools: z.array(object).max(0, UNSUPPORTED).nullish() });
const mcpConfig = z.object({ mcpServers: z.record(z.string(), object) });
const hookGroup = z.object({
  matcher: z.string().nullish(),
  hookCallbackIds: z.array(z.string()),
  timeout: z.number().nullish(),
  onFailure: z.string().nullish(),
});

const initializeRequest = z.object({
  systemPrompt: z.union([z.string(), z.array(z.string())]).nullish(),
  appendSystemPrompt: z.string().nullish(),
  hooks: z.record(z.string(), z.array(hookGroup)).nullish(),
  sdkMcpServers: z.array(z.string()).nullish(),
  sdkMcpServerConfigs: z.record(z.string(), serverConfig).nullish(),
  mcpServers: object.nullish(),
  settings: z.union([z.string(), object]).nullish(),
  plugins: z.array(plugin).nullish(),
  agents: object.nullish(),
  skills: z.array(z.string()).nullish(),
  jsonSchema: object.nullish(),
  title: z.string().nullish(),
  toolAliases: z.strictObject({}, UNSUPPORTED).nullish(),
});
type Initialize = z.infer<typeof initializeRequest>;

const anyRequest = z.object({
  subtype: z.string(),
  model: z.string().nullish(),
  mode: z.string().optional(),
});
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

/** Listens on stdin from now on, and resolves once it is known how to start the agent. */
export function connectHost(flags: PrintOptions, argument: string, inbox: Inbox): Promise<Setup> {
  const channel = new Channel(writeJson);
  const setup = deferred<Setup>();
  const started = deferred<Agent>();
  const hostApproves = (flags.permissionPrompts ?? flags.permissionPromptTool ?? "none") !== "none";
  const mayBypass = flags.permissionMode === "bypassPermissions" || flags.allowDangerouslySkipPermissions;
  let begun = false;

  /** Only the first call counts. */
  function begin(request: Initialize): void {
    begun = true;
    setup.resolve({
      options: withInitialize(flags, request),
      extensions: async (agent) => [
        { name: "host", commands: [clearCommand(agent)] },
        ...(await hostHooks(channel, request, agent)),
        ...(await hostServers(channel, serversInHost(flags, request), agent)),
      ],
      approve: hostApproves ? askHost : undefined,
      answersInApproval: hostApproves,
      onStarted: started.resolve,
    });
  }

  async function initialize(body: unknown): Promise<JsonObject> {
    if (begun) throw new UserError("The agent has already started. Send initialize once, before any prompt.");
    const request = initializeRequest.safeParse(body);
    if (!request.success) {
      // Going on without the host's hooks or settings could allow what it meant to forbid.
      const fault = new UserError(`Cannot use the initialize request: ${describeIssues(request.error)}.`);
      setup.reject(fault);
      throw fault;
    }
    begin(request.data);
    return initializeResponse(await started.promise);
  }

  async function onRequest(body: unknown): Promise<JsonObject> {
    inbox.isFromSdk = true;
    const { subtype, model, mode = "" } = parse(anyRequest, body);
    if (subtype === "initialize") return initialize(body);
    if (subtype === "interrupt") {
      inbox.interrupt();
      return { still_queued: [] };
    }
    if (!["set_model", "set_permission_mode", "mcp_status", "get_context_usage"].includes(subtype)) {
      throw new UserError(`minicoder does not support the control request "${subtype}".`);
    }
    if (!flags.awaitInitialize) begin({});
    if (subtype === "set_permission_mode") return setMode(mode).then(() => ({ mode }));
    const agent = await started.promise;
    if (subtype === "mcp_status") return { mcpServers: inventoryOf(agent.extensions, "mcpServers") };
    if (subtype === "get_context_usage") return contextUsageResponse(agent);
    agent.setModel(model && model !== "default" ? model : undefined);
    return { model: agent.model.id };
  }

  function onPrompt(content: Prompt["content"], origin?: JsonObject): void {
    inbox.add({ content, origin });
    if (!flags.awaitInitialize) begin({});
  }

  function end(fault?: unknown): void {
    inbox.end(fault);
    if (fault) setup.reject(fault);
    else if (flags.awaitInitialize) setup.reject(new UserError("Stdin ended before the initialize request."));
    else begin({});
  }

  async function setMode(name: string): Promise<void> {
    const mode = parseMode(name);
    if (mode === "bypassPermissions" && !mayBypass) {
      throw new UserError("bypassPermissions needs a start with --allow-dangerously-skip-permissions.");
    }
    (await started.promise).workspace.policy.setMode(mode);
  }

  /** Applies a permission update that came with the host's answer. It holds for this run, and is not saved. */
  async function apply({ type, mode, directories, behavior, rules }: z.infer<typeof permissionUpdate>): Promise<void> {
    const { policy } = (await started.promise).workspace;
    if (type === "setMode" && mode) await setMode(mode);
    else if (type === "addDirectories" && directories) {
      for (const path of directories) policy.addRoot("work", path);
    } else if (type === "addRules" && behavior && rules) {
      const texts = rules.map(({ toolName, ruleContent }) => (ruleContent ? `${toolName}(${ruleContent})` : toolName));
      policy.addRules(behavior, texts);
    } else throw new Error(`minicoder does not support the permission update "${type}"`);
  }

  /** Any failure counts as a denial. */
  async function askHost({ tool, input, callId, reason }: ApprovalRequest, signal: AbortSignal): Promise<Approval> {
    try {
      const { cwd, userHome } = (await started.promise).workspace.places;
      const shown = tool.startsWith("mcp__") ? input : withAbsolutePath(input, cwd, userHome);
      const question = {
        subtype: "can_use_tool",
        tool_name: tool,
        input: shown,
        tool_use_id: callId,
        decision_reason: reason,
      };
      const answer = parse(permissionAnswer, await channel.request(question, signal));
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
  }

  if (argument) inbox.add({ content: argument });
  channel.listen(process.stdin, { onPrompt, onRequest }).then(end, end);
  return setup.promise;
}

function withInitialize(flags: PrintOptions, request: Initialize): PrintOptions {
  const { systemPrompt, mcpServers, plugins } = request;
  const parts = systemPrompt == null ? undefined : [systemPrompt].flat();
  return {
    ...flags,
    systemPrompt: parts?.filter((part) => part !== PROMPT_BOUNDARY).join("\n\n") ?? flags.systemPrompt,
    appendSystemPrompt: request.appendSystemPrompt ?? flags.appendSystemPrompt,
    settings: request.settings ?? flags.settings,
    agents: request.agents ?? flags.agents,
    skills: request.skills ?? flags.skills,
    jsonSchema: request.jsonSchema ?? flags.jsonSchema,
    sessionName: request.title ?? flags.sessionName,
    mcpConfigs: [...(flags.mcpConfigs ?? []), ...(mcpServers ? [{ mcpServers }] : [])],
    pluginDirs: [...(flags.pluginDirs ?? []), ...(plugins ?? []).map(({ path }) => resolve(path))],
  };
}

/** The MCP servers that live in the host. The Python SDKs list them in --mcp-config, with the type "sdk". */
function serversInHost({ mcpConfigs = [] }: PrintOptions, request: Initialize): string[] {
  const inFlags = mcpConfigs.flatMap((config) => {
    const json: unknown = typeof config === "string" ? attempt(() => JSON.parse(config)) : config;
    const servers = mcpConfig.safeParse(json).data?.mcpServers ?? {};
    return Object.keys(servers).filter((name) => servers[name]?.type === "sdk");
  });
  return [...new Set([...(request.sdkMcpServers ?? []), ...inFlags])];
}

function clearCommand(agent: Agent): LoadedCommand {
  return {
    name: "clear",
    description: "start a new session",
    replaceable: true,
    run: () => agent.switchSession({ session: newSession(agent.store), source: "clear" }),
  };
}

async function hostHooks(channel: Channel, request: Initialize, agent: Agent): Promise<LoadedExtension[]> {
  const matchers = request.hooks ?? {};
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
  for (const event of Object.keys(matchers).filter((name) => !findEvent(name))) {
    agent.workspace.warn(`The host's ${event} hooks never run: minicoder has no such event.`);
  }
  if (hooks.length === 0) return [];
  const { createHooks } = await import("../../extensions/hooks/hooks.js");
  return [createHooks(hooks, agent)];
}

async function hostServers(channel: Channel, names: string[], agent: Agent): Promise<LoadedExtension[]> {
  if (names.length === 0) return [];
  const { createMcp } = await import("../../extensions/mcp/mcp.js");
  const servers = names.map((name) => ({ name, transport: hostTransport(channel, name) }));
  return [createMcp(servers, agent)];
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

async function contextUsageResponse(agent: Agent): Promise<JsonObject> {
  const { used, parts } = await measureContext(agent);
  const { id, contextWindow } = agent.model;
  return {
    categories: parts.map((part) => ({ ...part, color: "inactive" })),
    totalTokens: used,
    maxTokens: contextWindow,
    rawMaxTokens: contextWindow,
    percentage: Math.round((100 * used) / contextWindow),
    model: id,
    isAutoCompactEnabled: agent.settings.autoCompact,
    // The SDKs' types require these lists. Their tokens are counted in the categories.
    memoryFiles: [],
    mcpTools: [],
    agents: [],
    gridRows: [],
  };
}

function initializeResponse(agent: Agent): JsonObject {
  return {
    commands: listCommands(agent).map(({ name, description, argumentHint = "" }) => ({
      name,
      description,
      argumentHint,
    })),
    agents: inventoryOf(agent.extensions, "agents"),
    models: modelNames().map((name) => ({ value: name, displayName: name, description: "" })),
    account: {},
    output_style: "default",
    available_output_styles: ["default"],
    // These are always true, since the agent does not start if it cannot apply one of them.
    mcp_servers_applied: true,
    settings_applied: true,
    plugins_applied: true,
    hooks_applied: true,
    hook_on_failure_supported: true,
  };
}

/** `Promise.withResolvers`, which Node 20 lacks. */
function deferred<T>(): PromiseWithResolvers<T> {
  let settle = { resolve: (_value: T | PromiseLike<T>): void => {}, reject: (_reason?: unknown): void => {} };
  const promise = new Promise<T>((resolve, reject) => {
    settle = { resolve, reject };
  });
  return { promise, ...settle };
}
