// Front matter as people write it, which is often not valid YAML: `description: Use when: tests fail`.
// Each field is read alone, so that one odd value costs no other.
import { UserError } from "../../base/errors.js";

export interface FrontMatter {
  /** Keys are in the file's spelling. A value is text, true, false, null, or what YAML makes of a list or a map. */
  fields: Record<string, unknown>;
  body: string;
}

const KEY = /^(["']?)([A-Za-z_][\w-]*)\1[ \t]*:(?!\/\/)[ \t]*/;
/** These are prose, even when they look like a list or a map: `argument-hint: [file]`. */
const ALWAYS_TEXT = /^(name|description|argument-hint|when_to_use)$/i;
const QUOTE_OR_BLOCK = /^["'|>]/;
/** A list, a map, a comment, or a word that YAML gives a meaning. */
const YAML_DATA = /^[[{#]|\s#|^(true|false|null|~)$/i;
const DESCRIPTIVE = /^(name|version|license|author|tags|category|compatibility|metadata)$/i;

/** `text` has "\n" line ends. `path` is for the message of a `UserError`. */
export async function parseFrontMatter(text: string, path: string): Promise<FrontMatter> {
  const opening = /^\s*---[ \t]*\n/.exec(text)?.[0];
  if (!opening) return { fields: {}, body: text };
  const rest = text.slice(opening.length);
  const closing = /^(---|\.\.\.)[ \t]*$\n?/m.exec(rest);
  if (!closing) {
    const line = opening.split("\n").length - 1;
    throw new UserError(`${path}:${line}: the front matter is never closed. End it with a line of ---.`);
  }
  const fields: [string, unknown][] = [];
  const header = rest.slice(0, closing.index);
  for (const [key, lines] of splitFields(header)) fields.push([key, await readValue(key, lines)]);
  return { fields: Object.fromEntries(fields), body: rest.slice(closing.index + closing[0].length) };
}

/** The keys that minicoder ignores, for `doctor` to list. Keys that only describe the file are left out. */
export function unusedFields(fields: FrontMatter["fields"], honoured: string[]): string[] {
  return Object.keys(fields).filter((key) => !honoured.includes(key) && !DESCRIPTIVE.test(key));
}

/** For each key, the rest of its line and the lines below it. */
function splitFields(header: string): Map<string, string[]> {
  const fields = new Map<string, string[]>();
  const margin = /^[ \t]*(?=[^\s#])/m.exec(header)?.[0] ?? "";
  let lines: string[] = [];
  for (const whole of header.split("\n")) {
    const line = whole.startsWith(margin) ? whole.slice(margin.length) : whole;
    const match = KEY.exec(line);
    if (match?.[2]) {
      lines = [line.slice(match[0].length).trimEnd()];
      fields.set(match[2], lines);
    } else if (!line.startsWith("#")) lines.push(line);
  }
  return fields;
}

async function readValue(key: string, lines: string[]): Promise<unknown> {
  const text = fold(lines);
  if (!text) return null;
  const isProse = ALWAYS_TEXT.test(key);
  const isData = !isProse && (YAML_DATA.test(text) || !lines[0]);
  if (!isData && !QUOTE_OR_BLOCK.test(text)) return text;

  const { parse } = await import("yaml");
  // YAML needs a value's further lines to be indented with spaces. People use tabs, or nothing.
  const field = `value: ${lines.map((line) => line.replace(/^\t+/, "  ")).join("\n  ")}`;
  try {
    const { value }: { value: unknown } = parse(field, { logLevel: "error" });
    if (typeof value === "string") return value.trim();
    if (!isProse) return value;
  } catch {
    // Not YAML, so it means what it says.
  }
  return text;
}

/** Wrapped lines become one, and a blank line is a line break. */
function fold(lines: string[]): string {
  const text = lines.map((line) => line.trim()).join("\n");
  return text.trim().replace(/\n+/g, (breaks) => breaks.slice(1) || " ");
}
