// What minicoder knows about models, and how a name, the settings and the environment pick one.
import { UserError } from "../base/errors.js";
import { type EndpointChoice, resolveEndpoint } from "./endpoint.js";
import type { Effort, Model, NamedModel, Prices, Usage } from "./types.js";

const DEFAULT_MODEL = "claude-sonnet-5-6";
const ALIASES = new Map([
  ["opus", "claude-opus-5-6"],
  ["sonnet", DEFAULT_MODEL],
  ["haiku", "claude-haiku-5-5"],
]);
const ASSUMED_WINDOW = 128_000;
const MAX_TOKENS = { known: 64_000, unknown: 16_000 };

interface Facts {
  /** Input, output and cache read, in USD per million tokens. A cache write costs 1.25 times the input. */
  usd: [number, number, number];
  /** The prices once a prompt passes 100,000 tokens. */
  longUsd?: [number, number, number];
  /** Before 4.6 the window is smaller and thinking needs a budget. */
  old?: boolean;
  /** Default: all of them. */
  efforts?: Effort[];
}

const WITHOUT_XHIGH: Effort[] = ["low", "medium", "high", "max"];
const KNOWN = new Map<string, Facts>([
  ["claude-sonnet-5-6", { usd: [2, 10, 0.1] }],
  ["claude-opus-5-6", { usd: [4, 20, 0.2] }],
  ["claude-haiku-5-5", { usd: [0.1, 0.5, 0.01], longUsd: [0.5, 2.5, 0.05] }],
  ["claude-fable-5-2", { usd: [8, 40, 0.2] }],
  ["claude-fable-5-1", { usd: [10, 50, 0.25] }],
  ["claude-fable-5", { usd: [10, 50, 1] }],
  ["claude-opus-5-5", { usd: [4, 20, 0.2] }],
  ["claude-sonnet-5-5", { usd: [2, 10, 0.1] }],
  ["claude-sonnet-5", { usd: [2, 10, 0.2] }],
  ["claude-opus-5", { usd: [5, 25, 0.5] }],
  ["claude-opus-4-8", { usd: [5, 25, 0.5] }],
  ["claude-opus-4-7", { usd: [5, 25, 0.5] }],
  ["claude-opus-4-6", { usd: [5, 25, 0.5], efforts: WITHOUT_XHIGH }],
  ["claude-sonnet-4-6", { usd: [3, 15, 0.3], efforts: WITHOUT_XHIGH }],
  ["claude-opus-4-5", { usd: [5, 25, 0.5], old: true, efforts: ["low", "medium", "high"] }],
  ["claude-haiku-4-5", { usd: [1, 5, 0.1], old: true, efforts: [] }],
]);

export interface ModelChoice extends EndpointChoice {
  name?: string;
  named: Record<string, NamedModel>;
  contextWindow?: number;
}

/** A missing key is no error here, so that `doctor` can report it among the rest: see `requireKey`. */
export function resolveModel(choice: ModelChoice): Model {
  const { env } = choice;
  const asked = choice.name?.trim() || env.ANTHROPIC_MODEL?.trim() || DEFAULT_MODEL;
  const entry = Object.hasOwn(choice.named, asked) ? choice.named[asked] : undefined;
  const wanted = entry?.model ?? asked;
  const id = ALIASES.get(wanted.toLowerCase()) ?? wanted;
  const facts = factsOf(id);
  const window = choice.contextWindow ?? entry?.contextWindow ?? (facts && (facts.old ? 200_000 : 1_000_000));
  const contextWindow = window ?? ASSUMED_WINDOW;
  return {
    name: entry ? asked : id,
    id,
    ...resolveEndpoint(choice, entry, id.includes("claude-")),
    extraBody: entry?.extraBody,
    contextWindow,
    windowAssumed: window === undefined,
    // Some servers refuse a request whose input and `max_tokens` together pass the window.
    maxTokens: entry?.maxTokens ?? Math.min(MAX_TOKENS[facts ? "known" : "unknown"], Math.ceil(contextWindow / 4)),
    prices: entry?.prices
      ? { cacheRead: entry.prices.input, cacheWrite: entry.prices.input, ...entry.prices }
      : facts && pricesOf(facts.usd),
  };
}

/** Neither Anthropic's API nor a gateway to Claude. */
export function isOtherVendors({ official, id }: Model): boolean {
  return !official && !id.startsWith("claude-");
}

export function factsOf(id: string): Facts | undefined {
  return KNOWN.get(id.replace(/-\d{8}$/, ""));
}

function pricesOf([input, output, cacheRead]: Facts["usd"]): Prices {
  return { input, output, cacheRead, cacheWrite: input * 1.25 };
}

/** Throws unless the model has the key that it needs, in a form that can be sent. */
export function requireKey({ key, keySource, needsKey, name }: Model): void {
  if (key && /[^\x20-\x7e]/.test(key)) {
    throw new UserError(
      `The key in ${keySource} holds a character that no key has, such as a line break or a curly quote. Copy it again.`,
    );
  }
  if (key || !needsKey) return;
  if (keySource !== "ANTHROPIC_API_KEY") {
    throw new UserError(`The model "${name}" takes its key from ${keySource}, which is not set. Set it and try again.`);
  }
  throw new UserError(
    [
      "No API key. Get one at https://platform.claude.com/settings/keys, then:",
      "  export ANTHROPIC_API_KEY=sk-ant-...",
      "Two ways need no key:",
      "  a local model    minicoder --base-url http://localhost:11434 --model NAME",
      "  a scripted demo  npm run demo   (in a clone of minicoder)",
    ].join("\n"),
  );
}

/** The cost of one request in USD, or undefined when the price is unknown. */
export function costOf(model: Model, usage: Usage): number | undefined {
  if (!model.prices) return undefined;
  const facts = factsOf(model.id);
  const long = usage.input + usage.cacheRead + usage.cacheWrite > 100_000 && model.prices.input === facts?.usd[0];
  const prices = long && facts.longUsd ? pricesOf(facts.longUsd) : model.prices;
  const kinds = ["input", "output", "cacheRead", "cacheWrite"] as const;
  return kinds.reduce((sum, kind) => sum + usage[kind] * prices[kind], 0) / 1e6;
}

/** The aliases, then the ids, newest first. */
export function modelNames(): string[] {
  return [...ALIASES.keys(), ...KNOWN.keys()];
}
