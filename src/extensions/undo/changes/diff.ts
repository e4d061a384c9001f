// /diff: a list of what changed, then the work in full. Generated files and ignored folders are only listed.

import type { Agent } from "../../../agent/agent.js";
import type { CommandOutput } from "../../../agent/extension.js";
import { attempt, UserError } from "../../../base/errors.js";
import { firstOf } from "../../../base/text.js";
import { type Diff, diffHunks } from "../../../files/diff.js";
import { decodeText } from "../../../files/encoding.js";
import { MIB } from "../../../files/files.js";
import type { Places } from "../../../files/places.js";
import { isPrompt } from "../../../session/chain.js";
import { readContent } from "../snapshots/store.js";
import { type Difference, SKIP_REASONS, type SnapshotEntry } from "../snapshots/tree.js";
import { changesIn, type FileChange } from "./changes.js";
import { lastTurn } from "./history.js";
import { uncommitted } from "./uncommitted.js";
import {
  countIgnored,
  createPathMatcher,
  hasGeneratedName,
  letterOf,
  lineCounts,
  MAX_DIFF_CHARACTERS,
  MAX_LISTED,
  type MaybeRename,
  pairRenames,
  STOPS_HERE,
  shownPath,
  splitIgnored,
  withoutParents,
} from "./wording.js";

/** For a file that the user did not ask for by its path. */
const MAX_DIFFED_BYTES = MIB;
const MAX_NAMED_BYTES = 64 * MIB;
const MAX_IGNORED_LINES = 10;
/** A comment that generators put at the top of their output. */
const GENERATED_NOTICE = /^\W+.*(@generated|generated.*do not edit)/im;

export async function diff({ workspace, session }: Agent, args: string, signal: AbortSignal): Promise<CommandOutput> {
  const { places } = workspace;
  let hasChanges = false;
  const isWholeSession = /^all( |$)/.test(args);
  const typed = args.slice(isWholeSession ? "all".length : 0).trim();
  for (let chain = session.chain(); chain.some(isPrompt); ) {
    const records = isWholeSession ? chain : lastTurn(chain);
    chain = chain.slice(0, -records.length);
    const { net: changes, problems } = changesIn(places, records);
    hasChanges ||= changes.length > 0;
    if (typed) {
      const chosen = changes.filter(createPathMatcher(places, typed));
      if (chosen.length > 0) return show(places, withoutParents(pairRenames(chosen)), MAX_NAMED_BYTES);
    } else if (changes.length > 0 || problems.length > 0) {
      return overview(places, changes, problems);
    }
  }
  const ofGit = !hasChanges && (await uncommitted(workspace, typed, signal));
  if (ofGit) return ofGit;
  if (typed) throw new UserError(`No snapshot of this session has a change to ${typed}. /diff all shows what changed.`);
  return { text: "no file has changed in this session" };
}

async function overview(places: Places, changes: FileChange[], problems: string[]): Promise<CommandOutput> {
  const { work, ignored } = splitIgnored(places, pairRenames(changes));
  const generated = new Set(work.filter((change) => !change.from && isGenerated(places, change)));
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
  const listed = [...firstOf(folded, MAX_LISTED), ...firstOf(groups, MAX_IGNORED_LINES)];
  const notes = problems.map((problem) => `not every change was measured: ${problem}`);
  if (listed.length > 0) notes.unshift("/diff PATH shows a file or folder in full");
  const shown = work.filter((change) => !generated.has(change));
  return show(places, shown, MAX_DIFFED_BYTES, listed, notes);
}

function isGenerated(places: Places, change: FileChange): boolean {
  if (hasGeneratedName(change)) return true;
  const text = change.command && textOf(places, change.after ?? change.before, MAX_DIFFED_BYTES);
  return GENERATED_NOTICE.test(text?.slice(0, 300) ?? "");
}

async function show(
  places: Places,
  changes: MaybeRename[],
  maxBytes: number,
  onlyListed: string[] = [],
  notes: string[] = [],
): Promise<CommandOutput> {
  let patch = "";
  const list: string[] = [];
  for (const change of changes) {
    const name = shownPath(places, change);
    if (change.from) {
      list.push(`R ${shownPath(places, { path: change.from })} → ${name}`);
      continue;
    }
    const room = MAX_DIFF_CHARACTERS - patch.length;
    const found = room > 0 ? await textDiff(places, change, maxBytes, room) : undefined;
    const from = change.before ? `a/${name}` : "/dev/null";
    const to = change.after ? `b/${name}` : "/dev/null";
    if (found?.diff) patch += `--- ${from}\n+++ ${to}\n${found.diff}\n`;
    const remarks = modeChange(change) + whyNotShown(change, maxBytes);
    list.push([letterOf(change), name, ...lineCounts(found)].join(" ") + remarks);
  }
  const text = (patch.length >= MAX_DIFF_CHARACTERS ? [STOPS_HERE, ...notes] : notes).join("\n");
  const whole = [[...list, ...onlyListed].join("\n"), patch].filter(Boolean).join("\n\n");
  return { diff: whole || undefined, text: text || undefined };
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
