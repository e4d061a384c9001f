// /undo: a preview, a question, and then the files and the conversation go back.
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { CommandOutput } from "../../agent/extension.js";
import { UserError } from "../../base/errors.js";
import { count, oneLine } from "../../base/text.js";
import { monotonicMs } from "../../base/time.js";
import { DETACHED, headBranch } from "../../files/git-head.js";
import type { Places } from "../../files/places.js";
import { textOf } from "../../model/content.js";
import { isPrompt } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { unwatchedPaths } from "./losses.js";
import { unseenEdits } from "./receipt.js";
import { storeRemoved, UNDONE } from "./removed.js";
import { restore } from "./restore.js";
import type { Difference } from "./tree.js";
import { changesIn, lastTurn, requireSameFolder, type TurnChanges } from "./turns.js";
import { planUndo } from "./undo-plan.js";
import { describeSteps, firstOf, headGone, shownPath, withoutParents } from "./wording.js";

const MAX_REMARKS = 200;

export async function undo(agent: Agent, args: string, context: Context): Promise<CommandOutput> {
  const { session } = agent;
  const { places, policy, shell } = agent.workspace;
  const records = lastTurn(session.chain(), turnsToUndo(args, session.chain()));
  const prompts = records.filter(isPrompt);
  const [first] = prompts;
  if (!first) return { text: "nothing to undo" };
  const found = changesIn(places, records);
  if (found.changes.length > 0) requireSameFolder(places, records);
  const unwatched = unwatchedPaths(places, found, policy.roots.work);
  const previewed = planUndo(agent, found, unwatched);
  // A record's time is the wall clock's, and a job's is not.
  const turnStart = monotonicMs() - (Date.now() - first.time);
  const jobs = shell.runningJobs().filter(({ startedAt }) => startedAt >= turnStart);
  const preview = [
    ...firstOf(prompts.map((prompt) => `turn: ${oneLine(requestOf(prompt), 70)}`)),
    ...describeSteps(places, previewed.steps),
    ...jobs.map(({ id, command }) => `stop ${id}: ${oneLine(command, 60)}`),
    ...firstOf(previewed.remarks, MAX_REMARKS),
    ...notRestored(places, records, found, unwatched),
    ...gitRemarks(places, found),
  ];
  const files = withoutParents(previewed.steps).length;
  const turns = prompts.length > 1 ? `these ${prompts.length} turns` : "this turn";
  const question = files > 0 ? `undo ${count(files, "file")} and ${turns}?` : `undo ${turns}?`;
  const answer = await context.ask({
    text: question,
    detail: preview.join("\n"),
    confirm: true,
    confirmsCommand: true,
  });
  if (answer !== "y") return { text: "nothing was undone" };

  await Promise.all(jobs.map((job) => job.stop()));
  // Files may have been saved while the question was up.
  const { steps, copies, remarks } = planUndo(agent, found, unwatched);
  await restore(places, storeRemoved(agent, steps, copies), `/undo ${args}`.trim());
  // The head moves only once the files have, so an undo that is cut short can be run again.
  const { head } = session;
  session.moveHead(first.parent);
  context.record(UNDONE, head);
  const shown = new Set(previewed.remarks);
  const news = firstOf(
    remarks.filter((line) => !shown.has(line)),
    MAX_REMARKS,
  );
  const done = `done; /redo reverses this${steps.length > 0 ? ", and brings back the files even after later prompts" : ""}`;
  return { text: [...news, done].join("\n"), draft: requestOf(first) };
}

const requestOf = (prompt: LogRecord<"user">): string => textOf(prompt.content.slice(0, 1));

function turnsToUndo(args: string, chain: readonly LogRecord[]): number {
  if (!/^([1-9]\d*)?$/.test(args)) throw new UserError("Use /undo for the last turn, or a number such as /undo 3.");
  const turns = Number(args || 1);
  const all = chain.filter(isPrompt).length;
  if (all > 0 && turns > all) throw new UserError(`This session has only ${count(all, "turn")}. Use /undo ${all}.`);
  return turns;
}

/** What undo leaves, besides the paths in its plan. */
function notRestored(places: Places, records: LogRecord[], found: TurnChanges, unwatched: Difference[]): string[] {
  const nameOf = (change: Difference): string => shownPath(places, change);
  const saved = found.changes.filter(({ earlier }) => earlier);
  const unseen = [...unseenEdits(places, records, found).keys()];
  // The plan has a line already for a folder that the turn made.
  const added = new Set(found.changes.filter(({ before }) => !before).map(({ path }) => path));
  const uncovered = firstOf(unwatched.filter(({ path }) => !added.has(path)).map(nameOf));
  return [
    ...firstOf(saved.map((change) => `${nameOf(change)} goes back only to what you saved by hand`)),
    ...firstOf(found.notOurs.map((change) => `keep ${nameOf(change)}: ${change.reason}`)),
    ...firstOf(unseen.map((path) => `cannot restore ${nameOf({ path })}: there is no snapshot`)),
    ...found.problems.map((problem) => `cannot restore every change: ${problem}`),
    ...(uncovered.length > 0 ? [`not covered: what commands did in ${uncovered.join(" ")}`] : []),
  ];
}

function gitRemarks({ projectRoot }: Places, { oldCommit, headIsGone, checkpoints }: TurnChanges): string[] {
  const lines: string[] = [];
  if (oldCommit) lines.push(headIsGone ? headGone(oldCommit) : `commits are not undone: HEAD moved from ${oldCommit}`);
  const now = headBranch(projectRoot);
  const then = checkpoints.find(({ branch }) => branch && branch !== now)?.branch;
  if (now && then) {
    lines.push(
      `the turn worked on ${branchName(then)}, but undo changes the files of ${branchName(now)}, where you are now`,
    );
  }
  return lines;
}

const branchName = (branch: string): string => (branch === DETACHED ? "a detached HEAD" : `branch ${branch}`);
