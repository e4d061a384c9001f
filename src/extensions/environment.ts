// Where and when the session runs. Git is never started for this: it would cost time and run the project's config.

import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Context } from "../agent/context.js";
import type { Extension } from "../agent/extension.js";
import type { Workspace } from "../agent/workspace.js";
import { attempt } from "../base/errors.js";
import { readBytes } from "../files/files.js";
import { fingerprint } from "../files/fingerprint.js";
import { gitDirOf, smallText } from "../files/git-paths.js";
import { displayPath, findRepoRoot } from "../files/paths.js";
import { MAX_WHOLE_BYTES } from "../tools/read.js";
import { fileViews } from "../tools/seen.js";

const MAX_CHECKED_FILES = 200;
const MAX_LISTED_FILES = 20;
const UNFINISHED = {
  MERGE_HEAD: "merge",
  "rebase-merge": "rebase",
  "rebase-apply": "rebase",
  CHERRY_PICK_HEAD: "cherry-pick",
};

export function createEnvironment(workspace: Workspace): Extension {
  return {
    name: "environment",
    onSessionStart(source, context) {
      if (source === "compact") return;
      const facts = [
        `Work dir: ${context.cwd}`,
        `Platform: ${process.platform === "darwin" ? "macOS" : process.platform}`,
        `Date: ${today()}`,
        `Git: ${gitState(context.cwd)}`,
        ...changedFiles(context, workspace),
      ];
      const told = context.records("environment").at(-1);
      const news = facts.filter((fact) => !(Array.isArray(told) && told.includes(fact)));
      if (news.length === 0) return;
      context.record("environment", facts);
      return (told ? ["The session was resumed. What is new:", ...news] : news).join("\n");
    },
  };
}

function today(): string {
  const now = new Date();
  return [now.getFullYear(), now.getMonth() + 1, now.getDate()].map((part) => String(part).padStart(2, "0")).join("-");
}

function gitState(cwd: string): string {
  const root = findRepoRoot(cwd);
  if (!root) return "not a repository";
  const gitDir = gitDirOf(root);
  const head = smallText(join(gitDir, "HEAD"));
  const branch = /^ref: refs\/heads\/([^\s.]\S{0,200})/.exec(head)?.[1];
  const commit = /^([0-9a-f]{7})[0-9a-f]{33}/.exec(head)?.[1];
  const unfinished = Object.entries(UNFINISHED).find(([name]) => existsSync(join(gitDir, name)))?.[1];
  return [
    root === cwd ? "a repository" : `a repository at ${root}`,
    branch && `on branch ${branch}`,
    commit && `detached at ${commit}`,
    unfinished && `in the middle of a ${unfinished}`,
  ]
    .filter(Boolean)
    .join(", ");
}

function changedFiles(context: Context, workspace: Workspace): string[] {
  const lastSeen = new Map(fileViews(context).map(({ path, hash }) => [path, hash]));
  const changed = [...lastSeen]
    .slice(-MAX_CHECKED_FILES)
    .filter(([path, hash]) => workspace.policy.canRead(path) && currentHash(path) !== hash)
    .map(([path]) => displayPath(context.cwd, path) + (existsSync(path) ? "" : " (gone)"));
  if (changed.length === 0) return [];
  const more = changed.length > MAX_LISTED_FILES ? ` and ${changed.length - MAX_LISTED_FILES} more` : "";
  return [`Changed on disk since you last read them: ${changed.slice(0, MAX_LISTED_FILES).join(", ")}${more}`];
}

function currentHash(path: string): string | undefined {
  const bytes = attempt(() => readBytes(path, MAX_WHOLE_BYTES));
  return bytes && fingerprint(bytes);
}
