// A project's private caches start with what the user has already downloaded: links where the tool can use them, and
// otherwise copies of the packages that the project names. The links lead to files that are read-only in the sandbox,
// so this works in every tier, and a tool adds its own downloads beside them.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Env, Places } from "../files/places.js";
import { type CacheJob, cacheProgram } from "./cache-scripts.js";
import { pnpmStore, userCacheFolder } from "./caches.js";
import { statsOf } from "./layout.js";

const RECIPE_RUNNERS = /\b(make|just)\b/;

interface Share extends CacheJob {
  /** A command that may download with this tool. */
  command: RegExp;
  /** With this file in the work dir, `make` and the like count as well. */
  manifest: string;
  /** The commands that count beside the manifest, if it is more than those. */
  recipes?: RegExp;
  /** The folder under `from` that changes when the user cleans the cache, if `from` itself does not. */
  cleaned?: string;
}

function shares(env: Env, userHome: string): Share[] {
  return [...javaScriptShares(env, userHome), ...pythonShares(env, userHome), ...compilerShares(env, userHome)];
}

function javaScriptShares(env: Env, userHome: string): Share[] {
  const npmCache = env.npm_config_cache ?? env.NPM_CONFIG_CACHE ?? join(userHome, ".npm");
  const yarn = { command: /\byarn(pkg)?\b/, manifest: "yarn.lock" };
  const berryHome = env.XDG_DATA_HOME ? join(env.XDG_DATA_HOME, "yarn/berry") : join(userHome, ".yarn/berry");
  const bunHome = env.BUN_INSTALL ?? join(env.XDG_CACHE_HOME ?? userHome, ".bun");
  return [
    {
      command: /\bnpx\b|\bnpm\b.{0,200} (i|ci|install|add|update|exec|create)\b/,
      manifest: "package.json",
      from: join(npmCache, "_cacache/content-v2"),
      to: "npm/_cacache/content-v2",
    },
    {
      command: /\bpnpm\b.{0,200} (i|install|add|update|up|dedupe)\b/,
      manifest: "pnpm-lock.yaml",
      from: pnpmStore(env, userHome),
      to: "xdg/pnpm-store",
      script: "pnpm",
    },
    {
      ...yarn,
      from: join(yarnClassicCache(env, userHome), "v6"),
      to: "xdg/yarn/v6",
      skip: "^\\.tmp$",
      whole: "",
      marker: ".yarn-metadata.json",
    },
    { ...yarn, from: join(env.YARN_GLOBAL_FOLDER ?? berryHome, "cache"), to: "yarn-global/cache", script: "berry" },
    {
      command: /\bbunx?\b/,
      manifest: "bun.lock",
      from: env.BUN_INSTALL_CACHE_DIR ?? join(bunHome, "install/cache"),
      to: "bun",
      // Only scopes, unpacked packages and the registry's answers are kept.
      skip: "^(?!@[^/]+$|.*@@@\\d+$|.*\\.npm$)",
      whole: "@@@\\d+$",
    },
    {
      command: /\bdeno\b/,
      manifest: "deno.lock",
      // Not its npm packages: Deno refuses to load one whose real path is outside its cache.
      from: join(env.DENO_DIR ?? join(userCacheFolder(env, userHome), "deno"), "remote"),
      to: "deno/remote",
    },
  ];
}

function yarnClassicCache(env: Env, userHome: string): string {
  if (env.YARN_CACHE_FOLDER) return env.YARN_CACHE_FOLDER;
  if (env.XDG_CACHE_HOME) return join(env.XDG_CACHE_HOME, "yarn");
  if (process.platform === "darwin") return join(userHome, "Library/Caches/Yarn");
  return join(process.getuid?.() === 0 ? "/usr/local/share" : userHome, ".cache/yarn");
}

