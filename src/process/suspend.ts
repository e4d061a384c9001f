// Ctrl-Z. Commands run in sessions of their own, so the terminal stops only minicoder, and nothing would audit them.

/** Each pauses one agent's sandboxed processes, and gives the function that lets them go on. */
export const pausers = new Set<() => () => void>();

export function pauseCommandsOnSuspend(): void {
  // With the listener gone, the signal stops this process, and `kill` returns when the shell has continued it.
  process.once("SIGTSTP", () => {
    const resumers = [...pausers].map((pause) => pause());
    process.kill(process.pid, "SIGTSTP");
    for (const resume of resumers) resume();
    pauseCommandsOnSuspend();
  });
}
