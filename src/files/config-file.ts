// Reads and edits the small files that people write by hand, however their editor saved them.
import { readFileSync, statSync } from "node:fs";
import type { Node, ParseError } from "jsonc-parser";
import type * as z from "zod";
import { codeOf, messageOf, UserError } from "../base/errors.js";
import { decodeText, isUnicode, type TextFile, WESTERN } from "./encoding.js";

const MAX_BYTES = 16 * 1024 * 1024;
/** The parser takes many times as much memory as the text. */
const MAX_JSON_CHARACTERS = 1024 * 1024;

/** The text without its BOM and with "\n" line ends, or undefined if there is no such file. */
export function readConfigText(path: string): string | undefined {
  return readConfigFile(path)?.text.toWellFormed();
}

function readConfigFile(path: string, charset?: string): TextFile | undefined {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) return undefined;
    if (!stats.isFile()) throw new Error("it is not a regular file");
    if (stats.size > MAX_BYTES) throw new Error("it is larger than 16 MiB");
    const file = decodeText(readFileSync(path), charset);
    if (!file) throw new Error("it is not a text file");
    return { ...file, text: file.text.replace(/\r\n?/g, "\n") };
  } catch (error) {
    if (codeOf(error) === "ENOTDIR") return undefined;
    throw new UserError(`Cannot read ${path}: ${messageOf(error)}. Fix or remove it.`);
  }
}

/** Undefined if there is no such file. */
export async function readJsonFile<T>(path: string, schema: z.ZodType<T>): Promise<T | undefined> {
  // A few letters are too little to detect an encoding from, and a deny rule that is misread would match nothing.
  // So a file that is not Unicode is taken only if its values read as Western words.
  const file = readConfigFile(path, WESTERN);
  if (!file) return undefined;
  const { stripComments } = await import("jsonc-parser");
  const misread = isUnicode(file.encoding) ? /\p{Surrogate}/u : /[^\p{ASCII}À-ÿ]|[À-ÿ]{3}/u;
  if (!misread.test(stripComments(file.text))) return parseJson(file.text, schema, path);
  throw new UserError(`${path} is not UTF-8, so its letters beyond ASCII could be misread. Save it as UTF-8.`);
}

/** JSON with comments and trailing commas. A fault is a `UserError` that gives `source`, the line and the cause. */
export async function parseJson<T>(text: string, schema: z.ZodType<T>, source: string): Promise<T> {
  const { parse, parseTree, findNodeAtLocation, printParseErrorCode } = await import("jsonc-parser");
  const fault = (offset: number, cause: string): UserError =>
    new UserError(`${source}:${text.slice(0, offset).split("\n").length}: ${cause}. Fix it and try again.`);

  if (text.length > MAX_JSON_CHARACTERS) throw fault(0, "it is larger than 1 MiB");
  const errors: ParseError[] = [];
  let value: unknown;
  let tree: Node | undefined;
  let repeated: Node | undefined;
  try {
    value = parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
    tree = parseTree(text);
    repeated = tree && repeatedKey(tree);
  } catch {
    throw fault(0, "it is nested too deeply");
  }
  if (errors[0]) {
    const cause = printParseErrorCode(errors[0].error).replace(/\B[A-Z]/g, " $&");
    throw fault(errors[0].offset, `not valid JSON (${cause.toLowerCase()})`);
  }
  if (repeated) throw fault(repeated.offset, `"${repeated.value}" occurs twice, which would hide the first`);
  const result = schema.safeParse(value ?? {});
  if (result.success) return result.data;
  const path = (result.error.issues[0]?.path ?? []).filter((key) => typeof key !== "symbol");
  const node = tree && (findNodeAtLocation(tree, path) ?? findNodeAtLocation(tree, path.slice(0, -1)));
  throw fault(node?.offset ?? 0, describeIssues(result.error));
}

/** Sets one value, or removes it if it is undefined. All comments stay, and so does the layout of the other values. */
export async function editJson(text: string, path: string[], value: unknown): Promise<string> {
  const { applyEdits, createScanner, findNodeAtLocation, modify, parseTree } = await import("jsonc-parser");
  const tree = parseTree(text);
  const old = tree && findNodeAtLocation(tree, path)?.parent;
  if (value !== undefined) {
    // The formatter rewrites each line that an edit touches. A new key goes first, where no comment trails a value.
    const indent = { insertSpaces: !/^\t/m.test(text), tabSize: /^ +(?=")/m.exec(text)?.[0].length ?? 2 };
    const formattingOptions = old || /^\s*\{.*"/.test(text) ? undefined : indent;
    return applyEdits(text, modify(text, path, value, { formattingOptions, getInsertionIndex: () => 0 }));
  }
  if (!old) return text;
  // `modify` would remove the comments beside the key too.
  const end = old.offset + old.length;
  const previous = old.parent?.children?.findLast(({ offset }) => offset < old.offset);
  const scanner = createScanner(text, true);
  const comma = [old, previous ?? old]
    .map(({ offset, length }) => {
      scanner.setPosition(offset + length);
      scanner.scan();
      return scanner.getTokenOffset();
    })
    .find((at) => text[at] === ",");
  const endsLine = /^,?\n/.test(text.slice(end));
  const start = endsLine ? text.slice(0, old.offset).replace(/\n[ \t]*$/, "").length : old.offset;
  const cuts = [{ offset: start, length: end - start }, ...(comma ? [{ offset: comma, length: 1 }] : [])];
  return applyEdits(
    text,
    cuts.map((cut) => ({ ...cut, content: "" })),
  );
}

/** A second "deny" would silently drop the first one's rules. Keys that people use as comments may repeat. */
function repeatedKey({ type, children = [] }: Node): Node | undefined {
  const seen = new Set<unknown>();
  for (const child of children) {
    const key = type === "object" ? child.children?.[0] : undefined;
    if (key && seen.has(key.value) && !/^(\/\/|#|[_$]comment)/.test(key.value)) return key;
    seen.add(key?.value);
    const inner = repeatedKey(child);
    if (inner) return inner;
  }
  return undefined;
}

/** What zod found, on one line. */
export function describeIssues(error: z.ZodError): string {
  return error.issues
    .slice(0, 5)
    .map(({ path, message }) => (path.length > 0 ? `${path.join(".")}: ${message}` : message))
    .join("; ");
}
