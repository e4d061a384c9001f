// Which folders are open, which are secret, and which files would later run unconfined.
import { dirname, join, relative } from "node:path";
import { entriesOf, foldCase, foldersAbove, isPresent, real, realUnder } from "../files/disk.js";
import { absolutePath, isInside } from "../files/paths.js";
import { type Env, mainCheckout, type Places, PROJECT_SETTINGS, projectFolders } from "../files/places.js";
import { bareRepositoryAround, gitPaths } from "../git/paths.js";
import { findToolchains, movedByVariable, type Toolchains } from "./toolchains.js";

/** Hidden even where the user opens the home folder, or a tool's folder is shown: logins, shell files, agents' data. */
const SECRETS = `.ssh .aws .gnupg .kube .docker .azure .netrc .git-credentials .pypirc .pgpass .password-store .env
  .cargo/credentials .cargo/credentials.toml .gem/credentials .local/share/gem/credentials .config/git/credentials
  .config/mise/age.txt .config/gh .config/gcloud .local/share/keyrings Library/Keychains Library/Cookies
  .mozilla .config/google-chrome .config/chromium .profile .bashrc .bash_profile .zshrc .zshenv .zprofile .config/fish
  .bash_history .zsh_history .minicoder .claude .claude.json .codex .gemini`;
/** Folders that are never hidden, even if the project or the home folder is directly in one: programs need them. */
const SYSTEM_FOLDER = /^(\/private)?\/((usr|etc|s?bin|lib\w*|nix|dev|opt\/homebrew)(\/.*)?|opt|tmp|var|var\/lib|)$/;
const PROGRAM_DATA = /^(\.(?!git).*|Library|snap)$/;
const RUN_FROM_HOME = ".gitconfig .config/git .config/autostart .config/systemd .local/bin Library/LaunchAgents";
const AGENT_CONFIG = [".minicoder", ".claude", ".agents", ".mcp.json"];

export class Roots {
  /** The work dir and the folders that the user added to it. */
  readonly work: string[];
  readonly readable: string[];
  /** minicoder's own folders for the model to write to: temporary files, memory. */
  readonly scratch: string[] = [];
  /** Extensions and other code that minicoder loads, which commands must not change. */
  readonly guarded: string[] = [];
  readonly #places: Places;
  readonly #env: Env;
  /** The home folder, and the folder that holds the project's siblings. */
  readonly #personal: string[];
  /** Starting in the home folder opens the user's documents, but not what their programs keep there. */
  readonly #programData: ReadonlySet<string>;
  #secrets?: Set<string>;
  #toolchains?: Toolchains;

  constructor(places: Places, writable: string[], readable: string[], env: Env = {}) {
    this.#places = places;
    this.#env = env;
    const personal = [places.userHome, dirname(mainCheckout(places))];
    this.#personal = personal.filter((path) => !SYSTEM_FOLDER.test(path));
    this.work = [places.cwd, ...writable.map((path) => this.locate(path))];
    this.readable = [places.projectRoot, ...readable.map((path) => this.locate(path))];

    const holdsHome = (path: string): boolean => isInside(this.locate(path), places.userHome);
    const entries =
      holdsHome(places.cwd) && ![...writable, ...readable].some(holdsHome) ? entriesOf(places.userHome) : [];
    const ofPrograms = entries.filter((entry) => PROGRAM_DATA.test(entry.name) && !entry.isSymbolicLink());
    this.#programData = new Set(ofPrograms.map(({ name }) => join(places.userHome, name)));
  }

  locate(path: string): string {
    return real(absolutePath(path, this.#places.cwd, this.#places.userHome));
  }

  get secrets(): ReadonlySet<string> {
    const { home, claudeHome } = this.#places;
    this.#secrets ??= new Set([home, real(claudeHome), ...this.#underHome(SECRETS.split(/\s+/))]);
    return this.#secrets;
  }

  /** The toolchains are looked for only once, so that a link which a command makes shows nothing to the next command. */
  get toolchains(): Toolchains {
    this.#toolchains ??= findToolchains(this.#places, this.#env, this.#personal);
    return this.#toolchains;
  }

  /** The folders of which commands see only the toolchains and `open`. Opening the home folder opens them all. */
  closedFolders(open: string[]): string[] {
    const isOpen = (path: string): boolean => open.some((root) => isInside(root, path));
    const personal = isOpen(this.#places.userHome) ? [] : this.#personal.filter((path) => !isOpen(path));
    return [...personal, ...[...this.#programData].filter((path) => !open.includes(path))];
  }

  /** The nearest hidden file or folder, such as ~/.ssh, that is or holds the path. */
  secretAround(path: string): string | undefined {
    return [path, ...foldersAbove(path)].find((each) => this.secrets.has(each) || this.#programData.has(each));
  }

  /** Whether one of `roots` gives access to `path`. A root that only contains a secret folder does not open that. */
  opens(roots: string[], path: string): boolean {
    const root = innermost(roots, path);
    return root !== undefined && root.length >= (this.secretAround(path)?.length ?? 0);
  }

  /** All that is protected apart from git's own files, whose mounts the sandbox works out. */
  protectedPaths(): string[] {
    const folders = new Set([...projectFolders(this.#places), ...this.work]);
    // Where a config file is a link, both the link and its target are protected.
    const config = [...folders].flatMap((dir) =>
      [...AGENT_CONFIG, ...PROJECT_SETTINGS].flatMap((name) => [
        `${dir === "/" ? "" : dir}/${name}`,
        realUnder(dir, name),
      ]),
    );
    const paths = [...config, ...this.#underHome(RUN_FROM_HOME.split(" ")), ...this.guarded];
    // A folder that holds the work dir, as .claude holds .claude/worktrees/fix, must stay writable.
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
    const nested = folders.filter((dir) => isPresent(join(dir, ".git")));
    const checkouts = new Set([this.#places.projectRoot, ...nested]);
    const ofGit = [...checkouts].flatMap((projectRoot) => gitPaths({ ...this.#places, projectRoot }).protected);
    const guarded = [...this.protectedPaths(), ...ofGit];
    return innermost(guarded, path) ?? guarded.find((each) => isInside(foldCase(each), foldCase(path)));
  }

  #underHome(names: string[]): string[] {
    const { userHome } = this.#places;
    const moved = names.flatMap((name) => movedByVariable(name, this.#env) ?? []);
    return [...names.map((name) => realUnder(userHome, name)), ...moved.map(real)];
  }
}

function innermost(roots: string[], path: string): string | undefined {
  return roots.filter((root) => isInside(root, path)).sort((a, b) => b.length - a.length)[0];
}

function outermost(paths: string[]): string[] {
  return [...new Set(paths)].filter((path) => !paths.some((other) => other !== path && isInside(other, path)));
}
