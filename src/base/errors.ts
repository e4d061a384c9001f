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

/** Whether the program is at fault. Node's own errors of these classes have a code, and are about their input. */
export function isBug(error: unknown): boolean {
  return [TypeError, RangeError, ReferenceError].some((kind) => error instanceof kind && !("code" in error));
}

/** Undefined if the action fails, as when a file has vanished or text does not parse. A bug is thrown on. */
export function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (isBug(error)) throw error;
    return undefined;
  }
}
