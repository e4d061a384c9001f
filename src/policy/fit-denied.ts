// A sandbox holds only so many paths. A deny rule that matches more gives way, and the other rules keep their place.
import { foldersAbove } from "../files/disk.js";
import type { Covered } from "./path-rules.js";
import type { Rule } from "./rules.js";

/** Every rule gets this many of its matches in before any gets more. */
const FIRST_SHARE = 20;
/** A longer path counts for more, as the room in a command line is in bytes. */
const USUAL_PATH_BYTES = 200;

export interface Fit {
  kept: Covered[];
  /** The rules that have matches left out, and how many matches each has in all. */
  tooBroad: { rule: Rule; matches: number }[];
}

/**
 * `capacity` counts the paths and the folders above them, which a sandbox must pin. What it `held` before goes first,
 * so that a command cannot uncover a file by making many more of that name.
 */
export function fitDenied(covered: Covered[], capacity: number, held: ReadonlySet<string>): Fit {
  const isHeld = ({ path }: Covered): boolean => held.has(path);
  const byRule = new Map<Rule, Covered[]>(covered.map(({ rule }) => [rule, []]));
  for (const match of [...covered.filter(isHeld), ...covered.filter((each) => !isHeld(each))]) {
    byRule.get(match.rule)?.push(match);
  }
  const narrowestFirst = [...byRule].sort(([, a], [, b]) => a.length - b.length);
  const kept = new Set<Covered>();
  const counted = new Set<string>();
  let room = capacity;

  /** Takes all of the matches or none. */
  function take(matches: Covered[]): boolean {
    const paths = new Set(matches.flatMap(({ path }) => [path, ...foldersAbove(path)]));
    const added = [...paths].filter((path) => !counted.has(path));
    const cost = added.reduce((sum, path) => sum + Math.ceil(Buffer.byteLength(path) / USUAL_PATH_BYTES), 0);
    if (cost > room) return false;
    room -= cost;
    for (const path of added) counted.add(path);
    for (const match of matches) kept.add(match);
    return true;
  }

  for (const [, matches] of narrowestFirst) take(matches.slice(0, FIRST_SHARE));
  const left = narrowestFirst.filter(([, matches]) => !take(matches));
  for (const [, matches] of left) for (const match of matches.filter(isHeld)) take([match]);
  return { kept: [...kept], tooBroad: left.map(([rule, matches]) => ({ rule, matches: matches.length })) };
}
