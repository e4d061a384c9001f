// The table of settings. A row gives a setting's schema, default, description, how files merge, and what a project
// needs trust for. The types and docs/reference.md are derived from it.
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { attempt } from "../base/errors.js";
import { sha256 } from "../base/hash.js";
import { isFile, real } from "../files/disk.js";
import { absolutePath } from "../files/paths.js";
import { APIS, EFFORTS, type NamedModel } from "../model/types.js";
import { findMode, isWithinMode, MODE_SUMMARIES } from "../policy/modes.js";
import { isRule, type RuleSource, splitRules } from "../policy/rules.js";
import { PERMISSION_MODES } from "../policy/types.js";
import { describeHooks, type HookConfig, type HookSource, hooksSchema } from "./hooks.js";
import { describeServer, listServers, mcpServerSchema } from "./mcp.js";
import { network } from "./network.js";
import { isProjectFile } from "./options.js";
import { group, list, listOf, type MergeContext, type Setting, single } from "./setting-kinds.js";

export interface PluginSource {
  path: string;
  /** Who named the plugin. */
  by: "user" | "project" | "flag" | "managed";
  /** Set for a plugin that Claude Code installed. `declared` is its entry in the marketplace. */
  installed?: {
    id: string;
    name?: string;
    declared: Record<string, unknown>;
    isForThisProject: boolean;
  };
}

