// Claude Code's MCP servers, and its lists of those that must not start.
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { attempt, messageOf, UserError } from "../../base/errors.js";
import { describeIssues, readJsonFile } from "../../files/config-file.js";
import { isFile } from "../../files/disk.js";
import type { Places } from "../../files/places.js";
import { matchesServer, type ServerRule } from "../../policy/limits.js";
import type { Config } from "../config.js";
import { readSource } from "../layers.js";
import { type ConfiguredServer, listServers, mcpConfigSchema, mcpServersSchema } from "../mcp.js";
import type { LoadContext } from "../options.js";
import type { ClaudeServers } from "../sources.js";
import { type ClaudeFile, isLocked, isPluginOnly, managedFiles, projectKeys, strongestFiles } from "./files.js";

const MAX_STATE_BYTES = 256 * 1024 * 1024;

const names = z.array(z.string()).default([]);
const projectSchema = z.object({
  mcpServers: mcpServersSchema.default({}),
  disabledMcpServers: names,
  disabledMcpjsonServers: names,
  allowedTools: names,
});
const stateSchema = z.object({
  mcpServers: mcpServersSchema.default({}),
  env: z.record(z.string(), z.unknown()).default({}),
  projects: z.array(projectSchema.prefault({})),
});

/** From ~/.claude.json, unless `isWanted` is false, and from the settings. */
export async function readServers(
  files: ClaudeFile[],
  isWanted: boolean,
  context: LoadContext,
): Promise<ClaudeServers> {
  const { places, options, ignored, warn } = context;
  const { env = process.env } = options;
  const path = join(env.CLAUDE_CONFIG_DIR ? places.claudeHome : places.userHome, ".claude.json");
  const disabledInMcpJson = files.flatMap(({ data }) => data.disabledMcpjsonServers ?? []);
  const none = { user: [], local: [], disabled: [], disabledInMcpJson };
  if (!isWanted || !isFile(path)) return none;
  try {
    const { mcpServers, env, projects } = await readState(path, places);
    if (Object.keys(env).length > 0) ignored(path, "env; move it to settings.json");
    if (projects.some(({ allowedTools }) => allowedTools.length > 0)) {
      ignored(path, "allowedTools; move them to permissions.allow in settings");
    }
    const offInMcpJson = projects.flatMap((project) => project.disabledMcpjsonServers);
    return {
      user: listServers(mcpServers),
      local: projects.flatMap((project) => listServers(project.mcpServers)),
      disabled: projects.flatMap((project) => project.disabledMcpServers),
      disabledInMcpJson: [...disabledInMcpJson, ...offInMcpJson],
    };
  } catch (error) {
    const cause = `the file that turns them off cannot be read: ${messageOf(error)}`;
    warn(`No MCP server of Claude Code, .mcp.json or a plugin starts, as ${cause}`);
    return { ...none, disabled: "all" };
  }
}

/** ~/.claude.json also keeps Claude Code's history, and can grow to tens of megabytes. */
async function readState(path: string, places: Places): Promise<z.infer<typeof stateSchema>> {
  if (statSync(path).size > MAX_STATE_BYTES) throw new UserError(`${path} is larger than 256 MiB`);
  // The second reader takes comments and names the line of a fault, but is only for small files.
  const parsed: unknown = attempt(() => JSON.parse(new TextDecoder().decode(readFileSync(path))));
  const whole = Object(parsed ?? (await readJsonFile(path, z.unknown())));
  const projects = projectKeys(places).map((folder): unknown => whole.projects?.[folder]);
  const { data, error } = stateSchema.safeParse({ ...whole, projects });
  if (error) throw new UserError(`${path}: ${describeIssues(error)}`);
  return data;
}

/** Adds the administrator's servers, and drops those that are ruled out. `exclusiveFile` is managed-mcp.json. */
export async function restrictServers(config: Config, files: ClaudeFile[], exclusiveFile?: string): Promise<void> {
  const managed = managedFiles(files);
  const mayAllow = isLocked(files, "allowManagedMcpServersOnly") ? managed : files;
  const lists = strongestFiles(mayAllow, "allowedMcpServers");
  const allowed = lists.flatMap(({ data }) => data.allowedMcpServers ?? []);
  const denied = files.flatMap(({ data }) => data.deniedMcpServers ?? []);

  function whyForbidden(server: ConfiguredServer): string | undefined {
    if (exclusiveFile) return `${exclusiveFile} allows only its own`;
    const isSideloaded = server.isFromFlag && isLocked(files, "disableSideloadFlags");
    const needsPlugin = !server.pluginRoot && isPluginOnly(files, "mcp");
    if (isSideloaded || needsPlugin) return "managed settings allow none from there";
    if (matchesServer(denied, server.name, server.config)) return "deniedMcpServers names it";
    return lists.length > 0 && !isAllowed(allowed, server) ? "allowedMcpServers does not name it" : undefined;
  }

  function isPermitted(server: ConfiguredServer): boolean {
    const reason = whyForbidden(server);
    if (reason) config.ignored(`MCP server ${server.name}`, `not started, as ${reason}`);
    return !reason;
  }

  const exclusive = exclusiveFile ? await readSource({ name: exclusiveFile }, mcpConfigSchema) : undefined;
  const administrators = [...managed.map(({ data }) => data.managedMcpServers), exclusive?.mcpServers]
    .flatMap((servers) => listServers(servers))
    .filter((server) => !matchesServer(denied, server.name, server.config));
  const { mcpServers, admitsPluginServer } = config.sources;
  config.sources.mcpServers = [...mcpServers.filter(isPermitted), ...administrators];
  config.sources.admitsPluginServer = (server) => admitsPluginServer(server) && isPermitted(server);
}

/** Where the allow-list names commands or URLs, a name alone admits nothing: anyone can give a server that name. */
function isAllowed(rules: ServerRule[], { name, config }: ConfiguredServer): boolean {
  // With both a URL and a command, one could pass the list while the other is what starts.
  if (config.url && config.command) return false;
  const exact = rules.filter((rule) => (config.url ? rule.serverUrl : rule.serverCommand));
  return matchesServer(exact.length > 0 ? exact : rules, name, config);
}
