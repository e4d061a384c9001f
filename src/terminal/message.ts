import { count } from "../base/text.js";

export const MAX_MESSAGE_SIZE = 10 * 1024 * 1024;
const MAX_UNFOLDED = { lines: 6, characters: 800 };

/** What the user entered. A long paste stands in `typed` as a short label, which `pastes` maps to its text. */
export interface Message {
  typed: string;
  pastes?: Record<string, string>;
  /** The text goes to the model as it is: a leading "/" or "!" and `@path` mean nothing in it. */
  literal?: boolean;
  /** An extension sent this message. */
  automatic?: boolean;
  /** True if an automatic message is no longer needed by the time it would run, so that it is dropped. */
  isStale?(): boolean;
}

export const PASTE_LABEL = /\[paste \d+: [\d,]+ \w+\]/g;

export function fullText({ typed, pastes }: Message): string {
  return pastes ? typed.replace(PASTE_LABEL, (label) => pastes[label] ?? label) : typed;
}

/** Joins queued messages into one, to put them back into the draft. */
export function joined(messages: Message[]): Message {
  const [only, another] = messages;
  return only && !another ? only : { typed: messages.map(fullText).join("\n"), literal: true };
}

/** The label for a paste, or undefined if it can go into the draft as it is. */
export function pasteLabel(text: string, number: number): string | undefined {
  const lines = text.replace(/\n$/, "").split("\n").length;
  // Pasted lines that start with "/" or "!" always get a label, so that they cannot run as a command.
  const likeCommand = lines > 1 && /^\s*[/!]/.test(text);
  if (lines <= MAX_UNFOLDED.lines && text.length <= MAX_UNFOLDED.characters && !likeCommand) return undefined;
  return `[paste ${number}: ${lines > 1 ? count(lines, "line") : count(text.length, "character")}]`;
}

/** The start of a long message, to show it again. */
export function shortened(text: string): string {
  const start = text.slice(0, MAX_UNFOLDED.characters).split("\n", MAX_UNFOLDED.lines).join("\n").toWellFormed();
  const rest = text.trimEnd().length - start.length;
  return rest > 0 ? `${start} [and ${count(rest, "more character")}]` : start;
}
