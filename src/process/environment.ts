// What a child process inherits, and where helper programs may come from.
import { accessSync, constants, existsSync, realpathSync, statSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { attempt } from "../base/errors.js";
import type { Secrets } from "../base/secrets.js";
import { isInside } from "../files/paths.js";
import type { Env } from "../files/places.js";
import { gitEditorVariables } from "../git/commands.js";

export const SYSTEM_PATH = ["/usr/bin", "/bin"];

/** Nobody is there to close an editor or a pager, and output should arrive as it is printed. */
const UNATTENDED = {
  EDITOR: "true",
  VISUAL: undefined,
  GIT_EDITOR: undefined,
  GIT_SEQUENCE_EDITOR: undefined,
  PAGER: "cat",
  GIT_PAGER: "cat",
  GIT_TERMINAL_PROMPT: "0",
  SSH_ASKPASS_REQUIRE: "never",
  PYTHONUNBUFFERED: "1",
  // At level 0, bash takes a socket on stdin for a remote login and reads ~/.bashrc, where people export keys.
  SHLVL: "1",
};

/** Variables that lead to services that act outside the sandbox. */
const HOST_SERVICES =
  /^(SSH_AUTH_SOCK|DBUS_SESSION_BUS_ADDRESS|DOCKER_HOST|(WAYLAND_)?DISPLAY|TMUX|XDG_RUNTIME_DIR|WSL_INTEROP)$/;
/** Variables that make a program load other code. They must not reach the programs that set the sandbox up. */
const LOADERS = /^(LD_|DYLD_|PERL|GCONV_PATH$|LOCPATH$)/;

export function childEnv({ safeEnv }: Secrets): Env {
  return { ...safeEnv, ...UNATTENDED, ...gitEditorVariables(safeEnv) };
}

/** The environment for starting a sandbox, and a prefix that restores the rest of it once inside. */
export function splitEnv(env: Env): { outer: Record<string, string | undefined>; restore: string[] } {
  const entries = Object.entries(env).filter(([name, value]) => value !== undefined && !HOST_SERVICES.test(name));
  const late = entries.filter(([name]) => LOADERS.test(name)).map(([name, value]) => `${name}=${value}`);
  return {
    outer: Object.fromEntries(entries.filter(([name]) => !LOADERS.test(name))),
    restore: late.length > 0 ? ["/usr/bin/env", ...late] : [],
  };
}

export function searchPath(env: Env): string[] {
  return env.PATH?.split(":").filter(isAbsolute) ?? SYSTEM_PATH;
}

/** The first such program in `dirs` that no command could have put there. */
export function findProgram(name: string, dirs: string[], writable: string[]): string | undefined {
  const isSafe = (path: string): boolean =>
    SYSTEM_PATH.includes(dirname(path)) || !writable.some((root) => root !== "/" && isInside(root, path));
  const isUsable = (path: string): boolean => {
    accessSync(path, constants.X_OK);
    const entry = join(realpathSync.native(dirname(path)), name);
    return statSync(path).isFile() && [path, entry, realpathSync.native(path)].every(isSafe);
  };
  return dirs.map((dir) => join(dir, name)).find((path) => existsSync(path) && attempt(() => isUsable(path)));
}
