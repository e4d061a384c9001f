// A project's private caches start with links to what the user has already downloaded. The links lead to files that are
// read-only in the sandbox, so this works in every tier, and a tool adds its own downloads beside them.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Env, Places } from "../files/places.js";
import { userCacheFolder } from "./caches.js";

interface Share {
  /** A command that may download with this tool. */
  command: RegExp;
  /** With this file in the work dir, `make` and the like count as well. */
  manifest: string;
  /** The user's folder, and its place in the private cache. */
  from: string;
  to: string;
  /** Patterns for a path under `from`: what is left out, and what the tool rewrites in place and so needs a copy of. */
  skip?: string;
  copy?: string;
}

function shares(env: Env, userHome: string): Share[] {
  const npm = { command: /\bnpx\b|\bnpm\b.{0,200} (i|ci|install|add|update|exec|create)\b/, manifest: "package.json" };
  const cargo = { command: /\bcargo\b/, manifest: "Cargo.toml" };
  const cargoHome = env.CARGO_HOME ?? join(userHome, ".cargo");
  const goModules = env.GOMODCACHE ?? join(env.GOPATH?.split(":")[0] || join(userHome, "go"), "pkg/mod");
  const npmCache = env.npm_config_cache ?? env.NPM_CONFIG_CACHE ?? join(userHome, ".npm");
  return [
    { ...npm, from: join(npmCache, "_cacache/content-v2"), to: "npm/_cacache/content-v2" },
    { ...cargo, from: join(cargoHome, "registry/cache"), to: "cargo/registry/cache" },
    { ...cargo, from: join(cargoHome, "registry/index"), to: "cargo/registry/index", skip: "^github\\.com-", copy: "" },
    {
      command: /\bpip3?\b.{0,200} (install|download|wheel)\b/,
      manifest: "requirements.txt",
      from: env.PIP_CACHE_DIR ?? join(userCacheFolder(env, userHome), "pip"),
      to: "pip",
      skip: "^selfcheck",
    },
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

/**
 * For `node -e`. It runs in the sandbox, because commands can lay links in the private cache. It also removes links
 * whose file the user has cleaned away. `mvn install` overwrites what it installed before, so that is copied too.
 */
const LINK_SCRIPT = `
const attempt = (work) => { try { return work(); } catch {} };
const list = (dir) => attempt(() => fs.readdirSync(dir, { withFileTypes: true })) ?? [];
for (const { from, to, skip = "$^", copy = "$^" } of JSON.parse(process.argv[1])) {
  const skipped = new RegExp(skip);
  const copied = new RegExp(copy);
  const visit = (folder, isInstalled) => {
    const theirs = list(from + "/" + folder).filter(({ name }) => !skipped.test(folder + name));
    const names = new Set(theirs.map(({ name }) => name));
    const ours = new Map(list(to + "/" + folder).map((entry) => [entry.name, entry]));
    isInstalled ||= names.has("maven-metadata-local.xml");
    if (ours.size === 0 && names.size > 0) attempt(() => fs.mkdirSync(to + "/" + folder, { recursive: true }));
    for (const entry of theirs) {
      const source = from + "/" + folder + entry.name;
      const target = to + "/" + folder + entry.name;
      if (entry.isDirectory()) visit(folder + entry.name + "/", isInstalled);
      else if (ours.has(entry.name)) continue;
      else if (!isInstalled && !copied.test(folder + entry.name)) attempt(() => fs.symlinkSync(source, target));
      else attempt(() => fs.copyFileSync(source, target + ".part") ?? fs.renameSync(target + ".part", target));
    }
    for (const [name, entry] of ours) {
      const own = to + "/" + folder + name;
      if (names.has(name)) continue;
      if (entry.isDirectory()) visit(folder + name + "/", isInstalled);
      else if (!fs.existsSync(own)) attempt(() => fs.unlinkSync(own));
    }
  };
  visit("", false);
}`;

export class CacheWarmer {
  /** By folder in the private cache. Each is brought up to date once in a run. */
  readonly #done = new Set<string>();

  constructor(
    private readonly env: Env,
    private readonly places: Places,
  ) {}

  /** The program to run in the sandbox before this command, if it may use a cache that has not been linked yet. */
  programFor(command: string, cache: string): string[] | undefined {
    const { cwd, userHome } = this.places;
    const runsRecipes = /\b(make|just)\b/.test(command);
    const due = shares(this.env, userHome)
      .filter((share) => share.command.test(command) || (runsRecipes && existsSync(join(cwd, share.manifest))))
      .filter(({ from, to }) => !this.#done.has(to) && (existsSync(from) || existsSync(join(cache, to))));
    if (due.length === 0) return undefined;
    for (const { to } of due) this.#done.add(to);
    const jobs = due.map(({ from, to, skip, copy }) => ({ from, to: join(cache, to), skip, copy }));
    return [process.execPath, "-e", LINK_SCRIPT, JSON.stringify(jobs)];
  }
}
