// The restrictions in Claude Code's files that no setting of minicoder can express. They are applied to the finished
// configuration, so that no flag can lift them.
import { UserError } from "../../base/errors.js";
import { EFFORTS, type Model } from "../../model/types.js";
import type { Config } from "../config.js";
import type { SettingsLayer } from "../layers.js";
import { parseHosts } from "../network.js";
import type { LoadContext, RunOptions } from "../options.js";
import { usesCloud } from "./environment.js";
import { type ClaudeFile, fileWith, isLocked, isPluginOnly, managedFiles, strongestFiles } from "./files.js";
import { restrictServers } from "./servers.js";
import { isAtLeastAsStrict, stricterMode } from "./translate.js";

/** These say who may use the model, or that the policy lies elsewhere. minicoder can check none of them. */
const UNCHECKABLE_KEYS = [
  "forceLoginMethod",
  "forceLoginOrgUUID",
  "allowedProviders",
  "policyHelper",
  "forceRemoteSettingsRefresh",
];
/** minicoder knows no marketplaces, so with one of these only the administrator's own plugins load. */
const MARKETPLACE_KEYS = ["strictKnownMarketplaces", "allowedMarketplaces", "blockedMarketplaces"];

export interface Restrictions {
  files: ClaudeFile[];
  /** All settings files in minicoder's shape, its own among them, the weakest first. */
  layers: SettingsLayer[];
  /** The path of managed-mcp.json. */
  serversFile?: string;
  requiredUrl?: string;
}

export function refuseUncheckable(files: ClaudeFile[]): void {
  for (const { source, data } of managedFiles(files)) {
    const key = usesCloud(data.env) ? "a cloud provider" : UNCHECKABLE_KEYS.find((each) => data[each]);
    if (!key) continue;
    throw new UserError(
      `${source.name} sets ${key}, which minicoder cannot honour, so it does not start. Ask your administrator.`,
    );
  }
}

/** Takes out of a layer what only an administrator may set, so that nobody is asked to trust it. */
export function dropLockedKeys({ source, file }: SettingsLayer, files: ClaudeFile[], { ignored }: LoadContext): void {
  function drop<T extends object>(part: T | undefined, key: keyof T & string): void {
    if (!part || Object.keys(part[key] ?? {}).length === 0) return;
    delete part[key];
    ignored(source.name, `${key}, as managed settings allow none from here`);
  }
  for (const { data } of managedFiles(files)) {
    if (data.allowManagedHooksOnly || isPluginOnly(files, "hooks")) drop(file, "hooks");
    if (data.allowManagedPermissionRulesOnly) drop(file.permissions, "allow");
    if (data.sandbox?.filesystem?.allowManagedReadPathsOnly) drop(file.sandbox, "allowRead");
    if (data.sandbox?.allowManagedExcludedCommandsOnly) drop(file.sandbox, "excludedCommands");
  }
}

export async function applyRestrictions(config: Config, claude: Restrictions, options: RunOptions): Promise<void> {
  const { agent } = config;
  const { chooseModel } = agent;
  agent.chooseModel = (asked, held) => {
    const model = chooseModel(asked, held);
    checkModel(model, claude);
    return model;
  };
  for (const cap of claude.files.flatMap(({ data }) => data.lockedEffortLevel ?? data.maxEffortLevel ?? [])) {
    if (EFFORTS.indexOf(agent.effort ?? "high") > EFFORTS.indexOf(cap)) agent.effort = cap;
  }
  keepManagedSettings(config, claude, options);
  restrictPolicy(config, claude.files);
  restrictSources(config, claude.files);
  await restrictServers(config, claude.files, claude.serversFile);
}

function checkModel(model: Model, { requiredUrl, files }: Restrictions): void {
  if (requiredUrl && model.baseUrl !== requiredUrl) {
    throw new UserError(`Managed settings allow only the endpoint ${requiredUrl}, not ${model.baseUrl}.`);
  }
  const ids = [model.id, model.claude ?? ""].map((id) => id.toLowerCase().replace(/^claude-/, ""));
  const namesModel = (entry: string): boolean => {
    const wanted = entry.toLowerCase().replace(/^claude-|\[1m\]$/g, "");
    return ids.some((id) => id === wanted || id.startsWith(`${wanted}-`));
  };
  // The user's own lists are about Claude, so other vendors' models are bound by the administrator's alone.
  const binding = model.claude ? files : managedFiles(files);
  const denial = fileWith(binding, ({ deniedModels }) => deniedModels?.some(namesModel));
  if (denial) throw new UserError(`deniedModels in ${denial} rules out ${model.id}. Name another model.`);

  const lists = strongestFiles(binding, "availableModels");
  const listed = lists.flatMap(({ data }) => data.availableModels ?? []);
  // An empty list leaves the default model.
  const available = listed.length > 0 ? listed : ["sonnet"];
  const file = lists.at(-1)?.source.name;
  if (!file || available.some(namesModel)) return;
  throw new UserError(`availableModels in ${file} leaves out ${model.id}. Name ${available.join(" or ")}.`);
}

