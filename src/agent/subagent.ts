// A subagent is another agent, which shares its parent's policy and picks from its tools, so it can never do more.

import { ToolError } from "../base/errors.js";
import { changedPaths, ofType, SUBAGENT_CHANGE } from "../session/chain.js";
import { subagentSession } from "../session/open.js";
import { Agent, Turn } from "./agent.js";
import { isAmong } from "./catalogue.js";
import type { SubagentOptions } from "./context.js";
import type { TurnResult } from "./events.js";
import { callEach } from "./extension.js";
import type { Tool } from "./tool.js";

const MAX_STEPS = 100;
const ROLE = "You are a subagent. Only your last message reaches the agent that started you, so put everything in it.";

export async function runSubagent(parentTurn: Turn, callId: string, options: SubagentOptions): Promise<TurnResult> {
  const parent = parentTurn.agent;
  if (parent.startedBy) throw new ToolError("A subagent cannot start another one.");
  const { workspace, settings, host, store, runTurn } = parent;
  const { type, maxTurns: maxSteps = MAX_STEPS } = options;
  const systemPrompt = [options.systemPrompt ?? parent.systemPrompt, ROLE].filter(Boolean).join("\n\n");
  const model = options.model ? settings.chooseModel({ name: options.model }, parent.model) : parent.model;
  const session = subagentSession(store, parent.session, { type, callId });
  try {
    for (const { kind, content } of ofType(parent.session.chain(), "user")) {
      if (kind === "context") session.append({ type: "user", kind, content });
    }
    const subagent = new Agent({
      workspace,
      host,
      store,
      runTurn,
      settings: { ...settings, systemPrompt, maxSteps },
      opened: { session, source: "startup" },
      startedBy: { parent, callId, type, model, tools: () => pickTools(parent, options) },
    });
    const turn = new Turn(subagent, parentTurn.signal);
    await callEach(parent.extensions, turn.context, (extension) => extension.onSubagentStart?.(turn.context));
    const result = await runTurn(turn, options.prompt);
    parentTurn.denials.push(...result.denials);
    for (const path of changedPaths(session.chain())) {
      parentTurn.context.record(SUBAGENT_CHANGE, path);
    }
    return result;
  } finally {
    session.close();
  }
}

async function pickTools(parent: Agent, { allowsTool, extraTools = [] }: SubagentOptions): Promise<Tool[]> {
  const own = await parent.tools();
  const ownNames = own.map(({ name }) => name);
  const optional = await parent.catalogue.loadOptional(extraTools.filter((name) => !isAmong(ownNames, name)));
  const all = [...own, ...optional.filter(({ name }) => parent.catalogue.mayOffer(name))];
  return all.filter((tool) => !tool.mainAgentOnly && (allowsTool?.(tool.name) ?? true));
}
