// Says in git's own terms how two states of a repository differ.

import { basename, dirname } from "node:path";
import { count, firstOf } from "../../../base/text.js";
import type { Difference } from "../snapshots/tree.js";
import { branchOf, checkoutsOf, type GitReader, type GitState, STASH_LOG } from "./git-state.js";

const MAX_NAMED_REFS = 8;
/** What git writes to a ref's log for a commit that is added on top. */
const NEW_COMMIT = /\t(commit( \((initial|merge|cherry-pick)\))?|cherry-pick|revert):/;

export const shortId = (value: string | undefined): string => (value ?? "").slice(0, 7);

/** "branch main", "tag v1". */
export function refName(ref: string): string {
  return ref.replace(/^refs\/heads\//, "branch ").replace(/^refs\/tags\//, "tag ");
}

/** "git" for the work dir's own repository, else "git in lib/". */
export function repositoryName(gitDir: string, projectGitDir: string | undefined): string {
  if (gitDir === ".git" || gitDir === projectGitDir) return "git";
  const submodule = /(?:^|\/)\.git\/modules\/(.+)/.exec(gitDir)?.[1];
  if (submodule) return `git in submodule ${submodule}`;
  return `git in ${basename(gitDir) === ".git" ? dirname(gitDir) : gitDir}/`;
}

export function movedKeys(before: GitState, after: GitState): string[] {
  return [...new Set([...before.keys(), ...after.keys()])].filter((key) => before.get(key) !== after.get(key));
}

/** What happened to a repository: "2 commits on main", "deleted branch idea". Empty if nothing of its state changed. */
export function describeGitChange(git: GitReader, change: Difference): string[] {
  const [before, after] = [git.stateOf(change.before), git.stateOf(change.after)];
  if (before.has("HEAD") && !after.has("HEAD")) return ["deleted the repository"];
  const isOthers = git.findOthersPaths(change.path, change.after, after);
  const logOf = (side: "before" | "after", ref: string): string => git.textAt(change[side], `logs/${ref}`);
  const keys = movedKeys(before, after).filter((key) => !isOthers(key));

  const items = keys.filter(isNamedRef).map((ref) => {
    const name = refName(ref);
    if (!after.has(ref)) return `deleted ${name}`;
    const [oldLog, newLog] = [logOf("before", ref), logOf("after", ref)];
    const added = newLog.startsWith(oldLog) ? newLog.slice(oldLog.length).split("\n").filter(Boolean) : [];
    const commits = added.filter((line) => NEW_COMMIT.test(line)).length;
    if (!before.has(ref)) return commits > 0 ? `${count(commits, "commit")} on new ${name}` : `new ${name}`;
    if (commits > 0 && commits === added.length) return `${count(commits, "commit")} on ${name.replace("branch ", "")}`;
    return `moved ${name} from ${shortId(before.get(ref))} to ${shortId(after.get(ref))}`;
  });
  if (!before.has("HEAD") && after.has("HEAD")) return ["new repository", ...firstOf(items, MAX_NAMED_REFS)];
  const lost = git.countLostObjects(change);
  return [
    ...firstOf(items, MAX_NAMED_REFS),
    ...describeCheckouts(keys, before, after, "changed"),
    ...git.changedSettings(change).map((name) => `changed its ${name}`),
    ...(lost > 0 ? [`deleted ${count(lost, "object file")}`] : []),
  ];
}

/** What a rewind will do to a repository. */
export function describeGitSteps(present: GitState, wanted: GitState): string[] {
  if (!present.has("HEAD")) return wanted.has("HEAD") ? ["restore the repository"] : [];
  if (!wanted.has("HEAD")) return ["remove the repository"];
  const keys = movedKeys(present, wanted);
  const items = keys.filter(isNamedRef).map((ref) => {
    if (!wanted.has(ref)) return `remove ${refName(ref)}`;
    return `${present.has(ref) ? "move" : "restore"} ${refName(ref)} to ${shortId(wanted.get(ref))}`;
  });
  return [...firstOf(items, MAX_NAMED_REFS), ...describeCheckouts(keys, present, wanted, "restore")];
}

export const isNamedRef = (key: string): boolean => key.startsWith("refs/") && key !== "refs/stash";

function describeCheckouts(keys: string[], before: GitState, after: GitState, verb: string): string[] {
  const items = keys.includes(STASH_LOG) || keys.includes("refs/stash") ? [`${verb} the stash`] : [];
  for (const checkout of new Set([...checkoutsOf(before), ...checkoutsOf(after)])) {
    const where = checkout && ` in worktree ${basename(checkout)}`;
    const head = after.get(`${checkout}HEAD`);
    const place = branchOf(head)?.replace("refs/heads/", "") ?? shortId(head);
    if (keys.includes(`${checkout}HEAD`))
      items.push(head ? `HEAD${where} on ${place}` : `no worktree ${basename(checkout)}`);
    else if (keys.includes(`${checkout}index`) && !keys.includes(`${checkout}commit`)) {
      items.push(`${verb} what is staged${where}`);
    }
  }
  return items;
}
