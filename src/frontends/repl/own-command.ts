// `!command`: the user's own, so it runs outside the sandbox and asks nothing.
import type { Agent } from "../../agent/agent.js";
import { UserError } from "../../base/errors.js";
import { inert } from "../../base/terminal-text.js";
import { commandDetails, shortEnding, succeeded } from "../../shell/outcome.js";
import { style } from "../../terminal/style.js";
import { duration } from "./render/lines.js";
import type { View } from "./view.js";

const TIMEOUT_MS = 60 * 60 * 1000;

export async function runOwnCommand(line: string, agent: Agent, view: View, signal: AbortSignal): Promise<void> {
  const command = line.replace(/^!!?\s*/, "");
  if (!command) throw new UserError("Put a command after the mark, as in: !git status");
  const id = `own-${view.calls.length}`;
  const name = "run";
  view.onEvent({ type: "tool_started", call: { id, name, input: {} }, label: command });
  const result = await agent.workspace.shell.run(command, {
    sandboxed: false,
    timeoutMs: TIMEOUT_MS,
    maxCharacters: agent.settings.maxOutputCharacters,
    signal,
    onOutput: (text) => view.onEvent({ type: "tool_output", callId: id, text }),
  });
  const { output, exitCode, timedOut, durationMs, spillPath, remarks } = result;
  const details = { command: commandDetails(result) };
  const number = view.calls.push({
    id,
    name,
    label: command,
    text: output,
    status: exitCode === 0 ? "ok" : "failed",
    details,
  });
  const ending = timedOut ? "timed out" : shortEnding(result);
  const isShared = !line.startsWith("!!");
  if (output.trim()) view.print(inert(output).trimEnd());
  const facts = [ending, duration(durationMs), spillPath && `/out ${number} shows all`, ...remarks];
  if (isShared) facts.push("the model will see this");
  view.remark(facts.filter(Boolean).join(" · "), succeeded(result) ? style.dim : style.red);
  if (isShared) agent.context().note(`The user ran this command (${ending}):\n$ ${command}\n${output}`);
}
