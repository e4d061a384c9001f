// Reads instruction files, follows their imports, and fits them into a budget.

import { dirname } from "node:path";
import type { Workspace } from "../../agent/workspace.js";
import { messageOf } from "../../base/errors.js";
import { cutMiddle, withCommas } from "../../base/text.js";
import { isFile } from "../../files/disk.js";
import { MIB, readText } from "../../files/files.js";
import { absolutePath, displayPath, realPath } from "../../files/paths.js";
import { claudeMemory, type Source } from "./sources.js";

export interface InstructionFile {
  /** Its real path. */
  path: string;
  text: string;
}

const MAX_FILE_BYTES = 8 * MIB;
const MAX_IMPORT_DEPTH = 5;
const MAX_FILES = 100;
const MAX_MENTIONS = 1000;
const MEMORY_PREAMBLE =
  "[Another agent's notes on this project. They may be out of date, and the user outranks them.]\n";
const CODE = /^ *(```|~~~).*?(?:^ *\1|(?!.))|`[^`\n]*`/gms;
const IMPORT = /(?<=^|\s)@((?:\\ |[^\s@])+)/g;

/** Each file comes once, however many names or copies it has, followed by its imports. */
export async function loadInstructions(sources: Source[], workspace: Workspace): Promise<InstructionFile[]> {
  const { places, policy } = workspace;
  const files: InstructionFile[] = [];
  const visited = new Set<string>();
  const { roots } = policy;
  const isAgentWritable = (path: string): boolean =>
    roots.opens([places.projectRoot, ...roots.work, ...roots.scratch], path);

  async function load(source: Source, depth: number): Promise<void> {
    const path = realPath(source.path);
    if (visited.has(path)) return;
    visited.add(path);
    if (!source.isUsers && !policy.canRead(path)) {
      throw new Error(
        `${path} may not be read without asking. To allow it, use ${policy.names.addDirs} or a Read rule.`,
      );
    }
    if (depth > MAX_IMPORT_DEPTH || visited.size > MAX_FILES) {
      throw new Error(`the limit is ${MAX_FILES} files, and imports ${MAX_IMPORT_DEPTH} deep.`);
    }
    const text = readText(path, MAX_FILE_BYTES)?.trim() ?? "";
    const imports = importsOf(text, dirname(path), places.userHome);
    const onlyImports = imports.length > 0 && text.replace(IMPORT, "").trim() === "";
    if (text && !onlyImports && !files.some((file) => file.text === text)) files.push({ path, text });
    for (const imported of imports) {
      const isUsers = source.isUsers && !isAgentWritable(path) && !isAgentWritable(imported);
      await tryLoad({ path: imported, isUsers }, depth + 1);
    }
  }

  const tryLoad = (source: Source, depth: number): Promise<void> =>
    load(source, depth).catch((error: unknown) => {
      workspace.warn(`Skipped the instructions in ${displayPath(places.cwd, source.path)}: ${messageOf(error)}`);
    });

  for (const source of sources) await tryLoad(source, 0);
  return files;
}

/** An `@word` that names no file is just a word, such as a package scope or a person. */
function importsOf(text: string, folder: string, userHome: string): string[] {
  const words = new Set(Array.from(text.replace(CODE, "").matchAll(IMPORT), ([, word = ""]) => word));
  return [...words].slice(0, MAX_MENTIONS).flatMap((word) => {
    const names = [word, word.replace(/[.,;:!?)]{1,3}$/, "")].map((name) => name.replaceAll("\\ ", " "));
    return names.map((name) => absolutePath(name, folder, userHome)).find(isFile) ?? [];
  });
}

/** Small files stay whole; large ones share what is left, and keep their start and end. */
export function renderInstructions(files: InstructionFile[], maxCharacters: number, workspace: Workspace): string {
  const sizes = files.map(({ text }) => text.length).sort((a, b) => a - b);
  let left = maxCharacters;
  let share = maxCharacters;
  for (const [index, size] of sizes.entries()) {
    share = Math.floor(left / (files.length - index));
    if (size > share) break;
    left -= size;
  }
  const render = ({ path, text }: InstructionFile): string => {
    const name = displayPath(workspace.places.cwd, path);
    if (text.length > share) {
      const kept = `${withCommas(share)} of its ${withCommas(text.length)} characters`;
      workspace.warn(`${name} was cut: the model gets only ${kept}, from the start and the end. Shorten it.`);
    }
    const remark = text.length > share ? "\n[This file was cut to fit. Read it for the rest.]" : "";
    const preamble = path === realPath(claudeMemory(workspace.places)) ? MEMORY_PREAMBLE : "";
    return `<instructions file=${JSON.stringify(name)}>\n${preamble}${cutMiddle(text, share)}${remark}\n</instructions>`;
  };
  return files.map(render).join("\n");
}
