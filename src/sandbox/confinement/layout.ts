// Turns the policy's paths into one ordered list of rules, and says which of them a tier of sandbox can enforce.
import { existsSync, realpathSync, type Stats } from "node:fs";
import { attempt } from "../../base/errors.js";
import { foldersAbove, statsOf } from "../../files/disk.js";
import { isInside, isInsideAny } from "../../files/paths.js";
import type { SandboxPaths } from "../../policy/types.js";
import type { Tier } from "./types.js";

export type Right = "none" | "read" | "write";

export interface PathRule {
  path: string;
  right: Right;
  /** Undefined when nothing is at the path. */
  stats?: Stats;
}

/** The file system as one sandboxed process sees it. */
export interface Layout {
  tier: Tier;
  paths: SandboxPaths;
  /** The rules that the tier enforces, from the root down. The last that covers a path decides; the default is "read". */
  rules: PathRule[];
  unenforced: PathRule[];
  cwd: string;
  temp: string;
  /** The host's paths that stay visible in /tmp, /run and /dev, which bubblewrap replaces. */
  shown: string[];
  /** For each cache that commands write through an overlay: where that overlay is mounted. */
  overlays?: ReadonlyMap<string, string>;
}

/** Gives the right at any path. A look-up costs as much as the path is deep, however many rules there are. */
export function rightsOf(rules: PathRule[]): (path: string) => Right {
  const rights = new Map(rules.map(({ path, right }) => [path, right]));
  return (path) => rightIn(rights, path);
}

function rightIn(rights: Map<string, Right>, path: string): Right {
  const nearest = [path, ...foldersAbove(path)].find((each) => rights.has(each));
  return rights.get(nearest ?? "") ?? "read";
}

export function toPathRules(paths: SandboxPaths): PathRule[] {
  /** A rule is kept only where the path would otherwise have one of the rights that it `replaces`. */
  const propose = (some: string[], right: Right, replaces: Right[]): (PathRule & { replaces: Right[] })[] =>
    some.map((path) => ({ path, right, replaces }));
  // A writable folder that has since become a link would open up wherever the link leads.
  const writable = paths.writable.filter((path) => attempt(() => realpathSync.native(path)) === path);
  // Only macOS can hide what is missing, and most of the usual secrets are.
  const hidden = process.platform === "darwin" ? paths.hidden : paths.hidden.filter((path) => existsSync(path));
  const tools = paths.toolchains.paths.filter((path) => !isInsideAny(hidden, path));
  const closed = paths.closed.filter((path) => existsSync(path) && !tools.includes(path));
  const proposed = [
    ...propose([...new Set(writable)], "write", ["none", "read", "write"]),
    ...propose([...paths.protected, ...(paths.nested ?? [])], "read", ["write"]),
    ...propose([...closed, ...hidden], "none", ["read", "write"]),
    ...propose([...paths.readable, ...tools], "read", ["none"]),
  ].sort((a, b) => a.path.length - b.path.length);
  const rules: PathRule[] = [];
  const rights = new Map<string, Right>();
  for (const { path, right, replaces } of proposed) {
    if (!replaces.includes(rightIn(rights, path))) continue;
    rules.push({ path, right, stats: statsOf(path) });
    rights.set(path, right);
  }
  return rules;
}

/**
 * Mounts and Landlock attach to an inode, so they cover neither a missing path nor a link. Landlock also cannot take
 * a right away inside a writable folder.
 */
export function splitByEnforcement(tier: Tier, rules: PathRule[]): Pick<Layout, "rules" | "unenforced"> {
  const writable = tier === "landlock" ? rules.filter(({ right }) => right === "write").map(({ path }) => path) : [];
  const isEnforced = (rule: PathRule): boolean =>
    tier === "seatbelt" || rule.right === "write" || (isFileOrFolder(rule) && !isInsideAny(writable, rule.path));
  return { rules: rules.filter(isEnforced), unenforced: rules.filter((rule) => !isEnforced(rule)) };
}

/**
 * Whether the process could have changed `path`, which had `inode` when it was last seen. A bind mount is lost when its
 * file or folder is replaced from outside, which the user's git does on every write to its config.
 */
export function canWrite({ tier, rules }: Layout, path: string, inode = inodeOf(statsOf(path))): boolean {
  const isLost = (rule: PathRule): boolean =>
    tier === "bubblewrap" &&
    rule.right !== "write" &&
    inodeOf(rule.stats) !== (rule.path === path ? inode : inodeOf(statsOf(rule.path)));
  return rightsOf(rules.filter((rule) => isInside(rule.path, path) && !isLost(rule)))(path) === "write";
}

/** Identifies a file. It includes the time of birth, since a freed inode's number soon goes to another file. */
export function inodeOf(stats?: Stats): string {
  return `${stats?.dev} ${stats?.ino} ${stats?.birthtimeMs}`;
}

export function isFileOrFolder({ stats }: PathRule): boolean {
  return stats !== undefined && !stats.isSymbolicLink();
}

/** The writable folders above the rules' paths. Renaming one would carry a path away from its rule. */
export function movableParents(rules: PathRule[], mayMove = (_rule: string, _dir: string): boolean => false): string[] {
  const rightAt = rightsOf(rules);
  const own = new Set(rules.map(({ path }) => path));
  const parents = new Set(rules.flatMap(({ path }) => foldersAbove(path).filter((dir) => !mayMove(path, dir))));
  return [...parents].filter((dir) => !own.has(dir) && rightAt(dir) === "write");
}
