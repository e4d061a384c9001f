// A prompt that starts with the name of a command or skill runs that. Any other "/word" goes to the model.
import type { TurnResult } from "../../agent/events.js";
import type { Command } from "../../agent/extension.js";
import type { Runtime } from "../../app/runtime.js";
import { messageOf } from "../../base/errors.js";
import type { UserPrompt } from "./inbox.js";
import { emptyTurn } from "./turn.js";

/** A host may pass on other people's text as a prompt, and that must not loosen the host's own policy. */
const INTERACTIVE_ONLY = ["mode", "permissions"];

export function headlessCommands(runtime: Runtime): Command[] {
  return runtime.commands.filter(({ name }) => !INTERACTIVE_ONLY.includes(name));
}

export async function runPrompt(runtime: Runtime, prompt: UserPrompt, signal: AbortSignal): Promise<TurnResult> {
  const text =
    typeof prompt === "string" ? prompt : prompt.length === 1 && prompt[0]?.type === "text" && prompt[0].text;
  const name = text && /^\/(\S+)/.exec(text)?.[1];
  const command = name && headlessCommands(runtime).find((candidate) => candidate.name === name);
  if (!command) return runtime.send(prompt, signal);
  try {
    const output = await runtime.runCommand(command, text.slice(name.length + 1).trim(), signal);
    if (output.prompt) return await runtime.send(output.prompt, signal);
    const table = output.table?.map((row) => row.join("\t")).join("\n");
    return emptyTurn({ stop: "done", text: [table, output.diff, output.text].filter(Boolean).join("\n") });
  } catch (error) {
    return emptyTurn({ stop: signal.aborted ? "interrupted" : "error", error: messageOf(error) });
  }
}
