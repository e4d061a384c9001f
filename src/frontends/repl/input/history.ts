// What the user has entered in this folder, kept across runs.
import { appendFileSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import * as z from "zod";
import type { Message } from "../../../terminal/message.js";
import type { EditorHelp } from "../../../terminal/terminal.js";

const MAX_ENTRIES = 500;
/** A larger entry is remembered for this run only. */
const MAX_SAVED_CHARACTERS = 100_000;

/** Without a path nothing is saved. */
export function createHistory(path: string | undefined): EditorHelp["history"] {
  let loaded: Message[] | undefined;
  const entries = (): Message[] => (loaded ??= path ? load(path) : []);
  return {
    entries,
    add(message) {
      const line = JSON.stringify(message);
      if (line === JSON.stringify(entries().at(-1))) return;
      if (entries().push(message) > MAX_ENTRIES) entries().shift();
      if (!path || line.length > MAX_SAVED_CHARACTERS) return;
      try {
        mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
        // The line break comes first, so that a line cut short by a crash spoils no other.
        appendFileSync(path, `\n${line}`, { mode: 0o600 });
      } catch {
        // The session warns when this folder cannot be written to.
      }
    },
  };
}

function load(path: string): Message[] {
  const schema = z.object({ typed: z.string(), pastes: z.record(z.string(), z.string()).optional() });
  const parse = (line: string): Message[] => {
    try {
      return [schema.parse(JSON.parse(line))];
    } catch {
      return [];
    }
  };
  let kept: string[] = [];
  try {
    const lines = readFileSync(path, "utf8").split("\n");
    kept = lines.slice(-MAX_ENTRIES);
    if (lines.length > 2 * MAX_ENTRIES) {
      writeFileSync(`${path}.new`, kept.join("\n"), { mode: 0o600 });
      renameSync(`${path}.new`, path);
    }
  } catch {
    // There is none yet, or it cannot be shortened now.
  }
  return kept.flatMap(parse);
}