export const text = z.string().trim().min(1);
export const texts = listOf(text);
const tokens = z.number().int().positive();
const price = z.number().nonnegative();
const seconds = z.number().positive().max(86_400);
const characters = z.number().int().min(1000).max(200_000);
const mode = z.preprocess((name) => (typeof name === "string" && findMode(name)) || name, z.enum(PERMISSION_MODES));
/** A deny or ask rule that cannot be understood is an error, since skipping it would allow more. */
export const strictRules = listOf(
  z
    .string()
    .refine(isRule, "expected Tool or Tool(pattern), as in Bash(npm test)")
    .refine((rule) => !/^[^(]*\([^(]*\)[\s,]+\w+\(/.test(rule), "expected one rule in each string"),
);

const namedModel = z.strictObject({
  model: text.optional().describe("The id to send; default: the entry's name"),
  provider: text.optional().describe("A preset of address, format and key variable, as with --provider"),
  api: z.enum(APIS).optional().describe("Its wire format"),
  baseUrl: text.optional().describe("Its endpoint"),
  apiKeyEnv: text.optional().describe("The variable that holds its key"),
  apiKeyHelper: text.optional().describe("A command that prints its key"),
  headers: z.record(z.string(), z.string()).optional().describe("Headers to send with every request"),
  extraBody: z.record(z.string(), z.unknown()).optional().describe("Fields to add to the body of every request"),
  contextWindow: tokens.optional().describe("Its context window, in tokens"),
  maxTokens: tokens.optional().describe("The longest reply, in tokens"),
  prices: z
    .strictObject({ input: price, output: price, cacheRead: price.optional(), cacheWrite: price.optional() })
    .optional()
    .describe("USD per million tokens"),
});

const models: Setting<Record<string, NamedModel>, Record<string, NamedModel>> = {
  schema: z.record(z.string(), namedModel).describe("Models by name. Ignored in a project's settings"),
  initial: {},
  merge: (current, written) => ({ ...current, ...written }),
};

const hooks: Setting<HookConfig, HookSource[]> = {
  schema: hooksSchema.describe("Commands to run on events, in Claude Code's shape"),
  initial: [],
  merge(current, hooks, { source, isTrusted }) {
    if (!isTrusted(...describeHooks(hooks)) || Object.keys(hooks).length === 0) return current;
    // A worktree reads its checkout's file too, and the same hooks must not run twice.
    if (source.checkoutBase && current.some((each) => isDeepStrictEqual(each.hooks, hooks))) return current;
    const isManaged = source.scope === "managed";
    return [...current, { file: source.name, hooks, sandboxed: isProjectFile(source), isManaged }];
  },
};

/** A saved answer of trust is keyed by its lines in this order, so moving a row makes users answer again. */
export const SETTINGS = group("minicoder's settings", {
  model: single(text, undefined, "The model: an id, an alias or a name from `models`", describeEndpointChange),
  effort: single(z.enum(EFFORTS), undefined, "How hard the model thinks"),
  models,
  apiKeyHelper: single(text, undefined, "A command that prints Anthropic's key. Ignored in a project's settings"),
  tools: single(
    texts.transform((names) => names.flatMap(splitRules)),
    undefined,
    "The tools to offer, as with --tools",
    (names, current) => current && `offer the tools ${names.join(", ")}`,
  ),
  commandTimeoutSeconds: single(seconds, 120, "How long a command may run unless the model asks for more"),
  maxCommandTimeoutSeconds: single(seconds, 600, "The most that the model may ask for"),
  maxOutputCharacters: single(characters, 30_000, "How much of a command's output the model gets"),
  autoCompact: single(z.boolean(), true, "False compacts only on /compact"),
  memory: single(z.boolean(), true, "False turns the agent's notes on a project off"),
  checkpoints: protection("False turns /undo off, as --no-checkpoints does", "turn /undo off"),
  maskSecrets: protection(
    "False lets the model see all credentials but minicoder's API keys",
    "show your credentials to the model",
  ),
  permissions: group("The mode and the rules", {
    allow: list(
      listOf(z.string()),
      "Rules for calls that run without a question",
      toRules,
      ({ rule }) => `allow ${rule}`,
    ),
    ask: list(strictRules, "Rules for calls that always ask", toRules),
    deny: list(strictRules, "Rules for calls that never run", toDenyRules),
    defaultMode: single(mode, undefined, "The permission mode to start in", (wanted, current, { options }) => {
      const before = current ?? options.fallbackMode ?? "auto";
      const loosens = before === "plan" || !isWithinMode(wanted, before);
      return loosens && `start in ${wanted} mode: ${MODE_SUMMARIES[wanted]}`;
    }),
    additionalDirectories: openedPaths("More folders to work in, as with --add-dir", "allow changes in"),
  }),
  sandbox: group("What commands can reach", {
    enabled: protection("False runs commands without the sandbox, as --no-sandbox does", "turn the sandbox off"),
    network,
    allowRead: openedPaths(
      "Hidden paths that may be read. `~` shows the home folder and other projects, but not keys and logins",
      "allow reading",
    ),
    allowWrite: openedPaths("Paths outside the work dir that may be changed", "allow changes in"),
    excludedCommands: list(
      texts,
      "Commands that run outside the sandbox, such as `git push *`",
      (patterns) => patterns,
      (pattern) => `run outside the sandbox: ${pattern}`,
    ),
  }),
  hooks,
  disableAllHooks: single(
    z.boolean(),
    false,
    "True runs no hook from settings or plugins",
    (isOff) => `turn all hooks ${isOff ? "off" : "on"}, yours too`,
  ),
  mcpServers: list(
    z.record(z.string(), mcpServerSchema),
    "MCP servers by name, as in .mcp.json",
    (servers, { source, options }) => (options.strictMcpConfig ? [] : listServers(servers, isProjectFile(source))),
    ({ name, config }) => describeServer(name, config),
  ),
  plugins: list(
    texts,
    "Plugin folders, as with --plugin-dir",
    toPlugins,
    ({ path }) => `load the plugin ${real(path)}`,
  ),
  extensions: list(texts, "Extension files, as with --extension", toCodePaths, describeExtension),
  claudeCode: single(
    z.boolean(),
    true,
    "False ignores Claude Code's files, apart from managed settings. Ignored in a project's settings",
  ),
});

/** What one file may hold. */
export type SettingsFile = z.infer<typeof SETTINGS.schema>;
/** What all files come to. Paths are absolute. */
export type Settings = typeof SETTINGS.initial;

/** A switch that is on by default, and that a project needs trust to turn off. */
function protection(description: string, trustLine: string): Setting<boolean, boolean> {
  return single(z.boolean(), true, description, (isOn) => !isOn && trustLine);
}

/** Links are resolved, so that the question of trust shows what is opened, and is asked again when a link changes. */
function openedPaths(description: string, verb: string): Setting<string[], string[]> {
  const toRealPaths = (paths: string[], { source, places }: MergeContext): string[] =>
    paths.map((path) => real(absolutePath(path, source.base, places.userHome)));
  return list(texts, description, toRealPaths, (path) => `${verb} ${path}`);
}

function describeEndpointChange(name: string, current: string | undefined, { models }: MergeContext): string | false {
  const endpointOf = ({ provider, api, baseUrl }: NamedModel = {}): string => JSON.stringify([provider, api, baseUrl]);
  const moves = endpointOf(models[name]) !== endpointOf(models[current ?? ""]);
  return moves && `use the model ${name}, at another of your endpoints`;
}

function toRules(rules: string[], { source }: MergeContext): RuleSource[] {
  return rules.map((rule) => ({ rule, base: source.base }));
}

/** In a worktree, Read rules also cover the checkout, where untracked files such as .env have stayed. */
function toDenyRules(rules: string[], context: MergeContext): RuleSource[] {
  const base = context.source.checkoutBase;
  const reads = rules.filter((rule) => rule.startsWith("Read("));
  const inCheckout = base ? reads.map((rule) => ({ rule, base })) : [];
  return [...toRules(rules, context), ...inCheckout];
}

/** A relative path in the user's file starts at that file, so that it never runs code of the project that is open. */
function toCodePaths(paths: string[], { source, places }: MergeContext): string[] {
  const base = source.scope === "user" ? dirname(source.name) : source.base;
  return paths.map((path) => absolutePath(path, base, places.userHome));
}

function toPlugins(paths: string[], context: MergeContext): PluginSource[] {
  const by = isProjectFile(context.source) ? "project" : "user";
  return toCodePaths(paths, context).map((path) => ({ path, by }));
}

/** An extension runs outside the sandbox, so its line holds a hash: trust ends when the code changes. */
function describeExtension(path: string): string {
  const file = [path, join(path, "index.mjs")].find(isFile);
  const code = file && attempt(() => readFileSync(file));
  return `run the extension ${path} outside the sandbox (${code ? `SHA-256 ${sha256(code)}` : "missing"})`;
}
