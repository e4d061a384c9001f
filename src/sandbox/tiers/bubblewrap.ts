import { existsSync, readFileSync, realpathSync } from "node:fs";
import { basename, dirname } from "node:path";
import { attempt } from "../../base/errors.js";
import { foldersAbove, real, statsOf } from "../../files/disk.js";
import { isInside } from "../../files/paths.js";
import type { Env } from "../../files/places.js";
import type { SandboxPaths } from "../../policy/types.js";
import { searchPath } from "../../process/environment.js";
import { readProc } from "../../process/process-tree.js";
import { gpuDevices } from "./devices.js";
import { isSolid, type Layout, movableParents, type Rule, rightsOf } from "./layout.js";
import { manyMountsArgs } from "./many-mounts.js";

const CAP_SYS_ADMIN = 1n << 21n;
/** What root needs to work on another user's files. None of them lifts a read-only mount. */
const ROOT_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER"].flatMap((name) => ["--cap-add", `CAP_${name}`]);

let privileged: boolean | undefined;

/** Real root needs no user namespace, and in one could not write to a project that another user owns. */
export function isPrivileged(): boolean {
  if (process.getuid?.() !== 0) return false;
  privileged ??= (BigInt(`0x${/CapEff:\s*(\w+)/.exec(readProc("self/status"))?.[1] ?? 0}`) & CAP_SYS_ADMIN) !== 0n;
  return privileged;
}

/** With `perl`, the mounts that only take something away are left to a script, which is quicker for many. */
export function bubblewrapArgs(layout: Layout, env: Env, perl?: string): string[] {
  const { shown, walls, overlays } = layout;
  const isUnder = (roots: string[], path: string): boolean => roots.some((root) => isInside(root, path));
  const solid = layout.rules.filter(isSolid);
  const rightAt = rightsOf(solid);
  const pins = movableParents(solid, foldersToPin).map((path): Rule => ({ path, right: "write" }));
  const mounts = [...solid, ...pins].filter(({ path }) => path !== "/").sort((a, b) => a.path.length - b.path.length);
  const late = new Set(perl ? [...pins, ...innermostBans(solid)] : []);
  const rules = mounts.filter((rule) => !late.has(rule));
  const scripted = mounts.filter((rule) => late.has(rule));
  const emptied = rules.filter(({ path, stats }) => stats?.isDirectory() && rightAt(path) === "none");
  const sockets = hostSockets(env).filter(
    (path) =>
      rightAt(path) === "read" && (!isReplaced(path) || (isUnder(shown, path) && !isUnder(walls.readable, path))),
  );
  const links = walls.toolchains.links.filter(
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
    ...["--bind", layout.temp, "/tmp"],
    ...shown.flatMap((path) => ["--ro-bind-try", path, path]),
    ...rules.flatMap((rule) => mountArgs(rule, overlays?.get(rule.path))),
    ...links.flatMap((link) => ["--symlink", real(link), link]),
    // A read-only mount does not stop connect().
    ...sockets.flatMap((path) => ["--ro-bind", "/dev/null", path]),
    ...emptied.flatMap(({ path }) => ["--remount-ro", path]),
    ...["--chdir", layout.cwd],
    ...(perl ? manyMountsArgs(perl, scripted, layout.cwd) : ["--"]),
  ];
}

/** A pin is a mount, and `git mv` fails from one mount to another. So a nested repository is pinned only from its `.git` down. */
function foldersToPin({ path, isNested }: Rule): string[] {
  return foldersAbove(path).filter((dir) => !isNested || `${dir}/`.includes("/.git/"));
}

/** The rules that take a right away and have no rule beneath them, so that they can be mounted last. */
function innermostBans(rules: Rule[]): Rule[] {
  const rightAt = rightsOf(rules);
  const parents = new Set(rules.flatMap(({ path }) => foldersAbove(path)));
  const isBan = ({ path, right }: Rule): boolean =>
    right === "none" || (right === "read" && rightAt(dirname(path)) === "write");
  return rules.filter((rule) => isBan(rule) && !parents.has(rule.path));
}

function mountArgs({ path, right, stats }: Rule, source = path): string[] {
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

/** What commands need from the folders that the sandbox replaces. */
export function shownPaths(walls: SandboxPaths, cwd: string, env: Env, userHome: string): string[] {
  const programs = searchPath(env).map((dir) => (basename(dir) === "bin" ? dirname(dir) : dir));
  const resolver = attempt(() => realpathSync.native("/etc/resolv.conf")) ?? "/";
  const needed = [cwd, userHome, resolver, ...programs, ...walls.writable, ...walls.readable];
  return [...new Set(needed.filter(isReplaced).map((path) => tmpEntry(path) ?? path))].sort();
}

/** The sockets that listen on the host, and those that the environment names. */
function hostSockets(env: Env): string[] {
  const table = attempt(() => readFileSync("/proc/net/unix", "utf8")) ?? "";
  const listening = [...table.matchAll(/ 00010000 \w+ \w+ +\d+ (\/.*)/g)].map((match) => match[1]);
  const named = [env.SSH_AUTH_SOCK, env.DOCKER_HOST?.replace("unix://", "")];
  const found = [...listening, ...named].flatMap((path) => (path && attempt(() => realpathSync.native(path))) || []);
  return [...new Set(found)].filter((path) => statsOf(path)?.isSocket());
}
