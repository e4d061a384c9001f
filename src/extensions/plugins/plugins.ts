// Reads a plugin folder in Claude Code's layout, and says where its skills, agents, hooks and servers are.

import { basename, join, resolve } from "node:path";
import * as z from "zod";
import type { LoadedExtension } from "../../agent/extension.js";
import type { Workspace } from "../../agent/workspace.js";
import { messageOf, UserError } from "../../base/errors.js";
import { isObject } from "../../base/json.js";
import { describeHooks, hooksSchema } from "../../config/hooks.js";
import { describeServer, listServers, mcpServersSchema } from "../../config/mcp.js";
import type { PluginSource } from "../../config/settings.js";
import type { SourceFolder, Sources } from "../../config/sources.js";
import { parseJson, readJsonFile } from "../../files/config-file.js";
import { isFolder, isPresent, real } from "../../files/disk.js";
import { isInside } from "../../files/paths.js";

const FOLDERS = ["skills", "commands", "agents"] as const;
const PARTS = [...FOLDERS, "hooks", "mcpServers"] as const;

interface Plugin extends Pick<Sources, (typeof PARTS)[number]> {
  name: string;
  path: string;
  version?: string;
}

/** A plugin's file may hold `{"hooks": X}` or just X. */
function maybeUnder<T>(key: string, schema: z.ZodType<T>): z.ZodType<T> {
  return z.preprocess((value) => (isObject(value) && key in value ? value[key] : value), schema);
}
function oneOrMore<T>(schema: z.ZodType<T>): z.ZodType<T[]> {
  return z.preprocess((value) => (value == null ? [] : [value].flat()), z.array(schema)).default([]);
}

const hooksFile = maybeUnder("hooks", hooksSchema);
const serversFile = maybeUnder("mcpServers", mcpServersSchema);
const manifestSchema = z.looseObject({
  name: z.string().optional(),
  version: z.coerce.string().optional(),
  skills: oneOrMore(z.string()),
  commands: oneOrMore(z.string()),
  agents: oneOrMore(z.string()),
  hooks: oneOrMore(z.union([z.string(), hooksFile])),
  mcpServers: oneOrMore(z.union([z.string(), serversFile])),
});
type Manifest = z.infer<typeof manifestSchema>;
const MANIFEST = ".claude-plugin/plugin.json";
/** These keys only describe a plugin. */
const ABOUT = /^(\$schema|description|displayName|author|homepage|repository|license|keywords|category|tags|strict)$/;
/** What Claude Code takes from a plugin's folder, and we do not. */
const UNUSED_FILES = [".lsp.json", "output-styles", "themes", "monitors", "workflows", "bin", "settings.json"];

/** Loads the plugins, and adds what they hold to `sources`, where the user's own things win over theirs. */
export async function createPlugins(sources: Sources, workspace: Workspace): Promise<LoadedExtension> {
  // Of two with one name, the later wins.
  const byName = new Map<string, Plugin>();
  for (const source of sources.plugins) {
    try {
      const plugin = await loadPlugin(source, sources, workspace);
      byName.set(plugin.name, plugin);
    } catch (error) {
      if (source.by === "flag") throw error;
      workspace.warn(`Skipped a plugin: ${messageOf(error)}`);
    }
  }
  const plugins = [...byName.values()];
  for (const kind of FOLDERS) sources[kind].unshift(...plugins.flatMap((plugin) => plugin[kind]));
  sources.hooks.push(...plugins.flatMap(({ hooks }) => hooks));
  const servers = plugins.flatMap(({ mcpServers }) => mcpServers);
  sources.mcpServers.unshift(...servers.filter(sources.admitsPluginServer));
  const rows = plugins.map(({ name, version = "", path }) => [name, version, path]);
  const table = [["plugin", "version", "folder"], ...rows];
  const list = { name: "plugins", description: "list the plugins", atOnce: true, run: () => ({ table }) };
  return {
    name: "plugins",
    commands: plugins.length > 0 ? [list] : [],
    inventory: () => ({ plugins: plugins.map(({ name, path }) => ({ name, path })) }),
  };
}

