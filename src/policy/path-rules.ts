// The paths that `Read(glob)` and `Edit(glob)` cover. Globs read as in .gitignore: a folder covers all inside it.
import { relative, resolve } from "node:path";
import { foldCase, real } from "../files/disk.js";
import { isInside } from "../files/paths.js";
import type { Places } from "../files/places.js";
import type { Rule } from "./rules.js";

const GLOB_PARTS = /\\.|\*\*\/|\*+|\?|\[!?[\w.-]+\]|\{[^{}]*,[^{}]*\}|[^\w/]/g;

/** A glob, split where its wildcards start. */
export interface PathPattern {
  root: string;
  /** Tests a path relative to `root`. Without it, `root` and all inside it match. */
  rest?: RegExp;
  /** How many folders deep a match can start. */
  depth: number;
}

export type RulePattern = PathPattern & { rule: Rule };

export function isPathRule(rule: Rule): boolean {
  return rule.specifier !== undefined && /^(read|grep|glob|edit|write|multiedit|notebookedit)$/.test(rule.tool);
}

export function isWriteRule(rule: Rule): boolean {
  return /edit|write/.test(rule.tool);
}

/** Whether the rule applies to this access. Allowing edits allows reading too, and denying reads denies edits too. */
export function governs(rule: Rule, writes: boolean): boolean {
  if (!isPathRule(rule)) return false;
  if (isWriteRule(rule) === writes) return true;
  return rule.behavior === "allow" ? !writes : writes;
}

/** A glob can be ambiguous. An allow rule gets its narrowest meaning, and a deny or ask rule gets every meaning. */
export function patternsOf(rule: Rule, { cwd, userHome, projectRoot }: Places): RulePattern[] {
  const glob = rule.specifier ?? "";
  // "Always" for an edit covers that one file; for a read it may have been shown a folder.
  if (rule.exact) return [{ rule, root: glob.slice(1), rest: isWriteRule(rule) ? /^$/ : undefined, depth: 0 }];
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
  const follow = (root: string): string => (allows && isInside(projectRoot, root) ? root : real(root));
  return patterns.map((each) => ({ ...each, rule, root: follow(each.root) }));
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
  const ranges = [...set.matchAll(/(?=(.)-([^\]]))/g)];
  return ranges.every(([, from = "", to = ""]) => from <= to && !"[!".includes(from));
}

function literal(text: string): string {
  return text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
}

export function covers({ root, rest }: PathPattern, path: string): boolean {
  const folder = foldCase(root);
  const file = foldCase(path);
  return isInside(folder, file) && (!rest || rest.test(relative(folder, file)));
}

export function escapeGlob(path: string): string {
  return path.replace(/[*?[\]{}\\]/g, "\\$&");
}
