// The one way back: a preview, a question, and then the files, git and the conversation move.
// A rewind reverses every change that the agent made after some moment. It is recorded as a command is, so reversing
// a rewind, or going to a turn that was undone, is the same work.

import type { Agent } from "../../../agent/agent.js";
import type { CommandOutput } from "../../../agent/extension.js";
import { UserError } from "../../../base/errors.js";
import { count, firstOf, oneLine } from "../../../base/text.js";
import { monotonicMs } from "../../../base/time.js";
import type { Places } from "../../../files/places.js";
import { DETACHED, headBranch } from "../../../git/head.js";
import { isPrompt } from "../../../session/chain.js";
import type { LogRecord } from "../../../session/records.js";
import { type Changes, changesIn, filterChanges } from "../changes/changes.js";
import {
  type PastTurn,
  REWIND,
  REWOUND,
  type Rewound,
  requestOf,
  requireSameFolder,
  rewindsIn,
  turnsIn,
} from "../changes/history.js";
import { describeDrift, summariseChanges, unseenEdits } from "../changes/receipt.js";
import { upgradeUndoRecords } from "../changes/upgrade.js";
import { createPathMatcher, MAX_LISTED, shownPath } from "../changes/wording.js";
import { type Plan, type PlanOptions, planRewind, type Rewinder } from "./plan.js";
import { restore } from "./restore.js";

const MAX_REMARKS = 200;

interface RewindRequest extends PlanOptions {
  /** As the user typed it. */
  command: string;
  /** The stretch of the session whose changes are reversed. */
  records: readonly LogRecord[];
  /** Default: all of that stretch's. */
  changes?: Changes;
  /** The record at which the conversation goes on. Without one it stays. */
  head?: number;
  /** Jobs that were started from this time on are stopped. */
  stopsJobsFrom?: number;
  redoes?: number;
  /** Lines above the preview. */
  heading?: string[];
  /** Without one, nothing is asked. */
  question?(plan: Plan): string;
}

/** All that has happened in the session, in the order in which it did. */
function recordsOf({ workspace, session }: Agent): readonly LogRecord[] {
  return upgradeUndoRecords(workspace.places, session.records);
}

async function previewRewind(rewinder: Rewinder, changes: Changes, options: PlanOptions): Promise<Plan> {
  const present = await rewinder.recorder.look(pathsOf(changes), rewinder.context);
  return planRewind(rewinder, changes, present, options);
}

/** Gives the lines that the user has not seen yet, or undefined if they said no. */
async function runRewind(rewinder: Rewinder, request: RewindRequest): Promise<string[] | undefined> {
  const { agent, recorder, context } = rewinder;
  const { session, workspace, extensions } = agent;
  const { places, shell } = workspace;
  const { records, head, stopsJobsFrom = Infinity } = request;
  const changes = request.changes ?? changesIn(places, records);
  if (changes.all.length > 0) requireSameFolder(places, records);
  // A record's time is the wall clock's, and a job's is not.
  const clockOffset = Date.now() - monotonicMs();
  const jobs = shell.runningJobs().filter(({ startedAt }) => startedAt + clockOffset >= stopsJobsFrom);
  const gaps = describeGaps(places, records, changes);
  const describe = ({ actions, remarks }: Plan): string[] => [
    ...actions,
    ...jobs.map(({ id, command }) => `stop ${id}: ${oneLine(command, 60)}`),
    ...firstOf(remarks, MAX_REMARKS),
    ...gaps,
  ];

  let shown: string[] = [];
  if (request.question) {
    const preview = await previewRewind(rewinder, changes, request);
    shown = describe(preview);
    const detail = [...(request.heading ?? []), ...shown].join("\n");
    const question = { text: request.question(preview), detail, confirm: true, confirmsCommand: true };
    if ((await context.ask(question)) !== "y") return undefined;
  }

  await Promise.all(jobs.map((job) => job.stop()));
  const rewound: Rewound = { head: head === undefined ? undefined : session.head, redoes: request.redoes };
  context.record(REWIND, null);
  const plan = await recorder.recordRewind(pathsOf(changes), async (present) => {
    // The plan is made again, since files may have been saved while the question was up.
    const plan = planRewind(rewinder, changes, present, request);
    await shell.asUser(() => restore(places, plan.steps, request.command));
    return plan;
  });
  // The head moves only once the files have, so a rewind that is cut short can be run again.
  if (head !== undefined) session.moveHead(head);
  context.record(REWOUND, rewound);
  session.sync();
  for (const extension of extensions) extension.onRewind?.(pathsOf(changes));
  return describe(plan).filter((line) => !shown.includes(line));
}

/** Tells the model what differs from its history. It is worked out from the log, so it also holds after a resume. */
export async function noteDrift({ agent, recorder, context }: Rewinder): Promise<void> {
  const { session, workspace } = agent;
  const records = recordsOf(agent);
  const prompt = session.chain().findLast(isPrompt);
  const end = turnsIn(records).find((turn) => turn.prompt === prompt)?.end ?? 0;
  const unseen = records.filter(({ id }) => id > end);
  const changes = changesIn(workspace.places, unseen);
  const note = describeDrift(workspace, changes, await recorder.look(pathsOf(changes), context));
  if (note) context.note(note);
}

