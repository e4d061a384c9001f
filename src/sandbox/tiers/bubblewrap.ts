// The arguments for bubblewrap, which builds a command's view of the file system out of mounts.
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { basename, dirname } from "node:path";
import { attempt } from "../../base/errors.js";
import { foldersAbove, real, statsOf } from "../../files/disk.js";
import { isInside, isInsideAny } from "../../files/paths.js";
import type { Env } from "../../files/places.js";
import { isInGitFolder } from "../../git/paths.js";
import type { SandboxPaths } from "../../policy/types.js";
import { searchPath } from "../../process/environment.js";
import { readProc } from "../../process/process-tree.js";
import { type Layout, movableParents, type PathRule, rightsOf } from "../confinement/layout.js";
import { scriptText } from "../scripts/texts.js";
import { gpuDevices } from "./devices.js";

const CAP_SYS_ADMIN = 1n << 21n;
/** What root needs to work on another user's files. None of them lifts a read-only mount. */
const ROOT_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER"].flatMap((name) => ["--cap-add", `CAP_${name}`]);
/** For many-mounts.pl, per architecture: the numbers of unshare, mount and capget. */
const SYSTEM_CALLS: Record<string, string[]> = { x64: ["272", "165", "125"], arm64: ["97", "40", "90"] };

/** Whether minicoder is real root. Root gets no user namespace, where it could not write to another user's project. */
export function isPrivileged(): boolean {
  if (process.getuid?.() !== 0) return false;
  const capabilities = /CapEff:\s*(\w+)/.exec(readProc("self/status"))?.[1] ?? "0";
  return (BigInt(`0x${capabilities}`) & CAP_SYS_ADMIN) !== 0n;
}

/**
 * bubblewrap reads the whole mount table again for each mount, so a thousand files under a deny rule would cost every
 * command many seconds. With `perl`, many-mounts.pl makes the innermost mounts instead, inside the finished sandbox.
 */
export function bubblewrapArgs(
  { rules, shown, paths, overlays, temp, cwd }: Layout,
  env: Env,
  perl?: string,
): string[] {
  const rightAt = rightsOf(rules);
  // A folder that is bound onto itself cannot be renamed. `git mv` cannot cross a mount, so nested repositories may move.
  const mayMove = (path: string, dir: string): boolean => !!paths.nested?.includes(path) && !isInGitFolder(dir);
  const pins = movableParents(rules, mayMove).map((path): PathRule => ({ path, right: "write" }));
  const mounts = [...rules, ...pins].filter(({ path }) => path !== "/").sort((a, b) => a.path.length - b.path.length);
  const forScript = new Set(perl ? [...pins, ...innermostBans(rules)] : []);
  const direct = mounts.filter((rule) => !forScript.has(rule));
  const scripted = mounts.filter((rule) => forScript.has(rule));
  const emptied = direct.filter(({ path, stats }) => stats?.isDirectory() && rightAt(path) === "none");
  const isVisible = (path: string): boolean =>
    !isReplaced(path) || (isInsideAny(shown, path) && !isInsideAny(paths.readable, path));
  const sockets = hostSockets(env).filter((path) => rightAt(path) === "read" && isVisible(path));
  const links = paths.toolchains.links.filter(
    (link) => rightAt(dirname(link)) === "none" && emptied.some(({ path }) => isInside(path, link)),
  );
  return [
    ...["--unshare-pid", "--as-pid-1", "--unshare-ipc", "--die-with-parent", "--new-session", "--cap-drop", "ALL"],
    ...(isPrivileged()
      ? ROOT_CAPABILITIES
      : ["--unshare-user", "--uid", `${process.getuid?.()}`, "--gid", `${process.getgid?.()}`]),
    ...[rightAt("/") === "write" ? "--bind" : "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"],
    ...gpuDevices().flatMap((path) => ["--dev-bind-try", path, path]),
    ...(existsSync("/run") ? ["--tmpfs", "/run"] : []),
    ...["--bind", temp, "/tmp"],
    ...shown.flatMap((path) => ["--ro-bind-try", path, path]),
    ...direct.flatMap((rule) => mountArgs(rule, overlays?.get(rule.path))),
    ...links.flatMap((link) => ["--symlink", real(link), link]),
    // A read-only mount does not stop connect(), so each of the host's socket files is covered with /dev/null.
    ...sockets.flatMap((path) => ["--ro-bind", "/dev/null", path]),
    ...emptied.flatMap(({ path }) => ["--remount-ro", path]),
    ...["--chdir", cwd],
    ...(perl ? manyMountsArgs(perl, scripted, cwd) : ["--"]),
  ];
}

function manyMountsArgs(perl: string, rules: PathRule[], cwd: string): string[] {
  const calls = SYSTEM_CALLS[process.arch];
  if (!calls) throw new Error(`mounting is not set up for ${process.arch}`);
  const script = [perl, "-e", scriptText("many-mounts.pl"), ...calls, cwd];
  return ["--cap-add", "CAP_SYS_ADMIN", "--", ...script, ...rules.map(({ right, path }) => `${right}:${path}`), "--"];
}

/** The rules that hide or protect a path and have no rule below them. Only those can be mounted after all others. */
function innermostBans(rules: PathRule[]): PathRule[] {
  const rightAt = rightsOf(rules);
  const parents = new Set(rules.flatMap(({ path }) => foldersAbove(path)));
  const isBan = ({ path, right }: PathRule): boolean =>
    right === "none" || (right === "read" && rightAt(dirname(path)) === "write");
  return rules.filter((rule) => isBan(rule) && !parents.has(rule.path));
}

function mountArgs({ path, right, stats }: PathRule, source = path): string[] {
  if (right === "none") return stats?.isDirectory() ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path];
  return [right === "read" ? "--ro-bind" : isInside("/dev", path) ? "--dev-bind" : "--bind", source, path];
}

function isReplaced(path: string): boolean {
  return /^\/(tmp|run|dev)\//.test(path);
}

/** The entry of /tmp that holds `path`. */
export function tmpEntry(path: string): string | undefined {
  return /^\/tmp\/[^/]+/.exec(path)?.[0];
}

/** The paths that commands need in /tmp, /run and /dev, which bubblewrap replaces with empty folders. */
export function shownPaths(paths: SandboxPaths, cwd: string, env: Env, userHome: string): string[] {
  const programs = searchPath(env).map((dir) => (basename(dir) === "bin" ? dirname(dir) : dir));
  const resolver = attempt(() => realpathSync.native("/etc/resolv.conf")) ?? "/";
  const needed = [cwd, userHome, resolver, ...programs, ...paths.writable, ...paths.readable];
  const entries = new Set(needed.filter(isReplaced).map((path) => tmpEntry(path) ?? path));
  // A mount of a link in /tmp would show its target there, without the rules that hide parts of it.
  return [...entries].filter((path) => !tmpEntry(path) || !statsOf(path)?.isSymbolicLink()).sort();
}

/** The sockets that listen on the host, and those that the environment names. */
function hostSockets(env: Env): string[] {
  const table = attempt(() => readFileSync("/proc/net/unix", "utf8")) ?? "";
  const listening = [...table.matchAll(/ 00010000 \w+ \w+ +\d+ (\/.*)/g)].map((match) => match[1]);
  const named = [env.SSH_AUTH_SOCK, env.DOCKER_HOST?.replace("unix://", "")];
  const found = [...listening, ...named].flatMap((path) => (path && attempt(() => realpathSync.native(path))) || []);
  return [...new Set(found)].filter((path) => statsOf(path)?.isSocket());
}
