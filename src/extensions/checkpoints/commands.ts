import { existsSync } from "node:fs";
import { dirname } from "node:path";
import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { CommandOutput } from "../../agent/extension.js";
import { UserError } from "../../base/errors.js";
import { count, oneLine } from "../../base/text.js";
import { MIB } from "../../files/files.js";
import { isInside } from "../../files/paths.js";
import type { Places } from "../../files/places.js";
import { chainTo, isPrompt, ofType, textOf } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { lastCopies } from "./last-copies.js";
import {
  firstOf,
  headGone,
  letterOf,
  MAX_DIFFED_BYTES,
  shownPath,
  textDiff,
  unseenEdits,
  withoutParents,
} from "./receipt.js";
import { planRestore, restore } from "./restore.js";
import { IGNORED } from "./scan.js";
import { childPath, type Difference, type Entry, listingOf } from "./tree.js";
import { type Changes, changesIn, lastTurn } from "./turns.js";

/** Follows each undo, and holds the head that /redo returns to. */
const UNDONE = "undone";
const MAX_LEFT_LINES = 200;
const MAX_DIFF_CHARACTERS = 1_000_000;

export async function undo(agent: Agent, args: string, context: Context): Promise<CommandOutput> {
  if (args) throw new UserError("/undo takes back one turn and takes no argument. Run it again to go further back.");
  const { session } = agent;
  const { places, shell } = agent.workspace;
  const turn = lastTurn(session.chain());
  const prompt = turn.find(isPrompt);
  if (!prompt) return { text: "nothing to undo" };
  const found = changesHere(places, turn);
  const { steps, left } = planUndo(places, found, prompt.time);
  const jobs = shell.jobs.filter(({ ending, startedAt }) => !ending && startedAt >= prompt.time);
  const draft = textOf(prompt.content.slice(0, 1));
  const files = withoutParents(steps).length;
  const preview = [
    ...actions(places, steps),
    ...jobs.map(({ id, command }) => `stop ${id}: ${oneLine(command, 60)}`),
    ...firstOf(left, MAX_LEFT_LINES),
    ...gaps(agent, turn, found),
  ];
  const answer = await context.ask({
    text: files > 0 ? `undo ${count(files, "file")} and this turn?` : "undo this turn?",
    detail: [`turn: ${oneLine(draft, 70)}`, ...preview].join("\n"),
    confirm: true,
  });
  if (answer !== "y") return { text: "nothing was undone" };

  await Promise.all(jobs.map((job) => job.stop()));
  // Files may have been saved while the question was up.
  const final = planRestore(places, steps);
  await carryOut("undo", places, final.steps);
  const { head } = session;
  session.moveHead(prompt.parent);
  context.record(UNDONE, head);
  return { text: [...firstOf(final.left, MAX_LEFT_LINES), "done; /redo reverses this"].join("\n"), draft };
}

export async function redo({ workspace: { places }, session }: Agent, args: string): Promise<CommandOutput> {
  if (args) throw new UserError("/redo brings back one turn and takes no argument. Run it again to go further.");
  const chain = session.chain();
  const undone = ofType(chain.slice(chain.findLastIndex(isPrompt) + 1), "extension").findLast(
    ({ name }) => name === UNDONE,
  );
  const head = z.number().safeParse(undone?.data).data;
  if (head === undefined) return { text: "nothing to redo" };
  const { changes, problems } = changesHere(places, lastTurn(chainTo(session.records, head)));
  const covered = changes.filter(({ before, after }) => !before?.skipped && !after?.skipped);
  const forward = covered.map(({ path, before, after }) => ({ path, before: after, after: before }));
  const { steps, left } = planRestore(places, forward);
  await carryOut("redo", places, steps);
  session.moveHead(head);
  const lines = [...actions(places, steps), ...firstOf(left, MAX_LEFT_LINES), ...problems.map(notAll)];
  return { text: [...lines, "done; the turn is back"].join("\n") };
}

