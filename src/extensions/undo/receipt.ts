// The few lines after a turn that say what it did to the files.
import type { Agent } from "../../agent/agent.js";
import type { Highlight } from "../../agent/extension.js";
import { oneLine, withCommas } from "../../base/text.js";
import { startStopwatch } from "../../base/time.js";
import { displayPath } from "../../files/paths.js";
import type { Places } from "../../files/places.js";
import { ofType } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { type CommandDetails, shortEnding } from "../../shell/outcome.js";
import { lineCounts, textDiff } from "./diff.js";
import { changesIn, type FileChange, lastTurn, type TurnChanges } from "./turns.js";
import {
  countIgnored,
  firstOf,
  hasGeneratedName,
  headGone,
  isProjectData,
  letterOf,
  shownPath,
  splitIgnored,
} from "./wording.js";

export interface LastCommand extends CommandDetails {
  text: string;
  /** The session's head when it ended. Records have an order, where two times can be equal. */
  head: number;
}

export interface Receipt {
  lines: string[];
  highlights: Highlight[];
}

const MAX_NAMED = 8;
const MAX_LIST_CHARACTERS = 200;
const MAX_PATH_CHARACTERS = 60;
const MAX_NAMED_TO_MODEL = 200;
const MAX_COUNTING_MS = 1000;
const HINT = "/diff /undo";
const COLOURS = { A: "green", M: "yellow", D: "red" } as const;

export async function receiptOf(
  { workspace: { places }, session }: Agent,
  lastCommand?: LastCommand,
): Promise<Receipt> {
  const turn = lastTurn(session.chain());
  const found = changesIn(places, turn);
  const unseen = unseenEdits(places, turn, found);
  const highlights: Highlight[] = [];
  const lines = found.changes.length > 0 ? [await changedLine(places, found.changes, highlights)] : [];
  if (unseen.size > 0) {
    const names = [...unseen.keys()].map((path) => shownPath(places, { path }, MAX_PATH_CHARACTERS));
    lines.push(`written: ${firstOf(names, MAX_NAMED).join(" · ")}`);
  }
  lines.push(...found.problems.map((problem) => `not every change was measured: ${problem}`));
  if (found.oldCommit && found.headIsGone) lines.push(headGone(found.oldCommit));
  else if (found.oldCommit) lines.push(`HEAD moved from ${found.oldCommit}; /undo leaves commits as they are`);
  if (lastCommand) {
    // A note in the memory does not put a test's result in doubt.
    const edits = [...found.changedFrom, ...unseen].filter(([path]) => !isProjectData(places, path));
    const isStale = edits.some(([, id]) => id > lastCommand.head);
    const remark = isStale ? ", files changed after it" : ", no file changed after it";
    lines.push(lastCommandLine(lastCommand, highlights) + (edits.length > 0 ? remark : ""));
  }
  return { lines, highlights };
}

function lastCommandLine({ text, ...details }: LastCommand, highlights: Highlight[]): string {
  const ending = shortEnding(details);
  if (ending !== shortEnding({ exitCode: 0 })) highlights.push({ text: ending, style: "red" });
  return `last command: ${oneLine(text.trim().replaceAll("\n", " ⏎ "), 60)}, ${ending}`;
}

async function changedLine(places: Places, changes: FileChange[], highlights: Highlight[]): Promise<string> {
  const { work, ignored } = splitIgnored(places, changes);
  const items = new Map<FileChange, string>();
  const elapsedMs = startStopwatch();
  for (const change of work.toSorted((a, b) => rankOf(a) - rankOf(b)).slice(0, MAX_NAMED)) {
    const diff = change.after && elapsedMs() < MAX_COUNTING_MS ? await textDiff(places, change) : undefined;
    const label = `${letterOf(change)} ${shownPath(places, change, MAX_PATH_CHARACTERS)}`;
    const item = [label, ...lineCounts(diff), ...(change.command ? [`(${change.command})`] : [])].join(" ");
    if ([...items.values(), item].join(" · ").length > MAX_LIST_CHARACTERS) break;
    items.set(change, item);
    highlights.push({ text: label, style: COLOURS[letterOf(change)] });
  }
  const byPathWithGeneratedLast = work.toSorted((a, b) => Number(hasGeneratedName(a)) - Number(hasGeneratedName(b)));
  const named = byPathWithGeneratedLast.flatMap((change) => items.get(change) ?? []);
  const more = work.length > items.size ? [`and ${withCommas(work.length - items.size)} more`] : [];
  const counted = countIgnored([...ignored.values()].flat());
  highlights.push(...[...counted, HINT].map((text): Highlight => ({ text, style: "dim" })));
  return `changed: ${[...named, ...more, ...counted].join(" · ")}   ${HINT}`;
}

/** Where not all fit, the user most needs to see what the agent wrote itself, and then what was deleted. */
function rankOf(change: FileChange): number {
  if (!change.command) return 0;
  if (!change.after) return 1;
  if (hasGeneratedName(change)) return 4;
  return change.before ? 2 : 3;
}

/** What the file tools reported and no snapshot saw, each with the id of its record. */
export function unseenEdits({ cwd }: Places, turn: LogRecord[], found: TurnChanges): Map<string, number> {
  const edits = new Map<string, number>();
  for (const { details, id } of found.problems.length > 0 ? ofType(turn, "result") : []) {
    const path = details?.changed && displayPath(cwd, details.changed);
    if (path && !found.changedFrom.has(path)) edits.set(path, id);
  }
  return edits;
}

/** For the model, beside a summary. */
export function changedByCommands({ workspace: { places }, session }: Agent): string | undefined {
  const { work } = splitIgnored(places, changesIn(places, session.chain()).changes);
  const lines = work
    .filter(({ command }) => command)
    .map((change) => `${letterOf(change)} ${shownPath(places, change)}`);
  const heading = "Files that commands added (A), modified (M) or deleted (D):";
  return lines.length > 0 ? [heading, ...firstOf(lines, MAX_NAMED_TO_MODEL)].join("\n") : undefined;
}
