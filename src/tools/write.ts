import * as z from "zod";
import { defineTool, type Tool } from "../agent/tool.js";
import type { Workspace } from "../agent/workspace.js";
import { ToolError } from "../base/errors.js";
import { count, countLines } from "../base/text.js";
import { MIB } from "../files/files.js";
import { usualEnding } from "../files/splice.js";
import { type Change, changesFile, type OldFile } from "./change-file.js";
import { filePathSchema } from "./file-target.js";
import { MAX_WHOLE_BYTES } from "./read.js";

const REFUSALS = {
  nothing: "exists, and you have not read it. Read it first, or use Edit.",
  part: "has parts that you have not read. Read the rest first, or use Edit.",
  "an older version": "has changed since you last read it. Read it again first, or use Edit.",
};
/** Reading it would not help: such a file never counts as read. */
const TOO_LARGE = `is over ${MAX_WHOLE_BYTES / MIB} MiB, which is more than Write replaces. Use Edit or a command.`;
const JSON_FILE = /(\.(\w*json[c5]?|ipynb|webmanifest)|(^|\/)\.\w+rc)$/i;

export function createWriteTool(workspace: Workspace): Tool {
  return defineTool({
    name: "Write",
    description: "Create a file and its folders, or replace a file that you have read in full.",
    input: z.preprocess(withJsonAsText, z.object({ file_path: filePathSchema, content: z.string() })),
    // It declares the write to the policy, previews the diff, and replaces the file safely. Edit shares it.
    ...changesFile(workspace, planWrite),
  });
}

/** Models, and the servers that parse their calls, may give a JSON file's content as a value in place of its text. */
function withJsonAsText(input: unknown): unknown {
  const { file_path, content } = Object(input);
  if (typeof content !== "object" || content === null || !JSON_FILE.test(file_path)) return input;
  return { ...Object(input), content: `${JSON.stringify(content, null, 2)}\n` };
}

function planWrite(input: { file_path: string; content: string }, old: OldFile): Change {
  const content = input.content.toWellFormed().replace(old.hasBom ? /^\uFEFF/ : "", "");
  // Content with a CR in it has chosen its own line endings.
  const ending = content.includes("\r") ? "\n" : usualEnding(old.text);
  const text = ending === "\n" ? content : content.replaceAll("\n", ending);
  if (old.seen !== "all" && text !== old.text) {
    const isStreamed = (old.bytes?.length ?? 0) > MAX_WHOLE_BYTES;
    throw new ToolError(`Nothing was written: ${old.name} ${isStreamed ? TOO_LARGE : REFUSALS[old.seen]}`);
  }
  if (content.includes("\uFFFD") && !old.text.isWellFormed()) {
    throw new ToolError(`Nothing was written: it would lose the bytes of ${old.name} that show as \uFFFD. Use Edit.`);
  }
  const kept = ending === "\n" ? "" : `, keeping its ${ending === "\r" ? "CR" : "CRLF"} line endings`;
  const lines = countLines(content);
  return {
    text,
    added: content,
    report: `${old.bytes ? "Replaced" : "Created"} ${old.name} (${count(lines, "line")})${kept}.${describeLoss(old, lines)}`,
    response: { type: old.bytes ? "update" : "create", content },
  };
}

/** A model may write "the rest is unchanged" in place of the rest. The count tells it so in any language. */
function describeLoss(old: OldFile, lines: number): string {
  const lost = countLines(old.plain) - lines;
  if (lost <= 0) return "";
  return ` That is ${count(lost, "line")} fewer than before. What you did not write out is gone; put back any that should stay.`;
}
