// Ignore files decide only which large folders a snapshot leaves out. Small ignored things, such as .env, are kept.
import { lstatSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import ignore, { type Ignore } from "ignore";
import { type Places, projectFolders } from "../../files/places.js";

const MAX_IGNORED_ENTRIES = 200;
const MAX_IGNORED_BYTES = 8 * 1024 * 1024;
const MAX_IGNORE_FILE_BYTES = 256 * 1024;
/** Tools leave these in the folders that they generate, so a project needs no ignore file for them. */
const MARKERS = ["CACHEDIR.TAG", "pyvenv.cfg"];

/** The ignore files that apply in a folder, outermost first. */
export type Rules = readonly { folder: string; patterns: Ignore }[];

export class IgnoreFiles {
  readonly #parsed = new Map<string, { ctime: number; patterns: Ignore }>();

  /** What applies to the work dir from above it. */
  inherited(places: Places): Rules {
    const excluded = this.extend([], places.projectRoot, ".git/info/exclude");
    return projectFolders(places)
      .slice(0, -1)
      .reduce((rules, folder) => this.extend(rules, folder), excluded);
  }

  extend(rules: Rules, folder: string, name = ".gitignore"): Rules {
    const path = join(folder, name);
    try {
      const stats = lstatSync(path);
      if (!stats.isFile() || stats.size > MAX_IGNORE_FILE_BYTES) return rules;
      let file = this.#parsed.get(path);
      if (file?.ctime !== stats.ctimeMs) {
        file = { ctime: stats.ctimeMs, patterns: ignore({ ignoreCase: false }).add(readFileSync(path, "utf8")) };
        this.#parsed.set(path, file);
      }
      return [...rules, { folder, patterns: file.patterns }];
    } catch {
      return rules;
    }
  }
}

function matches(rules: Rules, path: string): boolean {
  return rules.reduce((ignored, { folder, patterns }) => {
    const verdict = patterns.test(path.slice(folder.length + 1));
    return verdict.ignored || (ignored && !verdict.unignored);
  }, false);
}

export function isIgnoredFolder(rules: Rules, path: string): boolean {
  if (path.endsWith("/node_modules") || matches(rules, `${path}/`)) return true;
  // `data/*` ignores a folder too, unlike the `*` that opens a list of exceptions.
  return matches(rules, `${path}/\u0001`) && !matches(rules, `${dirname(path)}/\u0001`);
}

export const isGenerated = (names: string[]): boolean => MARKERS.some((marker) => names.includes(marker));

export function isSmallFolder(path: string): boolean {
  let entries = 0;
  let bytes = 0;
  const folders = [path];
  for (const folder of folders) {
    const names = readdirSync(folder).filter((name) => name !== ".git");
    entries += names.length;
    if (entries > MAX_IGNORED_ENTRIES) return false;
    for (const name of names) {
      const stats = lstatSync(`${folder}/${name}`, { throwIfNoEntry: false });
      if (stats?.isDirectory()) folders.push(`${folder}/${name}`);
      else bytes += stats?.size ?? 0;
    }
  }
  return bytes <= MAX_IGNORED_BYTES;
}
