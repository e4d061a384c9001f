// What one process is confined to, and how much of that its tier really enforces.

import { statsOf } from "../files/disk.js";
import { isInside } from "../files/paths.js";
import type { Env } from "../files/places.js";
import type { ProxySession } from "./network/gateway.js";
import { landlockHolds } from "./tiers/landlock.js";
import { inodeOf, isSolid, type Layout, type Rule, rightsOf } from "./tiers/layout.js";

export type Tier = "bubblewrap" | "landlock" | "seatbelt";

/** How to start one confined process. */
export interface Confinement extends Layout {
  tier: Tier;
  /** Goes before the program and its arguments. */
  prefix: string[];
  env: Env;
  /** Its way out, under a host allow-list. */
  pass?: ProxySession;
}

/** The rules that take a right away, and that the tier cannot enforce. */
export function unheldRules({ tier, rules }: Confinement): Rule[] {
  const heldByLandlock = landlockHolds(rules);
  const holds = (rule: Rule): boolean =>
    tier === "seatbelt" || (isSolid(rule) && (tier === "bubblewrap" || heldByLandlock(rule.path)));
  return rules.filter((rule) => rule.right !== "write" && !holds(rule));
}

/** The protected paths that the tier leaves open. A job also outlives the bind mount of a file that the user replaces. */
export function exposedPaths(confinement: Confinement, isJob: boolean): Set<string> {
  const { walls, rules, tier } = confinement;
  const guarded = new Set([...walls.protected, ...(walls.nested ?? [])]);
  const mounted = isJob && tier === "bubblewrap" ? rules.filter(({ stats }) => stats?.isFile()) : [];
  return new Set([...unheldRules(confinement), ...mounted].map(({ path }) => path).filter((path) => guarded.has(path)));
}

/**
 * Whether the process could have changed `path`, which had `inode` when it was last seen. A bind mount is lost when its
 * file or folder is replaced from outside, which the user's git does on every write to its config.
 */
export function canWrite(confinement: Confinement, path: string, inode = inodeOf(statsOf(path))): boolean {
  const unheld = new Set(unheldRules(confinement));
  const isLost = (rule: Rule): boolean =>
    confinement.tier === "bubblewrap" &&
    rule.right !== "write" &&
    inodeOf(rule.stats) !== (rule.path === path ? inode : inodeOf(statsOf(rule.path)));
  const held = confinement.rules.filter((rule) => isInside(rule.path, path) && !unheld.has(rule) && !isLost(rule));
  return rightsOf(held)(path) === "write";
}
