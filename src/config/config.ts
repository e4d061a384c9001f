// Flags, environment and settings, resolved once. Nothing below app/ sees `RunOptions` or `Settings`.
import type { AgentSettings } from "../agent/agent.js";
import { askedSystemPrompt } from "../agent/system-prompt.js";
import type { Workspace } from "../agent/workspace.js";
import { type Credential, credentialsInData } from "../base/credentials.js";
import { FLAG_NAMES } from "../base/option-names.js";
import { Secrets } from "../base/secrets.js";
import { type Env, findPlaces } from "../files/places.js";
import { type HostEntry, type HostList, parseHostEntry } from "../policy/hosts.js";
import type { PolicyLimits } from "../policy/limits.js";
import { type RuleSource, ruleTool } from "../policy/rules.js";
import type { PermissionMode } from "../policy/types.js";
import type { SessionChoice } from "../session/open.js";
import { modelChooser } from "./choose-model.js";
import { IgnoredList } from "./ignored.js";
import type { RunOptions } from "./options.js";
import { localServices, registryHosts } from "./registries.js";
import type { Settings } from "./settings.js";
import { loadSettings } from "./settings.js";
import { findSources, type Sources } from "./sources.js";
import { createTrust, type TrustOptions } from "./trust.js";

const IDLE_TIMEOUT_SECONDS = 300;

export interface Config extends Omit<Workspace, "policy" | "shell"> {
  agent: AgentSettings;
  permissions: {
    mode: PermissionMode;
    allow: RuleSource[];
    ask: RuleSource[];
    deny: RuleSource[];
    addDirs: string[];
    hosts?: HostList;
    limits?: PolicyLimits;
  };
  sandbox: Settings["sandbox"];
  session: SessionChoice & { persist: boolean };
  until?: string;
  memory: boolean;
  checkpoints: boolean;
  maskSecrets: boolean;
  /** Those that the settings hold. */
  credentials: Credential[];
  sources: Sources;
  ignoredList: IgnoredList;
}

/** Rejects with a `UserError` when a settings file cannot be used. `ask` puts questions of trust to a person. */
export async function resolveConfig(
  options: RunOptions,
  { ask, warn }: Pick<TrustOptions, "ask" | "warn">,
): Promise<Config> {
  const { env: processEnv = process.env, names = FLAG_NAMES } = options;
  const places = findPlaces(options.cwd, processEnv);
  places.projectRoot = options.projectRoot ?? places.projectRoot;
  const trust = createTrust({ places, names, trustAll: options.trust ?? false, ask, warn });
  const ignoredList = new IgnoredList(places, warn);
  const loading = { options, places, trust, warn, ignored: ignoredList.add };
  const settings = await loadSettings(loading);
  const env = settings.claudeCode?.env ?? processEnv;

  const secrets = new Secrets(env);
  secrets.add(options.apiKey);

  const fromFlags = (rules: string[] = []): RuleSource[] => rules.map((rule) => ({ rule, base: places.cwd }));
  const allow = [...settings.allow, ...fromFlags(options.allowedTools)];
  const config: Config = {
    places,
    env,
    names,
    secrets,
    warn,
    ignored: ignoredList.add,
    ignoredList,
    trust,
    agent: {
      namedModels: Object.keys(settings.models),
      chooseModel: modelChooser({ options, settings, env, secrets, warn }),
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
      mode: options.permissionMode ?? settings.defaultMode ?? options.fallbackMode ?? "auto",
      allow,
      ask: settings.ask,
      deny: [...settings.deny, ...fromFlags(options.disallowedTools)],
      addDirs: [...settings.additionalDirectories, ...(options.addDirs ?? [])],
      hosts: hostList(settings, options, places.userHome, env),
    },
    sandbox: {
      ...settings.sandbox,
      enabled: options.sandbox ?? settings.sandbox.enabled,
      network: Boolean(options.network ?? settings.sandbox.network),
    },
    session: {
      resume: options.resume,
      continue: options.continue,
      forkSession: options.forkSession,
      sessionId: options.sessionId,
      sessionName: options.sessionName,
      persist: options.persistSession ?? true,
    },
    until: options.until,
    memory: settings.memory,
    checkpoints: options.checkpoints ?? settings.checkpoints,
    maskSecrets: settings.maskSecrets,
    credentials: credentialsInData([
      Object.values(settings.models).map(({ extraBody }) => extraBody),
      settings.mcpServers,
    ]),
    sources: await findSources(settings, loading),
  };
  settings.claudeCode?.enforce(config);
  return config;
}

function hostList({ hosts }: Settings, { network }: RunOptions, userHome: string, env: Env): HostList | undefined {
  const isLifted = network === "open" ? !hosts.isManaged : hosts.list === "none" && network !== "ask";
  if (isLifted) return undefined;
  const isDefault = hosts.list === "default" && network !== "ask";
  const hasUsual = isDefault || hosts.hasRegistries || network === "ask";
  const usual = hasUsual ? [...registryHosts(userHome, env), ...localServices(env)] : [];
  const entries = (texts: string[]): HostEntry[] => texts.flatMap((text) => parseHostEntry(text) ?? []);
  return { allowed: entries([...hosts.allowed, ...usual]), denied: entries(hosts.denied), isDefault };
}
