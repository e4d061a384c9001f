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

interface Cache {
  /** Its folder in the private cache. A cache without one holds installed programs, which also work read-only. */
  own?: string;
  /** Where the user's is, unless the variable is set. A cache without one is always private. */
  usual?: string;
}

/** The caches, by the variable that names each. Those that begin with MINICODER_ have no variable. */
function knownCaches(env: Env, userHome: string): Record<string, Cache> {
  const isMac = process.platform === "darwin";
  const xdg = env.XDG_CACHE_HOME ?? join(userHome, ".cache");
  const caches = isMac ? join(userHome, "Library/Caches") : xdg;
  const data = env.XDG_DATA_HOME ?? join(userHome, isMac ? "Library" : ".local/share");
  const yarn = env.XDG_DATA_HOME ? join(data, "yarn") : join(userHome, ".yarn");
  const bun = env.BUN_INSTALL ?? join(env.XDG_CACHE_HOME ?? userHome, ".bun");
  const go = env.GOPATH?.split(":")[0] || join(userHome, "go");
  return {
    XDG_CACHE_HOME: { own: "xdg" },
    npm_config_cache: { own: "npm", usual: env.NPM_CONFIG_CACHE ?? join(userHome, ".npm") },
    // Beside its store pnpm keeps the versions of itself that projects ask for in `packageManager`.
    PNPM_HOME: { own: "pnpm", usual: join(data, "pnpm") },
    YARN_CACHE_FOLDER: { own: "xdg/yarn", usual: join(caches, "yarn") },
    YARN_GLOBAL_FOLDER: { own: "yarn-global", usual: join(yarn, "berry") },
    COREPACK_HOME: { own: "xdg/node/corepack", usual: join(xdg, "node/corepack") },
    BUN_INSTALL_CACHE_DIR: { own: "bun", usual: join(bun, "install/cache") },
    DENO_DIR: { own: "deno", usual: join(caches, "deno") },
    PIP_CACHE_DIR: { own: "pip", usual: join(caches, "pip") },
    UV_CACHE_DIR: { own: "uv", usual: join(xdg, "uv") },
    UV_TOOL_DIR: { own: "uv-tools" },
    POETRY_CACHE_DIR: { own: "xdg/pypoetry", usual: join(caches, "pypoetry") },
    PRE_COMMIT_HOME: { own: "xdg/pre-commit", usual: join(xdg, "pre-commit") },
    CARGO_HOME: { own: "cargo", usual: join(userHome, ".cargo") },
    GOPATH: { own: "go" },
    GOMODCACHE: { own: "go/pkg/mod", usual: join(go, "pkg/mod") },
    GOCACHE: { own: "go-build", usual: join(caches, "go-build") },
    // An overlay would lead to the user's Gradle daemons, which run outside the sandbox.
    GRADLE_USER_HOME: { own: "gradle" },
    MINICODER_MAVEN_REPOSITORY: { own: "maven", usual: join(userHome, ".m2/repository") },
    MAVEN_USER_HOME: { own: "maven-home" },
    // Chromium does not start unless it can write its profile and crash reports.
    CHROME_CONFIG_HOME: { own: "chrome" },
    PLAYWRIGHT_BROWSERS_PATH: { usual: join(caches, "ms-playwright") },
    CYPRESS_CACHE_FOLDER: { usual: join(caches, "Cypress") },
    // pyenv rewrites its shims after each `pip install`.
    MINICODER_PYENV_SHIMS: { usual: join(env.PYENV_ROOT ?? join(userHome, ".pyenv"), "shims") },
  };
}

/** The user's caches that exist, by variable. One that commands may write, or may not read, is left out. */
export function findUserCaches(env: Env, { userHome, cwd }: Places, paths: SandboxPaths): Map<string, string> {
  const found = new Map<string, string>();
  for (const [name, { usual }] of Object.entries(knownCaches(env, userHome))) {
    const named = usual && (env[name] ?? usual);
    if (!named || !isAbsolute(named) || !existsSync(named)) continue;
    const path = real(named);
    const isTooWide = isInside(path, userHome) || isInside(path, cwd);
    if (!isTooWide && !isInsideAny([...paths.writable, ...paths.hidden], path)) found.set(name, path);
  }
  return found;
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
  const chosen: Record<string, string> = {};
  const readOnly: Record<string, string | undefined> = {};
  for (const [name, { own }] of Object.entries(knownCaches(env, userHome))) {
    const users = folders.users.get(name);
    const hasOverlay = users !== undefined && folders.overlays.has(users);
    const folder = own && !hasOverlay ? join(folders.private, own) : users;
    if (folder) chosen[name] = folder;
    if (!hasOverlay) readOnly[name] = users;
  }
  const { MINICODER_MAVEN_REPOSITORY, MINICODER_PYENV_SHIMS, ...variables } = chosen;
  const mavenTail = readOnly.MINICODER_MAVEN_REPOSITORY;
  const maven = [
    `-Dmaven.repo.local=${MINICODER_MAVEN_REPOSITORY}`,
    mavenTail && `-Dmaven.repo.local.tail=${mavenTail}`,
  ];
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
    ...(readOnly.GOMODCACHE && { GOPROXY: goProxyWith(readOnly.GOMODCACHE, env, userHome) }),
    ...(readOnly.MINICODER_PYENV_SHIMS && { "BASH_FUNC_pyenv-rehash%%": "() { :; }" }),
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
    MINICODER_USUAL_PNPM_HOME: env.PNPM_HOME ?? knownCaches(env, userHome).PNPM_HOME?.usual,
  };
}
