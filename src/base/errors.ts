/** Something the user can put right. The message names the cause and the next step; no stack is shown. */
export class UserError extends Error {}

/** Something the model can put right. The message becomes the call's error result. */
export class ToolError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The code of a system error, such as "ENOENT". */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

/** Undefined if it throws. For files and processes that may vanish, or be closed to us, at any moment. */
export function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
