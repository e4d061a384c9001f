// One git config over time: what the user had in it, and how it is rid of what a command has added.
import { readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { attempt } from "../base/errors.js";
import { real } from "../files/disk.js";
import type { AskGit } from "./ask-git.js";
import { isHarmless, keyOf } from "./harmless-keys.js";

const MAX_BYTES = 16 * 1024 * 1024;
/** How often a config is read again that changes while it is being judged. */
const MAX_READS = 5;

/** Changes whenever the file does. Empty where there is no regular file. */
export function stampOf(path: string): string {
  const stats = attempt(() => statSync(path, { throwIfNoEntry: false }));
  return stats?.isFile() ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : "";
}

/** A config at one moment. Its texts have one character for each byte, so that any encoding survives. */
export interface Reading {
  stamp: string;
  /** Missing if it is too large to check, or closed to us. */
  text?: string;
  /** Missing if git cannot read the text. Git then runs nothing that it names. */
  entries?: string[];
  /** The entries that are neither harmless nor the user's own. */
  unsafe: string[];
}

export class GitConfig {
  /** The latest text that was the user's, and the latest with nothing unsafe. */
  #usersText = "";
  #safeText = "";
  readonly #parsed = new Map<string, string[] | undefined>();

  constructor(private readonly askGit: AskGit) {}

  get usersText(): string {
    return Buffer.from(this.#usersText, "latin1").toString();
  }

  /** Takes the file as it is now for the user's own. */
  trust(path: string): void {
    this.#usersText = readText(path) ?? "";
    this.#safeText = this.#usersText;
  }

  read(path: string): Reading {
    for (let reads = 1; ; reads++) {
      const stamp = stampOf(path);
      const text = readText(path);
      const entries = text === undefined ? undefined : this.#entriesIn(text);
      const doubtful = entries?.filter((entry) => !isHarmless(entry)) ?? [];
      const usersOwn = new Set(doubtful.length > 0 ? this.#entriesIn(this.#usersText) : []);
      const unsafe = doubtful.filter((entry) => !usersOwn.has(entry));
      if (text !== undefined && entries && unsafe.length === 0) this.#safeText = text;
      if (stampOf(path) === stamp || reads === MAX_READS) return { stamp, text, entries, unsafe };
    }
  }

  /**
   * Rewrites the file without what is unsafe, and keeps the old one at `copy`, since it may have been the user who
   * changed it. It does not wait for git's lock, which a command could hold for ever. Gives the copy's path.
   */
  clean(path: string, reading: Reading, copy: string): string | undefined {
    const text = this.#safeTextFor(reading);
    // A command may have turned the folder into a link to one that is not the project's.
    if (real(dirname(path)) !== dirname(path)) return undefined;
    const beside = `${path}.blocked-${Date.now()}`;
    return attempt(() => {
      const options = { encoding: "latin1", flag: "wx", mode: statSync(path).mode & 0o777 } as const;
      if (reading.text !== undefined) writeFileSync(copy, reading.text, { ...options, mode: 0o600 });
      else renameSync(path, beside);
      writeFileSync(`${beside}.new`, text, options);
      renameSync(`${beside}.new`, path);
      return reading.text === undefined ? beside : copy;
    });
  }

  /** The text from before, with its comments, unless something harmless has changed too. */
  #safeTextFor({ entries, unsafe }: Reading): string {
    if (!entries) return this.#safeText;
    const removed = new Set(unsafe);
    const kept = entries.filter((entry) => !removed.has(entry));
    return kept.join("\0") === this.#entriesIn(this.#safeText)?.join("\0") ? this.#safeText : configWith(kept);
  }

  /** Each as "key\nvalue", by git's own parser. */
  #entriesIn(text: string): string[] | undefined {
    if (!text) return [];
    for (const old of this.#parsed.keys()) {
      if (![text, this.#usersText, this.#safeText].includes(old)) this.#parsed.delete(old);
    }
    if (!this.#parsed.has(text)) {
      const listed = this.askGit("/", ["config", "--file", "-", "--no-includes", "--list", "-z"], text);
      this.#parsed.set(text, listed?.split("\0").filter(Boolean));
    }
    return this.#parsed.get(text);
  }
}

export function unsafeKeys({ unsafe }: Reading): string[] {
  return [...new Set(unsafe.map((entry) => Buffer.from(keyOf(entry), "latin1").toString()))];
}

function readText(path: string): string | undefined {
  if (!stampOf(path)) return "";
  return attempt(() => (statSync(path).size > MAX_BYTES ? undefined : readFileSync(path, "latin1")));
}

/** A config that has just these entries. */
function configWith(entries: string[]): string {
  const lines: string[] = [];
  let lastHeader = "";
  for (const entry of entries) {
    const [, section, subsection, name, value] = /^([^.\n]*)\.(?:([^\n]*)\.)?([^.\n]*)(?:\n(.*))?$/s.exec(entry) ?? [];
    if (!name) continue;
    const header = subsection === undefined ? `[${section}]` : `[${section} ${quoted(subsection)}]`;
    if (header !== lastHeader) lines.push(header);
    lastHeader = header;
    if (value === undefined) lines.push(`\t${name}`);
    else lines.push(`\t${name} = ${/^[\w@+*:./-]+$/.test(value) ? value : quoted(value)}`);
  }
  return lines.map((line) => `${line}\n`).join("");
}

function quoted(text: string): string {
  return `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
}
