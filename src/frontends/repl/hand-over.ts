// Programs of the user's own that get the whole terminal: `!!command` and the pager.

import type { Agent } from "../../agent/agent.js";
import { shellQuote } from "../../policy/rules.js";
import type { Terminal } from "../../terminal/terminal.js";
import { widthOf } from "../../terminal/text.js";

/** The prompt, and the empty line above it. */
const PROMPT_ROWS = 2;
/** What bash exits with when it cannot start a program. */
const NOT_STARTED = [126, 127];

interface Extras {
  input?: string;
  env?: Record<string, string>;
}

/** Runs a command outside the sandbox. Gives its exit code, or undefined if a signal ended it. */
export async function runAtTerminal(
  command: string,
  agent: Agent,
  terminal: Terminal,
  signal: AbortSignal,
  { input, env }: Extras = {},
): Promise<number | undefined> {
  const { places, secrets, shell } = agent.workspace;
  const { execa } = await import("execa");
  const run = async (): Promise<number | undefined> => {
    const { exitCode } = await execa(shell.findProgram("bash") ?? "/bin/bash", ["-c", command], {
      cwd: places.cwd,
      env: { ...secrets.safeEnv, ...env },
      extendEnv: false,
      stdio: [input === undefined ? "inherit" : "pipe", "inherit", "inherit"],
      input,
      reject: false,
      cancelSignal: signal,
    });
    return exitCode;
  };
  return terminal.handOver(() => shell.asUser(run));
}

/** Shows rows that are taller than the screen in $PAGER. False if they fit, or there is no pager. */
export async function showInPager(
  rows: string[],
  agent: Agent,
  terminal: Terminal,
  signal: AbortSignal,
): Promise<boolean> {
  const { env, shell } = agent.workspace;
  const height = rows.reduce((sum, row) => sum + Math.max(1, Math.ceil(widthOf(row) / terminal.width)), 0);
  if (!terminal.rich || height <= terminal.height - PROMPT_ROWS) return false;
  // PATH may hold a folder of the project, where a command could have put a `less` of its own.
  const [, name, rest = env.PAGER] = /^\s*([\w.+-]+)(\s.*|)$/s.exec(env.PAGER ?? "less") ?? [];
  const program = name && shell.findProgram(name);
  const pager = program ? shellQuote(program) + rest : !name && rest?.trim();
  if (!pager) return false;
  const extras = { input: `${rows.join("\n")}\n`, env: { LESS: `-R ${env.LESS ?? ""}` } };
  return !NOT_STARTED.includes((await runAtTerminal(pager, agent, terminal, signal, extras)) ?? 0);
}
