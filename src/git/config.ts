// Finds the keys in a git config that are neither harmless nor the user's own, and removes them.
import { readFileSync, writeFileSync } from "node:fs";
import { attempt } from "../base/errors.js";
import type { AskGit } from "./query.js";

// The harmless keys make git run no program. Git has too many of the other kind for a list of those to stay complete.
const WHOLE_SECTIONS = `user author committer color column advice status log push fetch commit tag index feature rerere
  extensions pack checkout stash apply worktree`;
const KEYS = {
  core: `repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks worktree autocrlf
    eol safecrlf quotepath longpaths sparsecheckout\\w* untrackedcache sharedrepository compression trustctime abbrev
    commentchar preloadindex splitindex commitgraph multipackindex protect\\w+ whitespace excludesfile`,
  diff: "renames renamelimit algorithm colormoved\\w* mnemonicprefix noprefix context submodule ignoresubmodules",
  merge: "ff conflictstyle renames renamelimit log autostash",
  rebase: "autostash autosquash updaterefs",
  pull: "rebase ff",
  init: "defaultbranch",
  gc: "auto\\w* pruneexpire reflogexpire\\w*",
  maintenance: "auto\\w* strategy",
  http: "postbuffer version lowspeed\\w+",
  receive: "deny\\w+ fsckobjects",
  uploadpack: "allow\\w+",
  lfs: "repositoryformatversion .+\\.access .+\\.locksverify",
  // Editors keep notes of their own under a branch's name.
  branch: "autosetup\\w+ sort .+\\.(?!mergeoptions$)[\\w-]+",
  remote: "pushdefault .+\\.(url|pushurl|fetch|push|mirror|prune|tagopt|promisor|partialclonefilter|\\w+-resolved)",
  submodule: "active recurse .+\\.(url|active|branch)",
};
const anyOf = (words: string): string => `(${words.split(/\s+/).join("|")})`;
const NAMED_KEYS = Object.entries(KEYS).map(([section, names]) => `${section}\\.${anyOf(names)}`);
const HARMLESS_KEY = new RegExp(`^(${anyOf(WHOLE_SECTIONS)}\\..+|${NAMED_KEYS.join("|")})$`, "s");
const SWITCHED_OFF = ["core.fsmonitor\nfalse", "core.hookspath\n/dev/null"];
/** An address such as `ext::program` names a program. */
const HELPER_ADDRESS = /^(branch|remote|submodule)\.[^\n]*\n[\w+.-]+::/;
/** Removing a key costs a run of git. With more than this, the whole config is put back. */
const MAX_REMOVED_KEYS = 50;

export interface CleanedConfig {
  /** The unsafe keys. */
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
): CleanedConfig | undefined {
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

/** An entry is "key\nvalue", or a key alone. */
function isHarmless(entry: string): boolean {
  return SWITCHED_OFF.includes(entry) || (HARMLESS_KEY.test(keyOf(entry)) && !HELPER_ADDRESS.test(entry));
}

function keyOf(entry: string): string {
  return entry.split("\n", 1).join("");
}

function decode(bytes: string): string {
  return Buffer.from(bytes, "latin1").toString();
}
