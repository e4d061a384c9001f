// Asks git about files that commands may have written.
import { execFileSync } from "node:child_process";
import { attempt } from "../base/errors.js";

const LIMITS = { timeout: 5000, maxBuffer: 256 * 1024 * 1024 };
const SETTINGS = ["core.fsmonitor=", "core.hooksPath=/dev/null", "safe.directory=*"].flatMap((each) => ["-c", each]);

/** Gives git's output, one character for each byte, or nothing if it failed. */
export type AskGit = (cwd: string, args: string[], input?: Buffer) => string | undefined;

/** This git runs outside the sandbox, so it is only for verbs that start no program under `SETTINGS`. */
export function createAskGit(findGit: () => string | undefined, userHome: string): AskGit {
  const env = { HOME: userHome, GIT_ALLOW_PROTOCOL: "none" };
  return (cwd, args, input) => {
    const git = findGit();
    const options = { cwd, env, input, encoding: "latin1", stdio: "pipe", ...LIMITS } as const;
    return git && attempt(() => execFileSync(git, [...SETTINGS, ...args], options));
  };
}
