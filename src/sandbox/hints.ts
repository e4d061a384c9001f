// What the model and the user hear when the sandbox is in the way, and what would help. A command's output only says
// which paths to look at. Whether the sandbox closes them is checked on disk.
import { accessSync, constants, existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../base/errors.js";
import { nameSome } from "../base/text.js";
import { foldersAbove, real } from "../files/disk.js";
import { absolutePath, displayPath, isInside, isInsideAny } from "../files/paths.js";
import type { Places } from "../files/places.js";
import { mentionsGit } from "../git/commands.js";
import type { AskGit } from "../git/query.js";
import { watchConfigWrites, watchHeadMoves } from "../git/traces.js";
import { runBriefly } from "../process/process-tree.js";
import { canWrite, type Layout, rightsOf } from "./confinement/layout.js";
import type { SandboxHint, SandboxOptions } from "./confinement/types.js";
import type { Confinement } from "./sandbox.js";
import { tmpEntry } from "./tiers/bubblewrap.js";
import { isClosedDevice } from "./tiers/devices.js";

/** How the C library words the errors that a sandbox causes. */
const ERRNO = {
  // Node's recursive mkdir reports a read-only folder as a missing one.
  readOnly: /read-only file system|no such file or directory, mkdir/i,
  busy: /resource busy/i,
  denied: /permission denied|operation not permitted/i,
  missing: /no such file or directory/i,
};
/** How output names a path: in quotes, as a word, or as in `bash: line 1: PATH: Read-only file system`. */
const PATH_FORMS = [
  /['"‘`]([^'"’`]+)['"’`]/g,
  /(?<=^|[\s=(<>])([\w.~@+-]*\/[^\s'"’`:,;()]*|\.\w[\w.-]*)/g,
  /: ([^:]+)(?=: [^:]+$)/g,
];
const PROGRAM_NAME = /^\S+(?=: .*: )/;
/** A folder that holds one of these files is opened whole, so that a dependency or a remote takes one question. */
const PROJECT_MARKS = [".git", "Cargo.toml", "package.json", "go.mod", "pyproject.toml", "pom.xml"];
const MAX_LINE_LENGTH = 1000;
const MAX_CHECKED_PATHS = 500;

const RUN_OUTSIDE = "ask the user to approve one run outside it by calling Bash again with dangerouslyDisableSandbox.";
const EXCLUDE = "The user's setting sandbox.excludedCommands runs chosen commands outside it.";
const IF_NEEDED = `If the command is needed, ${RUN_OUTSIDE}`;
const ALLOW_READ = "The user's setting sandbox.allowRead shows it";
const REST_STANDS = "Whatever else the command did stands.";
const NEEDLESS_WRITE = "Git could not rewrite its config, but had nothing to change there. Nothing is missing.";

interface NamedPath {
  /** Absolute, with links resolved. */
  path: string;
  /** The line of output that names it. */
  line: string;
}

/** Call it before the command starts, and its result once, when the command has ended. */
export function watchGit(
  { rules, prefix, env }: Confinement,
  { cwd, projectRoot }: Places,
  command: string,
  askGit: AskGit,
): () => Promise<SandboxHint[]> {
  const readOnly = rules.filter(({ right, stats }) => right === "read" && stats).map(({ path }) => path);
  const refusedWrites = watchConfigWrites(readOnly, command, askGit);
  const runConfined = async (argv: string[]): Promise<string> => (await runBriefly([...prefix, ...argv], env)).stdout;
  const rightAt = rightsOf(rules);
  const filesNotUpdated = watchHeadMoves(projectRoot, (path) => rightAt(path) === "read", runConfined);
  const names = (paths: string[]): string => nameSome(paths.map((path) => displayPath(cwd, path)));
  return async () => {
    const writes = await refusedWrites();
    const configs = writes.map(({ path }) => path);
    const left = await filesNotUpdated();
    const hints = left.length > 0 ? [filesLeftBehind(names(left))] : [];
    if (writes.some(({ isNeedless }) => !isNeedless)) hints.push(configBlocked(names(configs)));
    else if (writes.length > 0) hints.push({ hint: NEEDLESS_WRITE, harmlessPaths: configs });
    return hints;
  };
}

function configBlocked(names: string): SandboxHint {
  const hint =
    `The sandbox kept git from writing ${names}. ${REST_STANDS} If the setting is needed (\`git -c NAME=VALUE\` ` +
    "works without it), take only the step that is missing (after a switch or a rename, `git branch -u`), " +
    `and ${RUN_OUTSIDE} ${EXCLUDE}`;
  return { hint, blocked: `a change to ${names}` };
}