/** A run may tighten an administrator's mode and sandbox, but not loosen them. */
function keepManagedSettings(config: Config, { files, layers }: Restrictions, options: RunOptions): void {
  const { permissions, sandbox, warn } = config;
  for (const file of managedFiles(files)) {
    const mode = stricterMode(file, "auto", config) ?? "auto";
    if (mode === "auto" || isAtLeastAsStrict(permissions.mode, mode)) continue;
    const notice = `${file.source.name} starts every run in ${mode} mode, so ${permissions.mode} was not taken.`;
    if (options.permissionMode) warn(notice);
    permissions.mode = mode;
  }
  for (const { source, file } of layers.filter(({ source }) => source.scope === "managed")) {
    if (file.sandbox?.network === false) sandbox.network = false;
    if (!file.sandbox?.enabled || sandbox.enabled) continue;
    warn(`${source.name} requires the sandbox, so it stays on.`);
    sandbox.enabled = true;
  }
}

function restrictPolicy(config: Config, files: ClaudeFile[]): void {
  const { permissions } = config;
  const managed = managedFiles(files);
  const networks = managed.map(({ data }) => data.sandbox?.network);
  const hasOnlyManagedHosts = networks.some((network) => network?.allowManagedDomainsOnly);
  if (permissions.hosts && hasOnlyManagedHosts) {
    permissions.hosts.allowed = parseHosts(networks.flatMap((network) => network?.allowedDomains ?? []));
  }

  const fixedAllowRules = isLocked(files, "allowManagedPermissionRulesOnly");
  const managedRules = managed.flatMap(({ data }) => data.permissions?.allow ?? []);
  permissions.allow = permissions.allow.filter(
    ({ rule }) => !fixedAllowRules || managedRules.includes(rule) || forbid(config, `the allow rule ${rule}`),
  );

  permissions.limits = {
    forbiddenModes: {
      bypassPermissions: fileWith(files, ({ permissions }) => permissions?.disableBypassPermissionsMode),
      auto: fileWith(managed, (data) => data.disableAutoMode || data.permissions?.disableAutoMode),
    },
    noReadsOutside: fileWith(files, ({ permissions }) => permissions?.blockReadsOutsideWorkingDirectories),
    noWritesOutside: fileWith(files, ({ permissions }) => permissions?.blockWritesOutsideWorkingDirectories),
    noUnsandboxedCommands: fileWith(files, ({ sandbox }) => sandbox?.allowUnsandboxedCommands === false),
    requiresSandbox: fileWith(files, ({ sandbox }) => sandbox?.failIfUnavailable),
    noQuestions: fileWith(files, ({ permissions }) => permissions?.denyInsteadOfPrompting),
    fixedAllowRules,
    onlyListedHosts: hasOnlyManagedHosts || files.some(({ data }) => data.sandbox?.network?.strictAllowlist),
    deniedServers: files.flatMap(({ data }) => data.deniedMcpServers ?? []),
  };
}

function restrictSources(config: Config, files: ClaudeFile[]): void {
  const { sources } = config;
  const onlyManagedHooks = isLocked(files, "allowManagedHooksOnly");
  const onlyManagedPlugins = MARKETPLACE_KEYS.some((key) => isLocked(files, key));
  const noSideloads = isLocked(files, "disableSideloadFlags");
  sources.runsSkillCommands = !files.some(({ data }) => data.disableSkillShellExecution);
  sources.runsHooks &&= !onlyManagedHooks;
  sources.onlyPluginHooks = isPluginOnly(files, "hooks");

  sources.plugins = sources.plugins.filter(({ path, by, installed }) => {
    const isForbidden = (onlyManagedPlugins && by !== "managed") || (noSideloads && !installed);
    return !isForbidden || forbid(config, path);
  });
  if (isLocked(files, "disableAllHooks")) {
    sources.hooks = [];
    // The hooks of a plugin that is marked as managed would run whatever `runsHooks` says.
    for (const plugin of sources.plugins) if (plugin.by === "managed") plugin.by = "user";
  }

  // An extension can do all that a hook can.
  if (noSideloads || onlyManagedHooks || sources.onlyPluginHooks) {
    for (const path of sources.extensionFiles.splice(0)) forbid(config, path);
  }
  for (const kind of ["skills", "commands", "agents"] as const) {
    if (!isPluginOnly(files, kind === "commands" ? "skills" : kind)) continue;
    for (const { path } of sources[kind].splice(0)) forbid(config, path);
  }
  if (sources.inlineAgents && (noSideloads || isPluginOnly(files, "agents"))) {
    forbid(config, "--agents");
    sources.inlineAgents = undefined;
  }
}

/** Lists something as ignored. It returns false, for use in a filter. */
function forbid({ ignored }: Config, name: string): false {
  ignored(name, "all of it, as managed settings forbid it");
  return false;
}
