// Answers the requests of a host program, such as an Agent SDK, and turns its `initialize` into run options.
import { resolve } from "node:path";
import * as z from "zod";
import { modelNames } from "../model/models.js";
import type { JsonObject } from "../model/types.js";
import { parseMode } from "../policy/modes.js";
import type { RunOptions } from "../setup/options.js";
import type { Runtime } from "../setup/runtime.js";
import { UserError } from "../workspace/errors.js";
import { askHost, hookMatchers, hostExtensions } from "./callbacks.js";
import { Channel, parse } from "./channel.js";
import { headlessCommands } from "./commands.js";
import type { Inbox, UserPrompt } from "./inbox.js";
import { mcpStatus } from "./messages.js";
import { writeJson } from "./output.js";
import type { PrintOptions, Setup } from "./run.js";

/** The TypeScript SDK may put this between the parts of a system prompt. */
const PROMPT_BOUNDARY = "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__";

const object = z.looseObject({});
const initializeRequest = z.object({
  systemPrompt: z.union([z.string(), z.array(z.string())]).nullish(),
  appendSystemPrompt: z.string().nullish(),
  hooks: hookMatchers.nullish(),
  sdkMcpServers: z.array(z.string()).nullish(),
  mcpServers: object.nullish(),
  settings: z.union([z.string(), object]).nullish(),
  plugins: z.array(z.object({ type: z.literal("local"), path: z.string() })).nullish(),
  agents: object.nullish(),
  skills: z.array(z.string()).nullish(),
  jsonSchema: object.nullish(),
  title: z.string().nullish(),
});
type Initialize = z.infer<typeof initializeRequest>;
const anyRequest = z.object({ subtype: z.string(), model: z.string().nullish(), mode: z.string().optional() });
const mcpConfig = z.object({ mcpServers: z.record(z.string(), object) });

/** Listens on stdin from now on, and resolves once it is known how to start the agent. */
export function connectHost(options: RunOptions, print: PrintOptions, inbox: Inbox): Promise<Setup> {
  const channel = new Channel(writeJson);
  const setup = deferred<Setup>();
  const started = deferred<Runtime>();
  let begun = false;

  async function setMode(name: string): Promise<void> {
    const mode = parseMode(name);
    if (mode === "bypassPermissions" && !print.allowBypass) {
      throw new UserError("bypassPermissions needs a start with --allow-dangerously-skip-permissions.");
    }
    (await started.promise).setMode(mode);
  }

  function begin(request: Initialize): void {
    if (begun) return;
    begun = true;
    const { mcpServers, sdkMcpServers } = request;
    const mcpConfigs = [...(options.mcpConfigs ?? []), ...(mcpServers ? [{ mcpServers }] : [])];
    const inProcess = [...new Set([...(sdkMcpServers ?? []), ...serversInHost(mcpConfigs)])];
    setup.resolve({
      options: { ...options, ...optionsFrom(request, options), mcpConfigs },
      jsonSchema: request.jsonSchema ?? undefined,
      host: {
        extensions: (services) => hostExtensions(channel, request.hooks ?? {}, inProcess, services),
        approve: print.hostApproves ? askHost(channel, started.promise, setMode) : undefined,
        answersInApproval: print.hostApproves,
      },
      onStarted: started.resolve,
    });
  }

  async function initialize(body: unknown): Promise<JsonObject> {
    if (begun) throw new UserError("The agent has already started. Send initialize once, before any prompt.");
    const request = initializeRequest.safeParse(body);
    if (!request.success) {
      // Going on without the host's hooks or settings could allow what it meant to forbid.
      setup.reject(new UserError(`Cannot use the initialize request. ${z.prettifyError(request.error)}`));
      throw new UserError(z.prettifyError(request.error));
    }
    begin(request.data);
    return describeAgent(await started.promise);
  }

  async function onRequest(body: unknown): Promise<JsonObject> {
    const { subtype, model, mode = "" } = parse(anyRequest, body);
    if (subtype === "initialize") return initialize(body);
    if (subtype === "interrupt") {
      inbox.interrupt();
      return { still_queued: [] };
    }
    if (!["set_model", "set_permission_mode", "mcp_status"].includes(subtype)) {
      throw new UserError(`minicoder does not support the control request "${subtype}".`);
    }
    if (!print.awaitInitialize) begin({});
    if (subtype === "set_permission_mode") return setMode(mode).then(() => ({ mode }));
    const runtime = await started.promise;
    if (subtype === "mcp_status") return { mcpServers: mcpStatus(runtime) };
    runtime.setModel(model && model !== "default" ? model : undefined);
    return { model: runtime.services.model.id };
  }

  function onPrompt(prompt: UserPrompt): void {
    inbox.add(prompt);
    if (!print.awaitInitialize) begin({});
  }

  function end(fault?: unknown): void {
    inbox.end(fault);
    if (fault) setup.reject(fault);
    else if (print.awaitInitialize) setup.reject(new UserError("Stdin ended before the initialize request."));
    else begin({});
  }

  if (print.prompt) inbox.add(print.prompt);
  channel.listen(process.stdin, { onPrompt, onRequest }).then(() => end(), end);
  return setup.promise;
}

function optionsFrom(request: Initialize, flags: RunOptions): Partial<RunOptions> {
  const parts = request.systemPrompt == null ? undefined : [request.systemPrompt].flat();
  return {
    systemPrompt: parts?.filter((part) => part !== PROMPT_BOUNDARY).join("\n\n") ?? flags.systemPrompt,
    appendSystemPrompt: request.appendSystemPrompt ?? flags.appendSystemPrompt,
    settings: request.settings ?? flags.settings,
    agents: request.agents ?? flags.agents,
    skills: request.skills ?? flags.skills,
    sessionName: request.title ?? flags.sessionName,
    pluginDirs: [...(flags.pluginDirs ?? []), ...(request.plugins ?? []).map(({ path }) => resolve(path))],
  };
}

/** The Python SDKs list the servers that live in the host among the others, with the type "sdk". */
function serversInHost(configs: (string | JsonObject)[]): string[] {
  return configs.flatMap((config) => {
    const servers = mcpConfig.safeParse(jsonOrText(config)).data?.mcpServers ?? {};
    return Object.keys(servers).filter((name) => servers[name]?.type === "sdk");
  });
}

function jsonOrText(config: string | JsonObject): unknown {
  try {
    return typeof config === "string" ? JSON.parse(config) : config;
  } catch {
    return config;
  }
}

function describeAgent(runtime: Runtime): JsonObject {
  return {
    commands: headlessCommands(runtime).map(({ name, description, argumentHint = "" }) => ({
      name,
      description,
      argumentHint,
    })),
    agents: [],
    models: modelNames().map((name) => ({ value: name, displayName: name, description: "" })),
    account: {},
    output_style: "default",
    available_output_styles: ["default"],
    mcp_servers_applied: true,
    settings_applied: true,
    plugins_applied: true,
    hooks_applied: true,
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
