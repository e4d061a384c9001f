import { count } from "../base/text.js";

export const MAX_MESSAGE_SIZE = 10 * 1024 * 1024;
const MAX_UNFOLDED = { lines: 6, characters: 800 };

/** What the user entered. A long paste stands in `typed` as a short label, which `pastes` maps to its text. */
export interface Message {
  typed: string;
  pastes?: Record<string, string>;
  /** It is a request whatever it looks like, and attaches nothing. */
  literal?: boolean;
  /** An extension sent it. It gives way to what a person is typing or has entered. */
  automatic?: boolean;
  /** Whether an automatic message has lost its point while it waited. */
  isStale?(): boolean;
}

export const PASTE_LABEL = /\[paste \d+: [\d,]+ \w+\]/g;

export function fullText({ typed, pastes }: Message): string {
  return pastes ? typed.replace(PASTE_LABEL, (label) => pastes[label] ?? label) : typed;
}

/** Several messages as one, to hand them back. */
export function joined(messages: Message[]): Message {
  const [only, another] = messages;
  return only && !another ? only : { typed: messages.map(fullText).join("\n"), literal: true };
}

/** The label for a paste, or undefined if it can go into the draft as it is. */
export function pasteLabel(text: string, number: number): string | undefined {
  const lines = text.replace(/\n$/, "").split("\n").length;
  // Folded, pasted lines can never be taken for a command.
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
