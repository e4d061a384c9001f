// What Tab offers: commands, their arguments, and paths.

import { join } from "node:path";
import { oneLine } from "../../../base/text.js";
import { entriesOf, isFolder } from "../../../files/disk.js";
import { absolutePath } from "../../../files/paths.js";
import type { Places } from "../../../files/places.js";
import { EFFORTS } from "../../../model/types.js";
import { PERMISSION_MODES } from "../../../policy/types.js";
import type { Completions } from "../../../terminal/terminal.js";

const MAX_SEARCHED_NAMES = 20_000;
const CHOICES: Record<string, readonly string[]> = { mode: PERMISSION_MODES, effort: EFFORTS };
const UNSEARCHED = /^(\..*|node_modules|target|dist|build|venv|__pycache__)$/;

interface Completable {
  all: { name: string; description: string }[];
  sessions: { completions(): Completions["items"] };
}

export function complete(before: string, tab: boolean, commands: Completable, places: Places): Completions {
  const from = (start: number, items: Completions["items"]): Completions => {
    const typed = before.slice(start).toLowerCase();
    return { start, items: items.filter(({ value }) => value.toLowerCase().startsWith(typed)) };
  };
  if (/^\/[^\s/]*$/.test(before)) {
    const items = commands.all.map(({ name, description }) => ({ value: `/${name}`, note: oneLine(description, 200) }));
    return from(0, items);
  }
  if (!tab) return from(0, []);
  const [command = "", name] = /^\/(resume|delete|mode|effort) +/.exec(before) ?? [];
  if (name) return from(command.length, CHOICES[name]?.map((value) => ({ value })) ?? commands.sessions.completions());
  const [word = "", mark = ""] = /(@|^!!?)?(?:\\ |\S)*$/.exec(before.slice(-1000)) ?? [];
  const typed = word.slice(mark.length).replaceAll("\\ ", " ");
  const near = word === "" ? [] : pathsStartingWith(typed, places);
  const paths = near.length === 0 && mark === "@" ? pathsContaining(typed.toLowerCase(), places.cwd) : near;
  const items = paths.map((path) => ({ value: path.replaceAll(" ", "\\ ") }));
  return { start: before.length - word.length + mark.length, items };
}

function pathsStartingWith(typed: string, { cwd, userHome }: Places): string[] {
  const folder = typed.slice(0, typed.lastIndexOf("/") + 1);
  const start = typed.slice(folder.length);
  const dir = absolutePath(folder, cwd, userHome);
  return entriesOf(dir)
    .filter(({ name }) => name.startsWith(start) && (start !== "" || !name.startsWith(".")))
    .map(({ name }) => folder + name + (isFolder(join(dir, name)) ? "/" : ""))
    .sort();
}

/** The project's files whose path contains `part`, the shallowest first. */
function pathsContaining(part: string, cwd: string): string[] {
  const folders = [""];
  const found: string[] = [];
  let seen = 0;
  for (const folder of folders) {
    for (const entry of seen < MAX_SEARCHED_NAMES ? entriesOf(join(cwd, folder)) : []) {
      const path = folder + entry.name;
      seen++;
      if (!entry.isDirectory() && path.toLowerCase().includes(part)) found.push(path);
      if (entry.isDirectory() && !UNSEARCHED.test(entry.name)) folders.push(`${path}/`);
    }
  }
  return found;
}
