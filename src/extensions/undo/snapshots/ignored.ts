// Ignore files tell a project's source from its data and from what tools generate. Snapshots leave out only the last.
import { existsSync, lstatSync, readFileSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import ignore, { type Ignore } from "ignore";
import { type Places, projectFolders } from "../../../files/places.js";

const MAX_IGNORE_FILE_BYTES = 256 * 1024;
/** Tools leave these in the folders that they generate, so a project needs no ignore file for them. */
const MARKERS = ["CACHEDIR.TAG", "pyvenv.cfg"];
/** The same goes for folders of these names. */
const GENERATED_NAMES = /^(node_modules|__pycache__|\.(pytest|mypy|ruff)_cache|\.venv|\.tox)$/;
/** Folders of these names are generated where the project ignores them. */
const BUILD_NAMES =
  /^(build|dist|target|obj|_build|coverage|vendor|Pods|venv|\.(cache|next|nuxt|svelte-kit|turbo|gradle|terraform|build))$/;

/** The ignore files that apply in a folder, outermost first. */
export type IgnoreRules = readonly { folder: string; patterns: Ignore }[];

export class IgnoreFiles {
  readonly #parsed = new Map<string, { ctime: number; patterns: Ignore }>();

  /** What applies to the work dir from above it. */
  inherited(places: Places): IgnoreRules {
    const excluded = this.extend([], places.projectRoot, ".git/info/exclude");
    return projectFolders(places)
      .slice(0, -1)
      .reduce((rules, folder) => this.extend(rules, folder), excluded);
  }

  extend(rules: IgnoreRules, folder: string, name = ".gitignore"): IgnoreRules {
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

function matches(rules: IgnoreRules, path: string): boolean {
  return rules.reduce((ignored, { folder, patterns }) => {
    const verdict = patterns.test(path.slice(folder.length + 1));
    return verdict.ignored || (ignored && !verdict.unignored);
  }, false);
}

export function isIgnoredFolder(rules: IgnoreRules, path: string): boolean {
  if (matches(rules, `${path}/`)) return true;
  // `data/*` ignores a folder too, unlike the `*` that opens a list of exceptions.
  return matches(rules, `${path}/\u0001`) && !matches(rules, `${dirname(path)}/\u0001`);
}

export const isGeneratedName = (name: string): boolean => GENERATED_NAMES.test(name);
export const isBuildName = (name: string): boolean => BUILD_NAMES.test(name);
export const hasMarker = (names: string[]): boolean => MARKERS.some((marker) => names.includes(marker));

/** Whether tools can make an ignored folder again, so that a change to it loses nothing. */
export function isRegenerated(path: string): boolean {
  return isBuildName(basename(path)) || isGeneratedFolder(path);
}

function isGeneratedFolder(path: string): boolean {
  return isGeneratedName(basename(path)) || MARKERS.some((marker) => existsSync(join(path, marker)));
}

/** Gives a function that finds the outermost ignored folder around a path, or the path if only it is ignored. */
export function ignoredRoots(places: Places): (path: string, isFolder: boolean) => string | undefined {
  const files = new IgnoreFiles();
  const inherited = files.inherited(places);
  // A work dir that its repository ignores as a whole still holds real work.
  const isAllIgnored = places.cwd !== places.projectRoot && matches(inherited, `${places.cwd}/`);
  const folders = new Map<string, { rules: IgnoreRules; root?: string }>();
  folders.set(".", { rules: files.extend(isAllIgnored ? [] : inherited, places.cwd) });

  function folderAt(path: string): { rules: IgnoreRules; root?: string } {
    const known = folders.get(path);
    if (known) return known;
    const parent = folderAt(dirname(path));
    if (parent.root) return parent;
    const absolute = join(places.cwd, path);
    const isIgnored = matches(parent.rules, `${absolute}/`) || isGeneratedFolder(absolute);
    const folder = { rules: files.extend(parent.rules, absolute), root: isIgnored ? path : undefined };
    folders.set(path, folder);
    return folder;
  }

  return (path, isFolder) => {
    if (isAbsolute(path)) return undefined;
    const { rules, root } = folderAt(isFolder ? path : dirname(path));
    return root ?? (!isFolder && matches(rules, join(places.cwd, path)) ? path : undefined);
  };
}
