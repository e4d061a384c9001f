// Finds the settings files and merges them.

import { readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Workspace } from "../agent/workspace.js";
import { attempt } from "../base/errors.js";
import { sha256 } from "../base/hash.js";
import { real } from "../files/disk.js";
import { absolutePath } from "../files/paths.js";
import { projectFolders } from "../files/places.js";
import type { Effort, NamedModel } from "../model/types.js";
import { isWithinMode, MODE_SUMMARIES } from "../policy/modes.js";
import type { RuleSource } from "../policy/rules.js";
import type { PermissionMode } from "../policy/types.js";
import { findClaudeFiles } from "./claude-code/files.js";
import type { ClaudeCode } from "./claude-code/read.js";
import type { HookSource } from "./hooks.js";
import { describeHooks } from "./hooks.js";
import type { ConfiguredServer } from "./mcp.js";
import { describeServer } from "./mcp.js";
import { type RunOptions, reads } from "./options.js";
import type { SettingsLayer, SettingsSource } from "./settings-file.js";
import { flagSource, isProjects, presentOnce, projectSources, readSettings } from "./settings-file.js";
import type { SettingsFile } from "./settings-schema.js";

function defaults(): Settings {
  return {
    models: {},
    allow: [],
    ask: [],
    deny: [],
    additionalDirectories: [],
    sandbox: { enabled: true, network: true, allowRead: [], allowWrite: [], excludedCommands: [] },
    hosts: { list: "default", isManaged: false, hasRegistries: false, allowed: [], denied: [] },
    commandTimeoutSeconds: 120,
    maxCommandTimeoutSeconds: 600,
    maxOutputCharacters: 10_000,
    autoCompact: true,
    memory: true,
    checkpoints: true,
    maskSecrets: true,
    disableAllHooks: false,
    hooks: [],
    managedHooks: [],
    mcpServers: [],
    plugins: [],
    extensions: [],
    readsClaudeCode: true,
  };
}

/** A file that cannot be read is a `UserError`: going on without it would drop its deny rules. */
export async function loadSettings(loading: Loading): Promise<Settings> {
  const { options, places, ignored } = loading;
  const sources = findFiles(loading).filter(({ scope }) => reads(options, scope));
  if (options.settings)
    sources.push({ scope: "flag", base: places.cwd, ...flagSource("--settings", options.settings, places) });
  // All are read first, so that a broken file is reported before any question.
  const own = await Promise.all(sources.map((source) => readSettings(source, loading)));

  const settings = defaults();
  for (const { source, file } of own) {
    if (!isProjects(source)) settings.readsClaudeCode = file.claudeCode ?? settings.readsClaudeCode;
    else if (file.claudeCode !== undefined) ignored(source.name, "claudeCode, as it would lift your own limits");
  }
  const paths = findClaudeFiles(loading, settings.readsClaudeCode);
  if (paths.settings.length > 0 || paths.state || paths.managedServers || own.some(({ foreign }) => foreign)) {
    settings.claudeCode = await (await import("./claude-code/read.js")).readClaudeCode(paths, own, loading);
  }
  return mergeLayers(settings, settings.claudeCode?.layers ?? own, loading);
}

/** The weakest first. */
function findFiles(loading: Loading): SettingsSource[] {
  const { places } = loading;
  const candidates: SettingsSource[] = [
    { scope: "user", name: join(places.home, "settings.json"), base: places.projectRoot },
    ...projectFolders(places).flatMap((base) => projectSources("project", ".minicoder/settings.json", base, loading)),
  ];
  return presentOnce(candidates);
}

export interface PluginSource {
  path: string;
  /** Who named it. */
  by: "user" | "project" | "flag" | "managed";
  /** Set for one that Claude Code installed. `declared` is its entry in the marketplace. */
  installed?: { id: string; name?: string; declared: Record<string, unknown> };
}

/** Lists add up across the files; of single values the last wins. Paths are absolute. */
export interface Settings {
  model?: string;
  effort?: Effort;
  models: Record<string, NamedModel>;
  apiKeyHelper?: string;
  defaultMode?: PermissionMode;
  allow: RuleSource[];
  ask: RuleSource[];
  deny: RuleSource[];
  additionalDirectories: string[];
  sandbox: {
    enabled: boolean;
    network: boolean;
    allowRead: string[];
    allowWrite: string[];
    excludedCommands: string[];
  };
  /** The host allow-list, from `sandbox.network`. */
  hosts: {
    list: "default" | "written" | "none";
    /** An administrator wrote it, so no flag lifts it. */
    isManaged: boolean;
    hasRegistries: boolean;
    allowed: string[];
    denied: string[];
  };
  tools?: string[];
  commandTimeoutSeconds: number;
  maxCommandTimeoutSeconds: number;
  maxOutputCharacters: number;
  autoCompact: boolean;
  memory: boolean;
  checkpoints: boolean;
  maskSecrets: boolean;
  hooks: HookSource[];
  /** An administrator's, which nobody else turns off. */
  managedHooks: HookSource[];
  disableAllHooks: boolean;
  mcpServers: ConfiguredServer[];
  plugins: PluginSource[];
  extensions: string[];
  readsClaudeCode: boolean;
  /** Absent when none of its files is there. */
  claudeCode?: ClaudeCode;
}

