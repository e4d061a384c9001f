// The flags. Where Claude Code has one, it has the same name here, so that its callers work unchanged.
import { resolve } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { VERSION } from "../base/version.js";
import type { PrintOptions } from "../frontends/headless/input.js";
import { APIS, EFFORTS } from "../model/types.js";
import { parseMode } from "../policy/modes.js";
import { splitRules } from "../policy/rules.js";
import { PERMISSION_MODES } from "../policy/types.js";

/** A flag with the name and type of an option passes through, and needs no line here. */
export interface Flags extends Omit<PrintOptions, "cwd" | "thinking" | "resume"> {
  print?: string | true;
  thinking?: string;
  systemPromptFile?: string;
  appendSystemPromptFile?: string;
  idleTimeout?: number;
  dangerouslySkipPermissions?: boolean;
  addDir?: string[];
  resume?: string | true;
  name?: string;
  worktree?: string | true;
  sessionPersistence: boolean;
  mcpConfig?: string[];
  pluginDir?: string[];
  extension?: string[];
  json?: boolean;
  out?: string;
}

/** Claude Code's flags that programs pass and that are safe to ignore: no caller relies on their effect. */
const IGNORED =
  `--debug [filter], --debug-to-stderr, --debug-file <path>, --betas <names...>, --fallback-model <name>, --thinking-display <mode>,
  --max-thinking-tokens <n>, --task-budget <n>, --include-hook-events, --forward-subagent-text, --prompt-suggestions [on],
  --exclude-dynamic-system-prompt-sections, --system-prompt-snapshot <value>, --autocompact <value>, --no-chrome,
  --initialize-fields <names>`.split(/,\s+/);

/** Claude Code's flags whose callers depend on an effect that minicoder does not have. */
export const UNSUPPORTED =
  `--agent --resume-session-at --resume-drops-turn --session-mirror --project-config-root --bare
  --disable-slash-commands --safe-mode --restricted --managed-settings --cloud --bg --tmux --chrome --ide
  --desktop --remote-control --teleport --from-pr --plugin-url --file`.split(/\s+/);

const USAGE = `[dir] ["a request"]        work at a prompt; dir defaults to "."
       minicoder [dir] -p [prompt]          do one task and exit
       minicoder login, logout              store or remove the key of --provider
       minicoder inspect [session]          see every request of a session
       minicoder doctor                     check key, endpoint, model and sandbox
       minicoder acp                        serve an editor, over the Agent Client Protocol
       minicoder mcp [dir]                  offer the agent as a tool over MCP`;

