// Puts paths into a wanted state.

import * as fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { setImmediate } from "node:timers/promises";
import { attempt, messageOf, UserError } from "../../../base/errors.js";
import { firstOf } from "../../../base/text.js";
import { fileError } from "../../../files/files.js";
import { rawPath, withPinnedPath } from "../../../files/pinned-path.js";
import { backupFolder, type Places } from "../../../files/places.js";
import { withDraft, writeFileSafely } from "../../../files/safe-write.js";
import { MAX_LISTED, shownPath } from "../changes/wording.js";
import { entryFor, namesIn, statsAt } from "../snapshots/scan.js";
import { hashOf, hasOwnFile, locateContent, locateVerified, readContent } from "../snapshots/store.js";
import { byPath, childPath, type Difference, isSame, SKIP_REASONS, type SnapshotEntry } from "../snapshots/tree.js";

/** An entry from the store, or one whose `bytes` were just worked out, as by a merge. */
export type Target = SnapshotEntry & { bytes?: Buffer };
/** By path. Undefined: nothing is to be there. */
export type Targets = Map<string, Target | undefined>;

/** The path is as `before` has it, and goes to `after`. */
export interface Step extends Difference {
  after?: Target;
}

export function withBytes(entry: SnapshotEntry, bytes: Buffer): Target {
  return { ...entry, bytes, size: bytes.length, content: `:${hashOf(bytes)}` };
}

/** Whether the step gives a path that cannot be read its earlier mode. What is in it is unknown, and stays. */
export function restoresAccess({ before, after }: Step): boolean {
  if (before?.skipped !== "unreadable" || !after || after.skipped) return false;
  return before.kind === after.kind && before.inode === after.inode && before.mode !== after.mode;
}

/** Gives the steps, each folder ahead of what is in it, and for each path that has to stay, the reason. */
export function planSteps(
  places: Places,
  targets: Targets,
  presentAt: (path: string) => SnapshotEntry | undefined,
): { steps: Step[]; refused: Map<Step, string> } {
  const wanted = [...targets].map(([path, after]): Step => ({ path, before: presentAt(path), after }));
  const planned = new Map<string, Step>();
  const refused = new Map<Step, string>();
  const removedInodes = new Set(wanted.flatMap(({ before, after }) => (before && !after ? before.inode : [])));
  for (const step of wanted.filter(({ before, after }) => !isSame(before, after)).sort(byPath)) {
    const { before, after } = step;
    const path = resolve(places.cwd, step.path);
    try {
      // What the store lacks can neither come back, nor be removed with a way to bring it back.
      const skipped = after?.skipped ?? before?.skipped;
      if (skipped && !restoresAccess(step)) throw new Error(SKIP_REASONS[skipped]);
      const isBehindOther = isCutOff(path);
      if (isBehindOther && !planned.has(dirname(step.path))) throw new Error("its folder has been replaced");
      // On a disk that ignores case, Button.tsx stands in the place of button.tsx.
      const occupant = before || isBehindOther ? undefined : statsAt(path);
      if (occupant && !removedInodes.has(occupant.ino)) throw new Error("another spelling of its name is in its place");
      if (after?.content && !after.bytes && after.kind !== "folder") {
        (hasOwnFile(after.content) ? locateContent : readContent)(places, after.content);
      }
      planned.set(step.path, step);
    } catch (error) {
      refused.set(step, messageOf(error));
    }
  }
  // Deepest first, since a folder can go only if everything in it does.
  for (const folder of [...planned.values()].filter(removesFolder).reverse()) {
    const names = namesIn(resolve(places.cwd, folder.path));
    const steps = names.map((name) => planned.get(childPath(folder.path, name)));
    if (steps.every((step) => step && !step.after)) continue;
    planned.delete(folder.path);
    refused.set(folder, "it holds other files");
  }
  return { steps: [...planned.values()], refused };
}

/** A free path for a second version of a file: beside it, or in the work dir if its folder has been replaced. */
export function pathBeside(cwd: string, path: string, taken: Targets, number = 1): string {
  const folder = isCutOff(resolve(cwd, path)) ? "." : dirname(path);
  const beside = join(folder, `${basename(path).slice(0, 80)}.undone${number > 1 ? `-${number}` : ""}`.toWellFormed());
  return taken.has(beside) || statsAt(resolve(cwd, beside)) ? pathBeside(cwd, path, taken, number + 1) : beside;
}

const removesFolder = ({ before, after }: Step): boolean => before?.kind === "folder" && after?.kind !== "folder";

/** Whether a link or a file stands where one of its folders belongs. What lies behind a link is somewhere else. */
export function isCutOff(path: string): boolean {
  const folder = dirname(path);
  return folder !== path && (isCutOff(folder) || statsAt(folder)?.isDirectory() === false);
}

