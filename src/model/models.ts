// What minicoder knows about models, and how a name, the settings and the environment pick one.
import type { Env } from "../files/places.js";
import { type EndpointChoice, hasOwnEndpoint, resolveEndpoint } from "./endpoint.js";
import { ModelError } from "./failures.js";
import { defaultCap } from "./limits.js";
import { isAnthropicRoute, mayServeClaude, PROVIDERS, presetFor } from "./providers.js";
import { type Effort, type Model, type NamedModel, type Prices, type Reply, USAGE_KINDS, type Usage } from "./types.js";

const DEFAULT_ALIAS = "sonnet";
const ALIASES = new Map([
  ["opus", "claude-opus-5-6"],
  ["sonnet", "claude-sonnet-5-6"],
  ["haiku", "claude-haiku-5-5"],
  ["fable", "claude-fable-5-2"],
]);
/** Claude Code's way to say that a model has a window of a million tokens. */
const MILLION_SUFFIX = /\[1m\]$/i;
const ASSUMED_WINDOW = 128_000;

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

/** It sends and runs nothing. A missing key is no error here, so that `doctor` can report it: see `requireKey`. */
export function resolveModel(choice: ModelChoice): Model {
  const given = choice.name?.trim() || (isAnthropicRoute(choice) && choice.env.ANTHROPIC_MODEL?.trim());
  const asked = given || DEFAULT_ALIAS;
  const entry = given && Object.hasOwn(choice.named, given) ? choice.named[given] : undefined;
  const followsVariables = !hasOwnEndpoint(entry) && isAnthropicRoute(choice);
  const { id, hasMillion } = expandName(entry?.model ?? asked, followsVariables ? choice.env : {});
  const endpoint = resolveEndpoint(choice, entry, Boolean(given && claudeName(id)));
  const claude = mayServeClaude(endpoint.provider) ? claudeName(id) : undefined;
  const facts = claude ? KNOWN.get(claude) : undefined;
  const namedWindow = hasMillion ? 1_000_000 : facts && (facts.old ? 200_000 : 1_000_000);
  const window = choice.contextWindow ?? entry?.contextWindow ?? namedWindow;
  const contextWindow = window ?? presetFor(endpoint.provider).usualWindow ?? ASSUMED_WINDOW;
  const ownPrices = entry?.prices && { cacheRead: entry.prices.input, cacheWrite: entry.prices.input, ...entry.prices };
  return {
    name: entry ? asked : `${id}${hasMillion ? "[1m]" : ""}`,
    id,
    nameAssumed: !given && !isAnthropicRoute(choice),
    claude,
    ...endpoint,
    extraBody: entry?.extraBody,
    contextWindow,
    windowAssumed: window === undefined,
    maxTokens: entry?.maxTokens ?? defaultCap(contextWindow, facts !== undefined),
    maxTokensLimit: entry?.maxTokens,
    prices: ownPrices ?? (facts && pricesOf(facts.usd)),
    pricesGiven: ownPrices !== undefined,
  };
}

/** Reads a name as Claude Code does. Nothing else in it has a meaning: `mistral:7b` and `deepseek/x` are names. */
function expandName(name: string, env: Env): { id: string; hasMillion: boolean } {
  const bare = name.replace(MILLION_SUFFIX, "");
  const target = aliasVariable(bare, env) ?? ALIASES.get(bare.toLowerCase()) ?? bare;
  return { id: target.replace(MILLION_SUFFIX, ""), hasMillion: bare !== name || MILLION_SUFFIX.test(target) };
}

function aliasVariable(name: string, env: Env): string | undefined {
  if (!ALIASES.has(name.toLowerCase())) return undefined;
  return env[`ANTHROPIC_DEFAULT_${name.toUpperCase()}_MODEL`]?.trim() || undefined;
}

/** Anthropic's own name, undated, for an id as Anthropic, OpenRouter, Bedrock or Vertex spells it. */
function claudeName(id: string): string | undefined {
  const [name] = /^claude-.*|(?<=[/.])claude-(opus|sonnet|haiku|fable|mythos|\d).*/.exec(id.toLowerCase()) ?? [];
  return name?.replace(/(-\d{8})?(-v\d+|-latest)?([:@].*)?$/, "").replaceAll(".", "-");
}

/** Whether a name, taken by itself, means a Claude. */
export function isClaude(name: string): boolean {
  return claudeName(expandName(name, {}).id) !== undefined;
}

