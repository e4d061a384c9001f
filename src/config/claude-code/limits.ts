// The restrictions in Claude Code's files that no setting of ours can express. They hold whatever the flags say.
import { UserError } from "../../base/errors.js";
import { EFFORTS, type Model } from "../../model/types.js";
import type { PolicyLimits } from "../../policy/limits.js";
import type { PermissionMode } from "../../policy/types.js";
import type { Config } from "../config.js";
import { isProjects, type SettingsSource } from "../settings-file.js";
import type { ClaudeSettings } from "./schema.js";

export interface ClaudeFile {
  source: SettingsSource;
  data: ClaudeSettings;
}

/** The path of a file that passes the test. */
export function fileWith(files: ClaudeFile[], test: (data: ClaudeSettings) => unknown): string | undefined {
  return files.find(({ data }) => test(data))?.source.name;
}

export function managedOnes(files: ClaudeFile[]): ClaudeFile[] {
  return files.filter(({ source }) => source.scope === "managed");
}

/** Whether an administrator lets only plugins and managed settings bring things of this kind. */
export function isLocked(files: ClaudeFile[], kind: "skills" | "agents" | "hooks" | "mcp"): boolean {
  return managedOnes(files).some(({ data: { strictPluginOnlyCustomization: kinds } }) =>
    Array.isArray(kinds) ? kinds.includes(kind) : kinds,
  );
}

/** An allow-list of the administrator, else of the user, else of the project: a weaker file never adds to one. */
export function strongestList<K extends "allowedMcpServers" | "availableModels">(
  files: ClaudeFile[],
  key: K,
): NonNullable<ClaudeSettings[K]>[number][] | undefined {
  const having = files.filter(({ data }) => data[key]);
  const groups = [managedOnes(having), having.filter(({ source }) => !isProjects(source)), having];
  return groups
    .find((group) => group.length > 0)
    ?.flatMap(({ data }): NonNullable<ClaudeSettings[K]>[number][] => data[key] ?? []);
}

export function policyLimits(files: ClaudeFile[]): PolicyLimits {
  const setting = (test: (data: ClaudeSettings) => unknown): string | undefined => fileWith(files, test);
  const forbiddenModes: Partial<Record<PermissionMode, string>> = {
    bypassPermissions: setting(({ permissions }) => permissions?.disableBypassPermissionsMode),
    auto: fileWith(managedOnes(files), (data) => data.disableAutoMode || data.permissions?.disableAutoMode),
  };
  const noReads = setting(({ permissions }) => permissions?.blockReadsOutsideWorkingDirectories);
  const noWrites = setting(({ permissions }) => permissions?.blockWritesOutsideWorkingDirectories);
  const noEscape = setting(({ sandbox }) => sandbox?.allowUnsandboxedCommands === false);
  const needsSandbox = setting(({ sandbox }) => sandbox?.failIfUnavailable);
  const noQuestions = setting(({ permissions }) => permissions?.denyInsteadOfPrompting);

  return {
    forbiddenModes,
    fixedAllowRules: managedOnes(files).some(({ data }) => data.allowManagedPermissionRulesOnly),
    onlyListedHosts: Boolean(
      setting(({ sandbox }) => sandbox?.network?.strictAllowlist) ??
        fileWith(managedOnes(files), ({ sandbox }) => sandbox?.network?.allowManagedDomainsOnly),
    ),
    noReadsOutside: noReads,
    noWritesOutside: noWrites,
    noUnsandboxedCommands: noEscape,
    requiresSandbox: needsSandbox,
    noQuestions,
    deniedServers: files.flatMap(({ data }) => data.deniedMcpServers ?? []),
  };
}

/** Throws if the files rule the model out. The user's own lists are about Claude, and leave other models alone. */
export function checkModel(model: Model, files: ClaudeFile[], requiredUrl: string | undefined): void {
  if (requiredUrl && model.baseUrl !== requiredUrl) {
    throw new UserError(`Managed settings allow only the endpoint ${requiredUrl}, not ${model.baseUrl}.`);
  }
  const binding = model.claude ? files : managedOnes(files);
  const isNamedBy = (entry: string): boolean => {
    const wanted = entry.toLowerCase().replace(/^claude-|\[1m\]$/g, "");
    const names = [model.id, model.claude ?? ""].map((name) => name.toLowerCase().replace(/^claude-/, ""));
    return names.some((name) => name === wanted || name.startsWith(`${wanted}-`));
  };
  const denier = fileWith(binding, ({ deniedModels }) => deniedModels?.some(isNamedBy));
  if (denier) throw new UserError(`deniedModels in ${denier} rules out ${model.id}. Name another model.`);
  const available = strongestList(binding, "availableModels");
  if (!available || (available.length > 0 ? available : ["sonnet"]).some(isNamedBy)) return;
  const file = fileWith(binding.toReversed(), ({ availableModels }) => availableModels);
  throw new UserError(`availableModels in ${file} leaves out ${model.id}. Name ${available.join(" or ") || "sonnet"}.`);
}

export function capEffort({ agent }: Config, files: ClaudeFile[]): void {
  for (const cap of files.flatMap(({ data }) => data.lockedEffortLevel ?? data.maxEffortLevel ?? [])) {
    if (EFFORTS.indexOf(agent.effort ?? "high") > EFFORTS.indexOf(cap)) agent.effort = cap;
  }
}
