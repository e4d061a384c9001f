// Git runs programs that the project's config names, so minicoder's own questions to it go through the sandbox.

import type { Policy } from "../policy/policy.js";
import type { Shell } from "./shell.js";
import type { ExecOptions, ExecResult } from "./types.js";

export type Git = (...args: string[]) => Promise<ExecResult>;

/** Undefined if git is missing or may not run. */
export async function confinedGit(shell: Shell, policy: Policy, limits: ExecOptions): Promise<Git | undefined> {
  if ((await policy.confinement()) !== "sandboxed") {
    // Without a sandbox, git runs only where the model could have run it unasked.
    const { decision } = await policy.judge("Bash", [{ kind: "command", command: "git status" }]);
    if (decision !== "allow") return undefined;
  }
  const program = shell.findProgram("git");
  if (!program) return undefined;
  const start = [program, "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false"];
  return (...args) => shell.exec([...start, ...args], { unaudited: true, offline: true, ...limits });
}
