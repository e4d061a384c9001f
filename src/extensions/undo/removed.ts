// Undo's first rule: whatever it removes or overwrites is in the store first, with a record that /redo finds it by.
import { lstatSync } from "node:fs";
import { resolve } from "node:path";
import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import { attempt, messageOf, UserError } from "../../base/errors.js";
import type { Places } from "../../files/places.js";
import { ofType } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { bytesAt } from "./scan.js";
import { hashOf, Pack, REFERENCE, readContent } from "./store.js";
import { type Difference, entrySchema, type SnapshotEntry } from "./tree.js";

/** Follows each undo, and holds the head that /redo returns to. */
export const UNDONE = "undone";
/** Comes before an undo touches a file, and holds the reference of its list of steps. */
const UNDO_STEPS = "undo-steps";
/** Holds the id of an `UNDO_STEPS` record whose files were brought back. */
export const REDONE = "redone";

const stepsSchema = z.array(
  z.object({ path: z.string(), before: entrySchema.optional(), after: entrySchema.optional() }),
);

/**
 * Stores what the steps will remove or overwrite, and gives the steps to carry out. `copies` adds one for each path
 * whose present version is to stay under a second path.
 */
export function storeRemoved(
  { workspace: { places }, session }: Agent,
  planned: Difference[],
  copies: Map<string, string>,
): Difference[] {
  if (planned.length === 0) return [];
  let pack: Pack | undefined;
  try {
    pack = new Pack(places);
    const steps: Difference[] = [];
    for (const { path, before, after } of planned) {
      const stored = after && storedEntry(places, pack, path, after);
      const copy = copies.get(path);
      if (copy) steps.push({ path: copy, before: stored });
      steps.push({ path, before, after: stored });
    }
    const list = Buffer.from(JSON.stringify(steps));
    const reference = pack.add(list, hashOf(list));
    pack.sync();
    session.append({ type: "extension", name: UNDO_STEPS, data: reference });
    session.sync();
    return steps;
  } catch (error) {
    attempt(() => pack?.rollBack());
    const cause = `Nothing was undone, because the files could not be stored first (${messageOf(error)}).`;
    throw new UserError(`${cause} Check the space and rights in ${places.home}.`);
  } finally {
    pack?.close();
  }
}

function storedEntry(places: Places, pack: Pack, path: string, entry: SnapshotEntry): SnapshotEntry {
  const { kind, content = "" } = entry;
  if (kind === "folder") return entry;
  // A copy in an older generation would expire before the list that names it.
  const isInGeneration = Number.parseInt(content, 10) === Number.parseInt(pack.name, 10);
  if (isInGeneration && attempt(() => readContent(places, content))) return entry;
  const absolute = resolve(places.cwd, path);
  const bytes = bytesAt(absolute, lstatSync(absolute));
  if (bytes.length !== entry.size) throw new Error(`${path} is being written`);
  return { ...entry, skipped: undefined, content: pack.add(bytes, hashOf(bytes)) };
}

/** The records of the undos that touched files, oldest first. */
export function undoRecords(records: readonly LogRecord[]): LogRecord<"extension">[] {
  return ofType(records, "extension").filter(({ name }) => name === UNDO_STEPS);
}

/** What that undo did: each path went from `after` to `before`. */
export function stepsOf(places: Places, { data }: LogRecord<"extension">): Difference[] {
  const list = attempt(() => readContent(places, z.string().regex(REFERENCE).parse(data)));
  if (!list) throw new UserError("The store no longer has the files that this undo removed: they have expired.");
  return stepsSchema.parse(JSON.parse(list.toString()));
}
