import { mkdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve } from "node:path";
import { attempt, messageOf, UserError } from "../base/errors.js";
import { findRepoRoot, isInside, realPath } from "./paths.js";

export type Env = Readonly<Record<string, string | undefined>>;

/** A project's own settings, from its root or any folder on the way down to the work dir. */
export const PROJECT_SETTINGS = [".minicoder/settings.json", ".claude/settings.json", ".claude/settings.local.json"];

/** Where --worktree makes them. Commands cannot write under .minicoder, so the main checkout's cannot touch one. */
export const WORKTREES = ".minicoder/worktrees";
/** Other agents work in these, each with snapshots of its own. */
export const AGENT_WORKTREES = /(^|\/)\.(minicoder|claude)\/worktrees(\/|$)/;

/** The folders that one agent works with. All but ~/.claude are real paths. */
export interface Places {
  /** The work dir. */
  cwd: string;
  /** The root of the work dir's repository, or the work dir when there is none or it holds the user's home. */
  projectRoot: string;
  userHome: string;
  /** MINICODER_HOME. */
  home: string;
  /** Claude Code's folder: CLAUDE_CONFIG_DIR, or ~/.claude. */
  claudeHome: string;
  /** What minicoder keeps about this work dir (memory, checkpoints, output), under `home`. Made on first use. */
  projectData: string;
}

export function findPlaces(dir: string, env: Env): Places {
  const cwd = realPath(resolve(dir));
  const userHome = realPath(resolve(env.HOME || attempt(homedir) || homeless(env)));
  const home = realPath(resolve(env.MINICODER_HOME || join(userHome, ".minicoder")));
  const claudeHome = env.CLAUDE_CONFIG_DIR ? realPath(resolve(env.CLAUDE_CONFIG_DIR)) : join(userHome, ".claude");
  const repoRoot = findRepoRoot(cwd);
  const projectRoot = repoRoot && !isInside(repoRoot, userHome) ? repoRoot : cwd;
  return { cwd, projectRoot, userHome, home, claudeHome, projectData: join(home, "projects", folderKey(cwd)) };
}

/** A container's user may have no home folder. With MINICODER_HOME it needs none. */
function homeless(env: Env): string {
  if (env.MINICODER_HOME) return "/nonexistent";
  throw new UserError(
    "This user has no home folder. Set HOME, or set MINICODER_HOME to a folder for minicoder's data.",
  );
}

/** Where safe writes keep backups, and links to their temporary files. */
export function backupFolder({ home }: Places): string {
  return join(home, "backups");
}

/** The project's root, or for a worktree that --worktree made, the root of the checkout that holds it. */
export function mainCheckout({ projectRoot }: Places): string {
  return dirname(projectRoot).endsWith(`/${WORKTREES}`) ? join(projectRoot, "../../..") : projectRoot;
}

/** What minicoder keeps for a whole repository. Its subfolders and its worktrees share it. */
export function repositoryData(places: Places): string {
  return join(places.home, "projects", folderKey(mainCheckout(places)));
}

/** A worktree comes and goes, so it has the memory of the same folder in the main checkout. */
export function memoryFolder(places: Places): string {
  const folder = join(mainCheckout(places), relative(places.projectRoot, places.cwd));
  return join(places.home, "projects", folderKey(folder), "memory");
}

/** The folders from the project's root down to the work dir. */
export function projectFolders({ cwd, projectRoot }: Pick<Places, "cwd" | "projectRoot">): string[] {
  return cwd === projectRoot ? [cwd] : [...projectFolders({ cwd: dirname(cwd), projectRoot }), cwd];
}

/** True if it had to be made. */
export function ensureWorkDir(cwd: string): boolean {
  try {
    if (statSync(cwd, { throwIfNoEntry: false })?.isDirectory() === false) {
      throw new UserError(`${cwd} is a file, not a folder. Name the project's folder, such as ${dirname(cwd)}.`);
    }
    return mkdirSync(cwd, { recursive: true }) !== undefined;
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(
      `Cannot use ${cwd} as the work dir (${messageOf(error)}). Name a folder that you can write to.`,
    );
  }
}

/** A readable, stable name for a folder: its last part and a 64-bit FNV-1a hash of its path. */
export function folderKey(path: string): string {
  let hash = 0xcbf29ce484222325n;
  for (const byte of Buffer.from(path)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return `${basename(path)
    .replace(/[^\w-]/g, "_")
    .slice(0, 40)}-${hash.toString(16)}`;
}
