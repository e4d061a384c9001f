// The paths on disk that deny rules cover. A sandbox knows no globs, so they are searched for before each command.
import { join } from "node:path";
import { withCommas } from "../base/text.js";
import { entriesOf, foldCase, foldersAbove, real } from "../files/disk.js";
import { isInside } from "../files/paths.js";
import type { Places } from "../files/places.js";
import { isPathRule, patternsOf, type RulePattern } from "./path-rules.js";
import type { Rule } from "./rules.js";

const MAX_SEARCHED_ENTRIES = 200_000;
const UNSEARCHED = new Set([".git", "node_modules"]);
/** Every rule gets this many of its matches into the sandbox before any gets more. */
const FIRST_SHARE = 20;
/** A longer path counts for more, as the room in a command line is in bytes. */
const USUAL_PATH_BYTES = 200;

/** A real path that a rule covers. */
interface Match {
  rule: Rule;
  path: string;
  /** The rule matched the name of a link to it. */
  isLink?: boolean;
}

export class DeniedPaths {
  readonly #places: Places;
  readonly #warn?: (text: string) => void;
  #lastSearch?: { rules: readonly Rule[]; matches: Match[] };
  /** The paths that the sandbox was last given. */
  #held = new Set<string>();
  readonly #warnedRules = new Set<string>();

  constructor(places: Places, warn?: (text: string) => void) {
    this.#places = places;
    this.#warn = warn;
  }

  /** The deny rules that match a link to `path`. Calls name real paths, so links are known only from the last search. */
  rulesLinkedTo(path: string, rules: readonly Rule[]): Rule[] {
    const matches = this.#lastSearch?.rules === rules ? this.#lastSearch.matches : this.#search(rules);
    return matches.filter((each) => each.isLink && isInside(each.path, path)).map(({ rule }) => rule);
  }

  /**
   * The matches that fit into a sandbox; the broadest rule gives way. `capacity` counts the paths and the folders above
   * them, which are mounts too. What the last command had hidden goes first, so that a command cannot uncover a file by
   * making many more of that name.
   */
  fit(rules: readonly Rule[], capacity: number): Match[] {
    const found = this.#search(rules);
    const isHeld = ({ path }: Match): boolean => this.#held.has(path);
    const byRule = new Map<Rule, Match[]>(found.map(({ rule }) => [rule, []]));
    for (const match of [...found.filter(isHeld), ...found.filter((each) => !isHeld(each))]) {
      byRule.get(match.rule)?.push(match);
    }
    const narrowestFirst = [...byRule].sort(([, a], [, b]) => a.length - b.length);
    const kept = new Set<Match>();
    const counted = new Set<string>();
    let room = capacity;

    /** Takes all of the matches or none. */
    function take(matches: Match[]): boolean {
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
    const tooBroad = narrowestFirst.filter(([, matches]) => !take(matches));
    for (const [rule, matches] of tooBroad) {
      for (const match of matches.filter(isHeld)) take([match]);
      this.#warnOf(rule, `it matches ${withCommas(matches.length)} paths, which is more than the sandbox can hold`);
    }
    this.#held = new Set([...kept].map(({ path }) => path));
    return [...kept];
  }

  #search(rules: readonly Rule[]): Match[] {
    const patterns = rules
      .filter((rule) => rule.behavior === "deny" && isPathRule(rule))
      .flatMap((rule) => patternsOf(rule, this.#places));
    const plain = patterns.filter(({ rest }) => !rest).map(({ rule, root }) => ({ rule, path: root }));
    const globs = patterns.filter(({ rest }) => rest);
    // Each root has its own search, so that a rule over the home folder cannot use up the project's.
    const roots = [...new Set(globs.map(({ root }) => root))];
    const matches = [...plain, ...roots.flatMap((root) => this.#searchUnder(root, globs))];
    this.#lastSearch = { rules, matches };
    return matches;
  }

  /** Nearer paths are found first. */
  #searchUnder(root: string, globs: RulePattern[]): Match[] {
    const queue = [{ prefix: "", globs: globs.filter((glob) => glob.root === root), depth: 1 }];
    const matches: Match[] = [];
    const stopped = `the search for its files stopped after ${withCommas(MAX_SEARCHED_ENTRIES)} entries`;
    let seen = 0;
    for (const folder of queue) {
      if (seen > MAX_SEARCHED_ENTRIES) {
        for (const { rule } of folder.globs) this.#warnOf(rule, stopped);
        continue;
      }
      for (const entry of entriesOf(join(root, folder.prefix))) {
        seen++;
        const name = folder.prefix + entry.name;
        const isLink = entry.isSymbolicLink();
        const matching = folder.globs.filter(({ rest }) => rest?.test(foldCase(name)));
        for (const { rule } of matching) {
          matches.push({ rule, path: isLink ? real(join(root, name)) : join(root, name), isLink });
        }
        if (!entry.isDirectory() || UNSEARCHED.has(entry.name)) continue;
        const deeper = folder.globs.filter((glob) => glob.depth > folder.depth && !matching.includes(glob));
        if (deeper.length > 0) queue.push({ globs: deeper, prefix: `${name}/`, depth: folder.depth + 1 });
      }
    }
    return matches;
  }

  #warnOf({ rule }: Rule, reason: string): void {
    if (this.#warnedRules.has(rule)) return;
    this.#warnedRules.add(rule);
    const advice = "The file tools still obey it. Name whole folders in it instead.";
    this.#warn?.(`Commands can get past the deny rule ${rule}: ${reason}. ${advice}`);
  }
}
