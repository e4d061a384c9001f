// What using a skill changes beyond its text: rules and the model for the turn, hooks and tools for the session.

import type { Agent } from "../../agent/agent.js";
import { isAmong } from "../../agent/catalogue.js";
import type { Context } from "../../agent/context.js";
import { readyModel } from "../../agent/ready-model.js";
import type { Tool } from "../../agent/tool.js";
import { ruleTool } from "../../policy/rules.js";
import { modelNamedIn } from "../definitions/trust.js";
import type { Hook } from "../hooks/dispatch.js";
import type { Skill } from "./find.js";
import type { OpenedSkill } from "./load.js";

export class SkillEffects {
  readonly hooks: Hook[] = [];
  /** The tools that are off, and that a skill in use has named. */
  readonly tools: Tool[] = [];
  readonly #inUse = new Set<string>();

  constructor(private readonly agent: Agent) {}

  async startForSession({ name }: Skill, { hooks, allowed }: OpenedSkill): Promise<void> {
    if (this.#inUse.has(name)) return;
    this.#inUse.add(name);
    this.hooks.push(...hooks);
    const { catalogue } = this.agent;
    const lent = await catalogue.loadOptional(
      allowed.map(ruleTool).filter((tool) => isAmong(catalogue.namesOff(), tool)),
    );
    this.tools.push(...lent);
    if (lent.length > 0) this.agent.reloadTools();
  }

  endSession(): void {
    this.hooks.length = 0;
    this.tools.length = 0;
    this.#inUse.clear();
  }

  async startForTurn(skill: Skill, { allowed, denied, model }: OpenedSkill, context: Context): Promise<void> {
    const { agent } = this;
    const { policy } = agent.workspace;
    agent.turn?.cleanUps.push(policy.addRules("deny", denied));
    agent.turn?.cleanUps.push(policy.addRules("allow", allowed));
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
    // At the front, so that several changes in one turn are taken back last first.
    agent.turn?.cleanUps.unshift(() => {
      if (agent.model !== chosen) return;
      agent.model = before;
      agent.session.setStatus({ model: before.name, origin: before.origin });
    });
  }
}
