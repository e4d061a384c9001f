import { Chalk } from "chalk";
import { inert } from "../base/terminal-text.js";

/** The terminal's own 16 colours, so that any theme stays readable. Off until a terminal turns it on. */
export const style = new Chalk({ level: 0 });

/** For text that must be seen exactly, such as a command or a diff: the CR of a CRLF shows too. */
export function visible(text: string): string {
  return inert(text.replaceAll("\r", "␍"));
}
