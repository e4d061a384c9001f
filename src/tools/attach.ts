import { readdirSync, statSync } from "node:fs";
import type { Agent } from "../agent/agent.js";
import { type Context, forNextPrompt } from "../agent/context.js";
import type { ToolResult } from "../agent/tool.js";
import type { Workspace } from "../agent/workspace.js";
import { messageOf, UserError } from "../base/errors.js";
import { count, cutMiddle } from "../base/text.js";
import { absolutePath, displayPath, realPath } from "../files/paths.js";
import type { InputBlock } from "../model/types.js";
import { existingSpelling } from "./file-target.js";
import { MAX_READ_CHARACTERS, MAX_READ_LINES, readPage } from "./read.js";

/** What `@path` in a request adds to it: a file as Read shows it, or a folder's names. It rejects with a `UserError`. */
export async function attachFile(
  path: string,
  context: Context,
  { workspace, model }: Agent,
): Promise<{ blocks: InputBlock[]; summary: string }> {
  const { cwd, userHome } = workspace.places;
  try {
    const real = existingSpelling(realPath(absolutePath(path, cwd, userHome)), workspace);
    await expectPermitted(real, context, workspace);
    const maxCharacters = Math.min(MAX_READ_CHARACTERS, Math.floor(model.contextWindow / 2));
    const request = { offset: 1, limit: MAX_READ_LINES, charOffset: 0, maxCharacters };
    const result = statSync(real, { throwIfNoEntry: false })?.isDirectory()
      ? listFolder(real, maxCharacters)
      : await readPage(real, request, forNextPrompt(context), workspace);
    const text = `<attached path=${JSON.stringify(displayPath(cwd, real))}>\n${result.text}\n</attached>`;
    return { blocks: [{ type: "text", text }, ...(result.images ?? [])], summary: result.details?.summary ?? "" };
  } catch (error) {
    throw new UserError(`Cannot attach ${path}: ${messageOf(error)}`);
  }
}

/** A mention may be part of pasted text, or lead through a link, so it is judged like the model's own Read. */
async function expectPermitted(path: string, context: Context, { policy }: Workspace): Promise<void> {
  const verdict = await policy.judge("Read", [{ kind: "read", path }]);
  if (verdict.decision === "allow") return;
  if (verdict.decision === "deny") throw new Error(verdict.reason);
  const answer = await context.ask({ text: `send ${path} to the model?`, detail: verdict.reason, confirm: true });
  if (answer !== "y") throw new Error(answer ? "you said no." : `${verdict.reason} ${verdict.hint}`);
}

function listFolder(path: string, maxCharacters: number): ToolResult {
  const names = readdirSync(path, { withFileTypes: true }).map(
    (entry) => entry.name + (entry.isDirectory() ? "/" : ""),
  );
  return { text: cutMiddle(names.join("\n"), maxCharacters), details: { summary: count(names.length, "name") } };
}
