// Makes the parts that every conversation of one agent shares, from flags, environment and settings.

import type { Approval, ApprovalRequest, Question } from "../agent/context.js";
import type { AgentEvent } from "../agent/events.js";
import type { Services } from "../agent/services.js";
import { FLAG_NAMES, type OptionNames } from "../base/option-names.js";
import { Secrets } from "../base/secrets.js";
import { createQueue } from "../base/time.js";
import type { Host, RunOptions } from "../config/options.js";
import { loadSettings, type Settings, saveExcludedCommands } from "../config/settings.js";
import { createTrust } from "../config/trust.js";
import { removeDeadDrafts } from "../files/drafts.js";
import { backupFolder, type Env, ensureWorkDir, findPlaces, type Places } from "../files/places.js";
import { resolveModel } from "../model/models.js";
import type { Model } from "../model/types.js";
import { Policy } from "../policy/policy.js";
import type { RuleSource } from "../policy/rules.js";
import type { Store } from "../session/open.js";
import { createShell } from "../shell/shell.js";
import type { Shell } from "../shell/types.js";

export interface Parts extends Pick<Services, "places" | "env" | "policy" | "shell" | "warn" | "trust"> {
  options: RunOptions;
  settings: Settings;
  store: Store;
  names: OptionNames;
  secrets: Secrets;
  emit(event: AgentEvent): void;
  approve?(request: ApprovalRequest, signal: AbortSignal): Promise<Approval>;
  ask(question: Question, signal: AbortSignal): Promise<string | undefined>;
  /** Without a name: the one from the flags, the environment, the resumed session or the settings, in that order. */
  chooseModel(name?: string, sessionModel?: string): Model;
}

export async function makeParts(options: RunOptions, host: Host, closing: AbortSignal): Promise<Parts> {
  const { env = process.env, names = FLAG_NAMES } = options;
  const places = findPlaces(options.cwd, env);
  places.projectRoot = options.projectRoot ?? places.projectRoot;
  const emit = (event: AgentEvent): void => {
    try {
      host.onEvent(event);
    } catch {
      // A listener's fault must not leave a step half recorded.
    }
  };
  const warn = (text: string): void => emit({ type: "notice", level: "warning", text });

  // Subagents run side by side, but a person answers one question at a time.
  const oneAtATime = createQueue();
  const ask: Parts["ask"] = (question, signal) =>
    oneAtATime(async () => (signal.aborted ? undefined : host.ask?.(question, signal)));
  const approve: Parts["approve"] =
    host.approve &&
    ((request, signal) =>
      oneAtATime(async () => (!signal.aborted && host.approve?.(request, signal)) || { allow: false }));

  // Only a host that can approve has a person behind it; a piped line must never answer a question of trust.
  const askTrust = host.approve && host.ask && ((question: Question) => ask(question, closing));
  const trust = createTrust({ places, names, trustAll: options.trust ?? false, ask: askTrust, warn });
  const settings = await loadSettings(options, places, trust, warn);
  if (ensureWorkDir(places.cwd)) emit({ type: "notice", level: "info", text: `created the folder ${places.cwd}` });

  removeDeadDrafts(backupFolder(places));
  const keyVariables = Object.values(settings.models).flatMap((model) => model.apiKeyEnv ?? []);
  const secrets = new Secrets(env, keyVariables);
  secrets.add(options.apiKey);
  const { policy, shell } = confine({ options, settings, places, env, secrets, warn });
  const { apiKey, baseUrl, contextWindow } = options;
  return {
    ...{ options, settings, places, env, names, secrets, policy, shell, emit, warn, approve, ask, trust },
    store: { home: places.home, cwd: places.cwd, persist: options.persistSession ?? true, names, warn },
    chooseModel(name, sessionModel) {
      name ||= options.model || env.ANTHROPIC_MODEL || sessionModel || settings.model;
      return resolveModel({ name, named: settings.models, env, apiKey, baseUrl, contextWindow });
    },
  };
}

interface Confinement {
  options: RunOptions;
  settings: Settings;
  places: Places;
  env: Env;
  secrets: Secrets;
  warn(text: string): void;
}

/** The policy asks the shell which sandbox works, and the shell asks the policy what to enforce. */
function confine({ options, settings, places, env, secrets, warn }: Confinement): {
  policy: Policy;
  shell: Shell;
} {
  const fromFlags = (rules: string[] = []): RuleSource[] => rules.map((rule) => ({ rule, base: places.cwd }));
  const { allowRead, allowWrite, excludedCommands } = settings.sandbox;
  const policy = new Policy({
    ...{ places, allowRead, allowWrite, excludedCommands, warn },
    names: options.names,
    mode: options.permissionMode ?? settings.defaultMode ?? options.fallbackMode ?? "auto",
    allow: [...settings.allow, ...fromFlags(options.allowedTools)],
    ask: settings.ask,
    deny: [...settings.deny, ...fromFlags(options.disallowedTools)],
    addDirs: [...settings.additionalDirectories, ...(options.addDirs ?? [])],
    saveExcluded: (patterns) => saveExcludedCommands(places, patterns),
    async confinement() {
      const { tier } = await shell.sandbox();
      return tier === "off" || tier === "none" ? tier : "sandboxed";
    },
  });
  const sandbox = options.sandbox ?? settings.sandbox.enabled;
  const network = options.network ?? settings.sandbox.network;
  const shell: Shell = createShell({ places, env, secrets, policy, sandbox, network, warn });
  return { policy, shell };
}
