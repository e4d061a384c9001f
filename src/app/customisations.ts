// Finds skills, hooks, plugins, agents, MCP servers and extension files, and loads the code for those that are there.
import { join, resolve } from "node:path";
import type { Extension } from "../agent/extension.js";
import type { Services } from "../agent/services.js";
import { messageOf } from "../base/errors.js";
import type { HookSource } from "../config/hooks.js";
import type { ConfiguredServer } from "../config/mcp.js";
import { type RunOptions, reads } from "../config/options.js";
import type { PluginSource } from "../config/settings.js";
import { flagSource, type Settings } from "../config/settings.js";
import type { Plugin } from "../extensions/plugins/plugins.js";
import type { SkillFolder } from "../extensions/skills/find.js";
import { entriesOf, isPresent } from "../files/disk.js";
import { projectFolders } from "../files/places.js";

/** `isWanted` says whether the user named a tool, and `offers` whether the flags and rules let it be offered. */
export async function loadCustomisations(
  options: RunOptions,
  settings: Settings,
  services: Services,
  { isWanted, offers }: Record<"isWanted" | "offers", (tool: string) => boolean>,
): Promise<Extension[]> {
  const { places, policy } = services;
  const extensions: Extension[] = [];
  const given = options.settings && flagSource("--settings", options.settings, places);
  if (given && !given.inline) policy.protect(given.name);

  const plugins = await findPlugins(options, settings, services);
  if (plugins.length > 0) extensions.push((await import("../extensions/plugins/plugins.js")).listPlugins(plugins));

  const homes = configFolders(options, services);
  const within = (kind: "skills" | "commands" | "agents"): SkillFolder[] =>
    homes.map(({ path, inProject }) => ({ path: join(path, kind), inProject })).filter(({ path }) => isPresent(path));
  const skills = [...plugins.flatMap((plugin) => plugin.skills), ...within("skills")];
  const commands = [...plugins.flatMap((plugin) => plugin.commands), ...within("commands")];
  if (skills.length + commands.length > 0) {
    const { createSkills } = await import("../extensions/skills/skills.js");
    extensions.push(await createSkills({ skills, commands, only: options.skills, offered: offers("Skill") }, services));
  }

  const agents = [
    ...plugins.flatMap((plugin) => plugin.agents),
    ...within("agents").filter(({ path }) => entriesOf(path).length > 0),
  ];
  if (agents.length + plugins.length > 0 || options.agents || isWanted("Agent")) {
    const { createSubagents } = await import("../extensions/subagents/subagents.js");
    extensions.push(await createSubagents({ dirs: agents, inline: options.agents }, services));
  }

  const hooks: HookSource[] = [...settings.hooks, ...plugins.flatMap((plugin) => plugin.hooks)];
  if (hooks.length > 0 && !settings.disableAllHooks) {
    extensions.push((await import("../extensions/hooks/commands.js")).createCommandHooks(hooks, services));
  }

  const servers = await findServers(
    options,
    [...plugins.flatMap((plugin) => plugin.servers), ...settings.mcpServers],
    services,
  );
  if (servers.length > 0) extensions.push((await import("../extensions/mcp/mcp.js")).createMcp(servers, services));

  for (const path of new Set(
    [...settings.extensions, ...(options.extensionFiles ?? [])].map((each) => resolve(places.cwd, each)),
  )) {
    policy.protect(path);
    extensions.push(await (await import("../extensions/load-file.js")).loadExtensionFile(path));
  }
  return extensions;
}

/** The folders that may hold skills, commands and agents. Of two with one name, the later wins. */
function configFolders(options: RunOptions, { places }: Services): SkillFolder[] {
  const users = [join(places.userHome, ".claude"), join(places.userHome, ".agents"), places.home];
  const projects = projectFolders(places).flatMap((dir) =>
    [".claude", ".agents", ".minicoder"].map((name) => join(dir, name)),
  );
  return [
    ...(reads(options, "user") ? users : []).map((path) => ({ path, inProject: false })),
    ...(reads(options, "project") ? projects : []).flatMap((path) =>
      users.includes(path) ? [] : { path, inProject: true },
    ),
  ].filter(({ path }) => isPresent(path));
}

async function findPlugins(options: RunOptions, settings: Settings, services: Services): Promise<Plugin[]> {
  const { home, cwd } = services.places;
  const folder = join(home, "plugins");
  const installed = (reads(options, "user") && isPresent(folder) ? entriesOf(folder) : [])
    .filter((entry) => !entry.isFile() && !entry.name.startsWith("."))
    .map(({ name }) => join(folder, name));
  const sources: PluginSource[] = [
    ...installed.sort().map((path) => ({ path, by: "user" as const })),
    ...settings.plugins,
    ...(options.pluginDirs ?? []).map((path) => ({ path: resolve(cwd, path), by: "flag" as const })),
  ];
  return sources.length > 0 ? (await import("../extensions/plugins/plugins.js")).loadPlugins(sources, services) : [];
}

/** Of two servers with one name, the later wins: settings, the project's .mcp.json, --mcp-config. */
async function findServers(
  options: RunOptions,
  configured: ConfiguredServer[],
  services: Services,
): Promise<ConfiguredServer[]> {
  const { places, policy, trust, warn } = services;
  const projects = reads(options, "project") && !options.strictMcpConfig ? projectFolders(places) : [];
  const files = projects.map((dir) => join(dir, ".mcp.json")).filter(isPresent);
  const flags = (options.mcpConfigs ?? []).map((config) => flagSource("--mcp-config", config, places));
  const servers = options.strictMcpConfig ? [] : [...configured];

  async function read(source: { name: string; inline?: string }, sandboxed: boolean): Promise<void> {
    const { describeServer, mcpConfigSchema } = await import("../config/mcp.js");
    const { mcpServers, ...others } = await (await import("../config/settings-file.js")).readSource(
      source,
      mcpConfigSchema.loose(),
    );
    if (Object.keys(mcpServers).length === 0 && Object.keys(others).length > 0) {
      warn(`${source.name} names no server. Put them in {"mcpServers": {...}}.`);
    }
    const found = Object.entries(mcpServers).map(([name, config]) => ({ name, config, sandboxed }));
    if (
      !sandboxed ||
      (await trust(
        source.name,
        found.map(({ name, config }) => describeServer(name, config)),
      ))
    )
      servers.push(...found);
  }

  for (const name of files.filter((file) => !flags.some((flag) => flag.name === file))) {
    await read({ name }, true).catch((error: unknown) =>
      warn(`The MCP servers of a file were skipped: ${messageOf(error)}`),
    );
  }
  for (const source of flags) {
    if (!source.inline) policy.protect(source.name);
    await read(source, false);
  }
  return [...new Map(servers.map((server) => [server.name, server])).values()];
}