export async function diff({ workspace: { places }, session }: Agent, args: string): Promise<CommandOutput> {
  if (args && args !== "all") throw new UserError("Use /diff for the latest changes, or /diff all for the session's.");
  for (let chain = session.chain(); chain.some(isPrompt); ) {
    const records = args ? chain : lastTurn(chain);
    chain = chain.slice(0, -records.length);
    const { changes, problems } = changesIn(places, records);
    if (changes.length === 0 && problems.length === 0) continue;
    let patch = "";
    const notes = problems.map((problem) => `not every change was measured: ${problem}`);
    for (const change of withoutParents(changes.map((last) => ({ ...last, before: (last.earlier ?? last).before })))) {
      const name = shownPath(places, change);
      const room = MAX_DIFF_CHARACTERS - patch.length;
      const hunks = room > 0 ? (await textDiff(places, change, room))?.diff : undefined;
      const from = change.before ? `a/${name}` : "/dev/null";
      const to = change.after ? `b/${name}` : "/dev/null";
      if (hunks) patch += `--- ${from}\n+++ ${to}\n${hunks}\n`;
      const isLarge = [change.before, change.after].some(
        (entry) => entry?.kind === "file" && entry.size > MAX_DIFFED_BYTES,
      );
      const remarks = modeChange(change) + (isLarge ? ` (over ${MAX_DIFFED_BYTES / MIB} MiB, so not shown)` : "");
      if (!hunks || remarks) notes.push(`${letterOf(change)} ${name}${remarks}`);
    }
    if (patch.length >= MAX_DIFF_CHARACTERS) notes.unshift(`/diff stops at ${count(MAX_DIFF_CHARACTERS, "character")}`);
    return { diff: patch || undefined, text: notes.join("\n") || undefined };
  }
  return { text: "no file has changed in this session" };
}

function planUndo(places: Places, found: Changes, startedAt: number): ReturnType<typeof planRestore> {
  const last = lastCopies(places, found, startedAt);
  const copies = new Set(last?.changes);
  const plan = planRestore(
    places,
    found.changes.filter((change) => !copies.has(change)),
  );
  if (!last) return plan;
  const paths = new Set(last.changes.map(({ path }) => path));
  const names = last.changes.filter(({ path }) => !paths.has(dirname(path))).map((change) => shownPath(places, change));
  const kept = `keep ${firstOf(names).join(", ")}: ${last.reason}`;
  return { ...plan, left: [kept, ...plan.left] };
}

/** A turn's paths are relative, so they follow a folder that has moved, but must not be applied to another one. */
function changesHere(places: Places, turn: LogRecord[]): Changes {
  const found = changesIn(places, turn);
  const cwd = turn.find((record) => record.type === "status")?.cwd ?? places.cwd;
  if (found.changes.length === 0 || cwd === places.cwd || !existsSync(cwd)) return found;
  throw new UserError(`That turn changed files in ${cwd}. Resume this session there, and try again.`);
}

/** The head moves only once the files have, so a command that is cut short can be run again. */
async function carryOut(command: string, places: Places, steps: Difference[]): Promise<void> {
  const failures = await restore(places, steps);
  const advice = `The other files are done and the conversation is unchanged. Fix the cause and run /${command} again.`;
  if (failures.length > 0) throw new UserError([...firstOf(failures), advice].join("\n"));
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
function gaps({ workspace: { places, policy } }: Agent, turn: LogRecord[], found: Changes): string[] {
  const { changes, late, problems, oldCommit, tree } = found;
  const lines = (paths: string[], line: (name: string) => string): string[] =>
    firstOf(paths.map((path) => line(shownPath(places, { path }))));
  const saved = changes.filter(({ earlier }) => earlier).map(({ path }) => path);
  const added = policy.roots.work.filter((root) => !isInside(places.cwd, root));
  const unwatched = tree ? [...ignoredFolders(places, ".", tree), ...added] : [];
  return [
    ...lines(saved, (name) => `${name} goes back only to what you saved during the turn`),
    ...lines(late, (name) => `keep ${name}: it changed while no command ran`),
    ...lines([...unseenEdits(places, turn, found).keys()], (name) => `cannot restore ${name}: there is no snapshot`),
    ...problems.map(notAll),
    ...(oldCommit
      ? [found.headIsGone ? headGone(oldCommit) : `commits are not undone: HEAD moved from ${oldCommit}`]
      : []),
    ...(unwatched.length > 0
      ? [`not covered: what commands did in ${lines(unwatched, (name) => `${name}/`).join(" ")}`]
      : []),
  ];
}

/** A change deep in one of them is not even seen, so each is named. */
function* ignoredFolders(places: Places, path: string, folder: Entry): Generator<string> {
  if (folder.skipped === IGNORED) yield path;
  try {
    for (const [name, entry] of listingOf(places, folder)) {
      if (entry.kind === "folder") yield* ignoredFolders(places, childPath(path, name), entry);
    }
  } catch {
    // With its listing lost, the folder is named as a whole.
    yield path;
  }
}
