// Turns the policy's walls into one ordered list of rules, which each kind of sandbox enforces in its own way.
import { existsSync, lstatSync, realpathSync, type Stats } from "node:fs";
import { attempt } from "../base/errors.js";
import { isInside } from "../files/paths.js";
import type { Walls } from "../policy/types.js";

export type Right = "none" | "read" | "write";

export interface Rule {
  path: string;
  right: Right;
  /** Undefined when nothing is there. */
  stats?: Stats;
}

/** What one process is confined to. */
export interface Layout {
  walls: Walls;
  /** From the root down, so the last that covers a path decides. Without one, a path can be read. */
  rules: Rule[];
  cwd: string;
  temp: string;
  /** The host's paths that bubblewrap shows in the folders that it replaces. */
  shown: string[];
}

export function rightAt(rules: Rule[], path: string): Right {
  return rules.findLast((rule) => isInside(rule.path, path))?.right ?? "read";
}

export function rulesFor(walls: Walls): Rule[] {
  const wishes = (paths: string[], right: Right, over: Right[]): (Rule & { over: Right[] })[] =>
    paths.map((path) => ({ path, right, over }));
  // A writable folder that has since become a link would open up wherever the link leads.
  const writable = walls.writable.filter((path) => attempt(() => realpathSync.native(path)) === path);
  // Only macOS can hide what is missing, and most of the usual secrets are.
  const hidden = process.platform === "darwin" ? walls.hidden : walls.hidden.filter((path) => existsSync(path));
  const ordered = [
    ...wishes([...new Set(writable)], "write", ["none", "read", "write"]),
    ...wishes(walls.protected, "read", ["write"]),
    ...wishes(hidden, "none", ["read", "write"]),
    ...wishes(walls.readable, "read", ["none"]),
  ].sort((a, b) => a.path.length - b.path.length);
  const rules: Rule[] = [];
  for (const { path, right, over } of ordered) {
    if (over.includes(rightAt(rules, path))) rules.push({ path, right, stats: statsOf(path) });
  }
  return rules;
}

export function statsOf(path: string): Stats | undefined {
  return attempt(() => lstatSync(path, { throwIfNoEntry: false }));
}

/** Mounts and Landlock attach to a file or folder, so they can hold neither a missing path nor a link. */
export function isSolid({ stats }: Rule): boolean {
  return stats !== undefined && !stats.isSymbolicLink();
}

/** The writable folders above a rule's path. Renaming one would carry the path away from its rule. */
export function movableParents(rules: Rule[], path: string): string[] {
  const parents = [...path.matchAll(/(?<!^)\//g)].map(({ index }) => path.slice(0, index));
  return parents.filter((dir) => rightAt(rules, dir) === "write" && !rules.some((rule) => rule.path === dir));
}
