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
import { modelNamedIn } from "../definitions/definitions.js";
import type { Hook } from "../hooks/dispatch.js";
import { createHooks } from "../hooks/hooks.js";
import { findSkills, type Skill } from "./find.js";
import { type OpenedSkill, openSkill } from "./load.js";

const MAX_LIST_CHARACTERS = 60_000;
const MAX_BODY_CHARACTERS = 100_000;

const loadRecord = z.object({ name: z.string(), text: z.string() });

export async function createSkills(sources: Sources, agent: Agent): Promise<LoadedExtension[]> {
  const { workspace, catalogue } = agent;
  const all = await findSkills(sources, workspace);
  const forUser = all.filter((skill) => skill.forUser);
  const listed: Skill[] = [];
  for (const skill of catalogue.mayOffer("Skill") ? all : []) {
    const isWanted = skill.forModel && (sources.onlySkills?.some((name) => isNamed(skill, name)) ?? true);
    const { decision } = await workspace.policy.judge("Skill", accessTo(skill));
    if (isWanted && decision !== "deny") listed.push(skill);
  }
  const find = (name: string): Skill | undefined =>
    listed.find((skill) => skill.name === name) ?? listed.find((skill) => isNamed(skill, name));

  // A skill's hooks, and the optional tools that it names, last from its first use to the end of the session.
  const inUse = new Set<Skill>();
  const hooks: Hook[] = [];
  const optionalTools: Tool[] = [];

  async function startForSession(skill: Skill): Promise<OpenedSkill> {
    const opened = await openSkill(skill, sources, agent);
    if (inUse.has(skill)) return opened;
    inUse.add(skill);
    hooks.push(...opened.hooks);
    const wanted = opened.allowed.map(ruleTool).filter((tool) => isAmong(catalogue.namesOff(), tool));
    const loaded = await catalogue.loadOptional(wanted);
    optionalTools.push(...loaded);
    if (loaded.length > 0) agent.reloadTools();
    return opened;
  }

  async function use(skill: Skill, args: string, by: "user" | "model", context: Context): Promise<string> {
    const opened = await startForSession(skill);
    await startForTurn(skill, opened, context, agent);
    return cutMiddle(await opened.fill(args.trim(), by, context), MAX_BODY_CHARACTERS);
  }

  /** Also records the text, for a summary and a resume. */
  async function load(skill: Skill, args: string, by: "user" | "model", context: Context): Promise<string> {
    const text = await use(skill, args, by, context);
    context.record("skill", { name: skill.name, text });
    return text;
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
      if (skill) return load(skill, args, "model", context);
      const names = listed.map((each) => each.name).join(", ");
      throw new ToolError(`There is no skill "${name}" for you. The skills are: ${names}.`);
    },
  });

  const toCommand = (skill: Skill): LoadedCommand => ({
    name: skill.name,
    yields: true,
    description: oneLine(skill.description, 100),
    argumentHint: skill.argumentHint,
    async run(args, context) {
      return { prompt: `Follow the skill ${skill.name}.\n\n${await load(skill, args, "user", context)}` };
    },
  });
  const rows = all.map(({ name, description }) => [name, oneLine(description, 100)]);
  const list = all.length > 0 ? { table: [["skill", "description"], ...rows] } : "No skills were found.";

  const extension: LoadedExtension = {
    name: "skills",
    tools: async () => (listed.length > 0 ? [tool, ...optionalTools] : [...optionalTools]),
    commands: [
      { name: "skills", description: "list the skills", atOnce: true, run: () => list },
      ...forUser.map(toCommand),
    ],
    async onSessionStart(source, context) {
      // A resumed conversation still holds the skills' words, so it needs their hooks and tools too.
      const earlier = source === "resume" || source === "fork" ? loadedTexts(context) : undefined;
      for (const skill of all.filter(({ name }) => earlier?.has(name))) {
        await startForSession(skill).catch((error: unknown) => workspace.warn(messageOf(error)));
      }
      const text = listed.length > 0 && listing(listed, agent);
      if (text && !isInOpening(agent.session, text)) return text;
    },
    onCompact: (_, context) => loadedSkills(context, agent),
    inventory: () => ({ skills: forUser.map(({ name }) => name) }),
    async skillText(name, context) {
      const skill = find(name);
      return skill && use(skill, "", "model", context);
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

/** The latest text of each skill that was loaded, by its name, and the latest skill first. */
function loadedTexts(context: Context): Map<string, string> {
  const texts = new Map<string, string>();
  const loads = context.records("skill").flatMap((data) => loadRecord.safeParse(data).data ?? []);
  for (const { name, text } of loads.reverse()) if (!texts.has(name)) texts.set(name, text);
  return texts;
}

/** The skills that were loaded, word for word, as far as they leave the window room. */
function loadedSkills(context: Context, { model }: Agent): string {
  let room = Math.min(MAX_BODY_CHARACTERS, model.contextWindow / 2);
  const parts = [...loadedTexts(context)].map(([name, text]) => {
    if (text.length > room) return `The skill ${name} was in use. Load it again if it still applies.`;
    room -= text.length;
    return `The skill ${name}, as it was loaded:\n${text}`;
  });
  return parts.join("\n\n");
}

/** A rule may name a plugin's skill with or without the plugin's name. */
function accessTo({ name, namespace }: Skill): Access[] {
  const names = namespace ? [name, name.slice(namespace.length + 1)] : [name];
  return names.map((each) => ({ kind: "named", name: each }));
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
    lines = lines.map((line) => oneLine(line, Math.max(share - 1, line.indexOf(": ") + 2)));
    const size = `The list of ${count(skills.length, "skill")} is over ${withCommas(cap)} characters`;
    warn(`${size}, so their descriptions were shortened. Remove some.`);
  }
  return `Skills that the Skill tool can load:\n${cutMiddle(lines.join("\n"), cap)}`;
}
