// What the model and the user hear when the sandbox is in the way, and what would help. A command's output only says
// which paths to look at. Whether the sandbox closes them is checked on disk.
import { accessSync, constants, existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../base/errors.js";
import { foldersAbove, real } from "../files/disk.js";
import { absolutePath, displayPath, isInside } from "../files/paths.js";
import type { Places } from "../files/places.js";
import type { ShellOptions } from "../process/types.js";
import { type Confinement, canWrite, unheldRules } from "./confinement.js";
import { tmpEntry } from "./tiers/bubblewrap.js";
import { isClosedDevice } from "./tiers/devices.js";
import { rightsOf } from "./tiers/layout.js";

/** How the C library words the errors that a sandbox causes. */
const ERRNO = {
  readOnly: /read-only file system/i,
  busy: /resource busy/i,
  denied: /permission denied|operation not permitted/i,
  missing: /no such file or directory/i,
};
/** In quotes, as a word, or as in `bash: line 1: PATH: Read-only file system`. */
const PATH_FORMS = [
  /['"‘`]([^'"’`]+)['"’`]/g,
  /(?<=^|[\s=(<>])([\w.~@+-]*\/[^\s'"’`:,;()]*|\.\w[\w.-]*)/g,
  /: ([^:]+)(?=: [^:]+$)/g,
];
const PROGRAM_NAME = /^\S+(?=: .*: )/;
const NEEDS_LOGIN =
  /\(publickey|Host key verification|could not read Username|failed to sign|gh auth login|Docker daemon|^sudo: /m;
const OFFLINE =
  /resolve host|name resolution|EAI_AGAIN|ENOTFOUND|is unreachable|connection refused|ECONNREFUSED|fetch failed/i;
/** A folder with one of these is opened whole, so that a dependency or a remote takes one question. */
const PROJECT_MARKS = [".git", "Cargo.toml", "package.json", "go.mod", "pyproject.toml", "pom.xml"];
const MAX_LINE_LENGTH = 1000;
const MAX_CHECKED_PATHS = 500;
const MAX_NAMED = 5;

export const RUN_OUTSIDE =
  "ask the user to approve one run outside it by calling Bash again with dangerouslyDisableSandbox.";
export const EXCLUDE = "The user's setting sandbox.excludedCommands runs chosen commands outside it.";
const IF_NEEDED = `If the command is needed, ${RUN_OUTSIDE}`;

export interface SandboxHint {
  /** For the model. */
  hint: string;
  /** What one yes of the user's would open for reading. */
  hiddenPath?: string;
  /** For the user, in a few words. It makes the call BLOCKED, so it is set only on evidence. */
  blocked?: string;
}

export interface NamedPath {
  /** Absolute, with links resolved. */
  path: string;
  /** The line of output that names it. */
  line: string;
}

export function nameSome(names: string[]): string {
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : "";
  return names.slice(0, MAX_NAMED).join(", ") + more;
}

export function changesTakenBack(labels: string[]): SandboxHint {
  const names = nameSome(labels);
  return {
    hint: `The sandbox took back the change to ${names}: git's config and hooks and agent settings are protected. Whatever else the command did stands. If a switch or a merge wrote them, they now differ from HEAD: do not commit them so. \`git -c NAME=VALUE\` works, and so does any key or hook in a repository under $TMPDIR. If it is needed here, ${RUN_OUTSIDE}`,
    blocked: `a change to ${names}`,
  };
}

/** What may be paths in a command's output, the last first. */
export function namedPaths(output: string, { cwd, userHome }: Places): NamedPath[] {
  const lines = new Set(output.split("\n").map((line) => line.slice(0, MAX_LINE_LENGTH).trim()));
  const named = [...lines].reverse().flatMap((line) => {
    const names = PATH_FORMS.flatMap((form) => [...line.replace(PROGRAM_NAME, "").matchAll(form)]);
    return names.flatMap(([, name = ""]) => (/^[./]*$/.test(name) ? [] : { name, line }));
  });
  return named
    .slice(0, MAX_CHECKED_PATHS)
    .map(({ name, line }) => ({ path: real(absolutePath(name, cwd, userHome)), line }));
}

/** For a command that failed: a path that it named and that the sandbox really closes, or else a fact that may help. */
export function findObstacle(
  command: string,
  output: string,
  confinement: Confinement | undefined,
  options: ShellOptions,
): SandboxHint | undefined {
  const named = confinement ? namedPaths(output, options.places) : [];
  const found = confinement ? named.flatMap(pathJudge(command, confinement, options.places)) : [];
  const hint = adviceFor(command, output, confinement, options);
  return (
    found.find(({ hiddenPath }) => hiddenPath) ??
    found.find(({ blocked }) => blocked) ??
    found[0] ??
    (hint ? { hint } : undefined)
  );
}

function pathJudge(command: string, confinement: Confinement, places: Places): (named: NamedPath) => SandboxHint | [] {
  const { tier, walls, temp, shown } = confinement;
  const unheld = new Set(unheldRules(confinement));
  const rules = confinement.rules.filter((rule) => !unheld.has(rule));
  const rightAt = rightsOf(rules);
  const isPush = /\bgit\b.* push\b/.test(command);

  return ({ path, line }) => {
    const name = displayPath(places.cwd, path);
    const isUnseen = ERRNO.denied.test(line) || ERRNO.missing.test(line);
    const reading = isUnseen ? `reading ${name}` : undefined;
    const isRemote = isPush && ["objects", ".git"].some((dir) => existsSync(join(path, dir)));
    // A push must write to its remote, so a yes to reading would not help.
    if (rightAt(path) === "none" && existsSync(path) && !isRemote) {
      const hiddenPath = pathToOpen(path, confinement);
      if (hiddenPath) {
        const hint = `${hiddenPath} exists, but the sandbox hides it. The user's setting sandbox.allowRead shows it. Do not look for another way to it.`;
        return { hint, hiddenPath, blocked: reading };
      }
      // A folder that holds something shown is there for commands too.
      if (!isUnseen && !walls.hidden.some((root) => isInside(root, path))) return [];
      // Only a deny rule hides a file of the project, and a run outside the sandbox would expose it.
      const hint =
        isInside(places.projectRoot, path) && !isInside(places.projectRoot, places.userHome)
          ? `A Read deny rule of the user's hides ${name}. Do not work around that. Git cannot add it, so stage other files by name.`
          : `The sandbox hides ${name}. The user's setting sandbox.allowRead shows a path, unless a Read deny rule covers it. ${IF_NEEDED}`;
      return { hint, blocked: reading };
    }
    // A read of a missing file fails with the same words as a write of a new one, so this is no proof of a block.
    const isUnmade = tier === "bubblewrap" && isUnseen && !isRemote && rightAt(path) === "none";
    if (isUnmade && existsSync(dirname(path)) && pathToOpen(dirname(path), confinement)) {
      return {
        hint: `${name} is missing, and the sandbox hides its folder. To write there, the user's setting sandbox.allowWrite must add it.`,
      };
    }
    if (isInside("/dev", path)) {
      const hint = `The sandbox keeps ${path} from commands. The user's setting sandbox.allowWrite opens a device. ${IF_NEEDED}`;
      return isUnseen && isClosedDevice(path, walls.writable) ? { hint, blocked: path } : [];
    }
    const entry = tier === "bubblewrap" && !walls.writable.includes("/tmp") && tmpEntry(path);
    if (entry && !shown.includes(entry)) {
      const hint = `Commands have a /tmp of their own, without ${path}. The user's setting sandbox.allowRead shows it.`;
      return existsSync(path) && !existsSync(join(temp, path.slice("/tmp".length))) ? { hint, blocked: reading } : [];
    }

    const isRefused = tier === "bubblewrap" ? ERRNO.readOnly.test(line) : ERRNO.denied.test(line);
    const isMount =
      tier === "bubblewrap" &&
      ERRNO.busy.test(line) &&
      rules.some((rule) => isInside(path, rule.path) && rule.right !== "write");
    if (!isMount && !((isRefused || isRemote) && !canWrite(confinement, path) && canUserWrite(path))) return [];
    if (isMount || walls.writable.some((root) => isInside(root, path))) {
      const hint = `The sandbox protects ${name}: git's config and hooks, agent settings, what deny rules cover, what undo cannot hold and the folders that hold them cannot be changed or moved. A background job cannot write in .git at all, so commit in the foreground. Whatever else the command did stands. ${EXCLUDE} ${IF_NEEDED}`;
      return { hint, blocked: `a change to ${name}` };
    }
    const cause = walls.writable.includes(places.cwd)
      ? "commands can write only to the work dir and $TMPDIR. The user's setting sandbox.allowWrite adds a folder"
      : "in plan mode the work dir is read-only, and only $TMPDIR can be written";
    return { hint: `The sandbox keeps ${name} read-only: ${cause}. ${IF_NEEDED}`, blocked: `a write to ${name}` };
  };
}

/** The hidden path or the project that holds it. Undefined for a secret, a denied path, and a folder that is partly shown. */
function pathToOpen(path: string, { rules, walls }: Confinement): string | undefined {
  const canOpen = (each: string): boolean =>
    walls.closed.some((folder) => isInside(folder, dirname(each))) &&
    !walls.hidden.some((secret) => isInside(secret, each)) &&
    ![...walls.closed, ...rules.map((rule) => rule.path)].some((inner) => isInside(each, inner));
  const isProject = (folder: string): boolean => PROJECT_MARKS.some((mark) => existsSync(join(folder, mark)));
  return canOpen(path) ? (foldersAbove(path).filter(canOpen).findLast(isProject) ?? path) : undefined;
}

/** Otherwise the write would fail outside the sandbox too. */
function canUserWrite(path: string): boolean {
  return attempt(() => accessSync(existsSync(path) ? path : dirname(path), constants.W_OK) ?? true) ?? false;
}

/** These go by words, so each only states a fact about commands, and none makes a call BLOCKED. */
function adviceFor(
  command: string,
  output: string,
  confinement: Confinement | undefined,
  { network }: ShellOptions,
): string | undefined {
  if (/\b(nvm|conda) /.test(command) && /\b(nvm|conda): command not found|conda init/.test(output)) {
    return `Commands do not read the user's shell start-up files. Begin with \`. "\${NVM_DIR:-$HOME/.nvm}/nvm.sh" &&\` for nvm, or \`eval "$("\${CONDA_EXE:-conda}" shell.bash hook)" &&\` for conda.`;
  }
  if (!confinement) return undefined;
  if (NEEDS_LOGIN.test(output)) {
    return `In the sandbox, the user's logins, SSH keys and the host's sockets are out of reach. If that is the cause, ${RUN_OUTSIDE} ${EXCLUDE}`;
  }
  if (confinement.tier === "bubblewrap" && /\bgit mv /.test(command) && /cross-device link/.test(output)) {
    return "In the sandbox each folder that holds a protected or hidden path is a mount of its own. In place of `git mv`, use `mv` and `git add`.";
  }
  return !network && !confinement.pass && OFFLINE.test(output) ? "In the sandbox the network is cut." : undefined;
}
