// Messages name the command's flags. A caller of the library is told the option that does the same.
import type { InvokeOptions } from "./library.js";

export const OPTION_OF_FLAG: Record<string, `${keyof InvokeOptions}${"" | `: ${boolean}`}`> = {
  "--add-dir": "addDirs",
  "--allowedTools": "allowedTools",
  "--base-url": "baseUrl",
  "--context-window": "contextWindow",
  "--fork-session": "forkSession",
  "--idle-timeout": "idleTimeoutSeconds",
  "--max-budget-usd": "maxBudgetUsd",
  "--max-turns": "maxTurns",
  "--model": "model",
  "--no-sandbox": "sandbox: false",
  "--permission-mode": "permissionMode",
  "--resume": "resume",
  "--trust": "trust: true",
};

/** Quotations, rules and whole command lines match first, so that a flag inside one stays as it is. */
const FLAG_OR_QUOTATION = /(?<!\w)'[^']*'|"[^"]*"|`[^`]*`|\w\([^)]*\)|minicoder --.*|(?<![\w/-])--[\w-]+/g;

export function withOptionNames(text: string): string {
  return text.replace(FLAG_OR_QUOTATION, (found) => OPTION_OF_FLAG[found] ?? found);
}
