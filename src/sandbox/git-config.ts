// Which entries of a git config are harmless, and how a file is rid of the others.
import { readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { attempt } from "../base/errors.js";
import { real } from "../files/disk.js";
import type { ReadingGit } from "./repositories.js";

const MAX_BYTES = 16 * 1024 * 1024;

/** Tested on "key\nvalue". Git has too many keys that name a program for a list of those to stay complete. */
const HARMLESS = [
  /^(user|author|committer|color|advice|status|log|push|fetch|commit|tag|index|feature|rerere|extensions)\./,
  /^core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|worktree)\n/,
  /^core\.(autocrlf|eol|safecrlf|quotepath|longpaths|sparsecheckout|sparsecheckoutcone|untrackedcache)\n/,
  /^(init\.defaultbranch|pull\.(rebase|ff)|merge\.(ff|conflictstyle)|(gc|maintenance)\.auto|submodule\.active)\n/,
  /^(rebase\.(autostash|autosquash|updaterefs)|lfs\.(repositoryformatversion|.+\.(access|locksverify)))\n/,
  /^core\.fsmonitor\nfalse$|^core\.hookspath\n\/dev\/null$/,
  // An address such as `ext::program` names a program. Editors keep notes of their own under `branch`.
  /^branch\..+\.(?!mergeoptions\n)[\w-]+\n(?![\w+.-]+::)/,
  /^remote\..+\.(url|pushurl|fetch|push|mirror|prune|tagopt|promisor|partialclonefilter|\w+-resolved)\n(?![\w+.-]+::)/,
  /^submodule\..+\.(url|active|branch)\n(?![\w+.-]+::)/,
];

/** A config at one moment. */
export interface ConfigState {
  /** Changes whenever the file does. Empty where there is no regular file. */
  stamp: string;
  /** One character for each byte, so that any encoding survives. Undefined if it is too large to check. */
  text: string | undefined;
}

export interface Sorted {
  unsafeKeys: string[];
  /** Missing where git cannot read the text. It would run nothing from it then, so the file is left alone. */
  rest?: string;
}

export function stampOf(path: string): string {
  const stats = attempt(() => statSync(path, { throwIfNoEntry: false }));
  return stats?.isFile() ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : "";
}

export function readConfig(path: string): ConfigState {
  const stamp = stampOf(path);
  if (!stamp) return { stamp, text: "" };
  return { stamp, text: attempt(() => (statSync(path).size > MAX_BYTES ? undefined : readFileSync(path, "latin1"))) };
}

export class KeyJudge {
  /** The user's texts, each with its entries once those were needed. Any counts, since repositories get moved. */
  readonly #trusted = new Map<string, Set<string> | undefined>();

  constructor(private readonly git: ReadingGit) {}

  trust({ text }: ConfigState): void {
    if (text && !this.#trusted.has(text)) this.#trusted.set(text, undefined);
  }

  /** The keys that are neither harmless nor the user's own, and the config without them. */
  sort({ text }: ConfigState): Sorted {
    if (text === undefined) return { unsafeKeys: ["all that was too much to check"], rest: "" };
    const entries = this.#entriesIn(text);
    if (!entries) return { unsafeKeys: ["something that git cannot read"] };
    const unsafe = new Set(entries.filter((entry) => !isHarmless(entry) && !this.#isTrusted(entry)));
    const keys = [...unsafe].map((entry) => Buffer.from(keyOf(entry), "latin1").toString());
    const kept = entries.filter((entry) => !unsafe.has(entry));
    return { unsafeKeys: [...new Set(keys)], rest: unsafe.size > 0 ? configWith(kept) : text };
  }

  #isTrusted(entry: string): boolean {
    const name = keyOf(entry).split(".").at(-1) ?? "";
    const texts = [...this.#trusted.keys()].filter((text) => text.toLowerCase().includes(name));
    return texts.some((text) => this.#trustedEntries(text).has(entry));
  }

  #trustedEntries(text: string): Set<string> {
    const entries = this.#trusted.get(text) ?? new Set(this.#entriesIn(text));
    this.#trusted.set(text, entries);
    return entries;
  }

  /** Each as "key\nvalue", by git's own parser. */
  #entriesIn(text: string): string[] | undefined {
    return this.git("/", ["config", "--file", "-", "--no-includes", "--list", "-z"], text)?.split("\0").filter(Boolean);
  }
}

function isHarmless(entry: string): boolean {
  // A key that stands alone means "true".
  const withValue = entry.includes("\n") ? entry : `${entry}\ntrue`;
  return HARMLESS.some((pattern) => pattern.test(withValue));
}

function keyOf(entry: string): string {
  return entry.split("\n", 1).join("");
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

/**
 * Puts `text` in the place of a config, and gives the path of a copy of the old one, since it may have been the user who
 * changed it. It does not wait for git's lock, which a command could hold for ever. Undefined if it failed.
 */
export function replaceConfig(path: string, old: ConfigState, text: string): string | undefined {
  // A command may have turned the folder into a link to one that is not the project's.
  if (real(dirname(path)) !== dirname(path)) return undefined;
  const copy = `${path}.blocked-${Date.now()}`;
  return attempt(() => {
    const options = { encoding: "latin1", flag: "wx", mode: statSync(path).mode & 0o777 } as const;
    writeFileSync(`${copy}.new`, text, options);
    if (old.text === undefined) renameSync(path, copy);
    else writeFileSync(copy, old.text, options);
    renameSync(`${copy}.new`, path);
    return copy;
  });
}