export type Loading = Pick<Workspace, "places" | "trust" | "warn" | "ignored"> & { options: RunOptions };

/** One thing that a file sets. With `risks`, a project needs trust for it, and the user is shown those lines. */
export interface SettingChange {
  apply(): unknown;
  risks: string[];
}

async function mergeLayers(settings: Settings, layers: SettingsLayer[], loading: Loading): Promise<Settings> {
  // Endpoints come first: whether a project's `model` needs trust depends on them.
  for (const { source, file } of layers) {
    if (!isProjects(source)) {
      Object.assign(settings.models, file.models);
      settings.apiKeyHelper = file.apiKeyHelper ?? settings.apiKeyHelper;
      continue;
    }
    if (file.models)
      loading.warn(`${source.name}: ignored models. A project cannot set an endpoint; move them to your own settings.`);
    if (file.apiKeyHelper)
      loading.warn(
        `${source.name}: ignored apiKeyHelper. A project cannot supply a key; move it to your own settings.`,
      );
  }
  for (const { source, file, moreChanges } of layers) {
    const changes = [
      ...generalChanges(settings, file),
      ...policyChanges(settings, file, source, loading),
      ...codeChanges(settings, file, source, isProjects(source), loading),
      ...(moreChanges?.(settings) ?? []),
    ];
    const risks = isProjects(source) ? changes.flatMap((change) => change.risks) : [];
    const trusted = risks.length === 0 || (await loading.trust(source.name, risks));
    for (const change of changes) if (trusted || change.risks.length === 0) change.apply();
  }
  const { commandTimeoutSeconds: usual, maxCommandTimeoutSeconds: most } = settings;
  if (layers.some(({ file }) => file.maxCommandTimeoutSeconds)) settings.commandTimeoutSeconds = Math.min(usual, most);
  else settings.maxCommandTimeoutSeconds = Math.max(usual, most);
  return settings;
}

function set<T, K extends keyof T>(target: T, key: K, value: T[K] | undefined, risk?: string | false): SettingChange {
  const changes = value !== undefined && value !== target[key];
  return {
    apply: () => changes && Object.assign(target as object, { [key]: value }),
    risks: changes && risk ? [risk] : [],
  };
}

function add<T>(list: T[], items: T[], risk?: (item: T) => string): SettingChange {
  return { apply: () => list.push(...items), risks: risk ? items.map(risk) : [] };
}

function generalChanges(settings: Settings, file: SettingsFile): SettingChange[] {
  const endpointOf = (name = ""): string => {
    const { provider, api, baseUrl } = settings.models[name] ?? {};
    return JSON.stringify([provider, api, baseUrl]);
  };
  const moves = endpointOf(file.model) !== endpointOf(settings.model);
  return [
    set(settings, "model", file.model, moves && `use the model ${file.model}, at another of your endpoints`),
    set(settings, "tools", file.tools, settings.tools && `offer the tools ${file.tools?.join(", ")}`),
    set(settings, "checkpoints", file.checkpoints, !file.checkpoints && "turn /undo off"),
    set(settings, "maskSecrets", file.maskSecrets, !file.maskSecrets && "show your credentials to the model"),
    ...(["effort", "autoCompact", "memory", "commandTimeoutSeconds", "maxCommandTimeoutSeconds"] as const).map((key) =>
      set(settings, key, file[key]),
    ),
    set(settings, "maxOutputCharacters", file.maxOutputCharacters),
  ];
}

