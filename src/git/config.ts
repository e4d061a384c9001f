// Finds the keys in a git config that are neither harmless nor the user's own, and removes them.
import { readFileSync, writeFileSync } from "node:fs";
import { attempt } from "../base/errors.js";
import { isHarmless, keyOf } from "./harmless-keys.js";
import type { AskGit } from "./query.js";

/** Each costs a run of git. With more, the whole config goes back. */
const MAX_REMOVED_KEYS = 50;

export interface Cleaning {
  keys: string[];
  /** The config without them. Missing if they could not be taken out one by one. */
  content?: Buffer;
}

/** Undefined if git cannot read `now`. Git itself edits a copy at `draft`, which keeps comments and layout. */
export function cleanConfig(
  askGit: AskGit,
  before: Buffer | undefined,
  now: Buffer,
  draft: string,
): Cleaning | undefined {
  const entriesIn = (config?: Buffer): string[] | undefined =>
    askGit("/", ["config", "--file", "-", "--no-includes", "--list", "-z"], config)?.split("\0").filter(Boolean);
  const usersOwn = new Set(entriesIn(before));
  const unsafeIn = (config: Buffer): string[] | undefined =>
    entriesIn(config)?.filter((entry) => !isHarmless(entry) && !usersOwn.has(entry));
  const unsafe = unsafeIn(now);
  if (!unsafe) return undefined;
  const keys = [...new Set(unsafe.map(keyOf))];
  if (keys.length === 0 || keys.length > MAX_REMOVED_KEYS) return { keys: keys.map(decode) };

  const content = attempt(() => {
    const edit = (verb: string, ...words: string[]): unknown =>
      askGit("/", ["config", "--file", draft, verb, "--", ...words.map(decode)]);
    writeFileSync(draft, now);
    for (const key of keys) edit("--unset-all", key);
    // The command may have overwritten a value of the user's. A key with no value means true.
    for (const entry of usersOwn) {
      const key = keyOf(entry);
      if (keys.includes(key)) edit("--add", key, entry === key ? "true" : entry.slice(key.length + 1));
    }
    return readFileSync(draft);
  });
  return { keys: keys.map(decode), content: content && unsafeIn(content)?.length === 0 ? content : undefined };
}

function decode(bytes: string): string {
  return Buffer.from(bytes, "latin1").toString();
}
