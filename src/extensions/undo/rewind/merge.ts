// A three-way merge of lines, for a file that the user has edited since the agent did.
import { diffArrays } from "diff";

const SEARCH_LIMITS = { maxEditLength: 20_000, timeout: 5000 };

/** The base's lines from `start` up to `end` become `text`. */
interface LineEdit {
  start: number;
  end: number;
  text: string;
}

/** Both sides' changes to `base`. Undefined if one is binary, or if they touch the same or neighbouring lines. */
export function mergeLines(base: Buffer, ours: Buffer, theirs: Buffer): Buffer | undefined {
  if ([base, ours, theirs].some((bytes) => bytes.includes(0))) return undefined;
  const lines = linesOf(base);
  const [ourEdits, theirEdits] = [editsOf(lines, linesOf(ours)), editsOf(lines, linesOf(theirs))];
  if (!ourEdits || !theirEdits) return undefined;
  let merged = "";
  let last: LineEdit | undefined;
  for (const edit of [...ourEdits, ...theirEdits].sort((a, b) => a.start - b.start)) {
    if (last?.start === edit.start && last.end === edit.end && last.text === edit.text) continue;
    if (last && edit.start <= last.end) return undefined;
    merged += lines.slice(last?.end ?? 0, edit.start).join("") + edit.text;
    last = edit;
  }
  return Buffer.from(merged + lines.slice(last?.end ?? 0).join(""), "latin1");
}

/** Latin-1 maps each byte to one character, so the file's encoding and line endings stay as they are. */
function linesOf(bytes: Buffer): string[] {
  return bytes.toString("latin1").match(/[^\n]*\n|[^\n]+/g) ?? [];
}

function editsOf(base: string[], changed: string[]): LineEdit[] | undefined {
  const parts = diffArrays(base, changed, SEARCH_LIMITS);
  if (!parts) return undefined;
  const edits: LineEdit[] = [];
  let at = 0;
  for (const { added, removed, value } of parts) {
    const start = at;
    if (!added) at += value.length;
    if (!added && !removed) continue;
    const text = added ? value.join("") : "";
    const last = edits.at(-1);
    if (last?.end === start) Object.assign(last, { end: at, text: last.text + text });
    else edits.push({ start, end: at, text });
  }
  return edits;
}
