// What the agent changed, in a few lines: for the user after a turn, and for the model after a summary or a rewind.

import { dirname, resolve } from "node:path";
import type { Agent } from "../../../agent/agent.js";
import type { ChangedFile } from "../../../agent/events.js";
import { CHECK, type Highlight } from "../../../agent/extension.js";
import type { Workspace } from "../../../agent/workspace.js";
import { attempt } from "../../../base/errors.js";
import { count, firstOf, oneLine, withCommas } from "../../../base/text.js";
import { startStopwatch } from "../../../base/time.js";
import { displayPath } from "../../../files/paths.js";
import type { Places } from "../../../files/places.js";
import { gitPaths } from "../../../git/paths.js";
import { ofType } from "../../../session/chain.js";
import type { LogRecord } from "../../../session/records.js";
import { type CommandDetails, shortEnding } from "../../../shell/outcome.js";
import { isRegenerated } from "../snapshots/ignored.js";
import { byPath, createLookUp, type Difference, isSame, type Snapshot } from "../snapshots/tree.js";
import { type Changes, changesIn, type FileChange, groupBy } from "./changes.js";
import { textDiff } from "./diff.js";
import { GitReader } from "./git-state.js";
import { describeGitChange, repositoryName } from "./git-wording.js";
import { lastTurn } from "./history.js";
import {
  countIgnored,
  hasGeneratedName,
  isFolder,
  isProjectData,
  letterOf,
  lineCounts,
  MAX_NAMED_IGNORED,
  type MaybeRename,
  pairRenames,
  shownPath,
  splitIgnored,
} from "./wording.js";

export interface LastCommand extends CommandDetails {
  text: string;
  /** The session's head when it ended. Records have an order, where two times can be equal. */
  head: number;
}

export interface Receipt {
  lines: string[];
  highlights: Highlight[];
  changedFiles: ChangedFile[];
}

/** A change as lists show it. It may stand for a rename, or for all the files of a folder. */
interface Item extends MaybeRename {
  files?: number;
}

const MAX_NAMED = 8;
const MAX_NAMED_IN_TABLE = 3;
const MAX_LIST_CHARACTERS = 200;
const MAX_PATH_CHARACTERS = 60;
const MAX_NAMED_TO_MODEL = 200;
const MAX_COUNTING_MS = 1000;
const HINT = "/diff /undo";
const COLOURS = { A: "green", M: "yellow", D: "red" } as const;
const CHANGE_WORDS = { A: "added", M: "modified", D: "deleted" } as const;

export async function receiptOf({ workspace, session, host }: Agent, lastCommand?: LastCommand): Promise<Receipt> {
  const { places } = workspace;
  const turn = lastTurn(session.chain());
  const changes = changesIn(places, turn);
  const unseen = unseenEdits(places, turn, changes);
  const { files, items, counted } = listChanges(places, changes.net);
  const highlights: Highlight[] = [...counted, HINT].map((text) => ({ text, style: "dim" }));
  const lines = changes.net.length > 0 ? [await changedLine(places, items, counted, highlights)] : [];
  lines.push(...gitLines(workspace, repositoriesOf(changes)));
  if (lines.length > 0 && host.attended && host.approve) lines[0] += `   ${HINT}`;
  if (unseen.size > 0) {
    const names = [...unseen.keys()].map((path) => shownPath(places, { path }, MAX_PATH_CHARACTERS));
    lines.push(`written: ${firstOf(names, MAX_NAMED).join(" · ")}`);
  }
  lines.push(...changes.problems.map((problem) => `not every change was measured: ${problem}`));
  if (lastCommand) {
    // A later edit outdates the command's result. What --until or a Stop hook wrote does not, nor the agent's memory file.
    const byCalls = changes.all.filter(({ command }) => command !== CHECK);
    const edits = [...byCalls.map(({ path, start }) => [path, start.id] as const), ...unseen];
    const isStale = edits.some(([path, id]) => id > lastCommand.head && !isProjectData(places, path));
    const ending = shortEnding(lastCommand);
    const hasFailed = ending !== shortEnding({ exitCode: 0 });
    if (hasFailed) highlights.push({ text: ending, style: "red" });
    const text = oneLine(lastCommand.text.trim().replaceAll("\n", " ⏎ "), 60);
    if (hasFailed || isStale)
      lines.push(`last command: ${text}, ${ending}${isStale ? ", files changed after it" : ""}`);
  }
  const changedFiles = files.map(({ from, ...change }): ChangedFile => {
    const path = change.path.toWellFormed();
    return from
      ? { path, change: "renamed", from: from.toWellFormed() }
      : { path, change: CHANGE_WORDS[letterOf(change)] };
  });
  for (const path of unseen.keys()) changedFiles.push({ path, change: "written" });
  return { lines, highlights, changedFiles };
}

