// Where and when the session runs, and what has changed there that the model did not do.

import { existsSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { LoadedExtension } from "../../agent/extension.js";
import type { Workspace } from "../../agent/workspace.js";
import { attempt } from "../../base/errors.js";
import { fingerprint } from "../../base/hash.js";
import { resolvePackage } from "../../base/import-module.js";
import { firstOf, oneLine, withCommas } from "../../base/text.js";
import { monotonicMs } from "../../base/time.js";
import { entriesOf, isPresent, stampOf, statsOf } from "../../files/disk.js";
import { readBytes } from "../../files/files.js";
import { displayPath, findRepoRoot, isInsideAny } from "../../files/paths.js";
import { DETACHED, headBranch, headCommit } from "../../git/head.js";
import { gitDirOf } from "../../git/paths.js";
import { isOtherVendors } from "../../model/models.js";
import { confinedGit } from "../../shell/confined-git.js";
import { MAX_WHOLE_BYTES } from "../../tools/read.js";
import { fileViews } from "../../tools/seen.js";

const GIT_TIMEOUT_MS = 2000;
const MAX_UNCOMMITTED = 10;
const MAX_STATUS_CHARACTERS = 200;
const MAX_COMMITS = 3;
const MAX_COMMIT_CHARACTERS = 50;
const MAX_STATUS_BYTES = 1024 * 1024;
/** How long what git said at the start counts as current. */
const EARLY_FACTS_MS = 2000;
const MAX_CHECKED_FILES = 200;
const MAX_LISTED_FILES = 20;
const NOBODY_ANSWERS = "away, so nobody answers questions. Decide, and say what you assumed";
const UNFINISHED = {
  MERGE_HEAD: "merge",
  "rebase-merge": "rebase",
  "rebase-apply": "rebase",
  CHERRY_PICK_HEAD: "cherry-pick",
};

/** `untracked` is given in a worktree: the paths of the user's checkout that git does not bring along. */
export function createEnvironment(agent: Agent, untracked?: string[]): LoadedExtension {
  const { workspace, host } = agent;
  const manual = openManual(workspace);
  const askGit = (): Promise<string[]> => gitFacts(workspace).catch(() => []);
  // A script's prompt is there already, so git runs during start-up. For a person the answer would be stale by then.
  let early = host.attended ? undefined : { facts: askGit(), at: monotonicMs() };
  /** By path, the stamps of the files that the model has seen. One that differs later was changed by someone else. */
  let stampsAtTurnEnd = new Map<string, string>();

  return {
    name: "environment",
    async onSessionStart(source, context) {
      if (source === "compact") return;
      const fromGit = early && monotonicMs() - early.at < EARLY_FACTS_MS ? early.facts : askGit();
      early = undefined;
      stampsAtTurnEnd.clear();
      const facts = [
        `Work dir: ${context.cwd}`,
        `Platform: ${process.platform === "darwin" ? "macOS" : process.platform}`,
        `Date: ${today()}`,
        `User: ${host.attended || host.approve || host.ask ? "can be asked" : NOBODY_ANSWERS}`,
        ...(manual ? [`minicoder's manual, if asked about it: ${manual}`] : []),
        `minicoder's settings: settings.json in ${workspace.places.home} or ./.minicoder`,
        `Git: ${gitState(context.cwd)}`,
        ...(await fromGit),
        ...(untracked ? worktreeFacts(untracked, workspace) : []),
      ];
      // Claude looks around by itself. A small model guesses names, unless it is shown some.
      if (isOtherVendors(agent.model)) facts.push(`Files: ${topLevelFiles(context.cwd, workspace)}`);
      const changed = changedFiles(lastSeen(context), context, workspace);
      if (changed) facts.push(`Changed on disk since you last read them: ${changed}`);
      const told = context.records("environment").at(-1);
      const news = facts.filter((fact) => !(Array.isArray(told) && told.includes(fact)));
      if (news.length === 0) return;
      context.record("environment", facts);
      return (told ? ["The session was resumed. What is new:", ...news] : news).join("\n");
    },
    onPrompt(_prompt, context) {
      const touched = lastSeen(context).filter(
        ([path]) => stampsAtTurnEnd.has(path) && stampsAtTurnEnd.get(path) !== stampOf(statsOf(path)),
      );
      const changed = changedFiles(touched, context, workspace);
      if (changed) context.note(`Changed on disk since your last turn, probably by the user: ${changed}`);
    },
    onRewind(paths) {
      for (const path of paths) stampsAtTurnEnd.delete(resolve(workspace.places.cwd, path));
    },
    onTurnEnd({ stop }, context) {
      // The notes of a refused prompt are dropped, so the next one must find the same changes.
      if (stop === "blocked") return;
      stampsAtTurnEnd = new Map(lastSeen(context).map(([path]) => [path, stampOf(statsOf(path))]));
      for (const { logPath } of workspace.shell.jobs) stampsAtTurnEnd.delete(logPath);
    },
  };
}

/** Lets the file tools and commands read the installed manual. A program that bundles the library has none. */
function openManual({ policy }: Workspace): string | undefined {
  const folder = attempt(() => join(resolvePackage("minicoder/package.json"), "../docs"));
  if (!folder || !existsSync(folder)) return undefined;
  // In a work dir it is open already, and a command could have made it a link to a hidden folder.
  if (!isInsideAny(policy.roots.work, folder)) policy.addRoot("read", folder);
  return folder;
}

function topLevelFiles(cwd: string, { policy }: Workspace): string {
  const visible = entriesOf(cwd).filter(({ name }) => !name.startsWith("."));
  const names = visible
    .slice(0, MAX_LISTED_FILES)
    .filter(({ name }) => policy.canRead(join(cwd, name)))
    .map((entry) => oneLine(entry.name, 60) + (entry.isDirectory() ? "/" : ""));
  const more = visible.length > names.length ? ` and ${visible.length - names.length} more` : "";
  return (names.join(", ") || "none") + more;
}

function worktreeFacts(untracked: string[], { places: { cwd, projectRoot }, policy }: Workspace): string[] {
  const missing = untracked
    .map((name) => join(projectRoot, name))
    .filter((path) => !isPresent(path) && policy.canRead(path))
    .map((path) => oneLine(relative(cwd, path), 80) + (path.endsWith("/") ? "/" : ""));
  const names = firstOf(missing, MAX_LISTED_FILES).join(", ");
  const facts = ["This is a separate git worktree, without the uncommitted changes of the user's checkout."];
  if (names) facts.push(`Untracked or ignored there, and missing here: ${names}`);
  if (isPresent(join(projectRoot, ".gitmodules"))) facts.push("A new worktree's submodules are empty.");
  return facts;
}

function today(): string {
  const now = new Date();
  const parts = [now.getFullYear(), now.getMonth() + 1, now.getDate()];
  return parts.map((part) => String(part).padStart(2, "0")).join("-");
}

function gitState(cwd: string): string {
  const root = findRepoRoot(cwd);
  if (!root) return "not a repository";
  const gitDir = gitDirOf(root);
  const branch = headBranch(root);
  const unfinished = Object.entries(UNFINISHED).find(([name]) => existsSync(join(gitDir, name)))?.[1];
  return [
    root === cwd ? "a repository" : `a repository at ${root}`,
    branch === DETACHED ? `detached at ${headCommit(root).slice(0, 7)}` : branch && `on branch ${branch}`,
    unfinished && `in the middle of a ${unfinished}`,
  ]
    .filter(Boolean)
    .join(", ");
}

type SeenFile = [path: string, hash: string];

function lastSeen(context: Context): SeenFile[] {
  return [...new Map(fileViews(context).map(({ path, hash }) => [path, hash]))].slice(-MAX_CHECKED_FILES);
}

/** Names those of the files that no longer hold what the model saw. Empty if there are none. */
function changedFiles(seen: SeenFile[], context: Context, workspace: Workspace): string {
  const changed = seen
    .filter(([path, hash]) => workspace.policy.canRead(path) && currentHash(path) !== hash)
    .map(([path]) => displayPath(context.cwd, path) + (existsSync(path) ? "" : " (gone)"));
  return firstOf(changed, MAX_LISTED_FILES).join(", ");
}

function currentHash(path: string): string | undefined {
  const bytes = attempt(() => readBytes(path, MAX_WHOLE_BYTES));
  return bytes && fingerprint(bytes);
}

/** The uncommitted files and the latest commits. */
async function gitFacts({ places, shell, policy }: Workspace): Promise<string[]> {
  const root = findRepoRoot(places.cwd);
  if (!root) return [];
  const run = await confinedGit(shell, policy, { timeoutMs: GIT_TIMEOUT_MS, maxBytes: MAX_STATUS_BYTES });
  if (!run) return [];

  const git = async (...args: string[]): Promise<string[] | undefined> => {
    const { stdout, exitCode, overflowed } = await run(...args);
    return exitCode === 0 || overflowed ? stdout.toString().split("\0").slice(0, -1) : undefined;
  };
  const [status, log = []] = await Promise.all([
    git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"),
    git("log", "-z", `-${MAX_COMMITS}`, "--no-show-signature", "--format=%h %s"),
  ]);

  // The sandbox hides a file that may not be read, which makes git think that it changed.
  const files = (status ?? []).filter((entry) => policy.canRead(join(root, entry.slice(3))));
  const named: string[] = [];
  for (const entry of files.slice(0, MAX_UNCOMMITTED)) {
    const path = relative(places.cwd, join(root, entry.slice(3))) || ".";
    const slash = entry.endsWith("/") ? "/" : "";
    const item = oneLine(entry.slice(0, 3) + path + slash, MAX_STATUS_CHARACTERS);
    if (named.join(", ").length + item.length > MAX_STATUS_CHARACTERS) break;
    named.push(item);
  }
  if (files.length > named.length) named.push(`and ${withCommas(files.length - named.length)} more`);
  const commits = log.map((line) => oneLine(line, MAX_COMMIT_CHARACTERS));
  return [
    ...(status ? [`Uncommitted before you started: ${named.join(", ") || "nothing"}`] : []),
    ...(commits.length > 0 ? [["Latest commits:", ...commits].join("\n")] : []),
  ];
}
