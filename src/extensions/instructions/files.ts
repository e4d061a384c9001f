// Reads instruction files, follows their imports, and fits them into a budget.

import { dirname } from "node:path";
import type { Workspace } from "../../agent/workspace.js";
import { messageOf } from "../../base/errors.js";
import { count, cutMiddle, withCommas } from "../../base/text.js";
import { isFile } from "../../files/disk.js";
import { MIB, readText } from "../../files/files.js";
import { absolutePath, displayPath, realPath } from "../../files/paths.js";
import { claudeMemory, type Source } from "./sources.js";

export interface InstructionFile {
  /** Its real path. */
  path: string;
  text: string;
  /** The folder of rules, or the file, that brought it in. Each group has its own limits, so none crowds out another. */
  group: string;
}

const MAX_FILE_BYTES = 8 * MIB;
const MAX_IMPORT_DEPTH = 5;
const MAX_FILES = 100;
const MAX_MENTIONS = 1000;
const MEMORY_PREAMBLE =
  "[Another agent's notes on this project. They may be out of date, and the user outranks them.]\n";
const CODE = /^ *(```|~~~).*?(?:^ *\1|(?!.))|`[^`\n]*`/gms;
/** An `@` inside a mail address or a path starts no import. */
const IMPORT = /(?<![a-z\d/\\])@((?:\\ |[^\s@]){1,1000})/gi;
/** Where a name may end inside a word: at Markdown's markers, at punctuation, or where a script without spaces goes on. */
const NAME_END = /[*~)\]<>|"'#,;:!?]|[._](?![a-z\d])|(?<=\w)\P{ASCII}|(?=\P{ASCII})\p{P}/giu;
const MAX_NAME_ENDS = 10;

/** Each file comes once, however many names or copies it has, followed by its imports. */
export async function loadInstructions(sources: Source[], workspace: Workspace): Promise<InstructionFile[]> {
  const { places, policy } = workspace;
  const files: InstructionFile[] = [];
  const visited = new Set<string>();
  const countByGroup = new Map<string, number>();
  const { roots } = policy;
  const isAgentWritable = (path: string): boolean =>
    roots.opens([places.projectRoot, ...roots.work, ...roots.scratch], path);

  async function load(source: Source, group: string, depth: number): Promise<void> {
    const path = realPath(source.path);
    if (visited.has(path)) return;
    const number = (countByGroup.get(group) ?? 0) + 1;
    countByGroup.set(group, number);
    if (number > MAX_FILES) return;
    visited.add(path);
    if (!source.isUsers && !policy.canRead(path)) {
      throw new Error(
        `${path} may not be read without asking. To allow it, use ${policy.names.addDirs} or a Read rule.`,
      );
    }
    if (depth > MAX_IMPORT_DEPTH) throw new Error(`the limit is imports ${MAX_IMPORT_DEPTH} deep.`);
    const text = readText(path, MAX_FILE_BYTES)?.trim() ?? "";
    const imports = importsOf(text, dirname(path), places.userHome);
    const isImport = (word: string): boolean =>
      word.startsWith("@") && imports.includes(absolutePath(word.slice(1), dirname(path), places.userHome));
    const onlyImports = text.split(/\s+/).every(isImport);
    if (text && !onlyImports && !files.some((file) => file.text === text)) {
      files.push({ path, text, group });
    }
    for (const imported of imports) {
      const isUsers = source.isUsers && !isAgentWritable(path) && !isAgentWritable(imported);
      await tryLoad({ path: imported, isUsers }, group, depth + 1);
    }
  }

  const tryLoad = (source: Source, group: string, depth: number): Promise<void> =>
    load(source, group, depth).catch((error: unknown) => {
      workspace.warn(`Skipped the instructions in ${displayPath(places.cwd, source.path)}: ${messageOf(error)}`);
    });

  for (const source of sources) await tryLoad(source, source.group ?? source.path, 0);
  for (const [group, total] of countByGroup) {
    if (total <= MAX_FILES) continue;
    const skipped = `${count(total - MAX_FILES, "instruction file")} of ${displayPath(places.cwd, group)}`;
    workspace.warn(`Skipped the last ${skipped}: the limit is ${MAX_FILES}. Join some, or give rules \`paths\`.`);
  }
  return files;
}

/** An `@word` that names no file is just a word, such as a package scope or a person. */
function importsOf(text: string, folder: string, userHome: string): string[] {
  const words = new Set(Array.from(text.replace(CODE, "").matchAll(IMPORT), ([, word = ""]) => word));
  return [...words].slice(0, MAX_MENTIONS).flatMap((word) => {
    const ends = Array.from(word.matchAll(NAME_END), ({ index }) => index).slice(0, MAX_NAME_ENDS);
    const names = [word.length, ...ends.reverse()].map((end) => word.slice(0, end).replaceAll("\\ ", " "));
    return names.map((name) => absolutePath(name, folder, userHome)).find(isFile) ?? [];
  });
}

/** The most that each may have, if small ones stay whole and large ones share what is left. */
function fairShare(sizes: number[], total: number): number {
  let left = total;
  for (const [index, size] of sizes.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (sizes.length - index));
    if (size > share) return share;
    left -= size;
  }
  return total;
}

/** The groups share the budget, and each group's files its share. A file that is cut keeps its start and end. */
export function renderInstructions(files: InstructionFile[], maxCharacters: number, workspace: Workspace): string {
  const groups = [...new Set(files.map(({ group }) => group))].map((name) =>
    files.filter(({ group }) => group === name),
  );
  const sizesOf = (group: InstructionFile[]): number[] => group.map(({ text }) => text.length);
  const totals = groups.map((group) => sizesOf(group).reduce((sum, size) => sum + size));
  const groupShare = fairShare(totals, maxCharacters);
  return groups.map((group) => renderGroup(group, fairShare(sizesOf(group), groupShare), workspace)).join("\n");
}

function renderGroup(files: InstructionFile[], share: number, workspace: Workspace): string {
  const nameOf = (path: string): string => displayPath(workspace.places.cwd, path);
  const [cut, ...alsoCut] = files.filter(({ text }) => text.length > share);
  if (cut) {
    const kept = `${withCommas(share)} of its ${withCommas(cut.text.length)} characters, from the start and the end`;
    const others = alsoCut.length > 0 ? `, and the ${count(alsoCut.length, "other")} cut with it` : "";
    workspace.warn(`${nameOf(cut.path)} was cut: the model gets only ${kept}. Shorten it${others}.`);
  }
  const render = ({ path, text }: InstructionFile): string => {
    const name = nameOf(path);
    const remark = text.length > share ? "\n[This file was cut to fit. Read it for the rest.]" : "";
    const preamble = path === realPath(claudeMemory(workspace.places)) ? MEMORY_PREAMBLE : "";
    const content = preamble + cutMiddle(text, share) + remark;
    return `<instructions file=${JSON.stringify(name)}>\n${content}\n</instructions>`;
  };
  return files.map(render).join("\n");
}
