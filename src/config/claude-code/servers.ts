// Which MCP servers start, given Claude Code's own and its lists of those that must not.
import { messageOf } from "../../base/errors.js";
import { matchesServer } from "../../policy/limits.js";
import { type ConfiguredServer, type McpServerConfig, mcpConfigSchema } from "../mcp.js";
import { reads } from "../options.js";
import type { Loading } from "../settings.js";
import { readSource } from "../settings-file.js";
import type { ClaudePaths } from "./files.js";
import { type ClaudeFile, isLocked, managedOnes, strongestList } from "./limits.js";
import type { ServerRule } from "./schema.js";
import { readState, type State } from "./state.js";

export interface ServerChooser {
  /** All that start, apart from plugins'. Of two with one name the later wins. */
  choose(found: Record<"settings" | "project" | "flags", ConfiguredServer[]>): ConfiguredServer[];
  admitsFromPlugin(server: ConfiguredServer): boolean;
  /** False for a server in .mcp.json that is turned off, so that nobody is asked to trust it. */
  admitsFromProject(name: string): boolean;
}

export async function readServers(paths: ClaudePaths, files: ClaudeFile[], loading: Loading): Promise<ServerChooser> {
  const { options, ignored } = loading;
  const state = await readStateOrWarn(paths.state, loading);
  const projects = state?.projects ?? [];
  const managed = managedOnes(files);
  const exclusive = paths.managedServers && (await readSource({ name: paths.managedServers }, mcpConfigSchema));
  const onlyManagedList = managed.some(({ data }) => data.allowManagedMcpServersOnly);
  const allowed = strongestList(onlyManagedList ? managed : files, "allowedMcpServers");
  const offInProject = [...projects, ...files.map(({ data }) => data)].flatMap((each) => each.disabledMcpjsonServers);

  // With the state unreadable, any server could be one that the user turned off.
  const isOn = (name: string): boolean =>
    state !== undefined && !projects.some(({ disabledMcpServers }) => disabledMcpServers.includes(name));

  function isPermitted(server: ConfiguredServer, isLockedOut = false): boolean {
    let reason: string | undefined;
    if (exclusive) reason = `${paths.managedServers} allows only its own`;
    else if (isLockedOut) reason = "managed settings allow none from there";
    else if (isDenied(files, server)) reason = "deniedMcpServers names it";
    else if (allowed && !isListed(allowed, server)) reason = "allowedMcpServers does not name it";
    if (reason) ignored(`MCP server ${server.name}`, `not started, as ${reason}`);
    return !reason;
  }

  const atScope = (scope: string, servers: Record<string, McpServerConfig> = {}): ConfiguredServer[] =>
    reads(options, scope) && !options.strictMcpConfig ? listOf(servers).filter(({ name }) => isOn(name)) : [];

  return {
    admitsFromPlugin: (server) => isOn(server.name) && isPermitted(server),
    admitsFromProject: (name) => isOn(name) && !offInProject.includes(name),
    choose({ settings, project, flags }) {
      const local = projects
        .flatMap(({ mcpServers }) => atScope("local", mcpServers))
        .filter(({ name }) => !settings.some((own) => own.name === name));
      const fromFiles = [...atScope("user", state?.mcpServers), ...settings, ...project, ...local];
      const forbidsFlags = managed.some(({ data }) => data.disableSideloadFlags);
      const provided = [...managed.map(({ data }) => data.managedMcpServers), exclusive ? exclusive.mcpServers : {}];
      return [
        ...fromFiles.filter((server) => isPermitted(server, isLocked(files, "mcp"))),
        ...flags.filter((server) => isPermitted(server, forbidsFlags || isLocked(files, "mcp"))),
        ...provided.flatMap(listOf).filter((server) => !isDenied(files, server)),
      ];
    },
  };
}

export function isDenied(files: ClaudeFile[], server: Pick<ConfiguredServer, "name" | "config">): boolean {
  return files.some(({ data }) => matchesServer(data.deniedMcpServers ?? [], server.name, server.config));
}

async function readStateOrWarn(path: string | undefined, loading: Loading): Promise<State | undefined> {
  if (!path) return { mcpServers: {}, env: {}, projects: [] };
  try {
    const state = await readState(path, loading.places);
    if (Object.keys(state.env).length > 0) loading.ignored(path, "env; move it to settings.json");
    if (state.projects.some(({ allowedTools }) => allowedTools.length > 0)) {
      loading.ignored(path, "allowedTools; move them to permissions.allow in settings");
    }
    return state;
  } catch (error) {
    loading.warn(
      `No MCP server of Claude Code, .mcp.json or a plugin starts, as the file that turns them off cannot be read: ${messageOf(error)}`,
    );
    return undefined;
  }
}

function listOf(servers: Record<string, McpServerConfig> = {}): ConfiguredServer[] {
  return Object.entries(servers).map(([name, config]) => ({ name, config, sandboxed: false }));
}

/** Where the list names commands or addresses, a name alone admits nothing: anyone can give a server that name. */
function isListed(rules: ServerRule[], server: ConfiguredServer): boolean {
  // One of the two could pass the list while the other is what starts.
  if (server.config.url && server.config.command) return false;
  const exact = rules.filter((rule) => (server.config.url ? rule.serverUrl : rule.serverCommand));
  return matchesServer(exact.length > 0 ? exact : rules, server.name, server.config);
}
