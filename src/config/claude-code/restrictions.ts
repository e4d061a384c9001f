// Reads the restrictions in Claude Code's files that no setting of minicoder can express.
import { UserError } from "../../base/errors.js";
import type { PolicyLimits } from "../../policy/limits.js";
import type { SettingsLayer } from "../merge.js";
import type { LoadContext } from "../options.js";
import type { Locks, ModelLists, Restrictions } from "../restrictions.js";
import { usesCloud } from "./environment.js";
import { type ClaudeFile, fileWith, managedFiles, strongestFiles } from "./schema.js";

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

export function refuseUncheckable(files: ClaudeFile[]): void {
  for (const { source, data } of managedFiles(files)) {
    const key = usesCloud(data.env) ? "a cloud provider" : UNCHECKABLE_KEYS.find((each) => data[each]);
    if (!key) continue;
    throw new UserError(
      `${source.name} sets ${key}, which minicoder cannot honour, so it does not start. Ask your administrator.`,
    );
  }
}

export function readRestrictions(files: ClaudeFile[]): Omit<Restrictions, "managed" | "requiredUrl"> {
  const managed = managedFiles(files);
  const networks = managed.map(({ data }) => data.sandbox?.network);
  const hasOnlyManagedHosts = networks.some((network) => network?.allowManagedDomainsOnly);
  return {
    policy: policyLimits(files, hasOnlyManagedHosts),
    models: { claude: modelLists(files), others: modelLists(managed) },
    effortCaps: files.flatMap(({ data }) => data.lockedEffortLevel ?? data.maxEffortLevel ?? []),
    noSkillCommands: files.some(({ data }) => data.disableSkillShellExecution),
    onlyHosts: hasOnlyManagedHosts ? networks.flatMap((network) => network?.allowedDomains ?? []) : undefined,
    locks: {
      onlyManagedHooks: managed.some(({ data }) => data.allowManagedHooksOnly),
      noHooks: managed.some(({ data }) => data.disableAllHooks),
      onlyManagedPlugins: managed.some(({ data }) => MARKETPLACE_KEYS.some((key) => data[key])),
      noSideloads: managed.some(({ data }) => data.disableSideloadFlags),
      pluginOnly: managed.flatMap(({ data: { strictPluginOnlyCustomization: kinds } }) =>
        kinds === true ? ["skills", "agents", "hooks", "mcp"] : kinds || [],
      ),
    },
  };
}

function policyLimits(files: ClaudeFile[], hasOnlyManagedHosts: boolean): PolicyLimits {
  const managed = managedFiles(files);
  return {
    forbiddenModes: {
      bypassPermissions: fileWith(files, ({ permissions }) => permissions?.disableBypassPermissionsMode),
      auto: fileWith(managed, (data) => data.disableAutoMode || data.permissions?.disableAutoMode),
    },
    noReadsOutside: fileWith(files, ({ permissions }) => permissions?.blockReadsOutsideWorkingDirectories),
    noWritesOutside: fileWith(files, ({ permissions }) => permissions?.blockWritesOutsideWorkingDirectories),
    noUnsandboxedCommands: fileWith(files, ({ sandbox }) => sandbox?.allowUnsandboxedCommands === false),
    requiresSandbox: fileWith(files, ({ sandbox }) => sandbox?.failIfUnavailable),
    noQuestions: fileWith(files, ({ permissions }) => permissions?.denyInsteadOfPrompting),
    fixedAllowRules: managed.some(({ data }) => data.allowManagedPermissionRulesOnly),
    onlyListedHosts: hasOnlyManagedHosts || files.some(({ data }) => data.sandbox?.network?.strictAllowlist),
    deniedServers: files.flatMap(({ data }) => data.deniedMcpServers ?? []),
  };
}

function modelLists(files: ClaudeFile[]): ModelLists {
  const file = fileWith(files.toReversed(), ({ availableModels }) => availableModels);
  const names = strongestFiles(files, "availableModels").flatMap(({ data }) => data.availableModels ?? []);
  return {
    denied: files.map(({ source, data }) => ({ file: source.name, names: data.deniedModels ?? [] })),
    // An empty list leaves the default model.
    available: file ? { file, names: names.length > 0 ? names : ["sonnet"] } : undefined,
  };
}

/** Takes out of a layer what only an administrator may set, so that nobody is asked to trust it. */
export function dropLockedKeys(
  { source, file }: SettingsLayer,
  files: ClaudeFile[],
  locks: Locks,
  context: LoadContext,
): void {
  function drop<T extends object>(part: T | undefined, key: keyof T & string): void {
    if (!part || Object.keys(part[key] ?? {}).length === 0) return;
    delete part[key];
    context.ignored(source.name, `${key}, as managed settings allow none from here`);
  }
  if (locks.onlyManagedHooks || locks.pluginOnly.includes("hooks")) drop(file, "hooks");
  for (const { data } of managedFiles(files)) {
    if (data.allowManagedPermissionRulesOnly) drop(file.permissions, "allow");
    if (data.sandbox?.filesystem?.allowManagedReadPathsOnly) drop(file.sandbox, "allowRead");
    if (data.sandbox?.allowManagedExcludedCommandsOnly) drop(file.sandbox, "excludedCommands");
  }
}