/** Whether the endpoint of `model` would know the Claude that `name` means, so that work may move to it. */
export function knowsClaudeName(model: Model, name: string, env: Env): boolean {
  if (model.origin?.named || model.api !== "messages") return false;
  const isMapped = isAnthropicRoute(model.origin ?? {}) && aliasVariable(name, env) !== undefined;
  return isMapped || (model.claude !== undefined && model.id.startsWith("claude-"));
}

/** Neither Anthropic's API nor a gateway to Claude. */
export function isOtherVendors({ official, claude }: Model): boolean {
  return !official && !claude;
}

export function factsOf(id: string): Facts | undefined {
  return KNOWN.get(claudeName(id) ?? "");
}

function pricesOf([input, output, cacheRead]: Facts["usd"]): Prices {
  return { input, output, cacheRead, cacheWrite: input * 1.25 };
}

/** Throws unless the model has the key that it needs, in a form that can be sent. */
export function requireKey(model: Model, env: Env = {}): void {
  const { key, keySource, needsKey } = model;
  if (!key && needsKey) throw new ModelError(describeMissingKey(model, env), "auth");
  if (!key || !/[^\x20-\x7e]/.test(key)) return;
  const fault = "holds a character that no key has, such as a line break or a curly quote";
  throw new ModelError(`The key in ${keySource} ${fault}. Copy it again.`, "auth");
}

function describeMissingKey({ keySource, name, nameAssumed, provider }: Model, env: Env): string {
  if (keySource !== "ANTHROPIC_API_KEY") {
    const subject = nameAssumed ? `The provider ${provider}` : `The model "${name}"`;
    const canStore = provider && keySource === PROVIDERS[provider]?.keyVariable;
    const advice = canStore ? `Set it, or run: minicoder login --provider ${provider}` : "Set it and try again.";
    return `${subject} takes its key from ${keySource}, which is not set. ${advice}`;
  }
  const others = Object.entries(PROVIDERS)
    .filter(([, { keyVariable }]) => keyVariable && env[keyVariable]?.trim())
    .flatMap(([other, { keyVariable }]) => [
      `${keyVariable} is set. To use it, run this, or leave --model out to see the names:`,
      `  minicoder --provider ${other} --model NAME`,
    ]);
  return [
    ...(others.length > 0 ? ["No API key for Anthropic.", ...others] : []),
    `${others.length > 0 ? "For Claude, get" : "No API key. Get"} one at https://platform.claude.com/settings/keys, then:`,
    "  minicoder login   (or export ANTHROPIC_API_KEY=sk-ant-...)",
    "Two ways need no key:",
    "  a local model    minicoder --provider ollama   (or lmstudio, llama-server, or --base-url URL)",
    "  a scripted demo  npm run demo   (in a clone of minicoder)",
  ].join("\n");
}

/**
 * Who answered, and at what cost. An endpoint may answer with another model than was asked for, as DeepSeek does for
 * Claude's names. The prices of `model` then change, so that a budget is never kept in the wrong ones.
 */
export function spendOf(model: Model, reply: Reply): { model: string; usage: Usage; costUsd?: number } {
  const answerer = reply.model ?? model.id;
  const isAnother = claudeName(answerer) !== claudeName(model.id) && !model.pricesGiven;
  const id = isAnother ? answerer : model.id;
  if (!model.pricesGiven && mayServeClaude(model.provider)) {
    const facts = factsOf(id);
    model.prices = facts && pricesOf(facts.usd);
  }
  return { model: id, usage: reply.usage, costUsd: reply.costUsd ?? costOf({ ...model, id }, reply.usage) };
}

/** The cost of one request in USD, or undefined when the price is unknown. */
export function costOf(model: Model, usage: Usage): number | undefined {
  if (!model.prices) return undefined;
  const facts = factsOf(model.id);
  const long = usage.input + usage.cacheRead + usage.cacheWrite > 100_000 && !model.pricesGiven;
  const prices = long && facts?.longUsd ? pricesOf(facts.longUsd) : model.prices;
  return USAGE_KINDS.reduce((sum, kind) => sum + usage[kind] * prices[kind], 0) / 1e6;
}

export function aliasNames(): string[] {
  return [...ALIASES.keys()];
}

/** The aliases, then the ids, newest first. */
export function modelNames(): string[] {
  return [...ALIASES.keys(), ...KNOWN.keys()];
}
