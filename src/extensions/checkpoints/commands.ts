import * as z from "zod";
import type { Context } from "../../agent/context.js";
import type { CommandOutput } from "../../agent/extension.js";
import type { Services } from "../../agent/services.js";
import type { LogRecord } from "../../session/records.js";
import { UserError } from "../../workspace/errors.js";
import type { Places } from "../../workspace/places.js";
import { count, oneLine } from "../../workspace/text.js";
import { firstOf, letterOf, shownPath, textDiff, unseenEdits, withoutParents } from "./receipt.js";
import { planRestore, restore } from "./restore.js";
import { IGNORED } from "./scan.js";
import { storeFolder } from "./store.js";
import { childPath, type Difference, type Entry, listingOf } from "./tree.js";
import { type Changes, changesIn, lastTurn, recorded, turnsOf } from "./turns.js";

/** Follows each undo, and names the head that /redo returns to. */
const UNDONE = "undone";
const undoneSchema = z.object({ head: z.number() });
const MAX_LEFT_LINES = 200;
const MAX_DIFF_CHARACTERS = 1_000_000;

export async function undo(services: Services, context: Context, args: string): Promise<CommandOutput> {
  if (args) throw new UserError("/undo takes back one turn and takes no argument. Run it again to go further back.");
  const { places, session } = services;
  const turn = lastTurn(services);
  const [prompt] = turn;
  if (prompt?.type !== "user") return { text: "nothing to undo" };
  const found = changesIn(services, turn);
  const { steps, left } = planRestore(places, found.changes);
  const remaining = [...firstOf(left, MAX_LEFT_LINES), ...gaps(places, turn, found)];
  const draft = prompt.content.find((block) => block.type === "text")?.text ?? "";
  const files = withoutParents(steps).length;
  const answer = await context.ask({
    text: files > 0 ? `undo ${count(files, "file")} and this turn?` : "undo this turn?",
    detail: [`turn: ${oneLine(draft, 70)}`, ...actions(places, steps), ...remaining, ...caveats(places, found)].join(
      "\n",
    ),
    confirm: true,
  });
  if (answer !== "y") return { text: "nothing was undone" };

  // Files may have been saved while the question was up.
  const final = planRestore(places, steps);
  const failures = await restore(places, final.steps);
  if (failures.length > 0) return { text: unfinished("undo", failures) };
  const head = session.head;
  session.moveHead(prompt.parent);
  session.append({ type: "extension", name: UNDONE, data: { head } });
  return { text: [...final.left, "done; /redo reverses this"].join("\n"), draft };
}

export async function redo(services: Services): Promise<CommandOutput> {
  const { places, session } = services;
  const chain = session.chain();
  const undone = recorded(turnsOf(chain).at(-1) ?? chain, UNDONE, undoneSchema).at(-1);
  if (!undone) return { text: "nothing to redo" };
  const head = session.head;
  session.moveHead(undone.head);
  const { changes, problems } = changesIn(services, lastTurn(services));
  // The head moves for good only once the files have, so a redo that is cut short can be run again.
  session.moveHead(head);
  const forward = changes.map(({ path, before, after }) => ({ path, before: after, after: before }));
  const { steps, left } = planRestore(places, forward);
  const failures = await restore(places, steps);
  if (failures.length > 0) return { text: unfinished("redo", failures) };
  session.moveHead(undone.head);
  const lines = [...actions(places, steps), ...firstOf(left, MAX_LEFT_LINES), ...problems.map(notAll)];
  return { text: [...lines, "done; the turn is back"].join("\n") };
}

export async function diff(services: Services, _context: Context, args: string): Promise<CommandOutput> {
  if (args && args !== "all") throw new UserError("Use /diff for the latest changes, or /diff all for the session's.");
  const { places, session } = services;
  const turns = turnsOf(session.chain());
  for (const records of args ? [turns.flat()] : turns.reverse()) {
    const { changes, problems } = changesIn(services, records);
    if (changes.length === 0 && problems.length === 0) continue;
    let patch = "";
    const notes = problems.map((problem) => `not every change was measured: ${problem}`);
    for (const change of withoutParents(changes)) {
      const name = shownPath(places, change);
      const hunks = patch.length < MAX_DIFF_CHARACTERS ? (await textDiff(places, change))?.diff : undefined;
      const [from, to] = [change.before ? `a/${name}` : "/dev/null", change.after ? `b/${name}` : "/dev/null"];
      if (hunks) patch += `--- ${from}\n+++ ${to}\n${hunks.replace(/\n$/, "")}\n`;
      if (!hunks || modeChange(change)) notes.push(`${letterOf(change)} ${name}${modeChange(change)}`);
    }
    return { diff: patch || undefined, text: notes.join("\n") || undefined };
  }
  return { text: "no file has changed in this session" };
}

function modeChange({ before, after }: Difference): string {
  if (!before || before.kind !== after?.kind || before.mode === after.mode) return "";
  return ` (mode ${before.mode.toString(8)} to ${after.mode.toString(8)})`;
}

function actions(places: Places, steps: Difference[]): string[] {
  const items = withoutParents(steps).map((step) => `${step.before ? "restore" : "remove"} ${shownPath(places, step)}`);
  return items.length > 0 ? [firstOf(items).join(" · ")] : [];
}

const notAll = (problem: string): string => `cannot restore every change: ${problem}`;

/** What undo leaves, besides the paths in its plan. */
function gaps(places: Places, turn: LogRecord[], { changes, late, problems, oldCommit }: Changes): string[] {
  const unseen = problems.length > 0 ? unseenEdits(places, turn, changes) : [];
  return [
    ...changes
      .filter(({ savedMeanwhile }) => savedMeanwhile)
      .map((change) => `${shownPath(places, change)} goes back only to what you saved during the turn`),
    ...firstOf(late.map((path) => `keep ${shownPath(places, { path })}: it changed while no command ran`)),
    ...firstOf(unseen.map((edit) => `cannot restore ${shownPath(places, edit)}: there is no snapshot of it`)),
    ...problems.map(notAll),
    ...(oldCommit ? [`commits are not undone: HEAD was ${oldCommit} before this turn`] : []),
  ];
}

/** A change deep in a large ignored folder is not even seen, so each such folder is named. */
function caveats(places: Places, { tree }: Changes): string[] {
  function* ignoredIn(path: string, after: Entry | undefined): Generator<string> {
    if (after?.skipped === IGNORED) yield shownPath(places, { path, after });
    for (const [name, entry] of listingOf(storeFolder(places.projectData), after)) {
      if (entry.kind === "folder") yield* ignoredIn(childPath(path, name), entry);
    }
  }
  try {
    const folders = [...ignoredIn(".", tree)];
    return folders.length > 0 ? [`not covered, being large and ignored: ${firstOf(folders).join(" ")}`] : [];
  } catch {
    return [];
  }
}

function unfinished(command: string, failures: string[]): string {
  const advice = `the other files are done and the conversation is unchanged; fix the cause and run /${command} again`;
  return [...firstOf(failures), advice].join("\n");
}