function policyChanges(
  settings: Settings,
  file: SettingsFile,
  { base, checkoutBase, claude, scope }: SettingsSource,
  { options, places }: Loading,
): SettingChange[] {
  const { permissions = {}, sandbox = {} } = file;
  const rules = (texts: string[] = []): RuleSource[] => texts.map((rule) => ({ rule, base }));
  // A file that git does not track stays in the checkout, where it must not become readable.
  const inCheckout = (permissions.deny ?? []).flatMap((rule) =>
    checkoutBase && rule.startsWith("Read(") ? { rule, base: checkoutBase } : [],
  );
  // Real paths, so that a link is shown as what it opens, and is asked about again when it changes.
  const paths = (texts: string[] = []): string[] =>
    texts.map((path) => real(absolutePath(path, base, places.userHome)));
  const mode = permissions.defaultMode;
  const current = settings.defaultMode ?? options.fallbackMode ?? "auto";
  const loosens = mode && (current === "plan" || !isWithinMode(mode, current));
  return [
    add(settings.deny, [...rules(permissions.deny), ...inCheckout]),
    add(settings.ask, rules(permissions.ask)),
    add(settings.allow, rules(permissions.allow), ({ rule }) => `allow ${rule}`),
    set(settings, "defaultMode", mode, loosens && `start in ${mode} mode: ${MODE_SUMMARIES[mode]}`),
    add(settings.additionalDirectories, paths(permissions.additionalDirectories), (path) => `allow changes in ${path}`),
    set(settings.sandbox, "enabled", sandbox.enabled, !sandbox.enabled && "turn the sandbox off"),
    // A list of hosts in Claude Code's files only narrows: it does not give back a network that was cut.
    ...networkChanges(settings, claude && !settings.sandbox.network ? undefined : sandbox.network),
    set(settings.hosts, "isManaged", (scope === "managed" && typeof sandbox.network === "object") || undefined),
    add(settings.sandbox.allowRead, paths(sandbox.allowRead), (path) => `allow reading ${path}`),
    add(settings.sandbox.allowWrite, paths(sandbox.allowWrite), (path) => `allow changes in ${path}`),
    add(
      settings.sandbox.excludedCommands,
      sandbox.excludedCommands ?? [],
      (each) => `run outside the sandbox: ${each}`,
    ),
  ];
}

/** A list tightens, and each host on it loosens: it also spares WebFetch a question, and joins the user's own list. */
function networkChanges(
  { sandbox, hosts }: Settings,
  network: NonNullable<SettingsFile["sandbox"]>["network"],
): SettingChange[] {
  if (network === undefined) return [];
  if (network === false) return [set(sandbox, "network", false)];
  const { allowedDomains = [], deniedDomains = [] } = typeof network === "object" ? network : {};
  return [
    set(sandbox, "network", true, "give commands the network"),
    set(hosts, "list", network === true ? "none" : "written", network === true && "lift the host allow-list"),
    set(hosts, "hasRegistries", network === "ask" || undefined, "allow connections to the package registries"),
    add(hosts.allowed, allowedDomains, (host) => `allow connections to ${host}`),
    add(hosts.denied, deniedDomains),
  ];
}

function codeChanges(
  settings: Settings,
  file: SettingsFile,
  source: SettingsSource,
  sandboxed: boolean,
  { options, places }: Loading,
): SettingChange[] {
  // The user's own code is never looked for in whatever project is open.
  const base = source.scope === "user" ? dirname(source.name) : source.base;
  const paths = (texts: string[] = []): string[] => texts.map((path) => absolutePath(path, base, places.userHome));
  const { hooks = {}, mcpServers = {} } = file;
  const servers = Object.entries(options.strictMcpConfig ? {} : mcpServers).map(([name, config]) => ({
    name,
    config,
    sandboxed,
  }));
  const extensions = paths(file.extensions);
  // A worktree's file and its checkout's may differ only in something else.
  const isRepeat = source.checkoutBase && settings.hooks.some((each) => isDeepStrictEqual(each.hooks, hooks));
  const hookSources = Object.keys(hooks).length > 0 && !isRepeat ? [{ file: source.name, hooks, sandboxed }] : [];
  return [
    {
      ...add(source.scope === "managed" ? settings.managedHooks : settings.hooks, hookSources),
      risks: describeHooks(hooks),
    },
    set(
      settings,
      "disableAllHooks",
      file.disableAllHooks,
      `turn all hooks ${file.disableAllHooks ? "off" : "on"}, yours too`,
    ),
    add(settings.mcpServers, servers, ({ name, config }) => describeServer(name, config)),
    add(
      settings.plugins,
      paths(file.plugins).map((path) => ({ path, by: sandboxed ? "project" : "user" })),
      ({ path }) => `load the plugin ${real(path)}`,
    ),
    {
      ...add(settings.extensions, extensions),
      risks: sandboxed ? extensions.map(describeExtension) : [],
    },
  ];
}

/** An extension runs unconfined, so trust in it ends when its text changes. */
function describeExtension(path: string): string {
  const file = [path, join(path, "index.mjs")].find((each) => attempt(() => statSync(each).isFile()));
  const code = file && attempt(() => readFileSync(file));
  return `run the extension ${path} outside the sandbox (${code ? `SHA-256 ${sha256(code)}` : "missing"})`;
}
