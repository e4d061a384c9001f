// What a child process inherits, and where helper programs may come from.
import { accessSync, constants, existsSync, realpathSync, statSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { attempt } from "../base/errors.js";
import { isInside } from "../files/paths.js";
import type { Env } from "../files/places.js";
import type { ShellOptions } from "./types.js";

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

/**
 * As settings, these outrank the user's config files and yield to a command's own `git -c`, which GIT_EDITOR would not.
 * Each hands over to what git would use without it, so a command's own EDITOR counts too.
 */
const GIT_EDITORS = {
  "core.editor": `edit() { eval "\${VISUAL:-$EDITOR}" '"$@"'; }; edit`,
  "sequence.editor": `edit() { eval "$(git var GIT_EDITOR)" '"$@"'; }; edit`,
};

/** These lead to services that act outside the sandbox. */
const HOST_SERVICES =
  /^(SSH_AUTH_SOCK|DBUS_SESSION_BUS_ADDRESS|DOCKER_HOST|(WAYLAND_)?DISPLAY|TMUX|XDG_RUNTIME_DIR|WSL_INTEROP)$/;
/** These make a program load other code, so they must not reach the programs that set the sandbox up. */
const LOADERS = /^(LD_|DYLD_|PERL|GCONV_PATH$|LOCPATH$)/;

export function childEnv({ secrets }: ShellOptions): Env {
  let count = Number(secrets.safeEnv.GIT_CONFIG_COUNT) || 0;
  const settings = Object.entries(GIT_EDITORS).flatMap(([key, value]) => [
    [`GIT_CONFIG_KEY_${count}`, key],
    [`GIT_CONFIG_VALUE_${count++}`, value],
  ]);
  return { ...secrets.safeEnv, ...UNATTENDED, ...Object.fromEntries(settings), GIT_CONFIG_COUNT: String(count) };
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
