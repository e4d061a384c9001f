// Runs `!command` and `!!command`. The user typed it, so it runs outside the sandbox and needs no approval.
import type { Agent } from "../../agent/agent.js";
import { UserError } from "../../base/errors.js";
import { inert } from "../../base/terminal-text.js";
import { commandDetails, shortEnding, succeeded } from "../../shell/outcome.js";
import { style } from "../../terminal/text.js";
import { runAtTerminal } from "./hand-over.js";
import { duration } from "./render/lines.js";
import type { View } from "./view.js";

const TIMEOUT_MS = 60 * 60 * 1000;

export async function runShellEscape(line: string, agent: Agent, view: View, signal: AbortSignal): Promise<void> {
  const command = line.replace(/^!!?\s*/, "");
  if (!command) throw new UserError("Put a command after the mark, as in: !git status");
  const isShared = !line.startsWith("!!");
  if (!isShared && view.terminal.rich) {
    const exitCode = await runAtTerminal(command, agent, view.terminal, signal);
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
