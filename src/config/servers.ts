// Which MCP servers start: those of the settings, of .mcp.json, of --mcp-config and of Claude Code, less those ruled out.
import { join } from "node:path";
import { messageOf } from "../base/errors.js";
import { isPresent } from "../files/disk.js";
import { projectFolders } from "../files/places.js";
import { matchesServer, type ServerRule } from "../policy/limits.js";
import { type ConfiguredServer, describeServer, listServers, mcpConfigSchema } from "./mcp.js";
import { type LoadContext, readsScope } from "./options.js";
import { type FileOrText, readSource } from "./settings-file.js";

/** The servers in Claude Code's files, and what those files say about all servers. */
export interface ClaudeServers {
  user?: ConfiguredServer[];
  local?: ConfiguredServer[];
  managed?: ConfiguredServer[];
  /** Names that the user turned off. "all" when the file that lists them cannot be read. */
  disabled?: string[] | "all";
  disabledInMcpJson?: string[];
  allowed?: ServerRule[];
  denied?: ServerRule[];
  /** The path of managed-mcp.json, which rules out every server but the administrator's. */
  exclusiveFile?: string;
  forbidsFiles?: boolean;
  forbidsFlags?: boolean;
}

/** Plugins add theirs later. Of two servers with one name the later wins. */
export async function findServers(
  own: ConfiguredServer[],
  flags: FileOrText[],
  claude: ClaudeServers,
  context: LoadContext,
): Promise<ConfiguredServer[]> {
  const { options, places, trust, warn, ignored } = context;
  const reads = (scope: string): boolean => readsScope(options, scope) && !options.strictMcpConfig;
  const isOn = ({ name }: ConfiguredServer): boolean => !isDisabled(name, claude);

  async function readServers(source: FileOrText, sandboxed: boolean): Promise<ConfiguredServer[]> {
    const { mcpServers, ...others } = await readSource(source, mcpConfigSchema.loose());
    if (Object.keys(mcpServers).length === 0 && Object.keys(others).length > 0) {
      warn(`${source.name} names no server. Put them in {"mcpServers": {...}}.`);
    }
    return listServers(mcpServers, sandboxed);
  }

  const fromFiles = [...(reads("user") ? (claude.user ?? []).filter(isOn) : []), ...own];
  const projectFiles = reads("project") ? projectFolders(places).map((dir) => join(dir, ".mcp.json")) : [];
  for (const file of projectFiles.filter((path) => isPresent(path) && !flags.some(({ name }) => name === path))) {
    try {
      const listed = await readServers({ name: file }, true);
      const servers = listed.filter((server) => isOn(server) && !claude.disabledInMcpJson?.includes(server.name));
      const question = servers.map(({ name, config }) => describeServer(name, config));
      if (await trust(file, question)) fromFiles.push(...servers);
    } catch (error) {
      warn(`The MCP servers of a file were skipped: ${messageOf(error)}`);
    }
  }
  const local = reads("local") ? (claude.local ?? []).filter(isOn) : [];
  fromFiles.push(...local.filter((server) => !own.some(({ name }) => name === server.name)));
  const fromFlags = (await Promise.all(flags.map((source) => readServers(source, false)))).flat();
  return [
    ...fromFiles.filter((server) => isPermitted(server, claude, ignored, claude.forbidsFiles)),
    ...fromFlags.filter((server) => isPermitted(server, claude, ignored, claude.forbidsFlags)),
    ...(claude.managed ?? []).filter(({ name, config }) => !matchesServer(claude.denied ?? [], name, config)),
  ];
}

export function admitsPluginServer(
  server: ConfiguredServer,
  claude: ClaudeServers,
  ignored: LoadContext["ignored"],
): boolean {
  return !isDisabled(server.name, claude) && isPermitted(server, claude, ignored);
}

function isDisabled(name: string, { disabled = [] }: ClaudeServers): boolean {
  return disabled === "all" || disabled.includes(name);
}

/** A server that is not permitted is listed as ignored, with the reason. */
function isPermitted(
  server: ConfiguredServer,
  { exclusiveFile, allowed, denied = [] }: ClaudeServers,
  ignored: LoadContext["ignored"],
  isFromForbiddenPlace = false,
): boolean {
  let reason: string | undefined;
  if (exclusiveFile) reason = `${exclusiveFile} allows only its own`;
  else if (isFromForbiddenPlace) reason = "managed settings allow none from there";
  else if (matchesServer(denied, server.name, server.config)) reason = "deniedMcpServers names it";
  else if (allowed && !isAllowed(allowed, server)) reason = "allowedMcpServers does not name it";
  if (reason) ignored(`MCP server ${server.name}`, `not started, as ${reason}`);
  return !reason;
}

/** Where the allow-list names commands or URLs, a name alone admits nothing: anyone can give a server that name. */
function isAllowed(rules: ServerRule[], { name, config }: ConfiguredServer): boolean {
  // With both a URL and a command, one could pass the list while the other is what starts.
  if (config.url && config.command) return false;
  const exact = rules.filter((rule) => (config.url ? rule.serverUrl : rule.serverCommand));
  return matchesServer(exact.length > 0 ? exact : rules, name, config);
}
