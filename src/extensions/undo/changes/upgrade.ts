// Releases up to f329b71 recorded an undo as a list of steps, or not at all. This rewrites those records, as they are
// read, as the rewinds that they were.
import * as z from "zod";
import { attempt } from "../../../base/errors.js";
import type { Places } from "../../../files/places.js";
import { chainTo, isPrompt } from "../../../session/chain.js";
import type { LogRecord } from "../../../session/records.js";
import { REFERENCE, readContent } from "../snapshots/store.js";
import { type Difference, entrySchema, type Snapshot } from "../snapshots/tree.js";
import { changesIn } from "./changes.js";
import { CHECKPOINT, type Checkpoint, isNamed, lastTurn, REWIND, REWOUND, type Rewound } from "./history.js";

/** Each path went from `after` to `before`. */
const stepsSchema = z.array(
  z.object({ path: z.string(), before: entrySchema.optional(), after: entrySchema.optional() }),
);

interface OldUndo {
  id: number;
  head: number;
  /** Its `undo-steps` records. An undo that was cut short and run again has several, and one of 0.1.0 has none. */
  lists: LogRecord<"extension">[];
  steps: Difference[];
}

export function upgradeUndoRecords(places: Places, records: readonly LogRecord[]): readonly LogRecord[] {
  if (!records.some((record) => isNamed(record, "undone"))) return records;
  const undos: OldUndo[] = [];
  let lists: LogRecord<"extension">[] = [];
  let isInRewind = false;
  return records.flatMap((record): LogRecord[] => {
    if (isNamed(record, REWIND)) isInRewind = true;
    if (isNamed(record, REWOUND) || isPrompt(record)) isInRewind = false;
    if (isPrompt(record)) lists = [];
    if (isNamed(record, "undo-steps")) lists.push(record);
    if (isNamed(record, "undone") && typeof record.data === "number") {
      const head = record.data;
      const steps = lists.length > 0 ? listedSteps(places, lists) : coveredChanges(places, chainTo(records, head));
      undos.push({ id: record.id, head, lists: lists.splice(0), steps });
      return asRewind(record, steps, "after", { head });
    }
    // A /redo straight after an undo moved the head back. A later one recorded its files as checkpoints.
    const redone = undos.findLast(({ head }) => record.type === "head" && record.parent === head && !isInRewind);
    if (redone) return [record, ...asRewind(record, redone.steps, "before", { redoes: redone.id })];
    const named = isNamed(record, "redone") && undos.find((undo) => undo.lists.some(({ id }) => id === record.data));
    return named ? asRewind(record, [], "before", { redoes: named.id }) : [record];
  });
}

function listedSteps(places: Places, lists: LogRecord<"extension">[]): Difference[] {
  const read = ({ data }: LogRecord<"extension">): Difference[] =>
    stepsSchema.parse(JSON.parse(readContent(places, z.string().regex(REFERENCE).parse(data)).toString()));
  const steps = lists.flatMap((list) => attempt(() => read(list)) ?? []);
  return [...new Map(steps.toReversed().map((step) => [step.path, step])).values()];
}

function coveredChanges(places: Places, chain: LogRecord[]): Difference[] {
  return changesIn(places, lastTurn(chain)).net.filter(({ before, after }) => !before?.skipped && !after?.skipped);
}

function asRewind(at: LogRecord, steps: Difference[], from: "before" | "after", rewound: Rewound): LogRecord[] {
  const { id, parent, time } = at;
  const recordOf = (name: string, data: unknown): LogRecord => ({ type: "extension", id, parent, time, name, data });
  // A folder loses its listing, since each path in it that changed has a step of its own.
  const snapshotOf = (side: "before" | "after"): Snapshot =>
    steps.map(({ path, [side]: entry }) => [
      path,
      entry?.kind === "folder" ? { ...entry, content: undefined } : (entry ?? null),
    ]);
  const start: Checkpoint = { snapshot: snapshotOf(from), watching: steps.map(({ path }) => [path, REWIND]) };
  const end: Checkpoint = { snapshot: snapshotOf(from === "before" ? "after" : "before"), watching: [] };
  return [recordOf(REWIND, null), recordOf(CHECKPOINT, start), recordOf(CHECKPOINT, end), recordOf(REWOUND, rewound)];
}