/**
 * `files` has each change that is not to a generated file, with renames paired. `items` has those worth naming, with a
 * folder in the place of its files where it was deleted or is ignored. `counted` tells of the rest.
 */
function listChanges(places: Places, net: FileChange[]): { files: Item[]; items: Item[]; counted: string[] } {
  const { work, ignored } = splitIgnored(places, pairRenames(net));
  const deletedFolders = new Map(net.filter((each) => isFolder(each) && !each.after).map((each) => [each.path, each]));
  const deletedAround = (path: string): string =>
    deletedFolders.has(dirname(path)) && dirname(path) !== path ? deletedAround(dirname(path)) : path;
  const items = [...groupBy(work, ({ path, after }) => (after ? path : deletedAround(path)))].flatMap(
    ([path, group]): Item[] => {
      const folder = deletedFolders.get(path);
      return folder && group.length > 1 ? [{ ...folder, files: group.length }] : group;
    },
  );
  const data = [...ignored].flatMap(([root, group]) =>
    isRegenerated(resolve(places.cwd, root)) ? [] : group.map((item) => ({ root, item })),
  );
  const named = new Set<Item>();
  // Files that are ignored one by one, such as .env, form the group "". A renamed file is a group of its own.
  const groupOf = ({ root, item }: (typeof data)[number]): string => {
    if (item.from) return item.path;
    return item.path === root && !isFolder(item) ? "" : root;
  };
  for (const [root, group] of groupBy(data, groupOf)) {
    const lost = group.map(({ item }) => item).filter(({ before, from }) => before || from);
    const [first] = lost;
    if (!first || (!root && lost.length > MAX_NAMED_IGNORED)) continue;
    for (const item of lost) named.add(item);
    const after = lost.some((item) => item.after) ? first.before : undefined;
    if (lost.length <= MAX_NAMED_IGNORED) items.push(...lost);
    else items.push({ ...first, after, path: `${root}/`, files: lost.length });
  }
  const rest = [...ignored.values()].flat().filter((item) => !named.has(item));
  return { files: [...work, ...data.map(({ item }) => item)], items, counted: countIgnored(rest) };
}

function labelOf(places: Places, item: Item, maxCharacters?: number): string {
  const name = shownPath(places, { ...item, path: item.path.replace(/\/$/, "") }, maxCharacters);
  if (item.from) return `R ${shownPath(places, { path: item.from }, maxCharacters)} → ${name}`;
  return `${letterOf(item)} ${item.files ? `${name.replace(/\/?$/, "/")} (${count(item.files, "file")})` : name}`;
}

async function changedLine(places: Places, items: Item[], counted: string[], highlights: Highlight[]): Promise<string> {
  const texts = new Map<Item, string>();
  const elapsedMs = startStopwatch();
  for (const item of items.toSorted((a, b) => rankOf(a) - rankOf(b)).slice(0, MAX_NAMED)) {
    const isCounted = item.after && !item.from && !item.files && elapsedMs() < MAX_COUNTING_MS;
    const label = labelOf(places, item, MAX_PATH_CHARACTERS);
    const text = [label, ...lineCounts(isCounted ? await textDiff(places, item) : undefined)].join(" ");
    if ([...texts.values(), text].join(" · ").length > MAX_LIST_CHARACTERS) break;
    texts.set(item, text);
    highlights.push({ text: label, style: COLOURS[item.from ? "M" : letterOf(item)] });
  }
  const withGeneratedLast = items.toSorted((a, b) => Number(hasGeneratedName(a)) - Number(hasGeneratedName(b)));
  const named = withGeneratedLast.flatMap((item) => texts.get(item) ?? []);
  const more = items.length > texts.size ? [`and ${withCommas(items.length - texts.size)} more`] : [];
  return `changed: ${[...named, ...more, ...counted].join(" · ")}`;
}

