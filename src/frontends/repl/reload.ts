// An agent reads its settings and skills once. If they have changed by the time of /new, another agent takes its place.

import { join } from "node:path";
import type { Agent } from "../../agent/agent.js";
import { openAgent } from "../../app/open-agent.js";
import { resolveConfig } from "../../app/resolve-config.js";
import type { RunOptions } from "../../config/options.js";
import { entriesOf, isFolder, real, stampOf, statsOf } from "../../files/disk.js";

/** Enough for a plugin's skills/NAME/SKILL.md. */
const MAX_DEPTH = 3;

export interface Reloader {
  /** The agent that goes on, once `openSuccessor` has run. */
  successor?: Agent;
  /** Rejects with a `UserError` if a settings file is broken. */
  hasChanged(): Promise<boolean>;
  openSuccessor(): Promise<void>;
}

export async function createReloader(agent: Agent, options: RunOptions): Promise<Reloader> {
  const { policy } = agent.workspace;
  const { mode, rules, roots } = policy;
  const atStart = { model: agent.model, effort: agent.settings.effort, folders: [...roots.work] };
  const fingerprint = await fingerprintOf(options);
  const reloader: Reloader = {
    hasChanged: async () => (await fingerprintOf(options)) !== fingerprint,
    async openSuccessor() {
      const noSession = { resume: undefined, continue: false, sessionId: undefined, sessionName: undefined };
      const next = await openAgent({ ...options, ...noSession }, { ...agent.host, replacesAgent: true });
      next.sessionSource = "clear";
      next.budget.spentUsd = agent.budget.spentUsd;
      // What the user chose at the prompt holds for the whole run, so it outranks the files.
      const nextPolicy = next.workspace.policy;
      if (agent.model !== atStart.model) {
        next.workspace.secrets.add(agent.model.key);
        next.setModel(agent.model);
      }
      if (agent.settings.effort !== atStart.effort) next.settings.effort = agent.settings.effort;
      if (policy.mode !== mode && nextPolicy.allowsMode(policy.mode)) nextPolicy.mode = policy.mode;
      nextPolicy.rules = [...nextPolicy.rules, ...policy.rules.filter((rule) => !rules.includes(rule))];
      for (const folder of roots.work) if (!atStart.folders.includes(folder)) nextPolicy.addRoot("work", folder);
      reloader.successor = next;
    },
  };
  return reloader;
}

async function fingerprintOf(options: RunOptions): Promise<string> {
  // Settings that still need the user's trust show only as a warning.
  const warnings: string[] = [];
  const { secrets, ignoredList, ...config } = await resolveConfig(options, { warn: (text) => warnings.push(text) });
  const { skills, commands, agents, plugins } = config.sources;
  const stamps = [...skills, ...commands, ...agents, ...plugins].map(({ path }) => stampsIn(path, MAX_DEPTH));
  return JSON.stringify([config, warnings, stamps]);
}

function stampsIn(folder: string, depth: number): string[] {
  return entriesOf(folder).flatMap(({ name }) => {
    const path = join(folder, name);
    if (/\.(md|json)$/i.test(name)) return `${path} ${stampOf(statsOf(real(path)))}`;
    return depth > 1 && !name.startsWith(".") && isFolder(path) ? stampsIn(path, depth - 1) : [];
  });
}
