// The user's package caches hold code that later runs unconfined, so commands never write to them. A tool gets an
// overlay on the user's cache where one mounts, and otherwise a private cache of the repository.
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { attempt } from "../../base/errors.js";
import { real, smallText } from "../../files/disk.js";
import { isInside, isInsideAny } from "../../files/paths.js";
import type { Env, Places } from "../../files/places.js";
import type { SandboxPaths } from "../../policy/types.js";
import { searchPath } from "../../process/environment.js";
import { scriptText } from "../scripts/texts.js";

/** For each variable: its folder in the private cache. */
const PRIVATE = {
  XDG_CACHE_HOME: "xdg",
  npm_config_cache: "npm",
  // Beside its store pnpm keeps the versions of itself that projects ask for in `packageManager`.
  PNPM_HOME: "pnpm",
  YARN_CACHE_FOLDER: "xdg/yarn",
  YARN_GLOBAL_FOLDER: "yarn-global",
  COREPACK_HOME: "xdg/node/corepack",
  BUN_INSTALL_CACHE_DIR: "bun",
  DENO_DIR: "deno",
  PIP_CACHE_DIR: "pip",
  UV_CACHE_DIR: "uv",
  UV_TOOL_DIR: "uv-tools",
  POETRY_CACHE_DIR: "xdg/pypoetry",
  PRE_COMMIT_HOME: "xdg/pre-commit",
  CARGO_HOME: "cargo",
  GOPATH: "go",
  GOMODCACHE: "go/pkg/mod",
  GOCACHE: "go-build",
  // An overlay would lead to the user's Gradle daemons, which run outside the sandbox.
  GRADLE_USER_HOME: "gradle",
  MINICODER_MAVEN_REPOSITORY: "maven",
  MAVEN_USER_HOME: "maven-home",
  // Chromium does not start unless it can write its profile and crash reports.
  CHROME_CONFIG_HOME: "chrome",
};
/** These caches hold installed programs, which also work read-only. */
const INSTALLED = ["PLAYWRIGHT_BROWSERS_PATH", "CYPRESS_CACHE_FOLDER"];

/** For each variable: where the user's cache is unless that variable is set. */
function usualFolders(env: Env, userHome: string): Record<string, string> {
  const isMac = process.platform === "darwin";
  const xdg = env.XDG_CACHE_HOME ?? join(userHome, ".cache");
  const caches = isMac ? join(userHome, "Library/Caches") : xdg;
  const data = env.XDG_DATA_HOME ?? join(userHome, isMac ? "Library" : ".local/share");
  return {
    npm_config_cache: env.NPM_CONFIG_CACHE ?? join(userHome, ".npm"),
    PNPM_HOME: join(data, "pnpm"),
    YARN_CACHE_FOLDER: join(caches, "yarn"),
    YARN_GLOBAL_FOLDER: env.XDG_DATA_HOME ? join(data, "yarn/berry") : join(userHome, ".yarn/berry"),
    COREPACK_HOME: join(xdg, "node/corepack"),
    BUN_INSTALL_CACHE_DIR: join(env.BUN_INSTALL ?? join(env.XDG_CACHE_HOME ?? userHome, ".bun"), "install/cache"),
    DENO_DIR: join(caches, "deno"),
    PIP_CACHE_DIR: join(caches, "pip"),
    UV_CACHE_DIR: join(xdg, "uv"),
    POETRY_CACHE_DIR: join(caches, "pypoetry"),
    PRE_COMMIT_HOME: join(xdg, "pre-commit"),
    CARGO_HOME: join(userHome, ".cargo"),
    GOMODCACHE: join(env.GOPATH?.split(":")[0] || join(userHome, "go"), "pkg/mod"),
    GOCACHE: join(caches, "go-build"),
    MINICODER_MAVEN_REPOSITORY: join(userHome, ".m2/repository"),
    PLAYWRIGHT_BROWSERS_PATH: join(caches, "ms-playwright"),
    CYPRESS_CACHE_FOLDER: join(caches, "Cypress"),
    // pyenv rewrites its shims after each `pip install`.
    MINICODER_PYENV_SHIMS: join(env.PYENV_ROOT ?? join(userHome, ".pyenv"), "shims"),
  };
}

/** The user's caches that exist, by variable. One that commands may write, or may not read, is left out. */
export function findUserCaches(env: Env, { userHome, cwd }: Places, paths: SandboxPaths): Map<string, string> {
  const isUsable = (path: string): boolean =>
    ![userHome, cwd].some((folder) => isInside(path, folder)) &&
    !isInsideAny([...paths.writable, ...paths.hidden], path);
  const found = Object.entries(usualFolders(env, userHome))
    .map(([name, usual]) => [name, env[name] ?? usual] as const)
    .filter(([, path]) => isAbsolute(path) && existsSync(path))
    .map(([name, path]) => [name, real(path)] as const);
  return new Map(found.filter(([, path]) => isUsable(path)));
}