/** It throws if a path fails, and `command` can then be run again to finish the work. */
export async function restore(places: Places, planned: Step[], command: string): Promise<void> {
  const steps = [...planned, ...readOnlyParents(places, planned)].sort(byPath);
  const failures = new Map<Step, string>();
  async function each(order: Step[], act: (path: string, step: Step) => unknown): Promise<void> {
    for (const step of order.filter((step) => !failures.has(step))) {
      try {
        await act(resolve(places.cwd, step.path), step);
      } catch (error) {
        failures.set(step, messageOf(fileError(error, "restore", shownPath(places, step))));
      }
      // Lets the heartbeat run, which after a kill tells these changes from the user's later ones.
      await setImmediate();
    }
  }
  // Git's objects come first, so that no ref names a missing commit at any moment.
  const objects = new Set(steps.filter(({ path, after }) => after?.linked && !isCutOff(resolve(places.cwd, path))));
  const rest = planned.filter((step) => !objects.has(step) && !restoresAccess(step));
  await each(steps, (path, { before }) => before?.kind === "folder" && setMode(path, before.mode | 0o700));
  await each(planned.filter(restoresAccess), (path, { after }) =>
    withPinnedPath(path, false, (pinned) => after?.kind === "file" && fs.chmodSync(rawPath(pinned), after.mode)),
  );
  await each([...objects], (path, { after }) => after && create(places, path, after));
  await each(rest.toReversed(), (path, step) => step.before && withPinnedPath(path, false, (at) => clear(at, step)));
  await each(rest, (path, { after }) => after && create(places, path, after));
  await each(steps.toReversed(), (path, { after }) => after?.kind === "folder" && setMode(path, after.mode));
  const advice = `The other files are done and the conversation is unchanged. Fix the cause and run ${command} again.`;
  if (failures.size > 0) throw new UserError([...firstOf([...failures.values()], MAX_LISTED), advice].join("\n"));
}

/** A step that changes nothing for each read-only folder around the steps, so that it is opened and closed again. */
function readOnlyParents(places: Places, steps: Step[]): Step[] {
  const parents = new Set(steps.map(({ path }) => dirname(path)));
  for (const { path } of steps) parents.delete(path);
  return [...parents].flatMap((path) => {
    const absolute = resolve(places.cwd, path);
    const stats = isCutOff(absolute) ? undefined : statsAt(absolute);
    if (!stats?.isDirectory() || stats.mode & 0o200) return [];
    return { path, before: entryFor(stats), after: entryFor(stats) };
  });
}

/** Through a descriptor, since a background job could have swapped the folder for a link. */
function setMode(folder: string, mode: number): void {
  withPinnedPath(join(folder, "any"), false, (pinned) => fs.chmodSync(dirname(pinned), mode));
}

/** Removes what is there, unless it can be written over. */
function clear(path: string, step: Step): void {
  const { before, after } = step;
  if (removesFolder(step)) fs.rmdirSync(rawPath(path));
  if (before?.kind === "folder") return;
  const stats = statsAt(path);
  // Writing through a hard link that was made since would change the other name's file too.
  const isNewLink = stats && stats.nlink > 1 && (stats.ino !== after?.inode || stats.nlink > (after.links ?? 1));
  if (!stats?.isFile() || after?.kind !== "file" || isNewLink) fs.unlinkSync(rawPath(path));
  else if (stats.nlink > 1) fs.chmodSync(rawPath(path), stats.mode | 0o200);
}

async function create(places: Places, path: string, target: Target): Promise<void> {
  const { kind, mode, mtime, content = "", bytes, linked } = target;
  if (kind === "folder")
    return withPinnedPath(path, true, (pinned) => void fs.mkdirSync(rawPath(pinned), { recursive: true }));
  if (kind === "link")
    return withPinnedPath(path, true, (pinned) => fs.symlinkSync(readContent(places, content), rawPath(pinned)));
  if (hasOwnFile(content)) {
    const source = linked ? locateContent(places, content) : await locateVerified(places, content);
    replaceFile(places, path, mode, (draft) => {
      if (linked) attempt(() => fs.linkSync(source, draft));
      if (!statsAt(draft)) fs.copyFileSync(source, draft, fs.constants.COPYFILE_FICLONE | fs.constants.COPYFILE_EXCL);
    });
  } else {
    const data = bytes ?? readContent(places, content);
    // writeFileSafely keeps the attributes and hard links of the file that is there, but takes only UTF-8 names.
    if (basename(path).isWellFormed()) await writeFileSafely(path, data, { backupDir: backupFolder(places), mode });
    else replaceFile(places, path, mode, (draft) => fs.writeFileSync(draft, data, { flag: "wx", mode: 0o600 }));
  }
  // Git takes a file for unchanged if its entry is older than the index, so a newer index could hide an edit.
  if (/\.git\/(.+\/)?index$/.test(path)) fs.lutimesSync(path, new Date(), new Date(mtime));
}

function replaceFile(places: Places, path: string, mode: number, createDraft: (draft: string) => void): void {
  withPinnedPath(path, true, (pinned) =>
    withDraft(dirname(path), backupFolder(places), (name) => {
      const draft = join(dirname(pinned), name);
      try {
        createDraft(draft);
        fs.chmodSync(draft, mode);
        fs.renameSync(draft, rawPath(pinned));
      } finally {
        fs.rmSync(draft, { force: true });
      }
    }),
  );
}
