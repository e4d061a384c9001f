// What happens between a prompt's arrival and the loop.
import { fire } from "../agent/callbacks.js";
import type { SessionSource } from "../agent/extension.js";
import { appendUser, deliverNotes } from "../agent/notes.js";
import { type Turn, TurnStop } from "../agent/turn.js";
import { UserError } from "../base/errors.js";
import type { InputBlock } from "../model/types.js";
import { ofType, textOf } from "../session/chain.js";
import type { Parts } from "./parts.js";

/** With nobody to ask, an `auto` run without a sandbox would have every command denied. Better to say so at once. */
export async function requireSandbox({ policy, shell, names }: Parts): Promise<void> {
  if (policy.mode !== "auto" || policy.allowsSomeCommand() || (await shell.sandbox()).tier !== "none") return;
  throw new UserError(
    "No sandbox works here, so no command could run. Install bubblewrap (`minicoder doctor` has the fix), " +
      `or pass ${names.sandbox} to run commands unconfined.`,
  );
}

/** Tells the extensions. In a new session their texts become the first message, which never changes afterwards. */
export async function startSession({ conversation, context, signal }: Turn, source: SessionSource): Promise<void> {
  const { session, extensions } = conversation;
  const isNew = ofType(session.chain(), "user").length === 0;
  const told = isNew && source !== "clear" ? "startup" : source;
  const texts = await fire(extensions, context, (extension) => extension.onSessionStart?.(told, context));
  signal.throwIfAborted();
  const blocks = texts.map((text): InputBlock => ({ type: "text", text: String(text) }));
  if (isNew) appendUser(conversation, "context", blocks);
  else texts.forEach(context.note);
}

/** Notes from before the prompt go ahead of it; those that it causes follow it, and are undone with it. */
export async function admitPrompt({ conversation, context }: Turn, prompt: InputBlock[]): Promise<void> {
  const text = textOf(prompt);
  if (!text.trim() && prompt.every((block) => block.type === "text"))
    throw new UserError("The prompt is empty. Say what to do.");
  deliverNotes(conversation);
  const [refusal] = await fire(conversation.extensions, context, (extension) => extension.onPrompt?.(text, context));
  if (!refusal) return;
  conversation.notes.length = 0;
  throw new TurnStop("blocked", refusal.block);
}
