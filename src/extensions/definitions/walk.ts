// The search through a folder of skills, commands or agents.
import { join } from "node:path";
import type { Workspace } from "../../agent/workspace.js";
import { entriesOf, real } from "../../files/disk.js";
import { isInside } from "../../files/paths.js";

const MAX_DEPTH = 3;
const MAX_FOLDERS = 2000;

/** The Markdown files under `root`, nearest first, or `root` if it is one. Below a `leafFile` the search stops. */
export function markdownFiles(root: string, { warn }: Workspace, leafFile?: RegExp): string[] {
  if (root.endsWith(".md")) return [root];
  const found: string[] = [];
  const queue = [{ dir: root, depth: 0 }];
  for (const [index, { dir, depth }] of queue.entries()) {
    if (index > MAX_FOLDERS) {
      warn(`${root} holds more than ${MAX_FOLDERS} folders; the rest were not searched.`);
      break;
    }
    const entries = entriesOf(dir).filter(({ name }) => !name.startsWith(".") && name !== "node_modules");
    const files = entries.filter((entry) => !entry.isDirectory() && /^(?!readme\.).*\.md$/i.test(entry.name));
    found.push(...files.map(({ name }) => join(dir, name)));
    if (depth === MAX_DEPTH || (depth > 0 && files.some(({ name }) => leafFile?.test(name)))) continue;
    for (const entry of entries) {
      const path = join(dir, entry.name);
      const leadsBack = entry.isSymbolicLink() && isInside(real(path), real(dir));
      if (!entry.isFile() && !leadsBack) queue.push({ dir: path, depth: depth + 1 });
    }
  }
  return found;
}
