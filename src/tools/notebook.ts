// A Jupyter notebook as its cells and their outputs, and an edit of a cell's source as Read shows it.
import { findNodeAtLocation, parseTree } from "jsonc-parser";
import * as z from "zod";
import { attempt, ToolError } from "../base/errors.js";
import { plainText } from "../base/terminal-text.js";
import { cutMiddle } from "../base/text.js";
import { imageBlock } from "../images/image.js";
import { MAX_EDIT_BYTES } from "./change-file.js";
import { Document } from "./document.js";

const MAX_OUTPUT_CHARACTERS = 4000;
const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const TEXT_TYPES = ["text/markdown", "text/plain", "text/latex", "text/html", "application/json"];

/** The format lets any text be a string or a list of its lines. */
const multiline = z.union([z.string(), z.array(z.string()).transform((lines) => lines.join(""))]);
const bundleSchema = z.record(z.string(), z.unknown());
const outputSchema = z.object({
  name: z.string().optional(),
  text: multiline.optional(),
  data: bundleSchema.optional(),
  ename: z.string().optional(),
  evalue: z.string().optional(),
  traceback: z.array(z.string()).optional(),
});
const cellSchema = z.object({
  cell_type: z.string(),
  source: multiline.default(""),
  execution_count: z.number().nullish(),
  outputs: z.array(outputSchema).nullish(),
  attachments: z.record(z.string(), bundleSchema).nullish(),
});
const notebookSchema = z.object({ cells: z.array(cellSchema) });

export function isNotebook(path: string): boolean {
  return /\.ipynb$/i.test(path);
}

function cellsOf(json: string): z.infer<typeof cellSchema>[] | undefined {
  return notebookSchema.safeParse(attempt(() => JSON.parse(json))).data?.cells;
}

/** Undefined if the text is no notebook of format 4. */
export function openNotebook(json: string): Document | undefined {
  const cells = cellsOf(json);
  if (!cells) return undefined;
  const document = new Document();
  for (const [index, cell] of cells.entries()) {
    const run = cell.execution_count ? `, run as [${cell.execution_count}]` : "";
    document.add(`[Cell ${index + 1} of ${cells.length}: ${cell.cell_type}${run}]`);
    document.add(cell.source);
    for (const [name, bundle] of Object.entries(cell.attachments ?? {}))
      addBundle(document, `Attachment ${name}`, bundle);
    for (const { name, text, data, ename, evalue, traceback = [] } of cell.outputs ?? []) {
      if (data) addBundle(document, "Output", data);
      else if (ename) addOutput(document, "Error", [`${ename}: ${evalue}`, ...traceback].join("\n"));
      else addOutput(document, `Output: ${name ?? "text"}`, text ?? "");
    }
  }
  if (cells.length === 0) document.add("[The notebook has no cells.]");
  document.remarks.push(
    "Edit changes a cell's source as shown. To add or remove cells, change the JSON with a script.",
  );
  return document;
}

/** A bundle holds one value in several forms, by media type. */
function addBundle(document: Document, title: string, bundle: Record<string, unknown>): void {
  const textAs = (type: string): string => multiline.safeParse(bundle[type]).data ?? JSON.stringify(bundle[type]);
  const imageType = IMAGE_TYPES.find((type) => type in bundle);
  if (imageType) {
    document.add(`[${title}: an image, attached]`, imageBlock(Buffer.from(textAs(imageType), "base64"), imageType));
    return;
  }
  const textType = TEXT_TYPES.find((type) => type in bundle);
  const others = Object.keys(bundle).filter((type) => type !== textType);
  addOutput(
    document,
    others.length > 0 ? `${title}; not shown: ${others.join(", ")}` : title,
    textType && textAs(textType),
  );
}

function addOutput(document: Document, title: string, text?: string): void {
  document.add(`[${title}]`);
  if (text) document.add(cutMiddle(plainText(text), MAX_OUTPUT_CHARACTERS));
}

/** The notebook's JSON with only the sources that hold `old` written anew. Undefined if none does. */
export function editCells(
  json: string,
  { old, added, replaceAll }: { old: string; added: string; replaceAll: boolean },
): { text: string; cells: number[] } | undefined {
  const matches = (cellsOf(json) ?? [])
    .map(({ source }, index) => ({ index, pieces: source.replaceAll("\r\n", "\n").split(old) }))
    .filter(({ pieces }) => pieces.length > 1);
  const tree = matches.length > 0 && parseTree(json);
  if (!tree) return undefined;
  const cells = matches.map(({ index }) => index + 1);
  if (!replaceAll && (matches.length > 1 || matches.some(({ pieces }) => pieces.length > 2))) {
    const advice = "Add nearby text to pick one, or set replace_all.";
    throw new ToolError(`old_string occurs more than once, in cell ${cells.slice(0, 10).join(", ")}. ${advice}`);
  }
  const replacements = matches.reduce((sum, { pieces }) => sum + pieces.length - 1, 0);
  if (json.length + replacements * added.length > MAX_EDIT_BYTES) {
    throw new ToolError("The edit is over the limit of a 64 MiB result. Use a command.");
  }
  const parts: string[] = [];
  let done = 0;
  for (const { index, pieces } of matches) {
    const node = findNodeAtLocation(tree, ["cells", index, "source"]);
    if (!node) return undefined;
    const end = node.offset + node.length;
    parts.push(json.slice(done, node.offset), inLayoutOf(json.slice(node.offset, end), pieces.join(added)));
    done = end;
  }
  return { text: parts.join("") + json.slice(done), cells };
}

/** Writes `source` as JSON in the layout of the old value `before`, so that the notebook's diff stays small. */
function inLayoutOf(before: string, source: string): string {
  if (!before.startsWith("[")) return JSON.stringify(source);
  if (source === "") return "[]";
  const inside = before.slice(1, -1);
  const lead = inside.slice(0, inside.indexOf('"'));
  const tail = inside.slice(inside.lastIndexOf('"') + 1);
  const lines = source.split(/(?<=\n)/).map((line) => lead + JSON.stringify(line));
  return `[${lines.join(",")}${tail}]`;
}
