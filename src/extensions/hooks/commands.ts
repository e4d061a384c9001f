// Hooks that are commands: the event goes to stdin, and the exit code and output are the answer.

import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { Extension } from "../../agent/extension.js";
import type { Workspace } from "../../agent/workspace.js";
import { attempt } from "../../base/errors.js";
import { oneLine } from "../../base/text.js";
import { commandOf, findEvent, type Handler, type HookSource, handlersOf } from "../../config/hooks.js";
import type { JsonObject } from "../../model/types.js";
import type { ExecResult } from "../../shell/types.js";
import { type Hook, MAX_TIMEOUT_SECONDS, TIMEOUT_SECONDS } from "./dispatch.js";
import { createHooks } from "./hooks.js";

/** Prints the exported variables before and after reading the file in $1. */
const READ_ENV_FILE = `list() { for n in $(compgen -e); do printf '%s=%s\\0' "$n" "\${!n}"; done; }
list; printf '\\0'; set -a; . "$1" >/dev/null; set +a; list`;
const ENV_FILE_MS = 10_000;

export function createCommandHooks(sources: HookSource[], agent: Agent): Extension {
  const { workspace } = agent;
  const hooks = new Map<string, Hook>();
  const table = [["event", "matcher", "command", "from"]];
  for (const source of sources) {
    for (const handler of handlersOf(source.hooks)) {
      const fault = faultOf(handler);
      // Claude Code has many more events. A warning at each start for those would only nag.
      if (fault && findEvent(handler.event))
        workspace.warn(`${source.file}: skipped a ${handler.event} hook: ${fault}.`);
      table.push([
        handler.event,
        handler.matcher ?? "",
        fault ? `skipped: ${fault}` : oneLine(commandOf(handler), 60),
        source.file,
      ]);
      // The same hook in two files runs once.
      const key = JSON.stringify([handler, source.pluginRoot]);
      if (!fault && !hooks.has(key)) hooks.set(key, toHook(handler, source, workspace));
    }
  }
  const commands = [{ name: "hooks", description: "list the hooks", atOnce: true, run: () => ({ table }) }];
  return { ...createHooks([...hooks.values()], agent), commands };
}

function faultOf({ event, type, matcher = "*" }: Handler): string | undefined {
  if (!findEvent(event)) return "minicoder has no such event";
  if (type !== "command") return `minicoder runs only hooks of the type "command", not "${type}"`;
  if (matcher.trim() === "*" || attempt(() => new RegExp(matcher))) return undefined;
  return `its matcher ${matcher} is not a valid regular expression`;
}

function toHook(handler: Handler, { sandboxed, pluginRoot }: HookSource, { shell, places }: Workspace): Hook {
  const { event, matcher, command = "", args, timeout = TIMEOUT_SECONDS } = handler;
  const variables: Record<string, string> = { CLAUDE_PROJECT_DIR: places.projectRoot };
  if (pluginRoot) variables.CLAUDE_PLUGIN_ROOT = pluginRoot;
  const expand = (word: string): string =>
    word.replace(/\$\{(CLAUDE_\w+)\}/g, (whole, name: string) => variables[name] ?? whole);
  const argv = args ? ["bash", "-c", 'exec "$@"', "hook", ...[command, ...args].map(expand)] : ["bash", "-c", command];
  const timeoutMs = Math.min(timeout, MAX_TIMEOUT_SECONDS) * 1000;
  let hasRun = false;

  const exec = (input: JsonObject, signal?: AbortSignal, env?: Record<string, string>): Promise<ExecResult> =>
    shell.exec(argv, {
      sandboxed,
      timeoutMs,
      signal,
      input: `${JSON.stringify(input)}\n`,
      env: { ...variables, ...env },
    });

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
    async run(input, signal) {
      if (handler.once && hasRun) return;
      hasRun = true;
      if (handler.async) return void exec(input).catch(() => {});
      const result = await (input.hook_event_name === "SessionStart" ? execWithEnvFile : exec)(input, signal);
      if (result.timedOut) throw new Error(`it timed out after ${timeout} s`);
      return outputOf(result, input.hook_event_name === "SessionStart" || input.hook_event_name === "UserPromptSubmit");
    },
  };
}

function outputOf({ exitCode, stdout, stderr, overflowed }: ExecResult, textIsContext: boolean): unknown {
  if (overflowed) throw new Error("it printed more than 16 MiB");
  if (exitCode === 2) return { decision: "block", reason: stderr.trim() };
  if (exitCode !== 0) throw new Error(`exit code ${exitCode}${stderr.trim() && `: ${oneLine(stderr, 300)}`}`);
  const text = stdout.toString().trim();
  const json: unknown = text.startsWith("{") ? attempt(() => JSON.parse(text)) : undefined;
  if (json) return json;
  if (textIsContext) return { hookSpecificOutput: { additionalContext: text } };
  // It may have been meant to deny the call.
  if (text.startsWith("{")) throw new Error("its output is not valid JSON");
}
