// Where the user's skills, agents, hooks, plugins, MCP servers and extension files are. The extension for each kind reads them.
import { join, resolve } from "node:path";
import { messageOf } from "../base/errors.js";
import { entriesOf, isPresent } from "../files/disk.js";
import { type Places, projectFolders } from "../files/places.js";
import type { HookSource } from "./hooks.js";
import { type FileOrText, flagSource, readSource } from "./layers.js";
import { type ConfiguredServer, describeServer, listServers, mcpConfigSchema } from "./mcp.js";
import { type LoadContext, type RunOptions, readsScope } from "./options.js";
import type { PluginSource, Settings } from "./settings.js";

/** A folder of skills, commands or agents. */
export interface SourceFolder {
  path: string;
  /** Commands can change a project's folder, so its files are read under the permission policy. */
  inProject: boolean;
  /** A plugin's name, which goes before the name of each thing in the folder. */
  namespace?: string;
  pluginRoot?: string;
}

/** In each list, of two with one name the later wins. Plugins add theirs at the front. */
export interface Sources {
  /** Whose instruction files are read. Without `claudeCode`, nothing in Claude Code's folders is. */
  scopes: { user: boolean; project: boolean; claudeCode: boolean };
  plugins: PluginSource[];
  skills: SourceFolder[];
  commands: SourceFolder[];
  /** The model is offered only these skills. */
  onlySkills?: string[];
  agents: SourceFolder[];
  inlineAgents?: RunOptions["agents"];
  hooks: HookSource[];
  /** When false, only an administrator's hooks are in `hooks`, and no other may be added. */
  runsHooks: boolean;
  /** Of skills and agents, only a plugin's may declare hooks. */
  onlyPluginHooks?: boolean;
  /** Whether the commands in a skill's body run. */
  runsSkillCommands: boolean;
  mcpServers: ConfiguredServer[];
  admitsPluginServer(server: ConfiguredServer): boolean;
  extensionFiles: string[];
  /** Files that flags name and that run code or set rules. Commands must not change them. */
  protectedPaths: string[];
}

/** The MCP servers in Claude Code's files, and the names of those that the user turned off there. */
export interface ClaudeServers {
  user: ConfiguredServer[];
  local: ConfiguredServer[];
  /** "all" when the file that lists them cannot be read. */
  disabled: string[] | "all";
  disabledInMcpJson: string[];
}

export async function findSources(settings: Settings, claude: ClaudeServers, context: LoadContext): Promise<Sources> {
  const { options, places } = context;
  const homes = configFolders(options, places, settings.claudeCode);
  const foldersOf = (kind: "skills" | "commands" | "agents"): SourceFolder[] =>
    homes.map((home) => ({ ...home, path: join(home.path, kind) })).filter(({ path }) => isPresent(path));
  const mcpFlags = (options.mcpConfigs ?? []).map((config) => flagSource("--mcp-config", config, places));
  const settingsFlags = options.settings ? [flagSource("--settings", options.settings, places)] : [];
  const flagFiles = [...settingsFlags, ...mcpFlags].flatMap(({ name, inline }) => (inline ? [] : name));
  const extensionFiles = [...settings.extensions, ...(options.extensionFiles ?? [])].map((path) =>
    resolve(places.cwd, path),
  );
  return {
    scopes: {
      user: readsScope(options, "user"),
      project: readsScope(options, "project"),
      claudeCode: settings.claudeCode,
    },
    plugins: findPlugins(options, settings, places),
    skills: foldersOf("skills"),
    commands: foldersOf("commands"),
    onlySkills: options.skills,
    agents: foldersOf("agents").filter(({ path }) => entriesOf(path).length > 0),
    inlineAgents: options.agents,
    hooks: [
      ...settings.hooks.filter(({ isManaged }) => isManaged),
      ...settings.hooks.filter(({ isManaged }) => !isManaged && !settings.disableAllHooks),
    ],
    runsHooks: !settings.disableAllHooks,
    runsSkillCommands: true,
    mcpServers: await findServers(settings.mcpServers, mcpFlags, claude, context),
    admitsPluginServer: (server) => !options.strictMcpConfig && isOn(server, claude),
    extensionFiles: [...new Set(extensionFiles)],
    protectedPaths: [...flagFiles, ...extensionFiles],
  };
}

/** The folders that may hold skills, commands and agents. */
function configFolders(options: RunOptions, places: Places, withClaude: boolean): SourceFolder[] {
  const users = [...(withClaude ? [places.claudeHome] : []), join(places.userHome, ".agents"), places.home];
  const names = [...(withClaude ? [".claude"] : []), ".agents", ".minicoder"];
  const projects = projectFolders(places)
    .flatMap((dir) => names.map((name) => join(dir, name)))
    .filter((path) => !users.includes(path));
  return [
    ...(readsScope(options, "user") ? users : []).map((path) => ({ path, inProject: false })),
    ...(readsScope(options, "project") ? projects : []).map((path) => ({ path, inProject: true })),
  ].filter(({ path }) => isPresent(path));
}

function findPlugins(options: RunOptions, settings: Settings, { home, cwd }: Places): PluginSource[] {
  const folder = join(home, "plugins");
  const installed = (readsScope(options, "user") && isPresent(folder) ? entriesOf(folder) : [])
    .filter((entry) => !entry.isFile() && !entry.name.startsWith("."))
    .map(({ name }) => join(folder, name));
  return [
    ...installed.sort().map((path) => ({ path, by: "user" as const })),
    ...settings.plugins,
    ...(options.pluginDirs ?? []).map((path) => ({ path: resolve(cwd, path), by: "flag" as const })),
  ];
}

async function findServers(
  own: ConfiguredServer[],
  flags: FileOrText[],
  claude: ClaudeServers,
  { options, places, trust, warn }: LoadContext,
): Promise<ConfiguredServer[]> {
  const reads = (scope: string): boolean => readsScope(options, scope) && !options.strictMcpConfig;
  const fromClaudeCode = (scope: "user" | "local"): ConfiguredServer[] =>
    claude[scope].filter((server) => reads(scope) && isOn(server, claude));

  async function readServers(source: FileOrText, sandboxed: boolean): Promise<ConfiguredServer[]> {
    const { mcpServers, ...others } = await readSource(source, mcpConfigSchema.loose());
    if (Object.keys(mcpServers).length === 0 && Object.keys(others).length > 0) {
      warn(`${source.name} names no server. Put them in {"mcpServers": {...}}.`);
    }
    return listServers(mcpServers, sandboxed);
  }

  const found = [...fromClaudeCode("user"), ...own];
  for (const folder of reads("project") ? projectFolders(places) : []) {
    const file = join(folder, ".mcp.json");
    if (!isPresent(file) || flags.some(({ name }) => name === file)) continue;
    try {
      const listed = await readServers({ name: file }, true);
      const wanted = listed.filter(({ name }) => !claude.disabledInMcpJson.includes(name));
      const servers = wanted.filter((server) => isOn(server, claude));
      const question = servers.map(({ name, config }) => describeServer(name, config));
      if (await trust(file, question)) found.push(...servers);
    } catch (error) {
      warn(`The MCP servers of a file were skipped: ${messageOf(error)}`);
    }
  }
  const local = fromClaudeCode("local").filter((server) => !own.some(({ name }) => name === server.name));
  const fromFlags = await Promise.all(flags.map((source) => readServers(source, false)));
  return [...found, ...local, ...fromFlags.flat().map((server) => ({ ...server, isFromFlag: true }))];
}

function isOn({ name }: ConfiguredServer, { disabled }: ClaudeServers): boolean {
  return disabled !== "all" && !disabled.includes(name);
}
