// An agent reads its settings and skills once. If they have changed by the time of /new, another agent takes its place.

import { join } from "node:path";
import type { Agent, AgentSettings } from "../../agent/agent.js";
import { openAgent } from "../../app/open-agent.js";
import { resolveConfig } from "../../app/resolve-config.js";
import type { RunOptions } from "../../config/options.js";
import { entriesOf, isFolder, real, stampOf, statsOf } from "../../files/disk.js";
import type { Policy } from "../../policy/policy.js";

/** Enough for a plugin's skills/NAME/SKILL.md. */
const MAX_DEPTH = 3;
const NO_SESSION = { resume: undefined, continue: false, sessionId: undefined, sessionName: undefined };

/** What the user can change at the prompt. */
type Choices = Pick<Agent, "model"> &
  Pick<AgentSettings, "effort"> &
  Pick<Policy, "mode" | "rules" | "excludedCommands"> & { folders: string[] };

export interface Reloader {
  /** The agent that goes on. The prompt's loop closes the one before it. */
  agent: Agent;
  /** Rejects with a `UserError` if a settings file is broken. */
  hasChanged(): Promise<boolean>;
  reload(): Promise<void>;
}

export async function createReloader(agent: Agent, options: RunOptions): Promise<Reloader> {
  let fromFiles = choicesOf(agent);
  let fingerprint = await fingerprintOf(options);
  const reloader: Reloader = {
    agent,
    hasChanged: async () => (await fingerprintOf(options)) !== fingerprint,
    async reload() {
      const previous = reloader.agent;
      const until = previous.extensions.map((each) => each.reportTurn?.().until?.command).find(Boolean);
      const next = await openAgent({ ...options, ...NO_SESSION, until }, { ...previous.host, replacesAgent: true });
      next.sessionSource = "clear";
      next.budget.spentUsd = previous.budget.spentUsd;
      const before = fromFiles;
      fromFiles = choicesOf(next);
      repeatChanges(before, choicesOf(previous), next);
      reloader.agent = next;
      fingerprint = await fingerprintOf(options);
    },
  };
  return reloader;
}

function choicesOf({ model, settings: { effort }, workspace }: Agent): Choices {
  const { mode, rules, excludedCommands, roots } = workspace.policy;
  return { model, effort, mode, rules, excludedCommands, folders: [...roots.work] };
}

/** What the user changed at the prompt holds for the whole run, so it outranks the files that `next` has read. */
function repeatChanges(before: Choices, after: Choices, next: Agent): void {
  const { policy, secrets } = next.workspace;
  if (after.model !== before.model) {
    secrets.add(after.model.key);
    next.setModel(after.model);
  }
  if (after.effort !== before.effort) next.settings.effort = after.effort;
  if (after.mode !== before.mode && policy.allowsMode(after.mode)) policy.mode = after.mode;
  // A rule that has since come back as another kind, such as a deny rule, stays.
  const removed = without(before.rules, after.rules).map(({ behavior, rule }) => behavior + rule);
  const kept = policy.rules.filter(({ behavior, rule }) => !removed.includes(behavior + rule));
  policy.rules = [...kept, ...without(after.rules, before.rules)];
  const confined = without(before.excludedCommands, after.excludedCommands);
  policy.excludedCommands = without(policy.excludedCommands, confined);
  for (const folder of without(after.folders, before.folders)) policy.addRoot("work", folder);
}

function without<T>(items: readonly T[], others: readonly T[]): T[] {
  return items.filter((item) => !others.includes(item));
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