const pathsOf = ({ all }: Changes): string[] => [...new Set(all.map(({ path }) => path))];

/** What a rewind cannot know or does not expect, besides the paths in its plan. */
function describeGaps(places: Places, records: readonly LogRecord[], changes: Changes): string[] {
  const unseenPaths = [...unseenEdits(places, records, changes).keys()];
  const unseen = unseenPaths.map((path) => `cannot restore ${shownPath(places, { path })}: there is no snapshot`);
  const now = headBranch(places.projectRoot);
  const then = changes.checkpoints.findLast(({ branch }) => branch)?.branch;
  const hasSwitched = changes.net.length > 0 && now && then && now !== then;
  const nameOf = (branch: string): string => (branch === DETACHED ? "a detached HEAD" : `branch ${branch}`);
  const [oldCommit, ...laterCommits] = new Set(changes.checkpoints.flatMap(({ commit }) => commit ?? []));
  const commitsStay = `commits stay, as the release that ran the turn did not hold git; HEAD was at ${oldCommit || "no commit"}`;
  return [
    ...(laterCommits.length > 0 ? [commitsStay] : []),
    ...firstOf(unseen, MAX_LISTED),
    ...changes.problems.map((problem) => `cannot restore every change: ${problem}`),
    ...(hasSwitched ? [`the turn worked on ${nameOf(then)}, but this changes the files of ${nameOf(now)}`] : []),
  ];
}

// /rewind, /undo and /redo: each picks a stretch of the session for the one rewind to reverse.

const REWIND_USAGE = "Use /rewind for the list of turns, then /rewind 2, /rewind 2 files or /rewind 2 conversation.";
const DONE = "done; /redo reverses this";

const turnLine = (prompt: LogRecord<"user">): string => `turn: ${oneLine(requestOf(prompt), 70)}`;
const filesAnd = ({ files }: Plan): string => (files > 0 ? `${count(files, "file")} and ` : "");

export async function rewind(rewinder: Rewinder, args: string): Promise<CommandOutput> {
  const { agent } = rewinder;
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
  const lines = await runRewind(rewinder, {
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

export async function undo(rewinder: Rewinder, args: string): Promise<CommandOutput> {
  const { agent } = rewinder;
  if (!/^-?\d*$/.test(args)) return undoPath(rewinder, args);
  const amount = Number(args || 1);
  const all = agent.session.chain().filter(isPrompt);
  if (!(amount > 0)) throw new UserError("Use /undo for the last turn, a number such as /undo 3, or a path.");
  if (all.length > 0 && amount > all.length) {
    throw new UserError(`This session has only ${count(all.length, "turn")}. Use /undo ${all.length}.`);
  }
  const prompts = all.slice(-amount);
  const [first] = prompts;
  if (!first) return { text: "nothing to undo" };
  const lines = await runRewind(rewinder, {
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
async function undoPath(rewinder: Rewinder, typed: string): Promise<CommandOutput> {
  const { agent } = rewinder;
  const { places } = agent.workspace;
  const isMeant = createPathMatcher(places, typed);
  const current = new Set(agent.session.chain());
  const turns = turnsIn(recordsOf(agent)).reverse();
  turns.sort((a, b) => Number(current.has(b.prompt)) - Number(current.has(a.prompt)));
  for (const { prompt, records } of turns) {
    const all = changesIn(places, records);
    // A git folder goes back whole or not at all, so a path in one stands for nothing.
    const changes = filterChanges(all, (change) => isMeant({ ...change, path: change.repository ?? change.path }));
    if (changes.all.length === 0) continue;
    const { actions, remarks } = await previewRewind(rewinder, changes, { isNamed: true });
    if (actions.length === 0 && remarks.length === 0) continue;
    if (actions.length === 0)
      return { text: [turnLine(prompt), ...firstOf(remarks, MAX_LISTED), "nothing was undone"].join("\n") };
    const lines = await runRewind(rewinder, {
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
export async function redo(rewinder: Rewinder, args: string): Promise<CommandOutput> {
  const { agent } = rewinder;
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
      const lines = (await runRewind(rewinder, { ...request, head })) ?? [];
      return { text: [...lines, head === undefined ? "done" : "done; the conversation is back too"].join("\n") };
    }
    if (changes.all.length === 0 && changes.problems.length === 0) continue;
    const question = ({ files }: Plan): string => `bring back ${count(files, "file")} from an earlier /undo?`;
    const lines = await runRewind(rewinder, { ...request, question });
    const done = "done; the conversation stays as it is, and /redo again goes to the undo before that";
    return { text: lines ? [...lines, done].join("\n") : "nothing was brought back" };
  }
  return { text: "nothing to redo" };
}
