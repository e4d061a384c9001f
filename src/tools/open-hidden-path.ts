import type { Context } from "../agent/context.js";
import { oneLine } from "../base/text.js";
import type { Policy } from "../policy/policy.js";
import type { RunResult } from "../shell/results.js";

/** Asks, once for a project, whether the hidden path that a command missed may be read, and tells the model. */
export async function offerHiddenPath(
  result: RunResult,
  command: string,
  policy: Policy,
  context: Context,
): Promise<RunResult> {
  const path = result.hiddenPath;
  if (!path) return result;
  if (policy.mode !== "dontAsk" && policy.answers.get("read", path) === undefined) {
    const detail = `${oneLine(command, 200)}\nfailed, and names a path that is hidden from commands.`;
    const answer = await context.ask({ text: `allow reading ${path} in this project?`, detail, confirm: true });
    if (answer !== undefined) policy.answers.save({ kind: "read", subject: path, allowed: answer === "y" });
  }
  const allowed = policy.answers.get("read", path);
  if (allowed === undefined) return result;
  const remark = allowed
    ? "The user has just opened it for this project, so run the command again."
    : "The user said no to showing it.";
  return { ...result, remarks: [...result.remarks, remark] };
}
