// What one process is confined to, and how much of that its tier really enforces.
import { dirname } from "node:path";
import type { Env } from "../files/places.js";
import type { Pass } from "./gateway.js";
import { landlockHolds } from "./landlock.js";
import { isSolid, type Layout, type Rule, rightsOf } from "./layout.js";

export type Tier = "bubblewrap" | "landlock" | "seatbelt";

/** How to start one confined process. */
export interface Confinement extends Layout {
  tier: Tier;
  /** Goes before the program and its arguments. */
  prefix: string[];
  env: Env;
  /** Its way out, under a host allow-list. */
  pass?: Pass;
}

/** The rules that take a right away, and that the tier cannot enforce. */
export function unheldRules({ tier, rules }: Confinement): Rule[] {
  const heldByLandlock = landlockHolds(rules);
  const holds = (rule: Rule): boolean =>
    tier === "seatbelt" || (isSolid(rule) && (tier === "bubblewrap" || heldByLandlock(rule.path)));
  return rules.filter((rule) => rule.right !== "write" && !holds(rule));
}

/** Whether the process can change a file. A mount holds only until the file is replaced from outside. */
export function accessTo(confinement: Confinement, path: string): "open" | "mounted" | "closed" {
  const unheld = new Set(unheldRules(confinement));
  const rightAt = rightsOf(confinement.rules.filter((rule) => !unheld.has(rule)));
  if (rightAt(path) === "write") return "open";
  return confinement.tier === "bubblewrap" && rightAt(dirname(path)) === "write" ? "mounted" : "closed";
}
