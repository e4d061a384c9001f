// /rewind, /undo and /redo: each picks a stretch of the session for the one rewind to reverse.

import type { Agent } from "../../../agent/agent.js";
import type { CommandOutput } from "../../../agent/extension.js";
import { UserError } from "../../../base/errors.js";
import { count, firstOf, oneLine } from "../../../base/text.js";
import { isPrompt } from "../../../session/chain.js";
import type { LogRecord } from "../../../session/records.js";
import { changesIn, filterChanges } from "../changes/changes.js";
import { type PastTurn, requestOf, rewindsIn, turnsIn } from "../changes/history.js";
import { summariseChanges } from "../changes/receipt.js";
import { upgradeUndoRecords } from "../changes/upgrade.js";
import { createPathMatcher, MAX_LISTED } from "../changes/wording.js";
import type { Plan } from "./plan.js";
import type { Rewinder } from "./rewind.js";

const REWIND_USAGE = "Use /rewind for the list of turns, then /rewind 2, /rewind 2 files or /rewind 2 conversation.";
const DONE = "done; /redo reverses this";

/** All that has happened in the session, in the order in which it did. */
function recordsOf({ workspace, session }: Agent): readonly LogRecord[] {
  return upgradeUndoRecords(workspace.places, session.records);
}

const turnLine = (prompt: LogRecord<"user">): string => `turn: ${oneLine(requestOf(prompt), 70)}`;
const filesAnd = ({ files }: Plan): string => (files > 0 ? `${count(files, "file")} and ` : "");

export async function rewind(agent: Agent, args: string, rewinder: Rewinder): Promise<CommandOutput> {
  const records = recordsOf(agent);
  const turns = turnsIn(records);
  const [first] = turns;
  if (!first) return { text: "this session has no turns yet" };
  if (!args) return listTurns(agent, turns);
  const [, number, side] = /^(\d+)(?:\s+(files|conversation))?$/.exec(args.toLowerCase()) ?? [];
  if (!number) throw new UserError(REWIND_USAGE);
  const turn = turns[Number(number) - 1];
  if (!turn && Number(number) > 0)
    throw new UserError(`This session has only ${count(turns.length, "turn")}. ${REWIND_USAGE}`);

  const end = turn?.end ?? first.prompt.parent;
  const later = side === "conversation" ? [] : records.filter(({ id }) => id > end);
  const place = turn ? `the end of turn ${turn.number}` : "the start";
  const moved = side === "conversation" ? "the conversation" : side ? "the files" : "the files and the conversation";
  const lines = await rewinder.rewind({
    command: `/rewind ${args}`,
    records: later,
    head: side === "files" ? undefined : end,
    stopsJobsFrom: later[0]?.time,
    heading: turn && [turnLine(turn.prompt)],
    question: () => `take ${moved} to ${place}?`,
  });
  return { text: lines ? [...lines, DONE].join("\n") : "nothing was changed" };
}

function listTurns({ workspace, session }: Agent, turns: PastTurn[]): CommandOutput {
  const current = session.chain().filter(isPrompt);
  const rows = turns.map(({ number, prompt, records }) => [
    `${prompt === current.at(-1) ? "*" : ""}${number}`,
    oneLine(requestOf(prompt), 36) + (current.includes(prompt) ? "" : " (undone)"),
    summariseChanges(workspace, changesIn(workspace.places, records)),
  ]);
  return {
    table: [["#", "request", "changed"], ...rows],
    text: "/rewind N goes to the end of turn N, and 0 to the start · add files or conversation for one side",
  };
}

