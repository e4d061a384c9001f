// Each project gets package caches of its own, because the user's hold code that later runs unconfined.
import { existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../base/errors.js";
import type { Env, Places } from "../files/places.js";
import { searchPath } from "../shell/environment.js";

const PRIVATE = {
  XDG_CACHE_HOME: "xdg",
  npm_config_cache: "npm",
  YARN_GLOBAL_FOLDER: "yarn-global",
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
  GRADLE_USER_HOME: "gradle",
};

/** What the user installed in their cache folder stays in use, read-only. */
const INSTALLED = {
  PLAYWRIGHT_BROWSERS_PATH: "ms-playwright",
  CYPRESS_CACHE_FOLDER: "Cypress",
};

/**
 * pnpm notes its store in node_modules and refuses to change packages with any other. So for the length of such a
 * change this bash function, which runs inside the sandbox, has the note name the private store. It avoids
 * `${text/a/b}`, whose quoting differs between bash 3.2 and 5.2.
 */
const PNPM = `() { (
  set +eu
  [[ " $* " =~ " "(add|i|install|remove|rm|uninstall|update|up|dedupe|prune|rebuild|dlx|create)" " ]] || exec pnpm "$@"
  own=$XDG_CACHE_HOME/pnpm-store usual=$MINICODER_PNPM_STORE root=$PWD
  until [[ ! $root || -e $root/pnpm-lock.yaml || -e $root/pnpm-workspace.yaml ]]; do root=\${root%/*}; done
  note=\${root:-$PWD}/node_modules/.modules.yaml
  [[ $(grep -s '^ *"*storeDir' "$note") =~ (/.*)/v[0-9]+ ]] && usual=\${BASH_REMATCH[1]}
  swap() {
    from=$1/v to=$2/v
    [[ -w $note ]] && text=$(<"$note") && [[ $text == *"$from"* ]] || return
    printf '%s\\n' "\${text%%"$from"*}$to\${text#*"$from"}" >"$note"
  }
  trap 'swap "$own" "$usual"' EXIT
  swap "$usual" "$own"
  npm_config_store_dir=$own pnpm_config_store_dir=$own command pnpm "$@"
) }`;

/** Makes the cache folder if need be, and gives the variables that lead tools to it. */
export function prepareCaches(cache: string, env: Env, userHome: string): Env {
  const gradleHome = env.GRADLE_USER_HOME ?? join(userHome, ".gradle");
  const gradleCache = join(gradleHome, "caches");
  // Only in a new folder: in an old one a command may have laid links for us to follow.
  if (mkdirSync(cache, { recursive: true, mode: 0o700 })) {
    linkSettings(env.CARGO_HOME ?? join(userHome, ".cargo"), join(cache, "cargo"), [
      "config",
      "config.toml",
      "credentials.toml",
    ]);
    linkSettings(gradleHome, join(cache, "gradle"), ["gradle.properties", "init.gradle", "init.gradle.kts", "init.d"]);
  }
  const userCache = userCacheFolder(env, userHome);
  const installed = Object.entries(INSTALLED).filter(([name, dir]) => !env[name] && existsSync(join(userCache, dir)));
  return {
    ...Object.fromEntries(Object.entries(PRIVATE).map(([name, dir]) => [name, join(cache, dir)])),
    ...Object.fromEntries(installed.map(([name, dir]) => [name, join(userCache, dir)])),
    NPM_CONFIG_CACHE: undefined,
    // In another mode uv would put the links of its private cache into .venv, in place of files.
    UV_LINK_MODE: "copy",
    // Yarn 1 follows XDG_CACHE_HOME unless told otherwise. This variable would make Berry ignore a project's .yarn/cache.
    YARN_CACHE_FOLDER: hasMovedYarnCache(env, userHome) ? join(cache, "xdg/yarn") : undefined,
    GRADLE_RO_DEP_CACHE:
      env.GRADLE_RO_DEP_CACHE ?? (existsSync(join(gradleCache, "modules-2")) ? gradleCache : undefined),
    MAVEN_OPTS: `${env.MAVEN_OPTS ?? ""} -Dmaven.repo.local=${join(cache, "maven")}`.trim(),
  };
}

function hasMovedYarnCache(env: Env, userHome: string): boolean {
  const settings = attempt(() => readFileSync(join(userHome, ".yarnrc"), "utf8")) ?? "";
  return Boolean(env.YARN_CACHE_FOLDER) || settings.includes("cache-folder");
}

export function userCacheFolder(env: Env, userHome: string): string {
  if (process.platform === "darwin") return join(userHome, "Library/Caches");
  return env.XDG_CACHE_HOME ?? join(userHome, ".cache");
}

/** Only where pnpm is in use, because the function costs each command a slower start. */
export function pnpmFunction(argv: string[], { projectRoot, userHome }: Places, env: Env): Env {
  const isUsed = argv.some((word) => word.includes("pnpm")) || existsSync(join(projectRoot, "pnpm-lock.yaml"));
  if (!isUsed || !searchPath(env).some((dir) => existsSync(join(dir, "pnpm")))) return {};
  return { "BASH_FUNC_pnpm%%": PNPM, MINICODER_PNPM_STORE: pnpmStore(env, userHome) };
}

export function pnpmStore(env: Env, userHome: string): string {
  const data = env.XDG_DATA_HOME ?? join(userHome, process.platform === "darwin" ? "Library" : ".local/share");
  return join(env.PNPM_HOME ?? join(data, "pnpm"), "store");
}

function linkSettings(from: string, to: string, names: string[]): void {
  mkdirSync(to);
  for (const name of names) attempt(() => symlinkSync(join(from, name), join(to, name)));
}
