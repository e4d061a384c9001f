// What the sandbox must enforce, so that commands obey the same roots and rules as the file tools.
import { dirname } from "node:path";
import { foldersAbove } from "../files/disk.js";
import { isInsideAny } from "../files/paths.js";
import type { PolicyState } from "./findings.js";
import { type Covered, isPathRule, isWriteRule, patternsOf } from "./path-rules.js";
import type { Rule } from "./rules.js";
import type { SandboxPaths } from "./types.js";

/** Every rule gets this many of its matches in before any gets more. */
const FIRST_SHARE = 20;
/** A longer path counts for more, as the room in a command line is in bytes. */
const USUAL_PATH_BYTES = 200;

interface FittedRules {
  kept: Covered[];
  /** The rules that have matches left out, and how many matches each has in all. */
  tooBroad: { rule: Rule; matches: number }[];
}

/** `denied` is what the deny rules cover on disk. */
export function sandboxPathsOf(state: PolicyState, denied: Covered[]): SandboxPaths {
  const { places, mode, roots, rules, answers, readOnlyPaths } = state;
  const unreadable = denied.filter(({ rule }) => !isWriteRule(rule)).map(({ path }) => path);
  const frozen = denied.filter(({ rule }) => isWriteRule(rule)).map(({ path }) => path);

  // Allow rules open paths to commands too, but not a glob, nor a rule that answering "always" to a file tool made.
  const allowed = rules.filter((rule) => rule.behavior === "allow" && isPathRule(rule) && !rule.exact);
  const wholePaths = (some: Rule[]): string[] =>
    some.flatMap((rule) => patternsOf(rule, places)).flatMap(({ root, rest }) => (rest ? [] : root));
  const named = wholePaths(allowed.filter(isWriteRule)).filter((path) => !roots.opens(roots.work, path));
  const scratch = roots.scratch.filter((path) => !roots.secretAround(path));
  const writable = mode === "plan" ? scratch : [...roots.work, ...named, ...scratch];
  const readable = [...roots.readable, ...answers.allowed("read"), ...wholePaths(allowed)];
  const open = new Set([...roots.work, ...roots.scratch, ...readable]);
  const closed = roots.closedFolders([...open]);
  // Whether the sandbox would hide the path. That includes /tmp, of which it has its own.
  const isCovered = (path: string): boolean =>
    path.startsWith("/tmp/") || isInsideAny(closed, path) || roots.secretAround(dirname(path)) !== undefined;
  const guarded = [...roots.protectedPaths(), ...frozen].filter((path) => isInsideAny(writable, path));
  return {
    writable: writable.filter(
      (path) => !isInsideAny(unreadable, path) && !isInsideAny(frozen, path) && !readOnlyPaths.includes(path),
    ),
    closed,
    toolchains: roots.toolchains,
    hidden: [...new Set([...[...roots.secrets].filter((path) => !open.has(path)), ...unreadable])],
    readable: [...open].filter((path) => isCovered(path) && !isInsideAny(unreadable, path)),
    protected: [...new Set([...guarded, ...readOnlyPaths])],
  };
}

/**
 * Chooses the matches of deny rules that fit into a sandbox; the broadest rule gives way. `capacity` counts the paths
 * and the folders above them, which are mounts too. The paths that were `held` for the last command go first, so that
 * a command cannot uncover a file by making many more of that name.
 */
export function fitDenied(covered: Covered[], capacity: number, held: ReadonlySet<string>): FittedRules {
  const isHeld = ({ path }: Covered): boolean => held.has(path);
  const byRule = new Map<Rule, Covered[]>(covered.map(({ rule }) => [rule, []]));
  for (const match of [...covered.filter(isHeld), ...covered.filter((each) => !isHeld(each))]) {
    byRule.get(match.rule)?.push(match);
  }
  const narrowestFirst = [...byRule].sort(([, a], [, b]) => a.length - b.length);
  const kept = new Set<Covered>();
  const counted = new Set<string>();
  let room = capacity;

  /** Takes all of the matches or none. */
  function take(matches: Covered[]): boolean {
    const paths = new Set(matches.flatMap(({ path }) => [path, ...foldersAbove(path)]));
    const added = [...paths].filter((path) => !counted.has(path));
    const cost = added.reduce((sum, path) => sum + Math.ceil(Buffer.byteLength(path) / USUAL_PATH_BYTES), 0);
    if (cost > room) return false;
    room -= cost;
    for (const path of added) counted.add(path);
    for (const match of matches) kept.add(match);
    return true;
  }

  for (const [, matches] of narrowestFirst) take(matches.slice(0, FIRST_SHARE));
  const left = narrowestFirst.filter(([, matches]) => !take(matches));
  for (const [, matches] of left) for (const match of matches.filter(isHeld)) take([match]);
  return { kept: [...kept], tooBroad: left.map(([rule, matches]) => ({ rule, matches: matches.length })) };
}
