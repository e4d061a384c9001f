// The files that a message at the prompt brings along.

import type { Agent } from "../../../agent/agent.js";
import type { InputBlock } from "../../../model/types.js";
import type { Message } from "../../../terminal/message.js";
import type { Terminal } from "../../../terminal/terminal.js";
import { attachments, droppedImages, isOnlyImagePaths, type Mention, mentions } from "../../mentions.js";

/** Nothing can be dropped on a pipe. */
export function filesIn({ typed, pastes = {}, literal }: Message, agent: Agent, { attended }: Terminal): Mention[] {
  if (literal) return [];
  const { places } = agent.workspace;
  const dropped = attended ? [typed, ...Object.values(pastes).filter(isOnlyImagePaths)] : [];
  return [...mentions(typed, places), ...dropped.flatMap((text) => droppedImages(text, places))];
}

/** If an `@path` cannot be attached, the message goes back to the draft and this rejects. */
export async function attach(
  message: Message,
  agent: Agent,
  terminal: Terminal,
  signal: AbortSignal,
): Promise<InputBlock[]> {
  try {
    return await attachments(filesIn(message, agent, terminal), agent, agent.context(signal), { insist: true });
  } catch (error) {
    terminal.restore(message);
    throw error;
  }
}
