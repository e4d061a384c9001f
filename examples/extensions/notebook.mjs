// NotebookEdit: replaces, inserts or deletes one cell of a Jupyter notebook. All other bytes stay as they were.
//
//   minicoder --extension notebook.mjs
import { isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import { accessSync, chmodSync, constants, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";

const MAX_BYTES = 64 * 1024 * 1024;

/** @returns {import("minicoder").Extension} */
export default ({ z }) => ({ name: "notebook", tools: [notebookEdit(z)] });

const notebookEdit = (z) => ({
  name: "NotebookEdit",
  description: "Replace, insert or delete one cell of a Jupyter notebook. Replacing a code cell clears its outputs.",
  input: z.object({
    notebook_path: z.string(),
    cell_id: z
      .string()
      .optional()
      .describe("An id, or cell-N counting from 0. An insert goes after it, or else first."),
    new_source: z.string().optional(),
    cell_type: z.enum(["code", "markdown"]).optional(),
    edit_mode: z.enum(["replace", "insert", "delete"]).default("replace"),
  }),
  label: (input) => input.notebook_path,
  // Declaring the write is all it takes for the permission rules, plan mode and /undo to apply.
  access: (input, context) => [{ kind: "write", path: context.resolvePath(input.notebook_path) }],
  preview: async (input) => ({
    text: `${input.edit_mode} ${input.cell_id ?? "at the top"}\n${input.new_source ?? ""}`,
  }),
  run(input, context) {
    const path = context.resolvePath(input.notebook_path);
    const stats = statSync(path);
    const bytes = stats.isFile() && stats.size <= MAX_BYTES && readFileSync(path);
    if (!bytes || !isUtf8(bytes)) throw new Error(`${path} is not a UTF-8 file of at most 64 MiB.`);
    replaceFile(path, edit(bytes.toString(), input), stats.mode);
    return { text: `Done: ${input.edit_mode} in ${input.notebook_path}.`, details: { changed: path } };
  },
});

export function edit(text, { cell_id: id, new_source: source, cell_type: type, edit_mode: mode }) {
  const notebook = JSON.parse(text.replace(/^\uFEFF/, ""));
  const isCell = (cell) => typeof cell?.cell_type === "string";
  if (!Array.isArray(notebook?.cells) || !notebook.cells.every(isCell))
    throw new Error("This is not a notebook: it has no list of cells.");
  const ids = notebook.cells.map((cell, index) => cell.id ?? `cell-${index}`);
  const index = ids.includes(id) ? ids.indexOf(id) : ids.findIndex((_, at) => id === `cell-${at}`);
  if (index < 0 && (id || mode !== "insert")) throw new Error(`Give one of these as cell_id: ${ids.join(", ")}.`);
  if (source === undefined && mode !== "delete") throw new Error("Give new_source.");

  const { open, spans } = findCells(text);
  const [before, span, after] = [spans[index - 1], spans[index], spans[index + 1]];
  const splice = (start, end, middle) => text.slice(0, start) + middle + text.slice(end);
  if (mode === "delete") return splice(after ? span.start : (before?.end ?? open), after?.start ?? span.end, "");

  // New text takes the file's own indentation and line ends.
  const [, newline = "", unit = ""] = /^\uFEFF?\{(\r?\n)([ \t]*)/.exec(text) ?? [];
  const margin = newline + unit + unit;
  const print = (cell) => JSON.stringify(cell, null, unit).replaceAll("\n", margin);
  if (mode === "replace") return splice(span.start, span.end, print(withSource(notebook.cells[index], source, type)));
  const blank = {
    cell_type: "code",
    ...(notebook.nbformat_minor >= 5 && { id: randomUUID().slice(0, 8) }),
    metadata: {},
  };
  const added = margin + print(withSource(blank, source, type));
  return span ? splice(span.end, span.end, `,${added}`) : splice(open, open, after ? `${added},` : added);
}

function withSource(old, source, type = old.cell_type) {
  const cell = { ...old, cell_type: type, source: source.match(/[^\n]*\n|[^\n]+/g) ?? [] };
  if (type === "code") return { ...cell, attachments: undefined, execution_count: null, outputs: [] };
  return { ...cell, execution_count: undefined, outputs: undefined };
}

/** Where the top-level "cells" list opens in valid JSON, and where each of its objects starts and ends. */
function findCells(text) {
  const spans = [];
  let [depth, key, open] = [0];
  for (const { 0: token, index } of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]]/g)) {
    if (token[0] === '"') key = depth === 1 ? token : key;
    else if (token === "{" || token === "[") {
      if (++depth === 2 && key === '"cells"') open = index + 1;
      if (depth === 3 && key === '"cells"') spans.push({ start: index });
    } else if (depth-- === 3 && key === '"cells"') spans.at(-1).end = index + 1;
  }
  return { open, spans };
}

/** Through a second file, so that a crash or a full disk never leaves half a notebook. */
function replaceFile(path, text, mode) {
  accessSync(path, constants.W_OK);
  const draft = `${path}.${randomUUID()}`;
  try {
    writeFileSync(draft, text, { flag: "wx", mode, flush: true });
    chmodSync(draft, mode);
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
}
