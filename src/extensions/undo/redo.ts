// /redo: straight after an undo it brings back the files and the conversation, and after a later prompt the files.
import { resolve } from "node:path";
import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { CommandOutput } from "../../agent/extension.js";
import { attempt, UserError } from "../../base/errors.js";
import { count } from "../../base/text.js";
import type { Places } from "../../files/places.js";
import { chainTo, isPrompt, ofType } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import type { Recorder } from "./recorder.js";
import { REDONE, stepsOf, UNDONE, undoRecords } from "./removed.js";
import { pathBeside, planRestore, restore } from "./restore.js";
import { readContent } from "./store.js";
import { type Difference, reversed } from "./tree.js";
import { byPath, changesIn, lastTurn, requireSameFolder } from "./turns.js";
import { describeSteps, firstOf, shownPath, withoutParents } from "./wording.js";

export async function redo(agent: Agent, args: string, context: Context, recorder: Recorder): Promise<CommandOutput> {
  if (args) throw new UserError("/redo reverses one /undo and takes no argument. Run it again to go further.");
  const { session } = agent;
  const chain = session.chain();
  const sincePrompt = lastTurn(chain).length > 0 ? lastTurn(chain) : chain;
  const undone = ofType(sincePrompt, "extension").findLast(({ name }) => name === UNDONE);
  const head = z.number().safeParse(undone?.data).data;
  if (head !== undefined) return redoTurn(agent, head, context);
  const last = notYetRedone(session.records, session.records).at(-1);
  return last ? redoFiles(agent, last, context, recorder) : { text: "nothing to redo" };
}

function notYetRedone(candidates: readonly LogRecord[], all: readonly LogRecord[]): LogRecord<"extension">[] {
  const redone = new Set(ofType(all, "extension").flatMap(({ name, data }) => (name === REDONE ? [data] : [])));
  return undoRecords(candidates).filter(({ id }) => !redone.has(id));
}

async function redoTurn(
  { workspace: { places }, session }: Agent,
  head: number,
  context: Context,
): Promise<CommandOutput> {
  const turn = lastTurn(chainTo(session.records, head));
  // An undo that was cut short and run again has several records. One by release 0.1.0 has none.
  const undos = notYetRedone(turn, session.records);
  const undone = undos.length > 0 ? undos.flatMap((record) => stepsOf(places, record)) : coveredChanges(places, turn);
  if (undone.length > 0) requireSameFolder(places, turn);
  const { steps, lines } = planRedo(places, undone);
  await restore(places, steps, "/redo");
  const turnsBefore = session.chain().filter(isPrompt).length;
  session.moveHead(head);
  const turns = session.chain().filter(isPrompt).length - turnsBefore;
  for (const { id } of undos) context.record(REDONE, id);
  return { text: [...lines, turns > 1 ? `done; the ${turns} turns are back` : "done; the turn is back"].join("\n") };
}

function coveredChanges(places: Places, turn: LogRecord[]): Difference[] {
  return changesIn(places, turn).changes.filter(({ before, after }) => !before?.skipped && !after?.skipped);
}

async function redoFiles(
  { workspace: { places }, session }: Agent,
  undo: LogRecord<"extension">,
  context: Context,
  recorder: Recorder,
): Promise<CommandOutput> {
  requireSameFolder(places, lastTurn(chainTo(session.records, undo.id)));
  const undone = stepsOf(places, undo);
  const previewed = planRedo(places, undone);
  const text = `bring back ${count(withoutParents(previewed.steps).length, "file")} from an earlier /undo?`;
  const answer = await context.ask({ text, detail: previewed.lines.join("\n"), confirm: true, confirmsCommand: true });
  if (answer !== "y") return { text: "nothing was brought back" };

  const { steps } = planRedo(places, undone);
  const paths = steps.map(({ path }) => resolve(places.cwd, path));
  await recorder.recordWrites(paths, () => restore(places, steps, "/redo"));
  context.record(REDONE, undo.id);
  if (steps.length > 0) context.note(`The user brought back files that were undone: ${describeSteps(places, steps)}`);
  return { text: "done; the conversation stays as it is, and /redo again goes to the undo before that" };
}

/** A file whose path has changed since the undo comes back beside it. */
function planRedo(places: Places, undone: Difference[]): { steps: Difference[]; lines: string[] } {
  const firstForEachPath = new Map(undone.toReversed().map((step) => [step.path, reversed(step)]));
  const { steps, left } = planRestore(places, [...firstForEachPath.values()].sort(byPath));
  const actions = describeSteps(places, steps);
  const remarks: string[] = [];
  const taken = new Set(steps.map(({ path }) => path));
  for (const [{ path, before }, line] of left) {
    const isStored = before?.kind === "file" && attempt(() => readContent(places, before.content ?? ""));
    const copy = isStored ? { path: pathBeside(places.cwd, path, taken), before } : undefined;
    if (copy) steps.push(copy);
    remarks.push(copy ? `${line}; the undone version comes back as ${shownPath(places, copy)}` : line);
  }
  return { steps, lines: [...actions, ...firstOf(remarks)] };
}
