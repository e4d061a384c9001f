// What undo writes to the session, and the turns and rewinds that it reads back. docs/formats.md describes the records.
import { existsSync } from "node:fs";
import * as z from "zod";
import { UserError } from "../../../base/errors.js";
import type { Places } from "../../../files/places.js";
import { textOf } from "../../../model/content.js";
import { isPrompt, ofType } from "../../../session/chain.js";
import type { LogRecord } from "../../../session/records.js";
import { entrySchema } from "../snapshots/tree.js";

export const CHECKPOINT = "checkpoint";
/** Comes before a rewind's checkpoints. It is also the tool's name in them. */
export const REWIND = "rewind";
/** Follows a rewind that has finished. */
export const REWOUND = "rewound";

/** Recorded whenever a call that can change files starts or ends. */
const checkpointSchema = z.object({
  snapshot: z.array(z.tuple([z.string(), entrySchema.nullable()])),
  /** The paths that running calls may change until the next checkpoint, each with the tool's name, or "" for a file tool. */
  watching: z.array(z.tuple([z.string(), z.string()])),
  /** When the calls ended. What changed later, before the snapshot reached it, is the user's doing. */
  endedAt: z.number().optional(),
  /** The pack whose time shows how long this process lived. */
  pack: z
    .string()
    .regex(/^\d+\/\w+$/)
    .optional(),
  /** The branch that is checked out. */
  branch: z.string().optional(),
  /** HEAD's commit. Only releases up to f329b71 wrote it, and their snapshots do not hold git. */
  commit: z.string().optional(),
  /** What other agents' file tools wrote since the last checkpoint. */
  writtenByOthers: z.array(z.string()).optional(),
  /** Why some changes go unseen. */
  problem: z.string().optional(),
});
export type Checkpoint = z.infer<typeof checkpointSchema>;
export type LoggedCheckpoint = Checkpoint & { id: number; time: number };

const rewoundSchema = z.object({
  /** Where the conversation was, if the rewind moved it. */
  head: z.number().optional(),
  /** For a /redo, the id of the `rewound` record that it reverses. */
  redoes: z.number().optional(),
});
export type Rewound = z.infer<typeof rewoundSchema>;

export interface PastTurn {
  /** Turns count from 1 in the order in which they were made, undone ones too. */
  number: number;
  prompt: LogRecord<"user">;
  /** From the prompt up to the next prompt or rewind. */
  records: LogRecord[];
  /** The id of the last of them. */
  end: number;
}

export interface PastRewind extends Rewound {
  id: number;
  /** Those of earlier tries that were cut short are included. */
  records: LogRecord[];
}

export const isNamed = (record: LogRecord, name: string): record is LogRecord<"extension"> =>
  record.type === "extension" && record.name === name;

export const requestOf = (prompt: LogRecord<"user">): string => textOf(prompt.content.slice(0, 1));

export function turnsIn(records: readonly LogRecord[]): PastTurn[] {
  const turns: PastTurn[] = [];
  let open: PastTurn | undefined;
  for (const record of records) {
    if (isPrompt(record)) {
      open = { number: turns.length + 1, prompt: record, records: [], end: 0 };
      turns.push(open);
    }
    if (record.type === "head" || isNamed(record, REWIND)) open = undefined;
    if (!open) continue;
    open.records.push(record);
    open.end = record.id;
  }
  return turns;
}

/** The records from the last prompt on. */
export function lastTurn(chain: readonly LogRecord[]): LogRecord[] {
  const start = chain.findLastIndex(isPrompt);
  return start === -1 ? [] : chain.slice(start);
}

export function rewindsIn(records: readonly LogRecord[]): PastRewind[] {
  const rewinds: PastRewind[] = [];
  let start: number | undefined;
  for (const [index, record] of records.entries()) {
    if (isNamed(record, REWIND)) start ??= index;
    const rewound = isNamed(record, REWOUND) ? rewoundSchema.safeParse(record.data).data : undefined;
    if (rewound) rewinds.push({ ...rewound, id: record.id, records: records.slice(start ?? index, index) });
    if (rewound || isPrompt(record)) start = undefined;
  }
  return rewinds;
}

export function checkpointsIn(records: readonly LogRecord[]): LoggedCheckpoint[] {
  return records.flatMap((record) => {
    const checkpoint = isNamed(record, CHECKPOINT) ? checkpointSchema.safeParse(record.data).data : undefined;
    return checkpoint ? [{ ...checkpoint, id: record.id, time: record.time }] : [];
  });
}

/** A turn's paths are relative, so they follow a folder that has moved, but must not be applied to another one. */
export function requireSameFolder({ cwd }: Places, records: readonly LogRecord[]): void {
  const other = ofType(records, "status").find((status) => status.cwd !== cwd && existsSync(status.cwd));
  if (other) throw new UserError(`That turn changed files in ${other.cwd}. Resume this session there, and try again.`);
}
