/** Undefined if it throws. For files and processes that may vanish, or be closed to us, at any moment. */
export function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
