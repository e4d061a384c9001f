// /model, /effort, /cost, /context and /compact.

import type { Agent } from "../../agent/agent.js";
import { sentSchemas } from "../../agent/calls/tool-schema.js";
import { compactNow } from "../../agent/compaction.js";
import type { CommandOutput, LoadedCommand } from "../../agent/extension.js";
import { UserError } from "../../base/errors.js";
import { percent, withCommas } from "../../base/text.js";
import { saveSettings } from "../../config/user-files.js";
import { factsOf } from "../../model/models.js";
import { type Block, EFFORTS } from "../../model/types.js";
import { ofType } from "../../session/chain.js";
import { buildPrompt } from "../../session/request.js";
import { blockTokens, contextTokens, textTokens } from "../../session/size.js";
import {
  formatCost,
  formatDollars,
  formatTokens,
  promptTokens,
  spendByModel,
  totalSpend,
} from "../../session/spend.js";
import { modelCommand } from "./model.js";

export function usageCommands(agent: Agent): LoadedCommand[] {
  return [
    modelCommand(agent),
    {
      name: "effort",
      aliases: ["reasoning", "thinking"],
      argumentHint: "[LEVEL]",
      description: "show or change how hard the model works; --save keeps it",
      atOnce: true,
      replaceable: true,
      run: (args) => effort(agent, args.toLowerCase().split(/\s+/)),
    },
    {
      name: "cost",
      aliases: ["usage", "stats"],
      atOnce: true,
      description: "show this session's tokens, cost and cache hit rate",
      run: () => cost(agent),
    },
    {
      name: "context",
      aliases: ["tokens"],
      atOnce: true,
      description: "show what fills the context window",
      run: () => contextUse(agent),
    },
    {
      name: "compact",
      aliases: ["compress", "summarize"],
      argumentHint: "[FOCUS]",
      description: "replace older messages by a summary",
      async run(focus, { signal }) {
        const hasReplies = buildPrompt(agent.session.chain()).messages.length > 1;
        if (!hasReplies) return "There is nothing to compact yet.";
        await compactNow(agent, focus, signal);
        return undefined;
      },
    },
  ];
}

async function effort({ settings, model, workspace }: Agent, words: string[]): Promise<string> {
  const level = words.filter((word) => word !== "--save").join(" ");
  const levels = `${EFFORTS.join(", ")} or default`;
  const chosen = EFFORTS.find((each) => each === level);
  if (level && !chosen && level !== "default") throw new UserError(`There is no effort "${level}". Use ${levels}.`);
  if (level) settings.effort = chosen;
  const known = factsOf(model.id)?.efforts ?? EFFORTS;
  const facts = [`effort: ${settings.effort ?? "the model's default"}`];
  if (settings.effort && !known.includes(settings.effort)) {
    facts.push(`${model.name} lacks that level; it has ${known.join(", ") || "none"}`);
  }
  if (words.includes("--save")) {
    await saveSettings(workspace.places, () => [[["effort"], settings.effort]]);
    facts.push("saved as your default");
  } else if (!level) facts.push(`/effort takes ${levels}`);
  return facts.join(" · ");
}

function cost({ session, budget }: Agent): CommandOutput | string {
  const spends = spendByModel(session.records);
  if (spends.length === 0) return "No request has been made in this session yet.";
  const total = totalSpend(session.records);
  const rows = spends.map(({ model, usage, costUsd }) => [
    model,
    ...[usage.input, usage.cacheWrite, usage.cacheRead, usage.output].map(withCommas),
    costUsd === undefined ? "price unknown" : formatDollars(costUsd),
  ]);
  const facts = [
    `${formatCost(total)} in all`,
    `cache hit rate ${percent(total.usage.cacheRead, promptTokens(total.usage))}`,
  ];
  if (budget.limitUsd !== undefined)
    facts.push(`${formatDollars(budget.spentUsd)} of this run's $${budget.limitUsd} budget`);
  return {
    table: [["model", "input", "cache write", "cache read", "output", "cost"], ...rows],
    text: facts.join(" · "),
  };
}

/** The tokens in the context window, and an estimate of how they divide. */
export async function measureContext(
  agent: Agent,
): Promise<{ used: number; parts: { name: string; tokens: number }[] }> {
  const { session, systemPrompt } = agent;
  const chain = session.chain();
  const tools = sentSchemas(await agent.tools());
  const parts = new Map([
    ["system prompt", textTokens(systemPrompt)],
    [`tools (${tools.length})`, textTokens(JSON.stringify(tools))],
  ]);
  const kinds = new Map<Block, string>(
    ofType(chain, "user").flatMap(({ kind, content }) => content.map((block) => [block, kind])),
  );
  for (const { role, content } of buildPrompt(chain).messages) {
    for (const block of content) {
      const part = PART_NAMES[kinds.get(block) ?? block.type] ?? (role === "user" ? "summary" : "replies");
      parts.set(part, (parts.get(part) ?? 0) + blockTokens([block]));
    }
  }
  const estimated = [...parts.values()].reduce((sum, tokens) => sum + tokens, 0);
  const used = ofType(chain, "reply").length > 0 ? contextTokens(chain) : estimated;
  return {
    used,
    parts: [...parts].map(([name, tokens]) => ({ name, tokens: Math.round((tokens * used) / estimated) })),
  };
}

async function contextUse(agent: Agent): Promise<CommandOutput> {
  const { model } = agent;
  const { autoCompact } = agent.settings;
  const { used, parts } = await measureContext(agent);
  const rows = parts.map(({ name, tokens }) => [name, formatTokens(tokens), percent(tokens, used)]);
  const window = `${formatTokens(model.contextWindow)}${model.windowAssumed ? " (assumed)" : ""}`;
  const use = `${formatTokens(used)} of ${window} tokens (${percent(used, model.contextWindow)})`;
  return {
    table: [["part (estimated)", "tokens", "share"], ...rows],
    text: `${use} · ${autoCompact ? "compacts at 80%" : "automatic compaction is off"}`,
  };
}

const PART_NAMES: Record<string, string> = {
  context: "instructions and project context",
  prompt: "your messages",
  steer: "your messages",
  note: "notes",
  thinking: "thinking",
  redacted_thinking: "thinking",
  tool_use: "tool calls",
  tool_result: "tool results",
};
