// Which folders are open, which are secret, and which files would later run unconfined.
import { join, relative } from "node:path";
import { foldCase, foldersAbove, isPresent, real, realUnder } from "../files/disk.js";
import { bareRepositoryAround, gitPaths } from "../files/git-paths.js";
import { absolutePath, isInside } from "../files/paths.js";
import { type Places, PROJECT_SETTINGS, projectFolders } from "../files/places.js";

/** Under the home folder: keys and tokens, shell start-up and history files, agents' credentials and sessions. */
const SECRETS = `.ssh .aws .gnupg .kube .docker .azure .oci .netrc .git-credentials .pypirc .pgpass .vault-token
  .password-store .terraform.d/credentials.tfrc.json .cargo/credentials .cargo/credentials.toml .gem/credentials
  .config/gh .config/glab-cli .config/gcloud .config/op .config/rclone .config/git/credentials .local/share/keyrings
  .cache/huggingface/token Library/Keychains .bash_sessions
  .profile .bashrc .bash_profile .bash_login .bash_aliases .zshrc .zshenv .zprofile .zlogin .config/fish .env
  .bash_history .zsh_history .zsh_sessions .sh_history .local/share/fish .python_history .node_repl_history
  .psql_history .mysql_history .minicoder .claude .claude.json .codex .gemini .pi .config/anthropic
  .config/github-copilot .config/opencode .local/share/opencode`;
/** Profiles, with their cookies and saved passwords. */
const BROWSERS = [
  ...[".mozilla", "snap/firefox", "snap/chromium", "Library/Cookies", "Library/Safari"],
  "Library/Containers/com.apple.Safari",
  ...["google-chrome", "chromium", "BraveSoftware", "microsoft-edge", "vivaldi"].map((name) => `.config/${name}`),
  ...["Google/Chrome", "Chromium", "Firefox", "BraveSoftware", "Microsoft Edge", "Vivaldi", "Arc"].map(
    (name) => `Library/Application Support/${name}`,
  ),
];
const RUN_FROM_HOME = ".gitconfig .config/git .config/autostart .config/systemd .local/bin Library/LaunchAgents";
const AGENT_CONFIG = [".minicoder", ".claude", ".agents", ".mcp.json"];

export class Roots {
  /** The work dir and the folders that the user added to it. */
  readonly work: string[];
  readonly readable: string[];
  /** minicoder's own folders for the model to write to: temporary files, memory. */
  readonly scratch: string[] = [];
  /** Code that minicoder was told to load. */
  readonly guarded: string[] = [];
  readonly #places: Places;
  #secrets?: Set<string>;

  constructor(places: Places, writable: string[], readable: string[]) {
    this.#places = places;
    this.work = [places.cwd, ...writable.map((path) => this.locate(path))];
    this.readable = [places.projectRoot, ...readable.map((path) => this.locate(path))];
  }

  locate(path: string): string {
    return real(absolutePath(path, this.#places.cwd, this.#places.userHome));
  }

  get secrets(): ReadonlySet<string> {
    const { home, claudeHome } = this.#places;
    this.#secrets ??= new Set([home, real(claudeHome), ...this.#underHome([...SECRETS.split(/\s+/), ...BROWSERS])]);
    return this.#secrets;
  }

  /** The innermost secret that holds the path. */
  secretAround(path: string): string | undefined {
    return [path, ...foldersAbove(path)].find((each) => this.secrets.has(each));
  }

  /** A root that merely holds a secret, as the home folder does, does not open it. */
  opens(roots: string[], path: string): boolean {
    const root = innermost(roots, path);
    return root !== undefined && root.length >= (this.secretAround(path)?.length ?? 0);
  }

  /** All that is protected apart from git's own files, whose mounts the sandbox works out. */
  protectedPaths(): string[] {
    const folders = new Set([...projectFolders(this.#places), ...this.work]);
    // Where one is a link, both the link and its target.
    const config = [...folders].flatMap((dir) =>
      [...AGENT_CONFIG, ...PROJECT_SETTINGS].flatMap((name) => [
        `${dir === "/" ? "" : dir}/${name}`,
        realUnder(dir, name),
      ]),
    );
    const paths = [...config, ...this.#underHome(RUN_FROM_HOME.split(" ")), ...this.guarded];
    // A work dir such as .claude/worktrees/fix is no configuration.
    return outermost(paths.filter((path) => !isInside(path, this.#places.cwd)));
  }

  /** The protected file or folder that holds the path. Names count at any depth, and in any letter case. */
  protectionAround(path: string): string | undefined {
    const root = innermost(this.work, path) ?? "/";
    const segments = relative(root, path).split("/");
    const at = segments.findIndex((name) => [".git", ...AGENT_CONFIG].includes(name.toLowerCase()));
    if (at !== -1) return join(root, ...segments.slice(0, at + 1));
    const folders = foldersAbove(path).filter((dir) => isInside(root, dir));
    const bare = bareRepositoryAround(path, folders);
    if (bare) return bare;
    const checkouts = new Set([this.#places.projectRoot, ...folders.filter((dir) => isPresent(join(dir, ".git")))]);
    const ofGit = [...checkouts].flatMap((projectRoot) => gitPaths({ ...this.#places, projectRoot }).protected);
    const guarded = [...this.protectedPaths(), ...ofGit];
    return innermost(guarded, path) ?? guarded.find((each) => isInside(foldCase(each), foldCase(path)));
  }

  #underHome(names: string[]): string[] {
    return names.map((name) => realUnder(this.#places.userHome, name));
  }
}

function innermost(roots: string[], path: string): string | undefined {
  return roots.filter((root) => isInside(root, path)).sort((a, b) => b.length - a.length)[0];
}

function outermost(paths: string[]): string[] {
  return [...new Set(paths)].filter((path) => !paths.some((other) => other !== path && isInside(other, path)));
}
