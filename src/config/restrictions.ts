// Applies the restrictions in Claude Code's files to the finished configuration, so that no flag can lift them.
import { UserError } from "../base/errors.js";
import { EFFORTS, type Effort, type Model } from "../model/types.js";
import { checkMode, type PolicyLimits } from "../policy/limits.js";
import { isWithinMode } from "../policy/modes.js";
import type { PermissionMode } from "../policy/types.js";
import type { Config } from "./config.js";
import type { SettingsLayer } from "./merge.js";
import { parseHosts } from "./network.js";
import type { RunOptions } from "./options.js";

export interface Restrictions {
  policy: PolicyLimits;
  /** The only endpoint that managed settings allow. */
  requiredUrl?: string;
  /** The user's own lists are about Claude, so other vendors' models are bound by the administrator's alone. */
  models: Record<"claude" | "others", ModelLists>;
  effortCaps: Effort[];
  noSkillCommands: boolean;
  /** The administrator's files, whose mode and sandbox a run may tighten but not loosen. */
  managed: SettingsLayer[];
  /** In place of every other allowed host. */
  onlyHosts?: string[];
  locks: Locks;
}

export interface ModelLists {
  denied: { file: string; names: string[] }[];
  available?: { file: string; names: string[] };
}

/** What the administrator lets nobody else bring. */
export interface Locks {
  onlyManagedHooks: boolean;
  noHooks: boolean;
  onlyManagedPlugins: boolean;
  /** No plugins, extensions, agents or MCP servers but those that are installed. */
  noSideloads: boolean;
  /** Of "skills", "agents", "hooks" and "mcp", those that only plugins and managed settings may bring. */
  pluginOnly: string[];
}

export function applyRestrictions(config: Config, restrictions: Restrictions, options: RunOptions): void {
  const { agent, permissions } = config;
  const { chooseModel } = agent;
  agent.chooseModel = (asked, held) => {
    const model = chooseModel(asked, held);
    checkModel(model, restrictions);
    return model;
  };
  for (const cap of restrictions.effortCaps) {
    if (EFFORTS.indexOf(agent.effort ?? "high") > EFFORTS.indexOf(cap)) agent.effort = cap;
  }
  restrictPermissions(config, restrictions, options);
  restrictSources(config, restrictions);
  checkMode(permissions.mode, permissions.limits);
}

/** Whoever names plan mode wants no edits, so it counts as the strictest. */
export function isAtLeastAsStrict(mode: PermissionMode, other: PermissionMode): boolean {
  return mode === "plan" || (other !== "plan" && isWithinMode(mode, other));
}

function checkModel(model: Model, { requiredUrl, models }: Restrictions): void {
  if (requiredUrl && model.baseUrl !== requiredUrl) {
    throw new UserError(`Managed settings allow only the endpoint ${requiredUrl}, not ${model.baseUrl}.`);
  }
  const { denied, available } = model.claude ? models.claude : models.others;
  const ids = [model.id, model.claude ?? ""].map((id) => id.toLowerCase().replace(/^claude-/, ""));
  const namesModel = (entry: string): boolean => {
    const wanted = entry.toLowerCase().replace(/^claude-|\[1m\]$/g, "");
    return ids.some((id) => id === wanted || id.startsWith(`${wanted}-`));
  };
  const denial = denied.find(({ names }) => names.some(namesModel));
  if (denial) throw new UserError(`deniedModels in ${denial.file} rules out ${model.id}. Name another model.`);
  if (!available || available.names.some(namesModel)) return;
  throw new UserError(
    `availableModels in ${available.file} leaves out ${model.id}. Name ${available.names.join(" or ")}.`,
  );
}

function restrictPermissions(config: Config, { policy, managed, onlyHosts }: Restrictions, options: RunOptions): void {
  const { permissions, sandbox, warn } = config;
  permissions.limits = policy;
  for (const { source, file } of managed) {
    const mode = file.permissions?.defaultMode;
    if (mode && mode !== "auto" && !isAtLeastAsStrict(permissions.mode, mode)) {
      if (options.permissionMode)
        warn(`${source.name} starts every run in ${mode} mode, so ${permissions.mode} was not taken.`);
      permissions.mode = mode;
    }
    if (file.sandbox?.network === false) sandbox.network = false;
    if (file.sandbox?.enabled && !sandbox.enabled) {
      warn(`${source.name} requires the sandbox, so it stays on.`);
      sandbox.enabled = true;
    }
  }
  if (permissions.hosts && onlyHosts) permissions.hosts.allowed = parseHosts(onlyHosts);
  if (!policy.fixedAllowRules) return;
  const managedRules = managed.flatMap(({ file }) => file.permissions?.allow ?? []);
  permissions.allow = permissions.allow.filter(
    ({ rule }) => managedRules.includes(rule) || forbid(config, `the allow rule ${rule}`),
  );
}

function restrictSources(config: Config, { locks, noSkillCommands }: Restrictions): void {
  const { sources } = config;
  const { onlyManagedHooks, onlyManagedPlugins, noSideloads, pluginOnly } = locks;
  sources.runsSkillCommands = !noSkillCommands;
  sources.runsHooks &&= !onlyManagedHooks;
  sources.onlyPluginHooks = pluginOnly.includes("hooks");
  sources.plugins = sources.plugins.filter(({ path, by, installed }) =>
    (onlyManagedPlugins && by !== "managed") || (noSideloads && !installed) ? forbid(config, path) : true,
  );
  if (locks.noHooks) {
    sources.hooks = [];
    // The hooks of a plugin that is marked as managed would run whatever `runsHooks` says.
    for (const plugin of sources.plugins) if (plugin.by === "managed") plugin.by = "user";
  }
  // An extension can do all that a hook can.
  if (noSideloads || onlyManagedHooks || sources.onlyPluginHooks) {
    for (const path of sources.extensionFiles.splice(0)) forbid(config, path);
  }
  for (const kind of ["skills", "commands", "agents"] as const) {
    if (!pluginOnly.includes(kind === "commands" ? "skills" : kind)) continue;
    for (const { path } of sources[kind].splice(0)) forbid(config, path);
  }
  if (sources.inlineAgents && (noSideloads || pluginOnly.includes("agents"))) {
    forbid(config, "--agents");
    sources.inlineAgents = undefined;
  }
}

/** Lists something as ignored. It returns false, for use in a filter. */
function forbid({ ignored }: Config, name: string): false {
  ignored(name, "all of it, as managed settings forbid it");
  return false;
}
