import * as z from "zod";
import type { ToolContext } from "../agent/context.js";
import { defineTool, type Tool } from "../agent/tool.js";
import type { Workspace } from "../agent/workspace.js";
import { ToolError } from "../base/errors.js";
import { count, countLines, withCommas } from "../base/text.js";
import { findAll, splice } from "../files/splice.js";
import { type Change, changesFile, MAX_EDIT_BYTES, type OldFile } from "./change-file.js";
import { filePathSchema, missingFile } from "./file-target.js";
import { explainMiss } from "./near-miss.js";
import { editCells, isNotebook } from "./notebook.js";

type EditInput = { file_path: string; old_string: string; new_string: string; replace_all?: boolean };

const MAX_MATCHES = 100_000;
const MAX_LISTED_LINES = 10;

export function createEditTool(workspace: Workspace): Tool {
  return defineTool({
    name: "Edit",
    description: "Replace exact text in a file. old_string must occur once, unless replace_all is set.",
    input: z.object({
      file_path: filePathSchema,
      old_string: z.string(),
      new_string: z.string(),
      replace_all: z.boolean().optional(),
    }),
    ...changesFile<EditInput>(workspace, (input, old, context) => planEdit(input, old, context, workspace)),
  });
}

function planEdit(input: EditInput, old: OldFile, context: ToolContext, workspace: Workspace): Change {
  const { old_string: oldString, new_string: newString, replace_all: replaceAll = false } = input;
  const added = newString.toWellFormed();
  const change = (text: string, where: string): Change => ({
    text,
    added,
    report: `${old.bytes ? "Edited" : "Created"} ${old.name}${where}.`,
    response: { oldString, newString, replaceAll, userModified: false },
  });
  if (oldString === newString) throw new ToolError("old_string and new_string are the same, so nothing would change.");
  if (oldString === "" && old.text === "") return change(added, "");
  if (!old.bytes) throw missingFile(old.path, workspace);
  if (oldString === "") throw new ToolError(`old_string is empty, but ${old.name} is not. Give the text to replace.`);

  const literal = workspace.secrets.hide(oldString.toWellFormed());
  const plainOld = literal.replaceAll("\r\n", "\n");
  const plainNew = added.replaceAll("\r\n", "\n");
  const inCells = isNotebook(old.path) && editCells(old.text, { old: plainOld, added: plainNew, replaceAll });
  if (inCells) return change(inCells.text, ` in cell ${inCells.cells.join(", ")}`);
  // An edit that is about the line endings themselves is taken to the letter.
  const isLiteral = plainOld === plainNew || (literal.includes("\r") && !old.plain.includes(plainOld));
  const [text, wanted] = isLiteral ? [old.text, literal] : [old.plain, plainOld];
  const matches = findAll(text, wanted, { overlapping: !replaceAll, limit: replaceAll ? MAX_MATCHES + 1 : 1000 });

  if (matches.length === 0) {
    const room = Math.min(3000, context.maxCharacters / 2);
    const hint = workspace.policy.canRead(old.path) ? explainMiss(old.plain, plainOld, room) : "";
    throw new ToolError(`old_string was not found in ${old.name}. ${hint}`.trimEnd());
  }
  if (matches.length > 1 && !replaceAll) {
    const times = `${withCommas(matches.length)}${matches.length === 1000 ? " or more" : ""} times`;
    throw new ToolError(
      `old_string occurs ${times} in ${old.name}, at ${listLines(text, matches)}. Add nearby text to pick one, or set replace_all.`,
    );
  }
  if (matches.length > MAX_MATCHES || text.length + matches.length * (added.length - wanted.length) > MAX_EDIT_BYTES) {
    throw new ToolError("The edit is over the limit of 100,000 replacements or a 64 MiB result. Use a command.");
  }
  const edited = isLiteral ? old.text.split(literal).join(added) : splice(old.text, matches, plainOld, plainNew);
  const howOften = replaceAll ? ` (${count(matches.length, "replacement")})` : "";
  return change(edited, ` at ${listLines(text, matches)}${howOften}`);
}

function listLines(text: string, positions: number[]): string {
  const lines = new Set(positions.slice(0, MAX_LISTED_LINES).map((at) => countLines(text.slice(0, at + 1))));
  const more = positions.length > MAX_LISTED_LINES ? " and on" : "";
  return `${lines.size === 1 ? "line" : "lines"} ${[...lines].join(", ")}${more}`;
}
