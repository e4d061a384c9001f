// Turns the policy's walls into one ordered list of rules, which each kind of sandbox enforces in its own way.
import { existsSync, realpathSync, type Stats } from "node:fs";
import { attempt } from "../../base/errors.js";
import { foldersAbove, statsOf } from "../../files/disk.js";
import { isInside } from "../../files/paths.js";
import type { SandboxPaths } from "../../policy/types.js";

export type Right = "none" | "read" | "write";

export interface Rule {
  path: string;
  right: Right;
  /** Undefined when nothing is there. */
  stats?: Stats;
  /** One of the walls' `nested`. */
  isNested?: boolean;
}

/** What one process is confined to. */
export interface Layout {
  walls: SandboxPaths;
  /** From the root down, so the last that covers a path decides. Without one, a path can be read. */
  rules: Rule[];
  cwd: string;
  temp: string;
  /** The host's paths that bubblewrap shows in the folders that it replaces. */
  shown: string[];
  /** For each cache that commands write through an overlay: where that overlay is mounted. */
  overlays?: ReadonlyMap<string, string>;
}

/** Gives the right at any path. A look-up costs as much as the path is deep, however many rules there are. */
export function rightsOf(rules: Rule[]): (path: string) => Right {
  const rights = new Map(rules.map(({ path, right }) => [path, right]));
  return (path) => rightIn(rights, path);
}

function rightIn(rights: Map<string, Right>, path: string): Right {
  const nearest = [path, ...foldersAbove(path)].find((each) => rights.has(each));
  return rights.get(nearest ?? "") ?? "read";
}

export function rulesFor(walls: SandboxPaths): Rule[] {
  const wishes = (paths: string[], right: Right, over: Right[]): (Rule & { over: Right[] })[] =>
    paths.map((path) => ({ path, right, over }));
  // A writable folder that has since become a link would open up wherever the link leads.
  const writable = walls.writable.filter((path) => attempt(() => realpathSync.native(path)) === path);
  // Only macOS can hide what is missing, and most of the usual secrets are.
  const hidden = process.platform === "darwin" ? walls.hidden : walls.hidden.filter((path) => existsSync(path));
  const tools = walls.toolchains.paths.filter((path) => !hidden.some((secret) => isInside(secret, path)));
  const closed = walls.closed.filter((path) => existsSync(path) && !tools.includes(path));
  const ordered = [
    ...wishes([...new Set(writable)], "write", ["none", "read", "write"]),
    ...wishes(walls.protected, "read", ["write"]),
    ...wishes(walls.nested ?? [], "read", ["write"]).map((wish) => ({ ...wish, isNested: true })),
    ...wishes([...closed, ...hidden], "none", ["read", "write"]),
    ...wishes([...walls.readable, ...tools], "read", ["none"]),
  ].sort((a, b) => a.path.length - b.path.length);
  const rules: Rule[] = [];
  const rights = new Map<string, Right>();
  for (const { path, right, over, isNested } of ordered) {
    if (!over.includes(rightIn(rights, path))) continue;
    rules.push({ path, right, stats: statsOf(path), isNested });
    rights.set(path, right);
  }
  return rules;
}

/** With the time of birth, since a file system soon gives a freed inode's number to another file. */
export function inodeOf(stats?: Stats): string {
  return `${stats?.dev} ${stats?.ino} ${stats?.birthtimeMs}`;
}

/** Mounts and Landlock attach to a file or folder, so they can hold neither a missing path nor a link. */
export function isSolid({ stats }: Rule): boolean {
  return stats !== undefined && !stats.isSymbolicLink();
}

/** The writable folders above the rules' paths. Renaming one would carry a path away from its rule. */
export function movableParents(rules: Rule[], parentsOf = ({ path }: Rule): string[] => foldersAbove(path)): string[] {
  const rightAt = rightsOf(rules);
  const own = new Set(rules.map(({ path }) => path));
  const parents = new Set(rules.flatMap(parentsOf));
  return [...parents].filter((dir) => !own.has(dir) && rightAt(dir) === "write");
}