function filesLeftBehind(names: string): SandboxHint {
  const hint =
    `The work tree is only half switched: the sandbox kept git from updating ${names}. Do not commit them as they ` +
    "are. To finish, use `git restore --source=HEAD --staged --worktree -- FILES` (`rm` for one that HEAD lacks), " +
    `and ${RUN_OUTSIDE}`;
  return { hint, blocked: `git's update of ${names}` };
}

export function changesTakenBack(labels: string[]): SandboxHint {
  const names = nameSome(labels);
  const hint =
    `The sandbox took back the change to ${names}: git's config and hooks and agent settings are protected. ` +
    `${REST_STANDS} If a switch or a merge wrote them, they now differ from HEAD: do not commit them so. ` +
    "`git -c NAME=VALUE` works, and so does any key or hook in a repository under $TMPDIR. " +
    `If it is needed here, ${RUN_OUTSIDE}`;
  return { hint, blocked: `a change to ${names}` };
}

/** What may be paths in a command's output, the last first. */
function namedPaths(output: string, { cwd, userHome }: Places): NamedPath[] {
  const lines = new Set(output.split("\n").map((line) => line.slice(0, MAX_LINE_LENGTH).trim()));
  const named = [...lines].reverse().flatMap((line) => {
    const names = PATH_FORMS.flatMap((form) => [...line.replace(PROGRAM_NAME, "").matchAll(form)]);
    return names.flatMap(([, name = ""]) => (/^[./]*$/.test(name) ? [] : { name, line }));
  });
  return named
    .slice(0, MAX_CHECKED_PATHS)
    .map(({ name, line }) => ({ path: real(absolutePath(name, cwd, userHome)), line }));
}

/** For a command that failed: a path that it named and that the sandbox really closes, unless `known` explains it. */
export function explainFailure(
  command: string,
  output: string,
  layout: Layout,
  options: SandboxOptions,
  known: SandboxHint[],
): SandboxHint | [] {
  if (known.some(({ blocked }) => blocked)) return [];
  const harmless = known.flatMap(({ harmlessPaths }) => harmlessPaths ?? []);
  const named = namedPaths(output, options.places).filter(({ path }) => !harmless.includes(path));
  const rightAt = rightsOf(layout.rules);
  const isPush = mentionsGit(command, "push");
  const found = named.flatMap(({ path, line }) => {
    const isRemote = isPush && ["objects", ".git"].some((dir) => existsSync(join(path, dir)));
    // A push must write to its remote, so asking the user to open the remote for reading would not help.
    const isHidden = rightAt(path) === "none" && !isRemote;
    const unseen = explainUnseen({ path, line }, isHidden, layout, options.places);
    return unseen ?? explainReadOnly({ path, line }, isRemote, layout, options);
  });
  return found.find(({ hiddenPath }) => hiddenPath) ?? found.find(({ blocked }) => blocked) ?? found[0] ?? [];
}

/** For a path that commands do not see: a hidden one, a device, or one in the host's /tmp. Undefined for any other. */
function explainUnseen(
  { path, line }: NamedPath,
  isHidden: boolean,
  layout: Layout,
  places: Places,
): SandboxHint | [] | undefined {
  const { tier, paths, temp, shown } = layout;
  const name = displayPath(places.cwd, path);
  const isUnseen = ERRNO.denied.test(line) || ERRNO.missing.test(line);
  const blocked = isUnseen ? `reading ${name}` : undefined;
  if (isHidden && existsSync(path)) {
    const hiddenPath = pathToOpen(path, layout);
    if (hiddenPath) {
      const hint = `${hiddenPath} exists, but the sandbox hides it. ${ALLOW_READ}. Do not look for another way to it.`;
      return { hint, hiddenPath, blocked };
    }
    // A hidden folder exists for commands if something in it is shown, so its name alone proves nothing.
    if (!isUnseen && !isInsideAny(paths.hidden, path)) return [];
    // Only a deny rule hides a file of the project, and a run outside the sandbox would expose it.
    if (isInside(places.projectRoot, path) && !isInside(places.projectRoot, places.userHome)) {
      const advice = "Do not work around that. Git cannot add it, so stage other files by name.";
      return { hint: `A Read deny rule of the user's hides ${name}. ${advice}`, blocked };
    }
    const hint = `The sandbox hides ${name}. ${ALLOW_READ}, unless a Read deny rule covers it. ${IF_NEEDED}`;
    return { hint, blocked };
  }
  // A read of a missing file fails with the same words as a write of a new one, so this is no proof of a block.
  const isUnmade = tier === "bubblewrap" && isUnseen && isHidden;
  if (isUnmade && existsSync(dirname(path)) && pathToOpen(dirname(path), layout)) {
    const advice = "To write there, the user's setting sandbox.allowWrite must add it.";
    return { hint: `${name} is missing, and the sandbox hides its folder. ${advice}` };
  }
  if (isInside("/dev", path)) {
    if (!isUnseen || !isClosedDevice(path, paths.writable)) return [];
    const advice = `The user's setting sandbox.allowWrite opens a device. ${IF_NEEDED}`;
    return { hint: `The sandbox keeps ${path} from commands. ${advice}`, blocked: path };
  }
  const entry = tier === "bubblewrap" && !paths.writable.includes("/tmp") && tmpEntry(path);
  if (!entry || shown.includes(entry)) return undefined;
  if (!existsSync(path) || existsSync(join(temp, path.slice("/tmp".length)))) return [];
  return { hint: `Commands have a /tmp of their own, without ${path}. ${ALLOW_READ}.`, blocked };
}

