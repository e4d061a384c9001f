// A job for cron or CI. Each run continues the last one's session and appends its cost to a log.
//   0 3 * * *  node scheduled-job.mjs ~/shop ~/shop-job.jsonl "Run the tests and fix what fails"
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { invoke } from "minicoder";

const [cwd, log, task] = process.argv.slice(2);
if (!task) {
  console.error("usage: scheduled-job.mjs DIR LOG TASK");
  process.exit(1);
}

const lines = existsSync(log) ? readFileSync(log, "utf8").split("\n").filter(Boolean) : [];
// A run that could not resume logs no session, so the next one starts afresh.
const resume = JSON.parse(lines.at(-1) ?? "{}").sessionId;

const result = await invoke(task, { cwd, resume, timeoutSeconds: 900, maxBudgetUsd: 2 });
const { status, sessionId, costUsd, summary, error } = result;
appendFileSync(log, `${JSON.stringify({ time: new Date(), status, sessionId, costUsd, summary, error })}\n`);
process.exitCode = status === "success" ? 0 : 1;
