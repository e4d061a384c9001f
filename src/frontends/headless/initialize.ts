// A host's `initialize` request, and the run options that it comes down to.
import { resolve } from "node:path";
import * as z from "zod";
import type { JsonObject } from "../../base/json.js";
import type { RunOptions } from "../../config/options.js";

/** The TypeScript SDK may put this between the parts of a system prompt. */
const PROMPT_BOUNDARY = "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__";
/** For fields that restrict the agent: passing over one would allow what the host meant to forbid. */
const UNSUPPORTED = "minicoder does not support this option; leave it out";

const object = z.looseObject({});
const hookGroup = z.object({
  matcher: z.string().nullish(),
  hookCallbackIds: z.array(z.string()),
  timeout: z.number().nullish(),
  onFailure: z.string().nullish(),
});
const plugin = z.object({
  type: z.literal("local"),
  path: z.string(),
  skipMcpDiscovery: z.literal(false, UNSUPPORTED).nullish(),
});
const serverConfig = z.object({ tools: z.array(object).max(0, UNSUPPORTED).nullish() });
const mcpConfig = z.object({ mcpServers: z.record(z.string(), object) });

export const initializeRequest = z.object({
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
export type Initialize = z.infer<typeof initializeRequest>;

export function withInitialize(flags: RunOptions, request: Initialize): RunOptions {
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
export function serversInHost({ mcpConfigs = [] }: RunOptions, request: Initialize): string[] {
  const inFlags = mcpConfigs.flatMap((config) => {
    const servers = mcpConfig.safeParse(jsonOrText(config)).data?.mcpServers ?? {};
    return Object.keys(servers).filter((name) => servers[name]?.type === "sdk");
  });
  return [...new Set([...(request.sdkMcpServers ?? []), ...inFlags])];
}

function jsonOrText(config: string | JsonObject): unknown {
  try {
    return typeof config === "string" ? JSON.parse(config) : config;
  } catch {
    return config;
  }
}
