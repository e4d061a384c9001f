// The only wiring: from options and a front end to a running agent.

import { Agent } from "../agent/agent.js";
import type { Question } from "../agent/context.js";
import type { AgentEvent } from "../agent/events.js";
import { runTurn } from "../agent/loop/turn.js";
import { readyModel } from "../agent/ready-model.js";
import type { Host, Workspace } from "../agent/workspace.js";
import type { CredentialSource } from "../base/secrets.js";
import { createQueue, unlessAborted } from "../base/time.js";
import type { Config } from "../config/config.js";
import { createCredentialFinder } from "../config/credential-files.js";
import type { RunOptions } from "../config/options.js";
import { saveExcludedCommands } from "../config/user-files.js";
import { backupFolder, ensureWorkDir } from "../files/places.js";
import { removeDeadDrafts } from "../files/safe-write.js";
import { preload } from "../model/client/client.js";
import { Policy } from "../policy/policy.js";
import { openSession, type Store } from "../session/open.js";
import { Shell } from "../shell/shell.js";
import { type Additions, loadExtensions } from "./builtins.js";
import { resolveConfig } from "./resolve-config.js";

/** A host, with what it adds to the agent. */
export type FrontEnd = Host & Additions;

/**
 * Rejects with a `UserError` when the settings, the key or the session to resume are not in order. If `signal` fires
 * first it rejects too, and closes the agent once that is there.
 */
export async function openAgent(
  options: RunOptions,
  frontEnd: FrontEnd,
  signal: AbortSignal = new AbortController().signal,
): Promise<Agent> {
  const opening = wire(options, frontEnd, signal);
  try {
    return await unlessAborted(opening, signal);
  } catch (error) {
    opening.then((agent) => agent.close()).catch(() => {});
    throw error;
  }
}

async function wire(options: RunOptions, frontEnd: FrontEnd, signal: AbortSignal): Promise<Agent> {
  const host = orderlyHost(frontEnd);
  const inform = (text: string): void => host.onEvent({ type: "notice", level: "info", text });
  const warn = (text: string): void => host.onEvent({ type: "notice", level: "warning", text });
  // Only a host that can approve has a person behind it; a piped line must never answer a question of trust.
  const ask = host.approve && host.ask && (async (question: Question) => host.ask?.(question, signal));

  const config = await resolveConfig(options, { ask, warn });
  const { places, names, secrets } = config;
  const workspace = openWorkspace(config, host.approve && host.ask);
  const store: Store = { home: places.home, cwd: places.cwd, persist: config.session.persist, names, secrets, warn };
  const opened = openSession(store, config.session);
  if (config.session.continue && opened.source === "startup") {
    inform("There is no session to continue here, so this is a new one.");
  }

  try {
    const agent = new Agent({ workspace, settings: config.agent, host, store, opened, runTurn });
    await readyModel(agent, signal);
    // Only now, so that a mistyped word leaves no folder behind when the run cannot start.
    if (ensureWorkDir(places.cwd)) inform(`created the folder ${places.cwd}`);
    // The probe runs in another process while the rest loads.
    workspace.shell.sandbox().catch(() => {});
    await loadExtensions(agent, config, frontEnd);
    agent.catalogue.warnOfIdleRules();
    config.ignoredList.announce(inform);
    preload(agent.model.api);
    return agent;
  } catch (error) {
    opened.session.close();
    await workspace.shell.close();
    throw error;
  }
}

/** The policy asks the shell which sandbox works, and the shell asks the policy what to enforce. */
export function openWorkspace(config: Config, ask?: Host["ask"]): Workspace {
  const { places, env, names, secrets, warn, ignored, trust } = config;
  const { enabled, network, allowRead, allowWrite, excludedCommands } = config.sandbox;
  removeDeadDrafts(backupFolder(places));
  const { hosts } = config.permissions;
  const policy = new Policy({
    ...config.permissions,
    hosts: hosts?.isDefault && !(enabled && network) ? undefined : hosts,
    places,
    env,
    names,
    allowRead,
    allowWrite,
    excludedCommands,
    warn,
    saveExcluded: (patterns) => saveExcludedCommands(places, patterns),
    async confinement() {
      const { tier } = await shell.sandbox();
      return tier === "off" || tier === "none" ? tier : "sandboxed";
    },
  });
  for (const path of config.sources.protectedPaths) policy.protect(path);
  if (config.maskSecrets) secrets.watch(credentialSource(config, policy, ask));
  const shell: Shell = new Shell({
    places,
    env,
    secrets,
    policy,
    ask,
    sandbox: enabled,
    network,
    warn,
  });
  return { places, env, names, secrets, policy, shell, warn, ignored, trust };
}

function credentialSource(config: Config, { answers, roots }: Policy, ask?: Host["ask"]): CredentialSource {
  return {
    find: createCredentialFinder(config.places, config.env, config.credentials, roots.work),
    isShown: (name) => answers.get("secret", name) === true,
    async ask(name, signal) {
      if (answers.get("secret", name) !== undefined) return;
      const text = `show the secret ${name} to the model, in this project?`;
      const detail = `The model tried to write ${name}, which is masked. A yes sends its value to the provider and the log.`;
      const answer = await ask?.({ text, detail, confirm: true }, signal);
      if (answer === "y" || answer === "n") answers.save({ kind: "secret", subject: name, allowed: answer === "y" });
    },
  };
}

/** The front end as the agent may rely on it: its listener never throws, and it gets one question at a time. */
function orderlyHost({ attended, locksFolder, onEvent, onPrompt, approve, ask }: FrontEnd): Host {
  // Subagents run side by side, but a person answers one question at a time.
  const oneAtATime = createQueue();
  function queued<Asked, Answer>(
    put: (asked: Asked, signal: AbortSignal) => Promise<Answer>,
    ifAborted: Answer,
  ): typeof put {
    return (asked, signal) => oneAtATime(async () => (signal.aborted ? ifAborted : put(asked, signal)));
  }
  return {
    attended,
    locksFolder,
    onPrompt,
    onEvent(event: AgentEvent): void {
      try {
        onEvent(event);
      } catch {
        // A listener's fault must not leave a step half recorded.
      }
    },
    ask: ask && queued(ask, undefined),
    approve: approve && queued(approve, { allow: false }),
  };
}
