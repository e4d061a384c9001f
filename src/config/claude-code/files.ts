// Claude Code's settings files, with the keys that have an effect here. A key that restricts nothing is lenient: a bad
// value of it stops no start, and is listed as ignored.
import { basename, dirname } from "node:path";
import * as z from "zod";
import { lenient } from "../../base/json.js";
import type { Env, Places } from "../../files/places.js";
import { gitDirOf, gitPaths } from "../../git/paths.js";
import { EFFORTS } from "../../model/types.js";
import { hooksSchema } from "../hooks.js";
import { mcpServersSchema } from "../mcp.js";
import { isProjectFile, type SettingsSource } from "../options.js";
import { listOf } from "../setting-kinds.js";
import { strictRules, text, texts } from "../settings.js";

const MANAGED_FOLDER = process.platform === "darwin" ? "/Library/Application Support/ClaudeCode" : "/etc/claude-code";

const flag = z.boolean().optional();
/** Claude Code writes "disable" here. Any other truthy value counts as the same. */
const disabling = z.unknown().transform(Boolean).optional();
const variable = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const effort = z.enum(EFFORTS);
const pathRule = z.union([z.string(), z.looseObject({ path: texts, access: z.string().optional() })]);
const hostRule = z.union([z.string(), z.looseObject({ domain: texts })]);
const serverRules = z.array(
  z.object({ serverName: text.optional(), serverCommand: texts.optional(), serverUrl: text.optional() }),
);

const permissions = z.looseObject({
  allow: listOf(z.string()).optional(),
  ask: strictRules.optional(),
  deny: strictRules.optional(),
  defaultMode: z.string().optional(),
  additionalDirectories: lenient(texts),
  disableBypassPermissionsMode: disabling,
  disableAutoMode: disabling,
  denyInsteadOfPrompting: flag,
  blockReadsOutsideWorkingDirectories: flag,
  blockWritesOutsideWorkingDirectories: flag,
});

const filesystem = z.looseObject({
  allowRead: lenient(texts),
  allowWrite: lenient(texts),
  denyRead: texts.optional(),
  denyWrite: texts.optional(),
  deny: z.array(pathRule).optional(),
  ask: z.array(pathRule).optional(),
  allowManagedReadPathsOnly: flag,
});

const network = z.looseObject({
  allowedDomains: texts.optional(),
  deniedDomains: texts.optional(),
  deny: z.array(hostRule).optional(),
  ask: z.array(hostRule).optional(),
  strictAllowlist: flag,
  allowManagedDomainsOnly: flag,
});

const credentials = z.looseObject({
  files: z.array(z.object({ path: text })).optional(),
  envVars: z.array(z.object({ name: text })).optional(),
});

const sandbox = z.looseObject({
  enabled: flag,
  failIfUnavailable: flag,
  autoAllowBashIfSandboxed: flag,
  allowUnsandboxedCommands: flag,
  excludedCommands: lenient(texts),
  allowManagedExcludedCommandsOnly: flag,
  filesystem: filesystem.optional(),
  network: network.optional(),
  credentials: credentials.optional(),
});

export const claudeSettingsSchema = z.looseObject({
  hooks: hooksSchema.optional(),
  disableAllHooks: flag,
  model: lenient(text),
  effortLevel: lenient(effort),
  env: lenient(z.record(z.string(), lenient(variable))),
  apiKeyHelper: lenient(text),
  autoCompactEnabled: lenient(z.boolean()),
  autoMemoryEnabled: lenient(z.boolean()),
  permissions: permissions.optional(),
  sandbox: sandbox.optional(),
  enabledPlugins: lenient(z.record(z.string(), z.unknown().transform(Boolean))),
  /** Listed so that it is not reported as ignored: only `claude plugin install` needs it. */
  extraKnownMarketplaces: z.unknown().optional(),
  managedMcpServers: lenient(mcpServersSchema),

  disableAutoMode: disabling,
  skillOverrides: z.record(z.string(), z.string()).optional(),
  disableSkillShellExecution: flag,
  availableModels: texts.optional(),
  deniedModels: texts.optional(),
  maxEffortLevel: effort.optional(),
  lockedEffortLevel: effort.optional(),
  disabledMcpjsonServers: texts.optional(),
  allowedMcpServers: serverRules.optional(),
  deniedMcpServers: serverRules.optional(),
  allowManagedHooksOnly: flag,
  allowManagedPermissionRulesOnly: flag,
  allowManagedMcpServersOnly: flag,
  strictPluginOnlyCustomization: z.union([z.boolean(), texts]).optional(),
  disableSideloadFlags: flag,
});

export type ClaudeSettings = z.infer<typeof claudeSettingsSchema>;

export interface ClaudeFile {
  source: SettingsSource;
  data: ClaudeSettings;
}

/** The path of the first file that passes the test. */
export function fileWith(files: ClaudeFile[], test: (data: ClaudeSettings) => unknown): string | undefined {
  return files.find(({ data }) => test(data))?.source.name;
}

/** Whether an administrator's file sets the key. */
export function isLocked(files: ClaudeFile[], key: string): boolean {
  return managedFiles(files).some(({ data }) => data[key]);
}

/** Whether only plugins and managed settings may bring things of this kind. */
export function isPluginOnly(files: ClaudeFile[], kind: "skills" | "agents" | "hooks" | "mcp"): boolean {
  return managedFiles(files).some(({ data: { strictPluginOnlyCustomization: kinds } }) =>
    Array.isArray(kinds) ? kinds.includes(kind) : kinds,
  );
}

export function managedFiles(files: ClaudeFile[]): ClaudeFile[] {
  return files.filter(({ source }) => source.scope === "managed");
}

/** The files whose allow-list counts: the administrator's, else the user's, else the project's. */
export function strongestFiles(files: ClaudeFile[], key: "allowedMcpServers" | "availableModels"): ClaudeFile[] {
  const having = files.filter(({ data }) => data[key]);
  const groups = [managedFiles(having), having.filter(({ source }) => !isProjectFile(source))];
  return groups.find((group) => group.length > 0) ?? having;
}

/** Where an administrator puts files for Claude Code. */
export function managedFolder(env: Env): string {
  return env.MINICODER_MANAGED_DIR || MANAGED_FOLDER;
}

/** The folders under which Claude Code files this project. A linked worktree shares those of its repository. */
export function projectKeys(places: Places): string[] {
  const { projectRoot } = places;
  const store = basename(dirname(gitDirOf(projectRoot))) === "worktrees" ? gitPaths(places).store : undefined;
  return store ? [dirname(store), projectRoot] : [projectRoot];
}
