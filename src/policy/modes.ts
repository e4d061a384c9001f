import { UserError } from "../base/errors.js";
import { PERMISSION_MODES, type PermissionMode } from "./types.js";

export const MODE_SUMMARIES: Record<PermissionMode, string> = {
  auto: "edits and sandboxed commands run; anything else asks",
  acceptEdits: "edits run; commands and anything else ask",
  manual: "edits, commands and anything else ask",
  plan: "no edits; commands run with the work dir read-only",
  dontAsk: "whatever no rule allows is denied",
  bypassPermissions: "everything runs; commands stay sandboxed",
};

/** Letter case and dashes are free, and "default" is Claude Code's name for "manual". */
export function findMode(text: string): PermissionMode | undefined {
  const name = text.toLowerCase().replace(/[\s_-]/g, "");
  return name === "default" ? "manual" : PERMISSION_MODES.find((mode) => mode.toLowerCase() === name);
}

export function parseMode(text: string): PermissionMode {
  const mode = findMode(text);
  if (!mode) throw new UserError(`There is no permission mode "${text}". Use one of ${PERMISSION_MODES.join(", ")}.`);
  return mode;
}

/** Whether `mode` runs nothing unasked that `other` would not. */
export function isWithinMode(mode: PermissionMode, other: PermissionMode): boolean {
  const ladder: PermissionMode[] = ["dontAsk", "manual", "acceptEdits", "auto", "bypassPermissions"];
  // Plan mode is off the ladder: it runs commands as auto does, and refuses edits that a rule would allow elsewhere.
  return mode === other || ladder.indexOf(mode === "plan" ? "auto" : mode) <= ladder.indexOf(other);
}
