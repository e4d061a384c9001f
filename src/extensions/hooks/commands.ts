// Hooks that are commands: the event goes to stdin, and the exit code and output are the answer.

import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { Extension } from "../../agent/extension.js";
import type { Workspace } from "../../agent/workspace.js";
import { attempt, messageOf, UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { cutMiddle, oneLine } from "../../base/text.js";
import {
  commandOf,
  describeHooks,
  findEvent,
  type Handler,
  type HookSource,
  handlersOf,
  hooksSchema,
  idleKeys,
} from "../../config/hooks.js";
import type { SourceFolder, Sources } from "../../config/sources.js";
import { describeIssues } from "../../files/config-file.js";
import type { ExecResult } from "../../shell/types.js";
import { fillVariables, isAgentWritable, variablesOf, withPluginData } from "../definitions/definitions.js";
import { type Hook, MAX_TEXT_CHARACTERS, MAX_TIMEOUT_SECONDS, restricts, TIMEOUT_SECONDS } from "./dispatch.js";
import { createHooks } from "./hooks.js";
import { createTranscript, type UpdateTranscript } from "./transcript.js";

/** Prints the exported variables before and after reading the file in $1. */
const READ_ENV_FILE = `list() { for n in $(compgen -e); do printf '%s=%s\\0' "$n" "\${!n}"; done; }
list; printf '\\0'; set -a; . "$1" >/dev/null; set +a; list`;
const ENV_FILE_MS = 10_000;
/** How often in a row one hook may start a turn. */
const MAX_WAKES = 8;

export function createCommandHooks(sources: HookSource[], agent: Agent): Extension {
  const hooks = new Map<string, Hook>();
  const transcript = createTranscript(agent);
  const table = [["event", "matcher", "command", "from"]];
  for (const source of sources) {
    const copy = isFromClaudeCode(source, agent.workspace) ? transcript : undefined;
    for (const handler of handlersOf(source.hooks)) {
      const fault = faultOf(handler);
      const command = fault ? `skipped: ${fault}` : oneLine(commandOf(handler), 60);
      table.push([handler.event, handler.matcher ?? "", command, source.file]);
      const hook = hookOf(handler, source, agent, copy);
      // The same hook in two files runs once.
      const key = JSON.stringify([handler, source.pluginRoot]);
      if (hook && !hooks.has(key)) hooks.set(key, hook);
    }
  }
  const commands = [{ name: "hooks", description: "list the hooks", atOnce: true, run: () => ({ table }) }];
  return { ...createHooks([...hooks.values()], agent), commands };
}

/**
 * Asks for trust in a skill's or an agent's file, unless it is the user's own, and makes the hooks in its front matter.
 * `risks` says what else it would do. Hooks may be guards, so it throws if they are malformed or not trusted.
 */
export async function trustDefinition(
  file: SourceFolder,
  declared: { hooks: unknown; risks?: string[]; subagent?: string },
  sources: Sources,
  agent: Agent,
): Promise<{ isTrusted: boolean; hooks: Hook[] }> {
  const { workspace } = agent;
  const { risks = [], subagent } = declared;
  const runsHooks = sources.runsHooks && !(sources.onlyPluginHooks && !file.pluginRoot);
  const why = sources.runsHooks ? "managed settings allow only those of plugins" : "all hooks are turned off";
  if (declared.hooks && !runsHooks) workspace.ignored(file.path, `hooks, since ${why}`);
  const { data: config, error } = hooksSchema.safeParse((runsHooks && declared.hooks) || {});
  if (error) {
    throw new UserError(`${file.path} is not used, as its hooks are malformed: ${describeIssues(error)}.`);
  }

  const sandboxed = isAgentWritable(file, workspace);
  const commands = describeHooks(config);
  const isTrusted = !sandboxed || (await workspace.trust(file.path, [...risks, ...commands]));
  if (commands.length > 0 && !isTrusted)
    throw new UserError(`${file.path} is not used, as the user has not trusted the hooks that guard it.`);

  const source = { ...file, file: file.path, hooks: config, sandboxed };
  const transcript = createTranscript(agent);
  const hooks = handlersOf(config).flatMap((handler) => {
    const event = subagent && findEvent(handler.event) === "Stop" ? "SubagentStop" : handler.event;
    const hook = hookOf({ ...handler, event }, source, agent, transcript);
    return hook ? { ...hook, subagent } : [];
  });
  return { isTrusted, hooks };
}

/** Such a hook gets a transcript in Claude Code's shape. One in minicoder's own settings gets the session's log. */
function isFromClaudeCode({ file, pluginRoot }: HookSource, { places }: Workspace): boolean {
  const folder = dirname(file);
  const isManaged = /\/managed-settings\.(json$|d\/)/.test(file);
  return Boolean(pluginRoot) || folder === places.claudeHome || basename(folder) === ".claude" || isManaged;
}

/** It names what has no effect. Without `transcript`, the hook is given the session's own log. */
function hookOf(handler: Handler, source: HookSource, agent: Agent, transcript?: UpdateTranscript): Hook | undefined {
  const { warn, ignored } = agent.workspace;
  const { event, type, matcher } = handler;
  const { file } = source;
  const fault = faultOf(handler);
  if (!fault) {
    if (idleKeys(handler).length > 0) ignored(file, `${idleKeys(handler).join(", ")} in a ${event} hook`);
    return commandHook(handler, source, agent, transcript);
  }
  const isGuard = findEvent(event) === "PreToolUse" && type !== "command";
  // Claude Code has many more events. A warning at each start for those would only nag.
  if (!findEvent(event)) ignored(file, `hooks on ${event}, an event that minicoder does not have`);
  else warn(`${file}: skipped a ${event} hook: ${fault}.${isGuard ? " Its calls ask instead." : ""}`);
  if (!isGuard) return undefined;

  // It might have denied the call, so the user is asked instead.
  const reason = `A hook of the type "${type}" in ${file} guards this call, and minicoder cannot run it`;
  const answer = { hookSpecificOutput: { permissionDecision: "ask", permissionDecisionReason: reason } };
  return { event, matcher, rule: handler.if, run: async () => answer };
}

function faultOf({ event, type, matcher = "*" }: Handler): string | undefined {
  if (!findEvent(event)) return "minicoder has no such event";
  if (type !== "command") return `minicoder runs only hooks of the type "command", not "${type}"`;
  if (matcher.trim() === "*" || attempt(() => new RegExp(matcher))) return undefined;
  return `its matcher ${matcher} is not a valid regular expression`;
}

function commandHook(handler: Handler, source: HookSource, agent: Agent, transcript?: UpdateTranscript): Hook {
  const { event, matcher, command = "", args, timeout = TIMEOUT_SECONDS } = handler;
  const { sandboxed } = source;
  const { shell } = agent.workspace;
  const variables = variablesOf({ ...source, inProject: sandboxed }, agent.workspace);
  const words = [command, ...(args ?? [])].map((word) => fillVariables(word, variables));
  const argv = args ? ["bash", "-c", 'exec "$@"', "hook", ...words] : ["bash", "-c", command];
  const timeoutMs = Math.min(timeout, MAX_TIMEOUT_SECONDS) * 1000;
  let hasRun = false;
  let wakes = 0;

  async function exec(input: JsonObject, signal?: AbortSignal, env?: Record<string, string>): Promise<ExecResult> {
    const transcript_path = transcript?.(sandboxed) ?? input.transcript_path;
    return shell.exec(argv, {
      sandboxed,
      timeoutMs,
      signal,
      input: `${JSON.stringify({ ...input, transcript_path })}\n`,
      env: { ...variables, ...env },
      adjustSandboxPaths: (paths) => withPluginData(paths, variables),
    });
  }

  async function execInBackground(input: JsonObject, context: Context): Promise<void> {
    const { exitCode, stdout, stderr } = await exec(input);
    if (!handler.asyncRewake) return;
    wakes = exitCode === 2 ? wakes + 1 : 0;
    if (wakes === 0) return;
    if (wakes > MAX_WAKES) {
      throw new Error(`it has woken the agent ${MAX_WAKES} times in a row, which is the limit`);
    }
    const report = cutMiddle(stderr.trim() || stdout.toString().trim(), MAX_TEXT_CHARACTERS);
    context.send(`A ${event} hook that ran in the background reports:\n${report}`);
  }

  /** What a SessionStart hook exports in CLAUDE_ENV_FILE goes to later commands. That file is read in the sandbox. */
  async function execWithEnvFile(input: JsonObject, signal: AbortSignal): Promise<ExecResult> {
    const folder = mkdtempSync(join(shell.tempDir(), "hook-"));
    const file = join(folder, "env.sh");
    try {
      writeFileSync(file, "", { flag: "wx" });
      const result = await exec(input, signal, { CLAUDE_ENV_FILE: file });
      if (!attempt(() => statSync(file).size)) return result;
      const { stdout } = await shell.exec(["bash", "-c", READ_ENV_FILE, "hook", file], {
        timeoutMs: ENV_FILE_MS,
        signal,
        env: variables,
      });
      const [before = [], after = []] = stdout
        .toString()
        .split("\0\0")
        .map((list) => list.split("\0"));
      const added = after.filter((entry) => !before.includes(entry) && /^(?!_=)\w+=/.test(entry));
      shell.addEnv(Object.fromEntries(added.map((entry) => entry.split(/=(.*)/s, 2))));
      return result;
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  }

  return {
    event,
    matcher,
    sandboxed,
    timeoutSeconds: timeout,
    label: commandOf(handler),
    rule: handler.if,
    blocksOnFailure: handler.onFailure === "block",
    async run(input, signal, context) {
      if (handler.once && hasRun) return;
      hasRun = true;
      if (handler.async || handler.asyncRewake) {
        const warn = (error: unknown): void =>
          context.notify(`A background ${event} hook failed: ${messageOf(error)}`, "warning");
        // Such a hook can be too late to start, when the agent is closing.
        return void execInBackground(input, context).catch(handler.asyncRewake ? warn : () => {});
      }
      const isStart = findEvent(event) === "SessionStart";
      const result = await (isStart ? execWithEnvFile : exec)(input, signal);
      if (result.timedOut) throw new Error(`it timed out after ${timeout} s`);
      return outputOf(result, isStart || findEvent(event) === "UserPromptSubmit");
    },
  };
}

function outputOf({ exitCode, stdout, stderr, overflowed }: ExecResult, textIsContext: boolean): unknown {
  if (overflowed) throw new Error("it printed more than 16 MiB");
  const text = stdout.toString().trim();
  const json: unknown = text.startsWith("{") ? attempt(() => JSON.parse(text)) : undefined;
  if (exitCode === 2) return { decision: "block", reason: stderr.trim() };
  if (exitCode !== 0 && !restricts(json)) {
    throw new Error(`exit code ${exitCode}${stderr.trim() && `: ${oneLine(stderr, 300)}`}`);
  }
  if (json) return json;
  if (textIsContext) return { hookSpecificOutput: { additionalContext: text } };
  // It may have been meant to deny the call.
  if (text.startsWith("{")) throw new Error("its output is not valid JSON");
}
