// The paths that `Read(glob)` and `Edit(glob)` cover. Globs read as in .gitignore: a folder covers all inside it.
import { join, relative, resolve } from "node:path";
import { entriesOf, foldCase, real } from "../files/disk.js";
import { isInside } from "../files/paths.js";
import type { Places } from "../files/places.js";
import type { Rule } from "./rules.js";

export const MAX_SEARCHED_ENTRIES = 200_000;
const UNSEARCHED = new Set([".git", "node_modules"]);
const GLOB_PARTS = /\\.|\*\*\/|\*+|\?|\[!?[\w.-]+\]|\{[^{}]*,[^{}]*\}|[^\w/]/g;

/** A glob, split where its wildcards start. */
export interface PathPattern {
  root: string;
  /** Tests a path relative to `root`. Without it, `root` and all inside it match. */
  rest?: RegExp;
  /** How many folders deep a match can start. */
  depth: number;
}

export function isPathRule(rule: Rule): boolean {
  return rule.specifier !== undefined && /^(read|grep|glob|edit|write|multiedit|notebookedit)$/.test(rule.tool);
}

export function isWriteRule(rule: Rule): boolean {
  return /edit|write/.test(rule.tool);
}

/** A glob can be ambiguous. An allow rule gets its narrowest meaning, and a deny or ask rule gets every meaning. */
export function patternsOf(rule: Rule, { cwd, userHome, projectRoot }: Places): PathPattern[] {
  const glob = rule.specifier ?? "";
  // "Always" for an edit covers that one file; for a read it may have been shown a folder.
  if (rule.exact) return [{ root: glob.slice(1), rest: isWriteRule(rule) ? /^$/ : undefined, depth: 0 }];
  const allows = rule.behavior === "allow";
  const anyDepth = !/\/./.test(glob) && !/^(~|\.\.?)\/?$/.test(glob);
  let patterns: PathPattern[];
  if (glob.startsWith("//")) patterns = [split("/", glob)];
  else if (/^~(\/|$)/.test(glob)) patterns = [split(userHome, glob.slice(1))];
  else if (glob.startsWith("/")) {
    // `/home/me/keys` is often meant as an absolute path, but `/lib/**` must not hide the system's libraries.
    const mayBeAbsolute = !allows && /^\/[^/*?]+\/[^/*]/.test(glob);
    patterns = (mayBeAbsolute ? [rule.base, "/"] : [rule.base]).map((base) => split(base, glob));
  } else {
    patterns = [...new Set(allows ? [cwd] : [cwd, rule.base])].map((base) => split(base, glob));
    if (anyDepth) patterns.push(split(allows ? cwd : projectRoot, `**/${glob}`));
  }
  // A command can plant a link in the project, so an allow rule never follows one there.
  return patterns.map((each) =>
    allows && isInside(projectRoot, each.root) ? each : { ...each, root: real(each.root) },
  );
}

function split(base: string, glob: string): PathPattern {
  const segments = glob.split("/").filter(Boolean);
  while (segments.at(-1) === "**") segments.pop();
  const wild = segments.findIndex((segment) => /[*?[{\\]/.test(segment));
  if (wild === -1) return { root: resolve(base, ...segments), depth: 0 };
  const rest = segments.slice(wild);
  return {
    root: resolve(base, ...segments.slice(0, wild)),
    rest: new RegExp(`^${toRegExp(foldCase(rest.join("/")))}(/|$)`),
    depth: rest.includes("**") ? Number.POSITIVE_INFINITY : rest.length,
  };
}

function toRegExp(glob: string): string {
  return glob.replace(GLOB_PARTS, (part) => {
    if (part === "**/") return "(?:[^/]+/)*";
    if (part.startsWith("*")) return "[^/]*";
    if (part === "?") return "[^/]";
    if (/^\{./s.test(part)) return `(?:${part.slice(1, -1).split(",").map(toRegExp).join("|")})`;
    // "[id]" is as likely a folder's name as a choice of letters.
    if (/^\[./.test(part) && hasValidRanges(part)) return `(?:${part.replace("[!", "[^/")}|${literal(part)})`;
    return literal(part.replace(/^\\(?=.)/, ""));
  });
}

function hasValidRanges(set: string): boolean {
  return [...set.matchAll(/(?=(.)-([^\]]))/g)].every(([, from = "", to = ""]) => from <= to && !"[!".includes(from));
}

function literal(text: string): string {
  return text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
}

export function covers({ root, rest }: PathPattern, path: string): boolean {
  const folder = foldCase(root);
  const file = foldCase(path);
  return isInside(folder, file) && (!rest || rest.test(relative(folder, file)));
}

/** A real path that a rule covers. */
export interface Covered {
  rule: Rule;
  path: string;
  /** The rule matched the name of a link to it. */
  isLink?: boolean;
}

/**
 * What the rules cover now, for a sandbox, which knows no globs. Nearer paths are found first. `unfinished` are the rules
 * whose search was cut short.
 */
export function findCovered(rules: Rule[], places: Places): { covered: Covered[]; unfinished: Rule[] } {
  const patterns = rules.flatMap((rule) => patternsOf(rule, places).map((pattern) => ({ rule, ...pattern })));
  const covered: Covered[] = patterns.filter(({ rest }) => !rest).map(({ rule, root }) => ({ rule, path: root }));
  const globs = patterns.filter(({ rest }) => rest);
  // Each root has its own search, so that a rule over the home folder cannot use up the project's.
  const unfinished = [...new Set(globs.map(({ root }) => root))].flatMap((root) => {
    const here = globs.filter((glob) => glob.root === root);
    return search(root, here, (match) => covered.push(match));
  });
  return { covered, unfinished: [...new Set(unfinished)] };
}

/** Gives the rules that had more folders to look in when the search stopped. */
function search(root: string, globs: (PathPattern & { rule: Rule })[], onMatch: (match: Covered) => void): Rule[] {
  const queue = [{ prefix: "", globs, depth: 1 }];
  let seen = 0;
  for (const [index, folder] of queue.entries()) {
    if (seen > MAX_SEARCHED_ENTRIES) return queue.slice(index).flatMap((left) => left.globs.map(({ rule }) => rule));
    for (const entry of entriesOf(join(root, folder.prefix))) {
      seen++;
      const name = folder.prefix + entry.name;
      const isLink = entry.isSymbolicLink();
      const matching = folder.globs.filter(({ rest }) => rest?.test(foldCase(name)));
      for (const { rule } of matching)
        onMatch({ rule, path: isLink ? real(join(root, name)) : join(root, name), isLink });
      if (!entry.isDirectory() || UNSEARCHED.has(entry.name)) continue;
      const deeper = folder.globs.filter((glob) => glob.depth > folder.depth && !matching.includes(glob));
      if (deeper.length > 0) queue.push({ globs: deeper, prefix: `${name}/`, depth: folder.depth + 1 });
    }
  }
  return [];
}