/** Makes the private cache if need be. Cargo and Gradle keep their settings beside their downloads. */
export function makePrivateCache(folder: string, env: Env, userHome: string): void {
  // Links are made only in a new folder. In an old one, a command may have planted links that lead elsewhere.
  if (!mkdirSync(folder, { recursive: true, mode: 0o700 })) return;
  const link = (from: string, to: string, names: string[]): void => {
    mkdirSync(join(folder, to));
    for (const name of names) attempt(() => symlinkSync(join(from, name), join(folder, to, name)));
  };
  link(env.CARGO_HOME ?? join(userHome, ".cargo"), "cargo", ["config", "config.toml", "credentials.toml"]);
  link(gradleHome(env, userHome), "gradle", ["gradle.properties", "init.gradle", "init.gradle.kts", "init.d"]);
}

export interface CacheFolders {
  private: string;
  /** The user's own caches, by the variable that names each. */
  users: ReadonlyMap<string, string>;
  /** The overlay mount of each of the user's caches that has one. */
  overlays: ReadonlyMap<string, string>;
}

/** The variables that lead each tool to its cache. */
export function cacheVariables(folders: CacheFolders, env: Env, { userHome, projectRoot }: Places): Env {
  const usable = [...folders.users].filter(([name, path]) => folders.overlays.has(path) || INSTALLED.includes(name));
  const readOnly = (name: string): string | undefined =>
    usable.some(([each]) => each === name) ? undefined : folders.users.get(name);
  const { MINICODER_MAVEN_REPOSITORY, MINICODER_PYENV_SHIMS, ...variables } = Object.fromEntries([
    ...Object.entries(PRIVATE).map(([name, path]) => [name, join(folders.private, path)] as const),
    ...usable,
  ]);
  const mavenTail = readOnly("MINICODER_MAVEN_REPOSITORY");
  const maven = [
    `-Dmaven.repo.local=${MINICODER_MAVEN_REPOSITORY}`,
    mavenTail && `-Dmaven.repo.local.tail=${mavenTail}`,
  ];
  const goModules = readOnly("GOMODCACHE");
  const gradleCache = join(gradleHome(env, userHome), "caches");
  return {
    ...variables,
    NPM_CONFIG_CACHE: undefined,
    // No hard link can cross from one mount to another, and uv would warn of that.
    UV_LINK_MODE: "copy",
    MAVEN_OPTS: [env.MAVEN_OPTS, ...maven].filter(Boolean).join(" "),
    // This variable is for Yarn 1. It would make a later Yarn ignore the project's .yarn/cache.
    ...(existsSync(join(projectRoot, ".yarnrc.yml")) && { YARN_CACHE_FOLDER: undefined }),
    ...(existsSync(join(gradleCache, "modules-2")) && { GRADLE_RO_DEP_CACHE: env.GRADLE_RO_DEP_CACHE ?? gradleCache }),
    ...(goModules && { GOPROXY: goProxyWith(goModules, env, userHome) }),
    ...(readOnly("MINICODER_PYENV_SHIMS") && { "BASH_FUNC_pyenv-rehash%%": "() { :; }" }),
  };
}

/** Go's cache can serve as a proxy. It comes second, since it would give the newest cached version as the latest. */
function goProxyWith(modules: string, env: Env, userHome: string): string {
  const config = process.platform === "darwin" ? "Library/Application Support" : (env.XDG_CONFIG_HOME ?? ".config");
  const saved = /^GOPROXY=(.+)/m.exec(smallText(resolve(userHome, config, "go/env")))?.[1];
  const proxies = env.GOPROXY || saved || "https://proxy.golang.org,direct";
  return proxies.replace(/^http[^,|]+/, (first) => `${first}|${pathToFileURL(modules).href}/cache/download`);
}

function gradleHome(env: Env, userHome: string): string {
  return env.GRADLE_USER_HOME ?? join(userHome, ".gradle");
}

/** The variables that define the function in pnpm.bash. It slows each command, so only where pnpm is in use. */
export function pnpmFunction(argv: string[], { projectRoot, userHome }: Places, env: Env): Env {
  const isUsed = argv.some((word) => word.includes("pnpm")) || existsSync(join(projectRoot, "pnpm-lock.yaml"));
  if (!isUsed || !searchPath(env).some((dir) => existsSync(join(dir, "pnpm")))) return {};
  return {
    "BASH_FUNC_pnpm%%": `() { (\n${scriptText("pnpm.bash")}) }`,
    MINICODER_USUAL_PNPM_HOME: env.PNPM_HOME ?? usualFolders(env, userHome).PNPM_HOME,
  };
}
