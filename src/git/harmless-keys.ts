// The entries of a git config that make git run no program. Git has too many of the other kind for a list of those to
// stay complete.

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

/** An entry is "key\nvalue", or a key alone. */
export function isHarmless(entry: string): boolean {
  return SWITCHED_OFF.includes(entry) || (HARMLESS_KEY.test(keyOf(entry)) && !HELPER_ADDRESS.test(entry));
}

export function keyOf(entry: string): string {
  return entry.split("\n", 1).join("");
}
