import type { Usage } from "../model/types.js";
import type { LogRecord, Spend } from "./records.js";

export type Total = Omit<Spend, "model">;

/** Everything that was paid for: undone turns, summaries and subagents too. */
export function totalSpend(records: readonly LogRecord[]): Total {
  return sum(spendsIn(records));
}

export function spendByModel(records: readonly LogRecord[]): Spend[] {
  const spends = spendsIn(records);
  const models = [...new Set(spends.map((spend) => spend.model))];
  return models.map((model) => ({ model, ...sum(spends.filter((spend) => spend.model === model)) }));
}

function spendsIn(records: readonly LogRecord[]): Spend[] {
  return records.filter((record) => record.type === "reply" || record.type === "spend");
}

function sum(spends: Spend[]): Total {
  const add = (amountOf: (spend: Spend) => number): number => spends.reduce((all, one) => all + amountOf(one), 0);
  const tokens = (kind: keyof Usage): number => add((spend) => spend.usage[kind]);
  const costUsd = add((spend) => spend.costUsd ?? Number.NaN);
  return {
    usage: {
      input: tokens("input"),
      output: tokens("output"),
      cacheRead: tokens("cacheRead"),
      cacheWrite: tokens("cacheWrite"),
    },
    costUsd: Number.isNaN(costUsd) ? undefined : costUsd,
  };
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
  if (tokens < 999_500) return `${Number((tokens / 1000).toFixed(tokens < 10_000 ? 1 : 0))}k`;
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
