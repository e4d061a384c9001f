// Puts changes into words.

import { isUtf8 } from "node:buffer";
import { dirname, join, relative, resolve } from "node:path";
import type { Agent } from "../../agent/agent.js";
import { oneLine, withCommas } from "../../base/text.js";
import { type Diff, diffHunks } from "../../files/diff.js";
import { MIB } from "../../files/files.js";
import { displayPath, isInside } from "../../files/paths.js";
import type { Places } from "../../files/places.js";
import { ofType } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { type CommandDetails, shortEnding } from "../../shell/outcome.js";
import { readContent } from "./store.js";
import type { Difference, Entry } from "./tree.js";
import { type Changes, changesIn, lastTurn } from "./turns.js";

export interface LastCommand extends CommandDetails {
  text: string;
  /** The session's head when it ended. Records have an order, where two times can be equal. */
  head: number;
}

export const MAX_DIFFED_BYTES = MIB;
const MAX_NAMED = 40;
const MAX_NAMED_TO_MODEL = 200;
const MAX_COUNTING_MS = 1000;
const MEMORY = "memory:";

export function shownPath({ cwd, projectData }: Places, { path, before, after }: Difference): string {
  const memory = join(projectData, "memory");
  const absolute = resolve(cwd, path);
  const name = isInside(memory, absolute) ? MEMORY + relative(memory, absolute) : path;
  const shown = (after ?? before)?.kind === "folder" ? `${name}/` : name;
  return /\p{Cc}/u.test(shown) ? JSON.stringify(shown) : shown;
}

export const letterOf = ({ before, after }: Difference): string => (!before ? "A" : after ? "M" : "D");

/** Leaves out each folder that only comes or goes with what is in it. */
export function withoutParents<T extends Difference>(changes: T[]): T[] {
  const parents = new Set(changes.map(({ path }) => dirname(path)));
  return changes.filter((change) => letterOf(change) === "M" || !parents.has(change.path));
}

export function firstOf(items: string[], max = MAX_NAMED, total = items.length): string[] {
  return total > max ? [...items.slice(0, max), `and ${withCommas(total - max)} more`] : items;
}

/** Undefined unless both sides are text of a modest size. */
export async function textDiff(places: Places, change: Difference, maxCharacters?: number): Promise<Diff | undefined> {
  const [before, after] = [change.before, change.after].map((entry) => (entry ? textOf(places, entry) : ""));
  return before === undefined || after === undefined ? undefined : diffHunks(before, after, maxCharacters);
}

function textOf(places: Places, { kind, content, size }: Entry): string | undefined {
  if (kind === "folder" || !content || size > MAX_DIFFED_BYTES) return undefined;
  try {
    const bytes = readContent(places, content);
    return bytes.includes(0) ? undefined : bytes.toString(isUtf8(bytes) ? "utf8" : "latin1");
  } catch {
    return undefined;
  }
}

/** What the file tools reported and no snapshot saw, each with the id of its record. */
export function unseenEdits(
  { cwd }: Places,
  turn: LogRecord[],
  { changedFrom, problems }: Changes,
): Map<string, number> {
  const edits = new Map<string, number>();
  for (const { details, id } of problems.length > 0 ? ofType(turn, "result") : []) {
    const path = details?.changed && displayPath(cwd, details.changed);
    if (path && !changedFrom.has(path)) edits.set(path, id);
  }
  return edits;
}

export async function receipt({ workspace: { places }, session }: Agent, lastCommand?: LastCommand): Promise<string[]> {
  const turn = lastTurn(session.chain());
  const found = changesIn(places, turn);
  const named = withoutParents(found.changes);
  // Where not all fit, deletions are what the user most needs to see.
  if (named.length > MAX_NAMED) named.sort((a, b) => Number(Boolean(a.after)) - Number(Boolean(b.after)));
  const items: string[] = [];
  const deadline = Date.now() + MAX_COUNTING_MS;
  for (const change of named.slice(0, MAX_NAMED)) {
    const diff = change.after && Date.now() < deadline ? await textDiff(places, change) : undefined;
    const notes = [diff?.added && `+${diff.added}`, diff?.removed && `-${diff.removed}`, change.by && `(${change.by})`];
    items.push([letterOf(change), shownPath(places, change), ...notes.filter(Boolean)].join(" "));
  }
  const unseen = unseenEdits(places, turn, found);
  const lines: string[] = [];
  if (items.length > 0) lines.push(`changed: ${firstOf(items, MAX_NAMED, named.length).join(" · ")}   /diff /undo`);
  if (unseen.size > 0) {
    lines.push(`written: ${firstOf([...unseen.keys()].map((path) => shownPath(places, { path }))).join(" · ")}`);
  }
  lines.push(...found.problems.map((problem) => `not every change was measured: ${problem}`));
  if (found.oldCommit && found.headIsGone) lines.push(headGone(found.oldCommit));
  else if (found.oldCommit) lines.push(`HEAD moved from ${found.oldCommit}; /undo leaves commits as they are`);
  if (lastCommand) lines.push(commandLine(places, lastCommand, [...found.changedFrom, ...unseen]));
  return lines;
}

export function headGone(oldCommit: string): string {
  return `HEAD moved from ${oldCommit} to no commit: if .git was deleted or damaged, /undo cannot repair it`;
}

function commandLine(places: Places, { text, head, ...ending }: LastCommand, changes: [string, number][]): string {
  const line = `last command: ${oneLine(text.trim().replaceAll("\n", " ⏎ "), 60)}, ${shortEnding(ending)}`;
  // A note in the memory does not put a test's result in doubt.
  const files = changes.filter(([path]) => !shownPath(places, { path }).startsWith(MEMORY));
  if (files.length === 0) return line;
  return `${line}, ${files.some(([, id]) => id > head) ? "files changed after it" : "no file changed after it"}`;
}

/** For the model, beside a summary. */
export function changedByCommands({ workspace: { places }, session }: Agent): string | undefined {
  const changes = withoutParents(changesIn(places, session.chain()).changes).filter(({ by }) => by);
  const lines = changes.map((change) => `${letterOf(change)} ${shownPath(places, change)}`);
  const heading = "Files that commands added (A), modified (M) or deleted (D):";
  return lines.length > 0 ? [heading, ...firstOf(lines, MAX_NAMED_TO_MODEL)].join("\n") : undefined;
}