/** Where not all fit, the user most needs to see what the agent wrote itself, and then what was deleted. */
function rankOf(change: FileChange): number {
  if (!change.command) return 0;
  if (!change.after) return 1;
  if (hasGeneratedName(change)) return 4;
  return change.before ? 2 : 3;
}

/** Each git folder that was changed, from before its first change to after its last. */
function repositoriesOf({ all }: Changes): Difference[] {
  const calls = all.filter(({ path, repository }) => path === repository);
  return [...groupBy(calls, ({ path }) => path)].map(([path, each]) => {
    return { path, before: each[0]?.before, after: each.at(-1)?.after };
  });
}

function gitLines({ places, policy }: Workspace, repositories: Difference[]): string[] {
  const git = new GitReader(places, policy.roots.work);
  const lines = repositories.flatMap((change) => {
    const items = attempt(() => describeGitChange(git, change)) ?? [];
    return items.length > 0 ? `${repositoryName(change.path, gitPaths(places).store)}: ${items.join(" · ")}` : [];
  });
  return firstOf(lines, MAX_NAMED);
}

/** One short line, for the list of turns. */
export function summariseChanges(workspace: Workspace, changes: Changes): string {
  const { items, counted } = listChanges(workspace.places, changes.net);
  const names = firstOf(
    items.map((item) => labelOf(workspace.places, item, 30)),
    MAX_NAMED_IN_TABLE,
  );
  return [...names, ...counted, ...gitLines(workspace, repositoriesOf(changes))].join(" · ");
}

/** What the file tools reported and no snapshot saw, each with the id of its record. */
export function unseenEdits({ cwd }: Places, records: readonly LogRecord[], changes: Changes): Map<string, number> {
  const seen = new Set(changes.all.map(({ path }) => path));
  const edits = new Map<string, number>();
  for (const { details, id } of changes.problems.length > 0 ? ofType(records, "result") : []) {
    const path = details?.changed && displayPath(cwd, details.changed);
    if (path && !seen.has(path)) edits.set(path, id);
  }
  return edits;
}

function listForModel(places: Places, net: FileChange[]): string[] {
  const { items, counted } = listChanges(places, net);
  const labels = items.map((item) => labelOf(places, item));
  return [...firstOf(labels, MAX_NAMED_TO_MODEL), ...counted];
}

/** For the model, beside a summary. */
export function changedByCommands({ workspace: { places }, session }: Agent): string | undefined {
  const lines = listForModel(
    places,
    changesIn(places, session.chain()).net.filter(({ command }) => command),
  );
  const heading = "Files that commands added (A), modified (M), renamed (R) or deleted (D):";
  return lines.length > 0 ? [heading, ...lines].join("\n") : undefined;
}

/** For the model, after a rewind. `changes` are all since its history ends, so their starts are what it believes. */
export function describeDrift(workspace: Workspace, changes: Changes, present: Snapshot): string | undefined {
  const { places } = workspace;
  const lookUp = createLookUp(places, present);
  const withPresent = <Change extends Difference>(change: Change): Change => {
    return { ...change, after: lookUp(change.path) ?? undefined };
  };
  const files = [...groupBy(changes.all, ({ path }) => path).values()]
    .flatMap(([first]) => (first && !first.repository ? withPresent(first) : []))
    .filter(({ before, after }) => !isSame(before, after))
    .sort(byPath);
  const lines = [...listForModel(places, files), ...gitLines(workspace, repositoriesOf(changes).map(withPresent))];
  const heading =
    "The user has gone back in this session. Compared with what the conversation shows, " +
    "these are now added (A), modified (M), renamed (R) or deleted (D):";
  return lines.length > 0 ? [heading, ...lines].join("\n") : undefined;
}
