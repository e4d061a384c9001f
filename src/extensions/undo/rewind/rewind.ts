// The one way back: a preview, a question, and then the files, git and the conversation move.
// A rewind reverses every change that the agent made after some moment. It is recorded as a command is, so reversing
// a rewind, or going to a turn that was undone, is the same work.

import type { Agent } from "../../../agent/agent.js";
import type { Context } from "../../../agent/context.js";
import { firstOf, oneLine } from "../../../base/text.js";
import { monotonicMs } from "../../../base/time.js";
import type { Places } from "../../../files/places.js";
import { DETACHED, headBranch } from "../../../git/head.js";
import { isPrompt } from "../../../session/chain.js";
import type { LogRecord } from "../../../session/records.js";
import { type Changes, changesIn } from "../changes/changes.js";
import { REWIND, REWOUND, type Rewound, requireSameFolder, turnsIn } from "../changes/history.js";
import { describeDrift, unseenEdits } from "../changes/receipt.js";
import { upgradeUndoRecords } from "../changes/upgrade.js";
import { MAX_LISTED, shownPath } from "../changes/wording.js";
import type { Recorder } from "../recorder/recorder.js";
import type { Snapshot } from "../snapshots/tree.js";
import { type Plan, type PlanOptions, planRewind } from "./plan.js";
import { restore } from "./restore.js";

const MAX_REMARKS = 200;

export interface RewindRequest extends Omit<PlanOptions, "openFolders"> {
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

export class Rewinder {
  readonly #agent: Agent;
  readonly #recorder: Recorder;
  readonly #context: Context;

  constructor(agent: Agent, recorder: Recorder, context: Context) {
    this.#agent = agent;
    this.#recorder = recorder;
    this.#context = context;
  }

  async preview(changes: Changes, options: Omit<PlanOptions, "openFolders">): Promise<Plan> {
    const present = await this.#recorder.look(pathsOf(changes), this.#context);
    return this.#plan(changes, present, options);
  }

  /** Gives the lines that the user has not seen yet, or undefined if they said no. */
  async rewind(request: RewindRequest): Promise<string[] | undefined> {
    const { session, workspace, extensions } = this.#agent;
    const { places, shell } = workspace;
    const { records, head, stopsJobsFrom = Infinity } = request;
    const changes = request.changes ?? changesIn(places, records);
    if (changes.all.length > 0) requireSameFolder(places, records);
    // A record's time is the wall clock's, and a job's is not.
    const jobs = shell
      .runningJobs()
      .filter(({ startedAt }) => Date.now() - (monotonicMs() - startedAt) >= stopsJobsFrom);
    const gaps = describeGaps(places, records, changes);
    const describe = ({ actions, remarks }: Plan): string[] => [
      ...actions,
      ...jobs.map(({ id, command }) => `stop ${id}: ${oneLine(command, 60)}`),
      ...firstOf(remarks, MAX_REMARKS),
      ...gaps,
    ];

    let plan = await this.preview(changes, request);
    const shown = request.question ? describe(plan) : [];
    if (request.question) {
      const detail = [...(request.heading ?? []), ...shown].join("\n");
      const question = { text: request.question(plan), detail, confirm: true, confirmsCommand: true };
      if ((await this.#context.ask(question)) !== "y") return undefined;
    }

    await Promise.all(jobs.map((job) => job.stop()));
    const rewound: Rewound = { head: head === undefined ? undefined : session.head, redoes: request.redoes };
    this.#context.record(REWIND, null);
    await this.#recorder.recordRewind(pathsOf(changes), async (present) => {
      // Files may have been saved while the question was up.
      plan = this.#plan(changes, present, request);
      await shell.asUser(() => restore(places, plan.steps, request.command));
    });
    // The head moves only once the files have, so a rewind that is cut short can be run again.
    if (head !== undefined) session.moveHead(head);
    this.#context.record(REWOUND, rewound);
    session.sync();
    for (const extension of extensions) extension.onRewind?.(pathsOf(changes));
    return describe(plan).filter((line) => !shown.includes(line));
  }

  #plan(changes: Changes, present: Snapshot, options: Omit<PlanOptions, "openFolders">): Plan {
    return planRewind(this.#agent.workspace, changes, present, { ...options, openFolders: this.#recorder.openFolders });
  }
}

/** Tells the model what differs from its history. It is worked out from the log, so it also holds after a resume. */
export async function noteDrift(agent: Agent, recorder: Recorder, context: Context): Promise<void> {
  const { session, workspace } = agent;
  const records = upgradeUndoRecords(workspace.places, session.records);
  const prompt = session.chain().findLast(isPrompt);
  const end = turnsIn(records).find((turn) => turn.prompt === prompt)?.end ?? 0;
  const changes = changesIn(
    workspace.places,
    records.filter(({ id }) => id > end),
  );
  const note = describeDrift(workspace, changes, await recorder.look(pathsOf(changes), context));
  if (note) context.note(note);
}

const pathsOf = ({ all }: Changes): string[] => [...new Set(all.map(({ path }) => path))];

/** What a rewind cannot know or does not expect, besides the paths in its plan. */
function describeGaps(places: Places, records: readonly LogRecord[], changes: Changes): string[] {
  const unseen = [...unseenEdits(places, records, changes).keys()];
  const now = headBranch(places.projectRoot);
  const then = changes.checkpoints.findLast(({ branch }) => branch)?.branch;
  const hasSwitched = changes.net.length > 0 && now && then && now !== then;
  const nameOf = (branch: string): string => (branch === DETACHED ? "a detached HEAD" : `branch ${branch}`);
  const [oldCommit, ...laterCommits] = new Set(changes.checkpoints.flatMap(({ commit }) => commit ?? []));
  const commitsStay = `commits stay, as the release that ran the turn did not hold git; HEAD was at ${oldCommit || "no commit"}`;
  return [
    ...(laterCommits.length > 0 ? [commitsStay] : []),
    ...firstOf(
      unseen.map((path) => `cannot restore ${shownPath(places, { path })}: there is no snapshot`),
      MAX_LISTED,
    ),
    ...changes.problems.map((problem) => `cannot restore every change: ${problem}`),
    ...(hasSwitched ? [`the turn worked on ${nameOf(then)}, but this changes the files of ${nameOf(now)}`] : []),
  ];
}
