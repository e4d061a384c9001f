// Skills and commands. The first message lists their names and descriptions; a body is loaded when it is used.

import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import { isAmong } from "../../agent/catalogue.js";
import type { Context } from "../../agent/context.js";
import type { LoadedCommand, LoadedExtension } from "../../agent/extension.js";
import { readyModel } from "../../agent/ready-model.js";
import { defineTool, type Tool } from "../../agent/tool.js";
import { messageOf, ToolError } from "../../base/errors.js";
import { count, cutMiddle, oneLine, withCommas } from "../../base/text.js";
import type { Sources } from "../../config/sources.js";
import { ruleTool } from "../../policy/rules.js";
import type { Access } from "../../policy/types.js";
import { isInOpening } from "../../session/session.js";
import { modelNamedIn } from "../definitions/trust.js";
import type { Hook } from "../hooks/dispatch.js";
import { createHooks } from "../hooks/hooks.js";
import { findSkills, type Skill } from "./find.js";
import { fillSkill, type OpenedSkill, openSkill } from "./load.js";

const MAX_LIST_CHARACTERS = 60_000;
const MAX_BODY_CHARACTERS = 100_000;
/** The room for the two columns of /skills in a terminal of 80 columns. */
const TABLE_COLUMNS = 75;
const MIN_DESCRIPTION_COLUMNS = 30;

export async function createSkills(sources: Sources, agent: Agent): Promise<LoadedExtension[]> {
  const { skills, commands, onlySkills: only } = sources;
  const { workspace } = agent;
  const offered = agent.catalogue.mayOffer("Skill");
  const all = await findSkills(skills, commands, workspace);
  const listed: Skill[] = [];
  const hasRules = workspace.policy.rules.some(({ tool }) => tool === "skill");
  for (const skill of all) {
    if (!offered || !skill.forModel || only?.some((name) => isNamed(skill, name)) === false) continue;
    if (!hasRules || (await workspace.policy.judge("Skill", accessTo(skill))).decision !== "deny") listed.push(skill);
  }
  const find = (name: string): Skill | undefined =>
    listed.find((skill) => skill.name === name) ?? listed.find((skill) => isNamed(skill, name));

  // A skill's hooks, and the optional tools that it names, last from its first use to the end of the session.
  const inUse = new Set<string>();
  const hooks: Hook[] = [];
  const optionalTools: Tool[] = [];

  async function startForSession({ name }: Skill, opened: OpenedSkill): Promise<void> {
    if (inUse.has(name)) return;
    inUse.add(name);
    hooks.push(...opened.hooks);
    const { catalogue } = agent;
    const wanted = opened.allowed.map(ruleTool).filter((tool) => isAmong(catalogue.namesOff(), tool));
    const loaded = await catalogue.loadOptional(wanted);
    optionalTools.push(...loaded);
    if (loaded.length > 0) agent.reloadTools();
  }

  async function use(skill: Skill, call: { args: string; typed: boolean }, context: Context): Promise<string> {
    const opened = await openSkill(skill, sources, agent);
    await startForSession(skill, opened);
    await startForTurn(skill, opened, context, agent);
    return cutMiddle(await fillSkill(opened, call, context, agent), MAX_BODY_CHARACTERS);
  }
  async function load(skill: Skill, call: { args: string; typed: boolean }, context: Context): Promise<string> {
    const text = await use(skill, call, context);
    context.record("skill", { name: skill.name, text });
    return text;
  }
  /** A resumed conversation still holds the skills' words, so it needs their hooks and tools too. */
  async function restoreEffects(context: Context): Promise<void> {
    const names = new Set(recordedLoads(context).map(({ name }) => name));
    for (const skill of all.filter(({ name }) => names.has(name))) {
      await openSkill(skill, sources, agent).then(
        (opened) => startForSession(skill, opened),
        (error: unknown) => workspace.warn(messageOf(error)),
      );
    }
  }

  const tool = defineTool({
    name: "Skill",
    description: "Load a skill's instructions, then follow them. Do so first whenever a listed skill fits the task.",
    input: z.object({ skill: z.string(), args: z.string().optional() }),
    keepOutput: true,
    maxCharacters: MAX_BODY_CHARACTERS,
    label: ({ skill }) => skill,
    access({ skill: name }) {
      const skill = find(name);
      return skill ? accessTo(skill) : [];
    },
    run({ skill: name, args = "" }, context) {
      const skill = find(name);
      if (skill) return load(skill, { args, typed: false }, context);
      throw new ToolError(
        `There is no skill "${name}" for you. The skills are: ${listed.map((each) => each.name).join(", ")}.`,
      );
    },
  });

  const toCommand = (skill: Skill): LoadedCommand => ({
    name: skill.name,
    yields: true,
    description: oneLine(skill.description, 100),
    argumentHint: skill.argumentHint,
    async run(args, context) {
      const body = await load(skill, { args, typed: true }, context);
      return { prompt: `Follow the skill ${skill.name}.\n\n${body}` };
    },
  });
  const room = Math.max(MIN_DESCRIPTION_COLUMNS, TABLE_COLUMNS - Math.max(...all.map(({ name }) => name.length)));
  const row = ({ name, description }: Skill): string[] => [name, oneLine(description, room)];
  const list: LoadedCommand = {
    name: "skills",
    description: "list the skills",
    atOnce: true,
    run: () => (all.length > 0 ? { table: [["skill", "description"], ...all.map(row)] } : "No skills were found."),
  };

  const skillTools = listed.length > 0 ? [tool] : [];
  const extension: LoadedExtension = {
    name: "skills",
    tools: async () => [...skillTools, ...optionalTools],
    commands: [list, ...all.filter((skill) => skill.forUser).map(toCommand)],
    async onSessionStart(source, context) {
      if (source === "resume" || source === "fork") await restoreEffects(context);
      const text = listed.length > 0 && listing(listed, agent);
      if (text && !isInOpening(agent.session, text)) return text;
    },
    onCompact: (_, context) => loadedSkills(context, agent),
    inventory: () => ({ skills: all.filter((skill) => skill.forUser).map(({ name }) => name) }),
    async skillText(name, context) {
      const skill = find(name);
      return skill && use(skill, { args: "", typed: false }, context);
    },
    onClose() {
      inUse.clear();
      hooks.length = 0;
      optionalTools.length = 0;
    },
  };
  // The hooks come first, so that they hear of the session's end before they are dropped.
  return [createHooks(hooks, agent), extension];
}

