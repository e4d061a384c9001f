// A safe write goes through a temporary file beside its target. A kill would leave that in the project, so each is
// noted in minicoder's own folder, and the next start removes those of dead processes.
import { existsSync, mkdirSync, readdirSync, readlinkSync, symlinkSync, unlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { attempt } from "../base/attempt.js";
import { startTime } from "./lock.js";

const DRAFT_NAME = /^\.minicoder-(\d+)-\w+\.tmp$/;

export function uniqueName(): string {
  return `${process.pid}-${Math.random().toString(36).slice(2)}`;
}

/** Calls `use` with the name for a temporary file in `folder`, which must be gone when it returns. */
export function withDraft(folder: string, backupDir: string, use: (name: string) => void): void {
  const name = `.minicoder-${uniqueName()}.tmp`;
  // A write must not fail for want of its note.
  attempt(() => {
    mkdirSync(backupDir, { recursive: true, mode: 0o700 });
    symlinkSync(join(folder, name), join(backupDir, name));
  });
  try {
    use(name);
  } finally {
    attempt(() => unlinkSync(join(backupDir, name)));
  }
}

export function removeDeadDrafts(backupDir: string): void {
  for (const name of (existsSync(backupDir) && attempt(() => readdirSync(backupDir))) || []) {
    const owner = DRAFT_NAME.exec(name)?.[1];
    if (!owner || startTime(Number(owner)) !== undefined) continue;
    const draft = attempt(() => readlinkSync(join(backupDir, name)));
    if (draft && basename(draft) === name) attempt(() => unlinkSync(draft));
    attempt(() => unlinkSync(join(backupDir, name)));
  }
}
