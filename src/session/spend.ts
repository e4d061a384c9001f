import { USAGE_KINDS, type Usage } from "../model/types.js";
import type { LogRecord, Spend } from "./records.js";

export type Total = Omit<Spend, "model">;

/** Everything that was paid for: undone turns, summaries and subagents too. */
export function totalSpend(records: readonly LogRecord[]): Total {
  const usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  let costUsd = 0;
  for (const spend of records.filter(isSpend)) {
    for (const kind of USAGE_KINDS) usage[kind] += spend.usage[kind];
    costUsd += spend.costUsd ?? Number.NaN;
  }
  return { usage, costUsd: Number.isNaN(costUsd) ? undefined : costUsd };
}

export function spendByModel(records: readonly LogRecord[]): Spend[] {
  const spends = records.filter(isSpend);
  const models = [...new Set(spends.map((spend) => spend.model))];
  return models.map((model) => ({ model, ...totalSpend(spends.filter((spend) => spend.model === model)) }));
}

function isSpend(record: LogRecord): record is LogRecord<"reply" | "spend"> {
  return record.type === "reply" || record.type === "spend";
}

export function promptTokens(usage: Usage): number {
  return usage.input + usage.cacheRead + usage.cacheWrite;
}

/** Dollars, or tokens where the price is unknown. */
export function formatCost({ usage, costUsd }: Total): string {
  return costUsd ? formatDollars(costUsd) : `${formatTokens(promptTokens(usage) + usage.output)} tokens`;
}

/** A small amount never reads as nothing. */
export function formatDollars(amount: number): string {
  if (amount >= 0.01) return `$${amount.toFixed(2)}`;
  return amount >= 0.005 ? "$0.01" : "<$0.01";
}

export function formatTokens(tokens: number): string {
  if (tokens < 1000) return String(Math.round(tokens));
  if (tokens < 999_500) {
    return `${Number((tokens / 1000).toFixed(tokens < 10_000 ? 1 : 0))}k`;
  }
  return `${Number((tokens / 1e6).toFixed(1))}M`;
}

/** In the words of the Messages API, which Claude Code's formats use too. */
export function apiUsage({ input, output, cacheRead, cacheWrite }: Usage): Record<string, number> {
  return {
    input_tokens: input,
    output_tokens: output,
    cache_creation_input_tokens: cacheWrite,
    cache_read_input_tokens: cacheRead,
  };
}