export async function undo(agent: Agent, args: string, rewinder: Rewinder): Promise<CommandOutput> {
  if (!/^-?\d*$/.test(args)) return undoPath(agent, args, rewinder);
  const amount = Number(args || 1);
  const all = agent.session.chain().filter(isPrompt);
  if (!(amount > 0)) throw new UserError("Use /undo for the last turn, a number such as /undo 3, or a path.");
  if (all.length > 0 && amount > all.length) {
    throw new UserError(`This session has only ${count(all.length, "turn")}. Use /undo ${all.length}.`);
  }
  const prompts = all.slice(-amount);
  const [first] = prompts;
  if (!first) return { text: "nothing to undo" };
  const lines = await rewinder.rewind({
    command: `/undo ${args}`.trim(),
    records: recordsOf(agent).filter(({ id }) => id >= first.id),
    head: first.parent,
    stopsJobsFrom: first.time,
    heading: firstOf(prompts.map(turnLine), MAX_LISTED),
    question: (plan) => `undo ${filesAnd(plan)}${amount > 1 ? `these ${amount} turns` : "this turn"}?`,
  });
  return lines ? { text: [...lines, DONE].join("\n"), draft: requestOf(first) } : { text: "nothing was undone" };
}

/** Takes the latest turn that has something to take back there. Turns of the conversation come before undone ones. */
async function undoPath(agent: Agent, typed: string, rewinder: Rewinder): Promise<CommandOutput> {
  const { places } = agent.workspace;
  const isMeant = createPathMatcher(places, typed);
  const current = new Set(agent.session.chain());
  const turns = turnsIn(recordsOf(agent)).reverse();
  for (const { prompt, records } of turns.sort(
    (a, b) => Number(current.has(b.prompt)) - Number(current.has(a.prompt)),
  )) {
    const all = changesIn(places, records);
    // A git folder goes back whole or not at all, so a path in one stands for nothing.
    const changes = filterChanges(all, (change) => isMeant({ ...change, path: change.repository ?? change.path }));
    if (changes.all.length === 0) continue;
    const { actions, remarks } = await rewinder.preview(changes, { isNamed: true });
    if (actions.length === 0 && remarks.length === 0) continue;
    if (actions.length === 0)
      return { text: [turnLine(prompt), ...firstOf(remarks, MAX_LISTED), "nothing was undone"].join("\n") };
    const lines = await rewinder.rewind({
      command: `/undo ${typed}`,
      records,
      changes,
      isNamed: true,
      heading: [turnLine(prompt)],
      question: () => `undo what this turn did to ${typed}?`,
    });
    return { text: lines ? [...lines, DONE].join("\n") : "nothing was undone" };
  }
  throw new UserError(
    `No turn of this session has a change to ${typed} to take back. /rewind lists what each changed.`,
  );
}

/** Straight after a rewind it brings back all that went. After a later prompt it asks, and brings back the files. */
export async function redo(agent: Agent, args: string, rewinder: Rewinder): Promise<CommandOutput> {
  if (args) throw new UserError("/redo reverses one /undo and takes no argument. /rewind goes to any turn.");
  const { session, workspace } = agent;
  const rewinds = rewindsIn(recordsOf(agent));
  const redone = new Set(rewinds.map(({ redoes }) => redoes));
  const latestPrompt = session.chain().findLast(isPrompt)?.id ?? 0;
  for (const { id, head, records, redoes } of rewinds.toReversed()) {
    if (redoes !== undefined || redone.has(id)) continue;
    const changes = changesIn(workspace.places, records);
    const request = { command: "/redo", records, changes, redoes: id, keepsBoth: true };
    if (latestPrompt < id) {
      const lines = (await rewinder.rewind({ ...request, head })) ?? [];
      return { text: [...lines, head === undefined ? "done" : "done; the conversation is back too"].join("\n") };
    }
    if (changes.all.length === 0 && changes.problems.length === 0) continue;
    const question = ({ files }: Plan): string => `bring back ${count(files, "file")} from an earlier /undo?`;
    const lines = await rewinder.rewind({ ...request, question });
    const done = "done; the conversation stays as it is, and /redo again goes to the undo before that";
    return { text: lines ? [...lines, done].join("\n") : "nothing was brought back" };
  }
  return { text: "nothing to redo" };
}
