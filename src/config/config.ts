// Lays the flags over the merged settings. The result is all that the rest of the program sees of either.
import type { AgentSettings } from "../agent/agent.js";
import { askedSystemPrompt } from "../agent/system-prompt.js";
import type { Workspace } from "../agent/workspace.js";
import { type Credential, credentialsInData } from "../base/credentials.js";
import { FLAG_NAMES } from "../base/option-names.js";
import { Secrets } from "../base/secrets.js";
import type { ClaudeCodeKey } from "../model/endpoint.js";
import type { PolicyOptions } from "../policy/policy.js";
import { type RuleSource, ruleTool } from "../policy/rules.js";
import type { PermissionMode } from "../policy/types.js";
import type { SessionChoice } from "../session/open.js";
import { modelChooser } from "./choose-model.js";
import type { IgnoredList } from "./ignored.js";
import type { MergedSettings } from "./layers.js";
import { hostList } from "./network.js";
import type { LoadContext } from "./options.js";
import type { Settings } from "./settings.js";
import { type ClaudeServers, findSources, type Sources } from "./sources.js";
import { readStoredKeys } from "./user-files.js";

const IDLE_TIMEOUT_SECONDS = 300;

/** Flags or restrictions change these, so they are read from `Config`'s own fields. Other settings pass through. */
type Reshaped =
  "model" | "effort" | "tools" | "permissions" | "sandbox" | "hooks" | "mcpServers" | "plugins" | "extensions";

export interface Config extends Omit<Settings, Reshaped>, Omit<Workspace, "policy" | "shell"> {
  agent: AgentSettings;
  permissions: Pick<PolicyOptions, "hosts" | "limits"> &
    Required<Pick<PolicyOptions, "allow" | "ask" | "deny" | "addDirs">> & { mode: PermissionMode };
  sandbox: Omit<Settings["sandbox"], "network"> & { network: boolean };
  session: SessionChoice & { persist: boolean };
  until?: string;
  untrackedInCheckout?: string[];
  /** The credentials that are written in the settings. */
  credentials: Credential[];
  sources: Sources;
  ignoredList: IgnoredList;
  /** What Claude Code's files hold. /new compares it, since some restrictions show in no other field. */
  claudeFiles: unknown;
}

export async function buildConfig(
  settings: MergedSettings,
  claude: { key?: ClaudeCodeKey; allKeys: string[]; servers: ClaudeServers; files: unknown },
  context: LoadContext & Pick<Config, "ignoredList">,
): Promise<Config> {
  const { options, ...workspace } = context;
  const { env, permissions, sandbox } = settings;
  const secrets = new Secrets(env);
  const storedKeys = await readStoredKeys(context.places);
  const keys = [options.apiKey, ...claude.allKeys, ...Object.values(storedKeys)];
  for (const key of keys) secrets.add(key);
  for (const name of settings.withheld) secrets.addVariable(name);

  const fromFlags = (rules: string[] = []): RuleSource[] => rules.map((rule) => ({ rule, base: context.places.cwd }));
  const allow = [...permissions.allow, ...fromFlags(options.allowedTools)];
  const { resume, forkSession, sessionId, sessionName, persistSession: persist = true } = options;
  return {
    ...settings,
    ...workspace,
    names: options.names ?? FLAG_NAMES,
    secrets,
    agent: {
      namedModels: Object.keys(settings.models),
      chooseModel: modelChooser({
        options,
        settings,
        env,
        secrets,
        warn: context.warn,
        claudeCodeKey: claude.key,
        storedKeys,
      }),
      effort: options.effort ?? settings.effort,
      thinking: options.thinking,
      systemPrompt: askedSystemPrompt(options.systemPrompt, options.appendSystemPrompt),
      tools: {
        listed: options.tools ?? settings.tools ?? ["default"],
        allowed: allow.map(({ rule }) => ruleTool(rule)),
        onlyListed: options.onlyNamedTools ?? false,
      },
      autoCompact: settings.autoCompact,
      maxSteps: options.maxTurns ?? Number.POSITIVE_INFINITY,
      maxBudgetUsd: options.maxBudgetUsd,
      idleTimeoutMs: (options.idleTimeoutSeconds ?? IDLE_TIMEOUT_SECONDS) * 1000,
      commandTimeoutMs: settings.commandTimeoutSeconds * 1000,
      maxCommandTimeoutMs: settings.maxCommandTimeoutSeconds * 1000,
      maxOutputCharacters: settings.maxOutputCharacters,
    },
    permissions: {
      mode: options.permissionMode ?? permissions.defaultMode ?? options.fallbackMode ?? "auto",
      allow,
      ask: permissions.ask,
      deny: [...permissions.deny, ...fromFlags(options.disallowedTools)],
      addDirs: [...permissions.additionalDirectories, ...(options.addDirs ?? [])],
      hosts: hostList(sandbox.network, context, env),
    },
    sandbox: {
      ...sandbox,
      enabled: options.sandbox ?? sandbox.enabled,
      network: Boolean(options.network ?? sandbox.network.enabled),
    },
    session: { resume, continue: options.continue, forkSession, sessionId, sessionName, persist },
    until: options.until,
    untrackedInCheckout: options.untrackedInCheckout,
    checkpoints: options.checkpoints ?? settings.checkpoints,
    credentials: credentialsInData([
      Object.values(settings.models).map(({ extraBody }) => extraBody),
      settings.mcpServers,
    ]),
    sources: await findSources(settings, claude.servers, context),
    claudeFiles: [claude.files, claude.servers],
  };
}