/** The plugin's own manifest, and the parts that its marketplace declares for it. */
async function readManifest(root: string, declared: object, { ignored }: Workspace): Promise<Manifest> {
  const own = (await readJsonFile(join(root, MANIFEST), manifestSchema)) ?? manifestSchema.parse({});
  const entry = await parseJson(JSON.stringify(declared), manifestSchema, `the marketplace's entry for ${root}`);
  const manifest = { ...entry, ...own };
  for (const part of PARTS) Object.assign(manifest, { [part]: [...own[part], ...entry[part]] });
  for (const key of Object.keys(manifest)) {
    if (!Object.hasOwn(manifestSchema.shape, key) && !ABOUT.test(key)) ignored(root, `the plugin's ${key}`);
  }
  for (const name of UNUSED_FILES) if (isPresent(join(root, name))) ignored(root, `the plugin's ${name}`);
  return manifest;
}

async function loadPlugin(source: PluginSource, sources: Sources, workspace: Workspace): Promise<Plugin> {
  const { path, by, installed } = source;
  const { places, policy, trust } = workspace;
  const root = real(path);
  if (!isFolder(root)) throw new UserError(`There is no plugin folder ${root}. Check the path.`);
  const signs = [MANIFEST, "skills", "commands", "agents", "hooks", ".mcp.json"];
  if (!installed && !signs.some((name) => isPresent(join(root, name)))) {
    throw new UserError(`${root} is not a plugin: it has no ${MANIFEST}. Name the folder that holds it.`);
  }
  const manifest = await readManifest(root, installed?.declared ?? {}, workspace);
  const name = (manifest.name?.trim() || installed?.name || basename(root)).replace(/[^\w.-]+/g, "-");
  // A command can change what lies in the project, and can turn a folder there into a link to anywhere.
  const isAgentWritable = (each: string): boolean =>
    isInside(places.projectRoot, each) && !policy.roots.secretAround(each);
  const sandboxed = by === "project" || [path, root].some(isAgentWritable);

  const paths = (usual: string, more: unknown[]): string[] => {
    const given = more.filter((each) => typeof each === "string");
    // Several plugins may share one folder, each with the skills that its entry picks from it.
    const isPicked = installed?.declared[usual] !== undefined && !isPresent(join(root, MANIFEST));
    const all = [...(isPicked ? [] : [usual]), ...given].map((path) =>
      resolve(root, path.replace(/^\$\{CLAUDE_PLUGIN_ROOT\}/, ".")),
    );
    return [...new Set(all)].filter(isPresent);
  };
  const folders = (kind: (typeof FOLDERS)[number]): SourceFolder[] =>
    paths(kind, manifest[kind]).map((path) => ({
      path,
      namespace: name,
      pluginRoot: root,
      inProject: sandboxed,
    }));
  async function configs<T>(usual: string, more: (string | T)[], schema: z.ZodType<T>): Promise<T[]> {
    const files = await Promise.all(paths(usual, more).map((path) => readJsonFile(path, schema)));
    return [...files, ...more].filter((each): each is T => typeof each === "object");
  }

  const hooks = await configs("hooks/hooks.json", manifest.hooks, hooksFile);
  const serverLists = await configs(".mcp.json", manifest.mcpServers, serversFile);
  const servers = serverLists.flatMap((each) => listServers(each));
  const risks = [...hooks.flatMap(describeHooks), ...servers.map((each) => describeServer(each.name, each.config))];
  const runs = !sandboxed || by === "flag" || (await trust(root, risks));
  const runsHooks = runs && (sources.runsHooks || by === "managed");
  if (!sandboxed || !policy.roots.secretAround(root)) policy.addRoot("read", root);
  if (!sandboxed) policy.protect(root);
  const origin = { sandboxed, pluginRoot: root };
  return {
    name,
    path: root,
    version: manifest.version,
    skills: folders("skills"),
    commands: folders("commands"),
    agents: folders("agents"),
    hooks: runsHooks ? hooks.map((each) => ({ ...origin, file: root, hooks: each, namespace: name })) : [],
    mcpServers: runs ? servers.map((each) => ({ ...each, ...origin, name: `plugin:${name}:${each.name}` })) : [],
  };
}
