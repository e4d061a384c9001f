// The shape of a settings file. docs/reference.md is generated from it.
import * as z from "zod";
import { APIS, EFFORTS } from "../model/types.js";
import { parseHostEntry } from "../policy/hosts.js";
import { findMode } from "../policy/modes.js";
import { isRule, splitRules } from "../policy/rules.js";
import { PERMISSION_MODES } from "../policy/types.js";
import { hooksSchema } from "./hooks.js";
import { mcpServerSchema } from "./mcp.js";

/** People write a list of one without its brackets. */
function listOf(item: z.ZodType<string>): z.ZodType<string[]> {
  return z.preprocess((value) => (typeof value === "string" ? [value] : value), z.array(item));
}

const text = z.string().trim().min(1);
export const texts = listOf(text);
const tokens = z.number().int().positive();
const price = z.number().nonnegative();
const seconds = z.number().positive().max(86_400);
/** A deny or ask rule that cannot be understood is an error, since skipping it would allow more. */
const limits = listOf(
  z
    .string()
    .refine(isRule, "expected Tool or Tool(pattern), as in Bash(npm test)")
    .refine((rule) => !/^[^(]*\([^(]*\)[\s,]+\w+\(/.test(rule), "expected one rule in each string"),
);

export const rulesSchema = z.looseObject({
  allow: listOf(z.string()).optional().describe("Rules for calls that run without a question"),
  ask: limits.optional().describe("Rules for calls that always ask"),
  deny: limits.optional().describe("Rules for calls that never run"),
});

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

export const permissionsSchema = rulesSchema.extend({
  defaultMode: z
    .preprocess((mode) => (typeof mode === "string" && findMode(mode)) || mode, z.enum(PERMISSION_MODES))
    .optional()
    .describe("The permission mode to start in"),
  additionalDirectories: texts.optional().describe("More folders to work in, as with --add-dir"),
});

export const HOST_ENTRY_ADVICE = "a host such as example.com, *.example.com, example.com:8443 or localhost:5432";

export const networkSchema = z.looseObject({
  allowedDomains: listOf(z.string())
    .optional()
    .describe("Hosts that may be reached: `example.com`, `*.example.com`, `localhost:5432`"),
  deniedDomains: listOf(z.string().refine(parseHostEntry, `expected ${HOST_ENTRY_ADVICE}`))
    .optional()
    .describe("Hosts that are never reached, nor asked about"),
});

export const sandboxSchema = z.looseObject({
  enabled: z.boolean().optional().describe("False runs commands without the sandbox, as --no-sandbox does"),
  network: z
    .union(
      [z.boolean(), z.literal("ask"), networkSchema],
      'expected true, false, "ask" or {"allowedDomains": ["example.com"]}',
    )
    .optional()
    .describe(
      'True is --network open, "ask" is --network ask, false is --no-network, and an object is [your own list](network.md)',
    ),
  allowRead: texts
    .optional()
    .describe("Hidden paths that may be read. `~` shows the home folder and other projects, but not keys and logins"),
  allowWrite: texts.optional().describe("Paths outside the work dir that may be changed"),
  excludedCommands: texts.optional().describe("Commands that run outside the sandbox, such as `git push *`"),
});

export const settingsSchema = z.looseObject({
  model: text.optional().describe("The model: an id, an alias or a name from `models`"),
  effort: z.enum(EFFORTS).optional().describe("How hard the model thinks"),
  models: z.record(z.string(), namedModel).optional().describe("Models by name. Ignored in a project's settings"),
  apiKeyHelper: text.optional().describe("A command that prints Anthropic's key. Ignored in a project's settings"),
  permissions: permissionsSchema.optional().describe("The mode and the rules"),
  sandbox: sandboxSchema.optional().describe("What commands can reach"),
  tools: texts
    .transform((names) => names.flatMap(splitRules))
    .optional()
    .describe("The tools to offer, as with --tools"),
  commandTimeoutSeconds: seconds.optional().describe("How long a command may run unless the model asks for more"),
  maxCommandTimeoutSeconds: seconds.optional().describe("The most that the model may ask for"),
  maxOutputCharacters: z
    .number()
    .int()
    .min(1000)
    .max(200_000)
    .optional()
    .describe("How much of a command's output the model gets"),
  autoCompact: z.boolean().optional().describe("False compacts only on /compact"),
  memory: z.boolean().optional().describe("False turns the agent's notes on a project off"),
  checkpoints: z.boolean().optional().describe("False turns /undo off, as --no-checkpoints does"),
  maskSecrets: z.boolean().optional().describe("False lets the model see all credentials but minicoder's API keys"),
  hooks: hooksSchema.optional().describe("Commands to run on events, in Claude Code's shape"),
  disableAllHooks: z.boolean().optional().describe("True runs no hook from settings or plugins"),
  mcpServers: z.record(z.string(), mcpServerSchema).optional().describe("MCP servers by name, as in .mcp.json"),
  plugins: texts.optional().describe("Plugin folders, as with --plugin-dir"),
  extensions: texts.optional().describe("Extension files, as with --extension"),
  claudeCode: z
    .boolean()
    .optional()
    .describe("False ignores Claude Code's files, apart from managed settings. Ignored in a project's settings"),
});

export type SettingsFile = z.infer<typeof settingsSchema>;
