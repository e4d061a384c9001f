// A command can move or pack what no snapshot holds: `mv data dataset`, `gzip dump.sql`. Taking its result away
// would destroy the only copy.
import { lstatSync } from "node:fs";
import { resolve } from "node:path";
import { attempt } from "../../base/errors.js";
import type { Places } from "../../files/places.js";
import { shownPath } from "./receipt.js";
import { IN_REPOSITORY } from "./scan.js";
import type { Change, Changes } from "./turns.js";

/** Anything that a snapshot skips is large, so less than this cannot be a copy of it, however well it is packed. */
const MIN_COPY = { bytes: 4096, paths: 100 };
/** File times come from a coarser clock than the session's. */
const CLOCK_SLACK_MS = 50;

export interface LastCopies {
  changes: Change[];
  reason: string;
}

/** The changes that undo must leave. `startedAt` is the turn's time. */
export function lastCopies(places: Places, found: Changes, startedAt: number): LastCopies | undefined {
  const packed = copiesOfDeleted(places, found);
  const moved = movedIn(places, found.changes, startedAt);
  const changes = [...new Set([...(packed?.changes ?? []), ...moved])];
  const reason = packed?.reason ?? "it was moved here from a place that has no snapshot";
  return changes.length > 0 ? { changes, reason } : undefined;
}

/** What commands had added by the time that one deleted something for good. */
function copiesOfDeleted(places: Places, { changes: all, changedFrom }: Changes): LastCopies | undefined {
  const deletedAt = ({ path }: Change): number => changedFrom.get(path) ?? 0;
  const [lost] = all.filter(isLost).sort((a, b) => deletedAt(b) - deletedAt(a));
  if (!lost) return undefined;
  const changes = all
    .filter(({ by, firstMark }) => by && firstMark <= deletedAt(lost))
    .filter((change) => !change.before || growth(change) >= MIN_COPY.bytes);
  const bytes = changes.reduce((sum, change) => sum + growth(change), 0);
  if (bytes < MIN_COPY.bytes && changes.length < MIN_COPY.paths) return undefined;
  return { changes, reason: `it may hold the only copy of ${shownPath(places, lost)}` };
}

/** Files that are older than the turn, have no other name, and were in no snapshot under any. */
function movedIn({ cwd }: Places, changes: Change[], startedAt: number): Change[] {
  const restorable = new Set(changes.flatMap(({ before }) => (before?.content ? [before.inode] : [])));
  return changes.filter(({ path, by, before, after }) => {
    if (before?.inode === after?.inode) return false;
    if (!by || after?.kind !== "file" || !after.content || after.links || restorable.has(after.inode)) return false;
    const { birthtimeMs = 0, ino } = attempt(() => lstatSync(resolve(cwd, path))) ?? {};
    return ino === after.inode && birthtimeMs > 0 && birthtimeMs < startedAt - CLOCK_SLACK_MS;
  });
}

function isLost({ path, before, after }: Change): boolean {
  if (after || !before?.skipped || before.kind === "other") return false;
  // Undo removes no repository, and packages can be installed again.
  return before.skipped !== IN_REPOSITORY && !/(^|\/)node_modules$/.test(path);
}

function growth({ before, after }: Change): number {
  return after?.kind === "file" ? after.size - (before?.size ?? 0) : 0;
}
