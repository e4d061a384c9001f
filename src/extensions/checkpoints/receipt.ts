// Puts changes into words.
import { isUtf8 } from "node:buffer";
import { join, relative } from "node:path";
import type { Services } from "../../agent/services.js";
import type { LogRecord } from "../../session/records.js";
import { diffHunks } from "../../workspace/diff.js";
import { displayPath, isInside } from "../../workspace/paths.js";
import type { Places } from "../../workspace/places.js";
import { withCommas } from "../../workspace/text.js";
import { readContent, storeFolder } from "./store.js";
import type { Difference, Entry } from "./tree.js";
import { type Change, changesIn, lastTurn } from "./turns.js";

const MAX_NAMED = 40;
const MAX_NAMED_TO_MODEL = 200;
const MAX_DIFFED_BYTES = 1024 * 1024;

export function shownPath({ projectData }: Places, { path, before, after }: Difference): string {
  const memory = join(projectData, "memory");
  const name = isInside(memory, path) ? `memory:${relative(memory, path)}` : path;
  const shown = (after ?? before)?.kind === "folder" ? `${name}/` : name;
  return /\p{Cc}/u.test(shown) ? JSON.stringify(shown) : shown;
}

export const letterOf = ({ before, after }: Difference): string => (!before ? "A" : after ? "M" : "D");

/** Leaves out each folder that only comes or goes with what is in it. */
export function withoutParents<T extends Difference>(changes: T[]): T[] {
  const parents = new Set(changes.map(({ path }) => path.slice(0, Math.max(0, path.lastIndexOf("/")))));
  return changes.filter((change) => letterOf(change) === "M" || !parents.has(change.path));
}

export function firstOf(items: string[], max = MAX_NAMED, total = items.length): string[] {
  return total > max ? [...items.slice(0, max), `and ${withCommas(total - max)} more`] : items;
}

/** Undefined unless both sides are text of a modest size. */
export async function textDiff(
  places: Places,
  change: Difference,
): Promise<Awaited<ReturnType<typeof diffHunks>> | undefined> {
  const [before, after] = [change.before, change.after].map((entry) => textOf(places, entry));
  return before === undefined || after === undefined ? undefined : diffHunks(before, after);
}

function textOf({ projectData }: Places, entry: Entry | undefined): string | undefined {
  if (!entry) return "";
  if (entry.kind === "folder" || !entry.content || entry.size > MAX_DIFFED_BYTES) return undefined;
  try {
    const bytes = readContent(storeFolder(projectData), entry.content);
    return bytes.includes(0) ? undefined : bytes.toString(isUtf8(bytes) ? "utf8" : "latin1");
  } catch {
    return undefined;
  }
}

/** What the file tools reported and no snapshot saw. */
export function unseenEdits(
  { cwd }: Places,
  records: LogRecord[],
  changes: Change[],
): { path: string; since: number }[] {
  const edits = new Map<string, number>();
  for (const record of records) {
    if (record.type === "result" && record.details?.changed)
      edits.set(displayPath(cwd, record.details.changed), record.time);
  }
  for (const { path } of changes) edits.delete(path);
  return [...edits].map(([path, since]) => ({ path, since }));
}

async function describe(places: Places, change: Change): Promise<string> {
  const lines = change.after && (await textDiff(places, change));
  const counts = [lines?.added && `+${lines.added}`, lines?.removed && `-${lines.removed}`];
  return [letterOf(change), shownPath(places, change), ...counts, change.by && `(${change.by})`]
    .filter(Boolean)
    .join(" ");
}

export async function receipt(services: Services): Promise<{ lines: string[]; lastChangeAt?: number }> {
  const { places } = services;
  const turn = lastTurn(services);
  const { changes, oldCommit, problems } = changesIn(services, turn);
  const named = withoutParents(changes);
  const unseen = problems.length > 0 ? unseenEdits(places, turn, changes) : [];
  const lines: string[] = [];
  if (named.length > 0) {
    const items = await Promise.all(named.slice(0, MAX_NAMED).map((change) => describe(places, change)));
    lines.push(`changed: ${firstOf(items, MAX_NAMED, named.length).join(" · ")}   /diff /undo`);
  }
  if (unseen.length > 0) lines.push(`written: ${firstOf(unseen.map((edit) => shownPath(places, edit))).join(" · ")}`);
  lines.push(...problems.map((problem) => `not every change was measured: ${problem}`));
  if (oldCommit) lines.push(`HEAD moved from ${oldCommit}; /undo leaves commits as they are`);
  const latest = [...changes, ...unseen].reduce((time, { since }) => Math.max(time, since), 0);
  return { lines, lastChangeAt: latest || undefined };
}

/** For the model, beside a summary. */
export function changedByCommands(services: Services): string | undefined {
  const changes = withoutParents(changesIn(services, services.session.chain()).changes).filter(({ by }) => by);
  const lines = changes.map((change) => `${letterOf(change)} ${shownPath(services.places, change)}`);
  if (lines.length === 0) return undefined;
  return ["Files that commands added (A), modified (M) or deleted (D):", ...firstOf(lines, MAX_NAMED_TO_MODEL)].join(
    "\n",
  );
}
