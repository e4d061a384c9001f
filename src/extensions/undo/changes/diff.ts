// /diff: the work in full, and a line for each generated file or ignored folder.

import type { Agent } from "../../../agent/agent.js";
import type { CommandOutput } from "../../../agent/extension.js";
import { attempt, UserError } from "../../../base/errors.js";
import { count, firstOf, withCommas } from "../../../base/text.js";
import { type Diff, diffHunks } from "../../../files/diff.js";
import { decodeText } from "../../../files/encoding.js";
import { MIB } from "../../../files/files.js";
import type { Places } from "../../../files/places.js";
import { isPrompt } from "../../../session/chain.js";
import { readContent } from "../snapshots/store.js";
import { type Difference, SKIP_REASONS, type SnapshotEntry } from "../snapshots/tree.js";
import { changesIn, type FileChange } from "./changes.js";
import { lastTurn } from "./history.js";
import {
  countIgnored,
  createPathMatcher,
  hasGeneratedName,
  letterOf,
  MAX_LISTED,
  shownPath,
  splitIgnored,
  withoutParents,
} from "./wording.js";

/** For a file that the user did not ask for by its path. */
const MAX_DIFFED_BYTES = MIB;
const MAX_NAMED_BYTES = 64 * MIB;
const MAX_DIFF_CHARACTERS = 1_000_000;
const MAX_IGNORED_LINES = 10;
/** A comment that generators put at the top of their output. */
const GENERATED_NOTICE = /^\W+.*(@generated|generated.*do not edit)/im;

export async function diff({ workspace: { places }, session }: Agent, args: string): Promise<CommandOutput> {
  const isWholeSession = /^all( |$)/.test(args);
  const typed = args.slice(isWholeSession ? "all".length : 0).trim();
  for (let chain = session.chain(); chain.some(isPrompt); ) {
    const records = isWholeSession ? chain : lastTurn(chain);
    chain = chain.slice(0, -records.length);
    const { net: changes, problems } = changesIn(places, records);
    if (typed) {
      const chosen = changes.filter(createPathMatcher(places, typed));
      if (chosen.length > 0) return show(places, withoutParents(chosen), [], MAX_NAMED_BYTES);
    } else if (changes.length > 0 || problems.length > 0) {
      return overview(places, changes, problems);
    }
  }
  if (typed) throw new UserError(`No snapshot of this session has a change to ${typed}. /diff all shows what changed.`);
  return { text: "no file has changed in this session" };
}

async function overview(places: Places, changes: FileChange[], problems: string[]): Promise<CommandOutput> {
  const { work, ignored } = splitIgnored(places, changes);
  const generated = new Set(work.filter((change) => isGenerated(places, change)));
  const folded: string[] = [];
  for (const change of generated) {
    const counts = lineCounts(await textDiff(places, change));
    folded.push([letterOf(change), shownPath(places, change), ...counts, "(generated)"].join(" "));
  }
  const groups = [...ignored].map(([root, group]) =>
    group[0]?.path === root
      ? `${letterOf(group[0])} ${shownPath(places, group[0])} (ignored)`
      : `${shownPath(places, { path: `${root}/` })} (${countIgnored(group)})`,
  );
  const lines = [...firstOf(folded, MAX_LISTED), ...firstOf(groups, MAX_IGNORED_LINES)];
  if (lines.length > 0) lines.push("/diff PATH shows a file or folder in full");
  lines.push(...problems.map((problem) => `not every change was measured: ${problem}`));
  const shown = work.filter((change) => !generated.has(change));
  return show(places, shown, lines, MAX_DIFFED_BYTES);
}

function isGenerated(places: Places, change: FileChange): boolean {
  if (hasGeneratedName(change)) return true;
  const text = change.command && textOf(places, change.after ?? change.before, MAX_DIFFED_BYTES);
  return GENERATED_NOTICE.test(text?.slice(0, 300) ?? "");
}

async function show(
  places: Places,
  changes: Difference[],
  lastLines: string[],
  maxBytes: number,
): Promise<CommandOutput> {
  let patch = "";
  const notes: string[] = [];
  for (const change of changes) {
    const name = shownPath(places, change);
    const room = MAX_DIFF_CHARACTERS - patch.length;
    const hunks = room > 0 ? (await textDiff(places, change, maxBytes, room))?.diff : undefined;
    const from = change.before ? `a/${name}` : "/dev/null";
    const to = change.after ? `b/${name}` : "/dev/null";
    if (hunks) patch += `--- ${from}\n+++ ${to}\n${hunks}\n`;
    const remarks = modeChange(change) + whyNotShown(change, maxBytes);
    if (!hunks || remarks) notes.push(`${letterOf(change)} ${name}${remarks}`);
  }
  if (patch.length >= MAX_DIFF_CHARACTERS) notes.unshift(`/diff stops at ${count(MAX_DIFF_CHARACTERS, "character")}`);
  return { diff: patch || undefined, text: [...notes, ...lastLines].join("\n") || undefined };
}

function modeChange({ before, after }: Difference): string {
  if (!before || before.kind !== after?.kind || before.mode === after.mode) return "";
  return ` (mode ${before.mode.toString(8)} to ${after.mode.toString(8)})`;
}

function whyNotShown({ before, after }: Difference, maxBytes: number): string {
  const skipped = before?.skipped ?? after?.skipped;
  if (skipped) return `: ${SKIP_REASONS[skipped]}`;
  const isLarge = [before, after].some((entry) => entry?.kind === "file" && entry.size > maxBytes);
  return isLarge ? ` (over ${maxBytes / MIB} MiB, so not shown)` : "";
}

/** "+12" and "-3". */
export function lineCounts(diff: Diff | undefined): string[] {
  const added = diff?.added ? [`+${withCommas(diff.added)}`] : [];
  return diff?.removed ? [...added, `-${withCommas(diff.removed)}`] : added;
}

/** Undefined unless both sides are text of at most `maxBytes`. */
export async function textDiff(
  places: Places,
  change: Difference,
  maxBytes = MAX_DIFFED_BYTES,
  maxCharacters?: number,
): Promise<Diff | undefined> {
  const before = textOf(places, change.before, maxBytes);
  const after = textOf(places, change.after, maxBytes);
  return before === undefined || after === undefined ? undefined : diffHunks(before, after, maxCharacters);
}

function textOf(places: Places, entry: SnapshotEntry | undefined, maxBytes: number): string | undefined {
  if (!entry) return "";
  const { kind, content, size } = entry;
  if (kind === "folder" || !content || size > maxBytes) return undefined;
  const bytes = attempt(() => readContent(places, content));
  const file = bytes && decodeText(bytes);
  return file && (file.hasBom ? `\uFEFF${file.text}` : file.text);
}
