// What the user has entered in this folder, kept across runs.

import { appendFileSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import * as z from "zod";
import { attempt } from "../../../base/errors.js";
import type { Message } from "../../../terminal/message.js";
import type { EditorHooks } from "../../../terminal/terminal.js";

const MAX_ENTRIES = 500;
/** A larger entry is remembered for this run only. */
const MAX_SAVED_CHARACTERS = 100_000;

/** Without a path, the history lasts for this run only. */
export function createHistory(path: string | undefined): EditorHooks["history"] {
  let loaded: Message[] | undefined;
  const entries = (): Message[] => (loaded ??= path ? load(path) : []);
  return {
    entries,
    add(message) {
      const line = JSON.stringify(message);
      if (line === JSON.stringify(entries().at(-1))) return;
      if (entries().push(message) > MAX_ENTRIES) entries().shift();
      if (!path || line.length > MAX_SAVED_CHARACTERS) return;
      // A failure needs no warning here: the session gives one when this folder cannot be written to.
      attempt(() => {
        mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
        // The line break comes first, so that a line cut short by a crash spoils no other.
        appendFileSync(path, `\n${line}`, { mode: 0o600 });
      });
    },
  };
}

function load(path: string): Message[] {
  const schema = z.object({ typed: z.string(), pastes: z.record(z.string(), z.string()).optional() });
  const lines = attempt(() => readFileSync(path, "utf8").split("\n")) ?? [];
  const kept = lines.slice(-MAX_ENTRIES);
  if (lines.length > 2 * MAX_ENTRIES) {
    attempt(() => {
      writeFileSync(`${path}.new`, kept.join("\n"), { mode: 0o600 });
      renameSync(`${path}.new`, path);
    });
  }
  return kept.flatMap((line) => attempt(() => schema.parse(JSON.parse(line))) ?? []);
}
