// The user's own programs: `!command`, `!!command`, the pager and the editor. They run outside the sandbox, unasked.

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Options } from "execa";
import type { Agent } from "../../agent/agent.js";
import { UserError } from "../../base/errors.js";
import { inert } from "../../base/terminal-text.js";
import { readConfigText } from "../../files/config-file.js";
import { shellQuote } from "../../policy/rules.js";
import { commandDetails, shortEnding, succeeded } from "../../shell/outcome.js";
import type { Message } from "../../terminal/message.js";
import { heightOf, style } from "../../terminal/text.js";
import { duration } from "./render/lines.js";
import type { View } from "./view.js";

const TIMEOUT_MS = 60 * 60 * 1000;
/** The prompt, and the empty line above it. */
const PROMPT_ROWS = 2;
/** What bash exits with when it cannot start a program. */
const NOT_STARTED = [126, 127];

type BashOptions = Pick<Options, "cwd" | "env" | "input" | "cancelSignal">;

/** "![" starts an image in Markdown. */
export function isShellEscape({ typed, literal }: Message): boolean {
  return !literal && /^\s*!(?!\[)/.test(typed);
}

export async function runShellEscape(line: string, agent: Agent, view: View, signal: AbortSignal): Promise<void> {
  const command = line.replace(/^!!?\s*/, "");
  if (!command) throw new UserError("Put a command after the mark, as in: !git status");
  const isShared = !line.startsWith("!!");
  if (!isShared && view.terminal.rich) {
    const exitCode = await runAtTerminal(command, agent, view, { cancelSignal: signal });
    return view.remark(shortEnding({ exitCode }), exitCode === 0 ? style.dim : style.red);
  }
  const call = { id: `own-${view.calls.length}`, name: "run", input: {} };
  view.onEvent({ type: "tool_started", call, label: command });
  const result = await agent.workspace.shell.run(command, {
    sandboxed: false,
    timeoutMs: TIMEOUT_MS,
    maxCharacters: agent.settings.maxOutputCharacters,
    signal,
    onOutput: (text) => view.onEvent({ type: "tool_output", callId: call.id, text }),
  });
  const { output, exitCode, timedOut, durationMs, spillPath, remarks } = result;
  const status = exitCode === 0 ? "ok" : "failed";
  const details = { command: commandDetails(result) };
  const number = view.calls.push({ ...call, label: command, text: output, status, details });
  const ending = timedOut ? "timed out" : shortEnding(result);
  if (output.trim()) view.print(inert(output).trimEnd());
  const facts = [ending, duration(durationMs), spillPath && `/out ${number} shows all`, ...remarks];
  if (isShared) facts.push("the model will see this");
  view.remark(facts.filter(Boolean).join(" · "), succeeded(result) ? style.dim : style.red);
  if (isShared) agent.context().note(`The user ran this command (${ending}):\n$ ${command}\n${output}`);
}

/** Shows rows that are taller than the screen in $PAGER. False if they fit, or there is no pager. */
export async function showInPager(rows: string[], agent: Agent, view: View, signal: AbortSignal): Promise<boolean> {
  const { env, shell } = agent.workspace;
  const { rich, width, height } = view.terminal;
  if (!rich || heightOf(rows, width) <= height - PROMPT_ROWS) return false;
  // PATH may hold a folder of the project, where a command could have put a `less` of its own.
  const [, name, rest = env.PAGER] = /^\s*([\w.+-]+)(\s.*|)$/s.exec(env.PAGER ?? "less") ?? [];
  const program = name && shell.findProgram(name);
  const pager = program ? shellQuote(program) + rest : !name && rest?.trim();
  if (!pager) return false;
  const options = { input: `${rows.join("\n")}\n`, env: { LESS: `-R ${env.LESS ?? ""}` }, cancelSignal: signal };
  const exitCode = await runAtTerminal(pager, agent, view, options);
  return !NOT_STARTED.includes(exitCode ?? 0);
}

/** Ctrl-G: opens the draft in the user's editor, and gives the edited text. */
export async function editElsewhere(text: string, agent: Agent): Promise<string> {
  const { env, places, shell } = agent.workspace;
  const editor = env.VISUAL || env.EDITOR || shell.findProgram("nano") || shell.findProgram("vi");
  if (!editor) throw new UserError("No editor was found. Set EDITOR and start again.");
  // Under minicoder's home, where no sandboxed command can change the draft or leave the editor a config file.
  mkdirSync(places.home, { recursive: true, mode: 0o700 });
  const cwd = mkdtempSync(join(places.home, "draft-"));
  const file = join(cwd, "request.md");
  try {
    writeFileSync(file, text);
    const options = { cwd, cancelSignal: agent.context().signal };
    const exitCode = await runInBash(`${editor} ${shellQuote(file)}`, agent, options);
    if (exitCode === 0) return (readConfigText(file) ?? text).replace(/\n$/, "");
    throw new UserError(`The editor (${editor}) failed, so the draft is unchanged. EDITOR names another.`);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

function runAtTerminal(command: string, agent: Agent, view: View, options: BashOptions): Promise<number | undefined> {
  return view.terminal.handOver(() => agent.workspace.shell.asUser(() => runInBash(command, agent, options)));
}

/** Gives the exit code, or undefined if a signal ended the command. */
async function runInBash(command: string, agent: Agent, options: BashOptions): Promise<number | undefined> {
  const { places, secrets, shell } = agent.workspace;
  const { execa } = await import("execa");
  const { exitCode } = await execa(shell.findProgram("bash") ?? "/bin/bash", ["-c", command], {
    cwd: places.cwd,
    ...options,
    env: { ...secrets.safeEnv, ...options.env },
    extendEnv: false,
    stdio: [options.input === undefined ? "inherit" : "pipe", "inherit", "inherit"],
    reject: false,
  });
  return exitCode;
}