/** For a path that the command could not change, though the user can. */
function explainReadOnly(
  { path, line }: NamedPath,
  isRemote: boolean,
  layout: Layout,
  { places, policy }: SandboxOptions,
): SandboxHint | [] {
  const { tier, rules, paths } = layout;
  const name = displayPath(places.cwd, path);
  const isRefused = isRemote || (tier === "bubblewrap" ? ERRNO.readOnly : ERRNO.denied).test(line);
  const isBusy = tier === "bubblewrap" && ERRNO.busy.test(line);
  const isMount = isBusy && rules.some((rule) => isInside(path, rule.path) && rule.right !== "write");
  const isBlocked = isMount || (isRefused && !canWrite(layout, path) && canUserWrite(path));
  if (!isBlocked) return [];
  // A run outside the sandbox would make the very change that could not be undone.
  if (policy.readOnlyPaths.some((unheld) => isInside(unheld, path) || (isMount && isInside(path, unheld)))) {
    const hint =
      `Undo cannot hold ${name}, so commands can only read there. Do not work around that; tell the user, ` +
      `whose setting sandbox.allowWrite opens it. ${REST_STANDS}`;
    return { hint, blocked: `a change to ${name}, which undo cannot hold` };
  }
  if (isMount || isInsideAny(paths.writable, path)) {
    const hint =
      `The sandbox protects ${name}: git's config and hooks, agent settings, what deny rules cover and the folders ` +
      "that hold them cannot be changed or moved. A background job cannot write in .git at all, so commit in the " +
      `foreground. ${REST_STANDS} ${EXCLUDE} ${IF_NEEDED}`;
    return { hint, blocked: `a change to ${name}` };
  }
  const cause = paths.writable.includes(places.cwd)
    ? "commands can write only to the work dir and $TMPDIR. The user's setting sandbox.allowWrite adds a folder"
    : "in plan mode the work dir is read-only, and only $TMPDIR can be written";
  return { hint: `The sandbox keeps ${name} read-only: ${cause}. ${IF_NEEDED}`, blocked: `a write to ${name}` };
}

/** The hidden path or the project that holds it. Undefined for a secret, a denied path, and a folder that is partly shown. */
function pathToOpen(path: string, { rules, paths }: Layout): string | undefined {
  const canOpen = (each: string): boolean =>
    isInsideAny(paths.closed, dirname(each)) &&
    !isInsideAny(paths.hidden, each) &&
    ![...paths.closed, ...rules.map((rule) => rule.path)].some((inner) => isInside(each, inner));
  const isProject = (folder: string): boolean => PROJECT_MARKS.some((mark) => existsSync(join(folder, mark)));
  return canOpen(path) ? (foldersAbove(path).filter(canOpen).findLast(isProject) ?? path) : undefined;
}

/** Whether the user could write there. If not, the write would fail outside the sandbox too. */
function canUserWrite(path: string): boolean {
  const nearest = [path, ...foldersAbove(path)].find((each) => existsSync(each)) ?? "/";
  // A path of which no part exists is likelier made up, as in a test's mock.
  if (nearest === "/" && dirname(path) !== "/") return false;
  return attempt(() => accessSync(nearest, constants.W_OK) ?? true) ?? false;
}
