// Answers the requests of a host program, such as an Agent SDK.

import { resolve } from "node:path";
import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import { listCommands } from "../../agent/commands.js";
import { inventoryOf } from "../../agent/extension.js";
import { attempt, UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import type { RunOptions } from "../../config/options.js";
import { measureContext } from "../../extensions/commands/usage.js";
import { describeIssues } from "../../files/config-file.js";
import { modelNames } from "../../model/models.js";
import { parseMode } from "../../policy/modes.js";
import { askHost, hookGroups, hostExtensions } from "./callbacks.js";
import { Channel, parse } from "./channel.js";
import type { Inbox, UserPrompt } from "./inbox.js";
import type { PrintOptions, Setup } from "./options.js";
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

const initializeRequest = z.object({
  systemPrompt: z.union([z.string(), z.array(z.string())]).nullish(),
  appendSystemPrompt: z.string().nullish(),
  hooks: hookGroups.nullish(),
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

const anyRequest = z.object({ subtype: z.string(), model: z.string().nullish(), mode: z.string().optional() });

/** Listens on stdin from now on, and resolves once it is known how to start the agent. */
export function connectHost(options: RunOptions, print: PrintOptions, inbox: Inbox): Promise<Setup> {
  const channel = new Channel(writeJson);
  const setup = deferred<Setup>();
  const started = deferred<Agent>();
  let begun = false;
  let hadRequest = false;

  async function setMode(name: string): Promise<void> {
    const mode = parseMode(name);
    if (mode === "bypassPermissions" && !print.allowBypass) {
      throw new UserError("bypassPermissions needs a start with --allow-dangerously-skip-permissions.");
    }
    (await started.promise).workspace.policy.setMode(mode);
  }

  function begin(request: Initialize): void {
    if (begun) return;
    begun = true;
    setup.resolve({
      options: withInitialize(options, request),
      jsonSchema: request.jsonSchema ?? undefined,
      host: {
        extensions: (agent) => hostExtensions(channel, request.hooks ?? {}, serversInHost(options, request), agent),
        approve: print.hostApproves ? askHost(channel, started.promise, setMode) : undefined,
        answersInApproval: print.hostApproves,
      },
      isSdk: () => hadRequest,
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
    hadRequest = true;
    const { subtype, model, mode = "" } = parse(anyRequest, body);
    if (subtype === "initialize") return initialize(body);
    if (subtype === "interrupt") {
      inbox.interrupt();
      return { still_queued: [] };
    }
    if (!["set_model", "set_permission_mode", "mcp_status", "get_context_usage"].includes(subtype)) {
      throw new UserError(`minicoder does not support the control request "${subtype}".`);
    }
    if (!print.awaitInitialize) begin({});
    if (subtype === "set_permission_mode") return setMode(mode).then(() => ({ mode }));
    const agent = await started.promise;
    if (subtype === "mcp_status") return { mcpServers: inventoryOf(agent.extensions, "mcpServers") };
    if (subtype === "get_context_usage") return contextUsageResponse(agent);
    agent.setModel(model && model !== "default" ? model : undefined);
    return { model: agent.model.id };
  }

  function onPrompt(prompt: UserPrompt, origin?: JsonObject): void {
    inbox.add(prompt, origin);
    if (!print.awaitInitialize) begin({});
  }

  function end(fault?: unknown): void {
    inbox.end(fault);
    if (fault) setup.reject(fault);
    else if (print.awaitInitialize) setup.reject(new UserError("Stdin ended before the initialize request."));
    else begin({});
  }

  if (print.prompt) inbox.add(print.prompt);
  channel.listen(process.stdin, { onPrompt, onRequest }).then(end, end);
  return setup.promise;
}

function withInitialize(flags: RunOptions, request: Initialize): RunOptions {
  const { systemPrompt, mcpServers, plugins } = request;
  const parts = systemPrompt == null ? undefined : [systemPrompt].flat();
  return {
    ...flags,
    systemPrompt: parts?.filter((part) => part !== PROMPT_BOUNDARY).join("\n\n") ?? flags.systemPrompt,
    appendSystemPrompt: request.appendSystemPrompt ?? flags.appendSystemPrompt,
    settings: request.settings ?? flags.settings,
    agents: request.agents ?? flags.agents,
    skills: request.skills ?? flags.skills,
    sessionName: request.title ?? flags.sessionName,
    mcpConfigs: [...(flags.mcpConfigs ?? []), ...(mcpServers ? [{ mcpServers }] : [])],
    pluginDirs: [...(flags.pluginDirs ?? []), ...(plugins ?? []).map(({ path }) => resolve(path))],
  };
}

/** The MCP servers that live in the host. The Python SDKs list them in --mcp-config, with the type "sdk". */
function serversInHost({ mcpConfigs = [] }: RunOptions, request: Initialize): string[] {
  const inFlags = mcpConfigs.flatMap((config) => {
    const json: unknown = typeof config === "string" ? attempt(() => JSON.parse(config)) : config;
    const servers = mcpConfig.safeParse(json).data?.mcpServers ?? {};
    return Object.keys(servers).filter((name) => servers[name]?.type === "sdk");
  });
  return [...new Set([...(request.sdkMcpServers ?? []), ...inFlags])];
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
