// The keys of Claude Code's settings that have an effect here. A key that restricts nothing is lenient: a bad value
// of it stops no start, and is listed as ignored.
import * as z from "zod";
import { lenient } from "../../base/json.js";
import { EFFORTS } from "../../model/types.js";
import { mcpServersSchema } from "../mcp.js";
import { rulesSchema, settingsSchema, texts } from "../settings-schema.js";

const text = z.string().trim().min(1);
const flag = z.boolean().optional();
/** Claude Code writes "disable". Whatever else is not false was meant so too. */
const disabling = z.unknown().transform(Boolean).optional();
const variable = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const effort = z.enum(EFFORTS);
const pathRule = z.union([z.string(), z.looseObject({ path: texts, access: z.string().optional() })]);
const hostRule = z.union([z.string(), z.looseObject({ domain: texts })]);
const serverRules = z.array(
  z.object({ serverName: text.optional(), serverCommand: texts.optional(), serverUrl: text.optional() }),
);

const permissions = rulesSchema.extend({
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

const knownKeys = settingsSchema.pick({ hooks: true, disableAllHooks: true }).extend({
  model: lenient(text),
  effortLevel: lenient(effort),
  env: lenient(z.record(z.string(), variable)),
  apiKeyHelper: lenient(text),
  autoCompactEnabled: lenient(z.boolean()),
  autoMemoryEnabled: lenient(z.boolean()),
  permissions: permissions.optional(),
  sandbox: sandbox.optional(),
  enabledPlugins: lenient(z.record(z.string(), z.unknown().transform(Boolean))),
  /** Only `claude plugin install` needs it, and what that installs is read. */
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

/** A variable with a bad value becomes the unknown key `env.NAME`, so that it is named and the others are kept. */
function setAsideBadVariables(file: unknown): unknown {
  const { data } = z.looseObject({ env: z.record(z.string(), z.unknown()) }).safeParse(file);
  if (!data) return file;
  for (const [name, value] of Object.entries(data.env)) {
    if (variable.safeParse(value).success) continue;
    delete data.env[name];
    data[`env.${name}`] = value;
  }
  return data;
}

export const claudeSettingsSchema = z.preprocess(setAsideBadVariables, knownKeys);

export type ClaudeSettings = z.infer<typeof claudeSettingsSchema>;
export type ServerRule = z.infer<typeof serverRules>[number];

/** The dotted names of the keys that are not above, or whose value could not be read. */
export function unusedKeys(file: ClaudeSettings): string[] {
  const parts: [string, object | undefined, z.ZodObject][] = [
    ["", file, knownKeys],
    ["permissions.", file.permissions, permissions],
    ["sandbox.", file.sandbox, sandbox],
    ["sandbox.filesystem.", file.sandbox?.filesystem, filesystem],
    ["sandbox.network.", file.sandbox?.network, network],
    ["sandbox.credentials.", file.sandbox?.credentials, credentials],
  ];
  return parts.flatMap(([prefix, part = {}, { shape }]) =>
    Object.entries(part)
      .filter(([key]) => !/^(\$|\/\/|#|_comment)/.test(key))
      .filter(([key, value]) => value === undefined || !Object.hasOwn(shape, key))
      .map(([key]) => prefix + key),
  );
}
