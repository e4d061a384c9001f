// The uncommitted files and the latest commits, for the first message. Git runs the project's config, so it is confined.

import { join, relative } from "node:path";
import type { Workspace } from "../../agent/workspace.js";
import { oneLine, withCommas } from "../../base/text.js";
import { findRepoRoot } from "../../files/paths.js";

const TIMEOUT_MS = 2000;
const MAX_FILES = 10;
const MAX_FILES_CHARACTERS = 200;
const MAX_COMMITS = 3;
const MAX_LINE_CHARACTERS = 50;
const MAX_STATUS_BYTES = 1024 * 1024;

/** Nothing outside a repository, where no process is started, or when git cannot answer. */
export async function gitFacts({ places, shell, policy }: Workspace): Promise<string[]> {
  const root = findRepoRoot(places.cwd);
  if (!root) return [];
  if ((await policy.confinement()) !== "sandboxed") {
    // Without a sandbox, git runs only where the model could have run it unasked.
    const { decision } = await policy.judge("Bash", [{ kind: "command", command: "git status" }]);
    if (decision !== "allow") return [];
  }
  const program = shell.findProgram("git");
  if (!program) return [];

  const git = async (...args: string[]): Promise<string[] | undefined> => {
    const argv = [program, "--no-optional-locks", "-c", "core.fsmonitor=false", ...args];
    const { stdout, exitCode, overflowed } = await shell.exec(argv, {
      unaudited: true,
      offline: true,
      timeoutMs: TIMEOUT_MS,
      maxBytes: MAX_STATUS_BYTES,
    });
    return exitCode === 0 || overflowed ? stdout.toString().split("\0").slice(0, -1) : undefined;
  };
  const [status, log = []] = await Promise.all([
    git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"),
    git("log", "-z", `-${MAX_COMMITS}`, "--no-show-signature", "--format=%h %s"),
  ]);

  // The sandbox hides a file that may not be read, which makes git think that it changed.
  const files = (status ?? []).filter((entry) => policy.canRead(join(root, entry.slice(3))));
  const named: string[] = [];
  for (const entry of files.slice(0, MAX_FILES)) {
    const path = relative(places.cwd, join(root, entry.slice(3))) || ".";
    const item = oneLine(`${entry.slice(0, 3)}${path}${entry.endsWith("/") ? "/" : ""}`, MAX_FILES_CHARACTERS);
    if (named.join(", ").length + item.length > MAX_FILES_CHARACTERS) break;
    named.push(item);
  }
  if (files.length > named.length) named.push(`and ${withCommas(files.length - named.length)} more`);
  const commits = log.map((line) => oneLine(line, MAX_LINE_CHARACTERS));
  return [
    ...(status ? [`Uncommitted before you started: ${named.join(", ") || "nothing"}`] : []),
    ...(commits.length > 0 ? [["Latest commits:", ...commits].join("\n")] : []),
  ];
}