/** A skill's rules and model last until the turn ends. */
async function startForTurn(skill: Skill, opened: OpenedSkill, context: Context, agent: Agent): Promise<void> {
  const { allowed, denied, model } = opened;
  const { policy } = agent.workspace;
  agent.turn?.cleanUps.push(policy.addRules("deny", denied), policy.addRules("allow", allowed));
  // A list of tools that was made under these rules lacks the ones that they deny.
  if (denied.length > 0) agent.turn?.cleanUps.push(() => agent.reloadTools());
  // A subagent keeps its model, and must not change its parent's.
  const name = context.subagent ? undefined : modelNamedIn(skill, model, agent);
  if (!name) return;
  const before = agent.model;
  const chosen = agent.findModel({ name });
  if (chosen.id === before.id) return;
  await readyModel(agent, context.signal, chosen);
  agent.model = chosen;
  context.notify(`The skill ${skill.name} uses ${chosen.name} for this turn.`);
  // This clean-up goes first, so that several changes in one turn are taken back last first.
  agent.turn?.cleanUps.unshift(() => {
    if (agent.model !== chosen) return;
    agent.model = before;
    agent.session.setStatus({ model: before.name, origin: before.origin });
  });
}

function recordedLoads(context: Context): { name: string; text: string }[] {
  const schema = z.object({ name: z.string(), text: z.string() });
  return context.records("skill").flatMap((data) => schema.safeParse(data).data ?? []);
}

/** The skills that were loaded, word for word and the latest first, as far as they leave the window room. */
function loadedSkills(context: Context, { model }: Agent): string {
  const loads = recordedLoads(context);
  const latest = new Map(loads.map(({ name, text }) => [name, text]));
  let room = Math.min(MAX_BODY_CHARACTERS, model.contextWindow / 2);
  const parts = [...new Set(loads.map(({ name }) => name).reverse())].map((name) => {
    const text = latest.get(name) ?? "";
    if (text.length > room) return `The skill ${name} was in use. Load it again if it still applies.`;
    room -= text.length;
    return `The skill ${name}, as it was loaded:\n${text}`;
  });
  return parts.join("\n\n");
}

/** A rule may name a plugin's skill with or without the plugin's name. */
function accessTo({ name, namespace }: Skill): Access[] {
  return [name, ...(namespace ? [name.slice(namespace.length + 1)] : [])].map((each) => ({
    kind: "named",
    name: each,
  }));
}

/** A plugin's skill also answers to its bare name. */
function isNamed({ name, namespace }: Skill, wanted: string): boolean {
  const bare = wanted.trim().replace(/^\//, "");
  return name === bare || name === `${namespace}:${bare}`;
}

/** Descriptions are shortened evenly when the list would crowd the context window. */
function listing(skills: Skill[], { model, workspace: { warn } }: Agent): string {
  const cap = Math.min(MAX_LIST_CHARACTERS, Math.floor(model.contextWindow / 2));
  let lines = skills.map(({ name, description }) => `- ${name}: ${description}`);
  if (lines.join("\n").length > cap) {
    const share = Math.floor(cap / skills.length);
    lines = skills.map(({ name, description }) =>
      oneLine(`- ${name}: ${description}`, Math.max(share - 1, name.length + 4)),
    );
    warn(
      `The list of ${count(skills.length, "skill")} is over ${withCommas(cap)} characters, so their descriptions were shortened. Remove some.`,
    );
  }
  return `Skills that the Skill tool can load:\n${cutMiddle(lines.join("\n"), cap)}`;
}
