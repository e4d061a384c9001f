// The program behind Glob and Grep: ripgrep, or else git.

import type { Workspace } from "../../agent/workspace.js";
import { ToolError } from "../../base/errors.js";
import { oneLine } from "../../base/text.js";
import { startTimer } from "../../base/time.js";
import { findRepoRoot, isInside } from "../../files/paths.js";

const TIMEOUT_SECONDS = 30;
const MAX_OUTPUT_BYTES = 64 * 1024 * 1024;

export interface Query {
  pattern: string;
  ignoreCase?: boolean;
  multiline?: boolean;
  type?: string;
}

/** Names are relative to the searched folder. Ignore files apply, except to files that are named. */
interface Searcher {
  allFiles(): Promise<string[]>;
  matchingFiles(query: Query): Promise<string[]>;
  /** The matches in `files`. Each line starts with its file's name. `flags` must suit both ripgrep and git grep. */
  lines(query: Query, flags: string[], files: string[]): Promise<string[]>;
}

type Run = (args: string[], separator: "\0" | "\n") => Promise<string[]>;

export async function findSearcher({ shell, policy }: Workspace, dir: string, signal: AbortSignal): Promise<Searcher> {
  // Where commands can write, they could swap a file for a link, or make git run a program through its config.
  // Other folders that the user has approved may not be visible in the sandbox.
  const sandboxed = [...policy.roots.work, ...policy.roots.scratch].some((root) => isInside(root, dir));
  // One search may run the program many times, and they share the time.
  let leftMs = TIMEOUT_SECONDS * 1000;
  const runner =
    (command: string[]): Run =>
    async (args, separator) => {
      const timer = startTimer(leftMs, () => {});
      const limits = { timeoutMs: Math.max(1, leftMs), maxBytes: MAX_OUTPUT_BYTES };
      const options = { cwd: dir, sandboxed, unaudited: true, offline: true, signal, ...limits };
      const result = await shell.exec([...command, ...args], options).finally(timer.cancel);
      leftMs = timer.leftMs();
      signal.throwIfAborted();
      if (result.timedOut) {
        throw new ToolError(`The search took over ${TIMEOUT_SECONDS} s. Give a narrower path.`);
      }
      if (result.overflowed) {
        throw new ToolError("The search gave over 64 MiB. Give a narrower path or pattern.");
      }
      // An unreadable file is no reason to lose the other results.
      if ((result.exitCode ?? 0) > 1 && result.stdout.length === 0 && result.stderr.trim()) {
        throw new ToolError(`The search failed: ${oneLine(result.stderr, 500)}`);
      }
      return result.stdout.toString().split(separator).filter(Boolean);
    };
  const rg = shell.findProgram("rg");
  if (rg) return ripgrep(runner([rg, "--no-config", "--no-messages", "--no-require-git", "--hidden"]));
  const git = shell.findProgram("git");
  if (!git) {
    throw new ToolError("Glob and Grep need ripgrep (rg) or git, and neither is installed. Use Bash instead.");
  }
  const settings = [
    "core.fsmonitor",
    "core.quotePath",
    "grep.fullName",
    "grep.lineNumber",
    "grep.column",
    "color.grep",
  ];
  const command = [git, "--literal-pathspecs", ...settings.flatMap((name) => ["-c", `${name}=false`])];
  return gitGrep(runner(command), findRepoRoot(dir) !== undefined);
}

function ripgrep(run: Run): Searcher {
  const matching = ({ pattern, ignoreCase, multiline, type }: Query): string[] => [
    ...(ignoreCase ? ["-i"] : []),
    ...(multiline ? ["--multiline", "--multiline-dotall"] : []),
    ...(type ? [`--type=${type}`] : []),
    `--regexp=${pattern}`,
  ];
  const names = async (args: string[]): Promise<string[]> =>
    (await run([...args, "--null", "--glob=!.git", "."], "\0")).map((name) => name.slice("./".length));
  return {
    allFiles: () => names(["--files"]),
    matchingFiles: (query) => names(["-l", ...matching(query)]),
    lines: (query, flags, files) =>
      run(["-H", "--no-heading", "-j1", ...flags, ...matching(query), "--", ...files], "\n"),
  };
}

function gitGrep(run: Run, inRepo: boolean): Searcher {
  const walk = ["grep", "-z", "--exclude-standard", inRepo ? "--untracked" : "--no-index"];
  const matching = ({ pattern, ignoreCase, multiline, type }: Query): string[] => {
    if (multiline || type) {
      throw new ToolError("`type` and `multiline` need ripgrep (rg). Search without them.");
    }
    return ["-I", "-P", ...(ignoreCase ? ["-i"] : []), "-e", pattern];
  };
  // Outside a repository git lists files only as those without a match, hence a pattern that never matches.
  const list = inRepo ? ["ls-files", "-zco", "--exclude-standard"] : [...walk, "-La", "-Pe", "(?!)"];
  return {
    allFiles: () => run(list, "\0"),
    matchingFiles: (query) => run([...walk, "-l", ...matching(query)], "\0"),
    lines: (query, flags, files) => run(["grep", "--no-index", ...flags, ...matching(query), "--", ...files], "\n"),
  };
}