export function defineProgram(): Command {
  const program = new Command("minicoder").usage(USAGE).argument("[words...]");
  const choice = (flags: string, description: string, choices: readonly string[]): Option =>
    new Option(flags, description).choices(choices);
  program
    .optionsGroup("Model:")
    .option("--model <name>", "an id, opus, sonnet, haiku, or a name from your settings")
    .option("--provider <name>", "openai, gemini, openrouter, ollama or another preset")
    .addOption(choice("--api <format>", "the wire format", APIS))
    .option("--base-url <url>", "another endpoint; with /v1 only for chat and responses")
    .addOption(choice("--effort <level>", "how hard the model works", EFFORTS))
    .addOption(
      choice("--thinking <mode>", "ask for thinking, or leave it to the endpoint", ["adaptive", "enabled", "disabled"]),
    )
    .option("--context-window <tokens>", "the model's window, such as 8192 or 32k", tokenCount)
    .option("--system-prompt <text>", "replace the system prompt")
    .option("--system-prompt-file <file>", "replace it with a file's text")
    .option("--append-system-prompt <text>", "add to the system prompt")
    .option("--append-system-prompt-file <file>", "add a file's text to it")
    .optionsGroup("Sessions:")
    .option("-c, --continue", "go on with the latest session in this folder")
    .option("-r, --resume [session]", "go on with one by number, id or name; alone, list them")
    .option("--fork-session", "work on a copy of the resumed session")
    .option("--session-id <uuid>", "the id of the new session", uuid)
    .option("-n, --name <name>", "name the session")
    .option("-w, --worktree [name]", "work in a git worktree of that name, made if it is missing")
    .option("--no-session-persistence", "do not save the session")
    .option("--no-checkpoints", "take no snapshots for /undo")
    .optionsGroup("Bounds:")
    .option("--until <command>", "keep the model working until this command succeeds", someCommand)
    .option("--max-turns <n>", "stop after this many replies to one prompt", wholeNumber)
    .option("--max-budget-usd <amount>", "stop once this run has cost this much", positiveNumber)
    .option("--timeout <seconds>", "end a headless run after this long, with status 124", positiveNumber)
    .option("--idle-timeout <seconds>", "retry a reply that is silent for this long", positiveNumber)
    .optionsGroup("Permissions:")
    .option("--permission-mode <mode>", PERMISSION_MODES.join(", "), parseMode)
    .option("--allowedTools, --allowed-tools <rules...>", 'approve in advance: "Bash(npm test)" Edit', each(splitRules))
    .option("--disallowedTools, --disallowed-tools <rules...>", 'deny: "Read(.env)" WebFetch', each(splitRules))
    .option("--tools <names...>", "the tools to offer: a list, all, or default plus names", each(splitRules))
    .option("--add-dir <dirs...>", "more folders to work in", each(resolve))
    .option("--no-sandbox", "run commands unconfined")
    .addOption(
      choice("--network <mode>", "what commands reach: registries and what you allow, or all", ["ask", "open"]),
    )
    .option("--no-network", "cut commands off from the network")
    .option("--trust", "trust this project's hooks, servers, extensions and allow rules")
    .option("--dangerously-skip-permissions", "the same as --permission-mode bypassPermissions")
    .option("--allow-dangerously-skip-permissions", "let a host switch to that mode later")
    .optionsGroup("Customising:")
    .option("--settings <file-or-json>", "more settings, laid over the files", jsonOrPath)
    .option("--setting-sources <list>", "which files to read: user, project, local", settingSources)
    .option("--mcp-config <files-or-json...>", "MCP servers to start", each(jsonOrPath))
    .option("--strict-mcp-config", "start only the servers of --mcp-config")
    .option("--plugin-dir <dir>", "load a plugin; may be repeated", each(resolve))
    .option("--agents <json>", "define subagents", jsonOrPath)
    .option("--extension <file>", "load a module that exports an Extension; may be repeated", each(resolve))
    .optionsGroup("For programs:")
    .option("-p, --print [prompt]", "do one task and exit; piped input is added to the prompt")
    .addOption(choice("--output-format <format>", "what goes to stdout", ["text", "json", "stream-json"]))
    .addOption(choice("--input-format <format>", "what comes on stdin", ["text", "stream-json"]))
    .option("--json-schema <json>", "make the answer an object that fits this schema")
    .option("--verbose", "with json, print every message")
    .option("--include-partial-messages", "with stream-json, pass on the API's events")
    .option("--replay-user-messages", "with stream-json, echo each prompt")
    .addOption(choice("--permission-prompt-tool <tool>", "ask the host for approvals", ["stdio"]))
    .addOption(choice("--permission-prompts <who>", "who answers them", ["host", "none"]))
    .option("--await-initialize", "run nothing before the host's initialize request")
    .optionsGroup("For inspect:")
    .option("--json", "print the request bodies, one a line")
    .option("--out <file>", "where to write the page")
    .optionsGroup("Other:")
    .version(`minicoder ${VERSION}`, "-v, --version", "print the version")
    .helpOption("-h, --help", "print this help");
  for (const flags of IGNORED) program.addOption(new Option(flags).hideHelp());
  return program;
}

function someCommand(text: string): string {
  if (text.trim()) return text;
  throw new InvalidArgumentError('Give a command, such as "npm test".');
}

function positiveNumber(text: string): number {
  if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError("Give a number above 0.");
}

function wholeNumber(text: string): number {
  if (/^\d+$/.test(text) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Give a whole number above 0.");
}

function tokenCount(text: string): number {
  const tokens = Number(text.replace(/[,_]/g, "").replace(/k$/i, "e3").replace(/m$/i, "e6"));
  if (Number.isInteger(tokens) && tokens >= 1000) return tokens;
  throw new InvalidArgumentError("Give a number of tokens, at least 1000.");
}

function uuid(text: string): string {
  if (/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text)) return text;
  throw new InvalidArgumentError("Give a UUID.");
}

function settingSources(text: string): string[] {
  const sources = text.split(/[\s,]+/).filter(Boolean);
  if (sources.every((source) => ["user", "project", "local"].includes(source))) return sources;
  throw new InvalidArgumentError("Choose among user, project and local.");
}

/** Paths are made absolute, since they start from the shell's folder and not from the work dir. */
function jsonOrPath(text: string): string {
  return text === "" || text.trimStart().startsWith("{") ? text : resolve(text);
}

/** The parser of a flag that takes several values, or may be repeated. */
function each(parse: (text: string) => string | string[]): (text: string, earlier?: string[]) => string[] {
  return (text, earlier = []) => earlier.concat(parse(text));
}
