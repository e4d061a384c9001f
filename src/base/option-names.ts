/** What advice calls each option. These are the command's words; the library has its own. */
export const FLAG_NAMES = {
  addDirs: "--add-dir",
  allowedTools: "--allowedTools",
  baseUrl: "--base-url",
  contextWindow: "--context-window",
  forkSession: "--fork-session",
  idleTimeoutSeconds: "--idle-timeout",
  maxBudgetUsd: "--max-budget-usd",
  maxTurns: "--max-turns",
  model: "--model or /model",
  network: "--network open",
  permissionMode: "--permission-mode",
  provider: "--provider",
  sandbox: "--no-sandbox",
  trust: "--trust",
};

export type OptionNames = typeof FLAG_NAMES;