function pythonShares(env: Env, userHome: string): Share[] {
  const userCache = userCacheFolder(env, userHome);
  // uv and pre-commit use this folder on macOS too.
  const xdgCache = env.XDG_CACHE_HOME ?? join(userHome, ".cache");
  const uv = { command: /\buvx?\b/, manifest: "uv.lock", from: env.UV_CACHE_DIR ?? join(xdgCache, "uv"), to: "uv" };
  const poetryCache = env.POETRY_CACHE_DIR ?? join(userCache, "pypoetry");
  return [
    {
      command: /\bpip3?\b.{0,200} (install|download|wheel)\b/,
      manifest: "requirements.txt",
      from: env.PIP_CACHE_DIR ?? join(userCache, "pip"),
      to: "pip",
      skip: "^selfcheck",
    },
    { ...uv, script: "uv", cleaned: "archive-v0" },
    // The index's answers, and wheels built from source. uv builds inside `src`, and writes to its locks.
    { ...uv, skip: "^(?!(sdists|simple)-v)|^sdists-v\\d+/(?!pypi|index|url)|/src$|\\.lock$" },
    {
      command: /\bpoetry\b/,
      manifest: "poetry.lock",
      from: join(poetryCache, "artifacts"),
      to: "xdg/pypoetry/artifacts",
    },
    {
      command: /\bpoetry\b/,
      manifest: "pyproject.toml",
      // A script may call `poetry run`, which would otherwise make an empty environment.
      recipes: /^/,
      from: join(poetryCache, "virtualenvs"),
      to: "xdg/pypoetry/virtualenvs",
      copy: "^envs\\.toml$",
      whole: "",
    },
    {
      command: /\bpre[-_]commit\b|\bgit\b.{0,200} (commit|merge|push|pull|rebase|checkout|switch)\b/,
      manifest: ".pre-commit-config.yaml",
      from: env.PRE_COMMIT_HOME ?? join(xdgCache, "pre-commit"),
      to: "xdg/pre-commit",
      script: "preCommit",
    },
  ];
}

function compilerShares(env: Env, userHome: string): Share[] {
  const cargo = { command: /\bcargo\b/, manifest: "Cargo.toml" };
  const cargoHome = env.CARGO_HOME ?? join(userHome, ".cargo");
  const goModules = env.GOMODCACHE ?? join(env.GOPATH?.split(":")[0] || join(userHome, "go"), "pkg/mod");
  return [
    { ...cargo, from: join(cargoHome, "registry/cache"), to: "cargo/registry/cache" },
    { ...cargo, from: join(cargoHome, "registry/index"), to: "cargo/registry/index", skip: "^github\\.com-", copy: "" },
    {
      command: /\bgo +(build|test|run|vet|mod|get|install|generate|list)\b/,
      manifest: "go.mod",
      from: join(goModules, "cache/download"),
      to: "go/pkg/mod/cache/download",
      skip: "^sumdb$|/@v/list$|\\.(lock|partial|tmp)$",
    },
    {
      command: /\bmvnw?\b/,
      manifest: "pom.xml",
      from: join(userHome, ".m2/repository"),
      to: "maven",
      skip: "\\.lastUpdated$|^\\.",
      copy: "-SNAPSHOT/|/(_remote\\.repositories|resolver-status\\.properties|maven-metadata[^/]*)$",
    },
    {
      command: /\bgradlew\b/,
      manifest: "gradlew",
      from: join(env.GRADLE_USER_HOME ?? join(userHome, ".gradle"), "wrapper/dists"),
      to: "gradle/wrapper/dists",
      skip: "\\.(lck|part)$|^[^/]+/[^/]+/[^/]+/(docs|src)$",
    },
  ];
}

export class CacheWarmer {
  /** For each share: when the user's folder had last changed, as of the latest update. */
  readonly #updated = new Map<string, number>();

  constructor(
    private readonly env: Env,
    private readonly places: Places,
  ) {}

  /** The program to run in the sandbox before this command, if it may use a cache that is not up to date. */
  programFor(command: string, cache: string): string[] | undefined {
    const { cwd, projectRoot, userHome } = this.places;
    const jobs: CacheJob[] = [];
    for (const share of shares(this.env, userHome)) {
      const runsRecipes = (share.recipes ?? RECIPE_RUNNERS).test(command) && existsSync(join(cwd, share.manifest));
      if (!share.command.test(command) && !runsRecipes) continue;
      const to = join(cache, share.to);
      const key = `${share.script} ${share.to}`;
      // Cleaning a cache changes this time, so the links that it broke are removed in mid-run too.
      const changedAt = statsOf(`${share.from}/${share.cleaned ?? ""}`)?.mtimeMs ?? 0;
      if (this.#updated.get(key) === changedAt || (changedAt === 0 && !existsSync(to))) continue;
      this.#updated.set(key, changedAt);
      jobs.push({ ...share, to });
    }
    return jobs.length > 0 ? cacheProgram(jobs, [...new Set([cwd, projectRoot])]) : undefined;
  }
}
