// Finds the credentials that commands can see: in the environment, the project's .env files, and tools' settings.
import { statSync } from "node:fs";
import { basename, join } from "node:path";
import { type Credential, credentialsInText, credentialsOf } from "../base/credentials.js";
import { attempt } from "../base/errors.js";
import type { CredentialSource } from "../base/secrets.js";
import { entriesOf, foldersAbove, smallText } from "../files/disk.js";
import { absolutePath } from "../files/paths.js";
import { type Env, mainCheckout, type Places } from "../files/places.js";
import { commonDirOf, gitDirOf, includedBy, userConfigs } from "../git/paths.js";
import { createAskGit } from "../git/query.js";
import { findProgram, SYSTEM_PATH, searchPath } from "../process/environment.js";

const TOOL_SETTINGS = `.npmrc .yarnrc .yarnrc.yml .bunfig.toml .config/pnpm/rc .config/pip/pip.conf .pip/pip.conf
  .config/uv/uv.toml .config/pypoetry/auth.toml .condarc .cargo/config.toml .config/go/env .m2/settings.xml
  .gradle/gradle.properties .bundle/config .gemrc .config/composer/auth.json .gradle/init.gradle
  .config/mise/config.toml .config/pnpm/auth.ini .nuget/NuGet/NuGet.Config`.split(/\s+/);
/** Variables that move a tool's settings file elsewhere. */
const SETTINGS_VARIABLES = ["GIT_CONFIG_GLOBAL", "PIP_CONFIG_FILE", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig"];
const ENV_FILE = /^\.(env[.-].+|envrc|npmrc|dev\.vars)$|\.env$/;
const ENV_FILE_GLOBS = ["*.env", "*.env.*", "*.envrc", "*.npmrc"];
const TEMPLATE = /\.(example|sample|template)$/;
const UNSEARCHED = new Set([".git", ".minicoder", "node_modules", ".venv", "venv", "__pycache__"]);
const MAX_FOLDERS = 1000;
/** A file system's clock may be this coarse, so a folder that changed more recently can change again unnoticed. */
const CLOCK_STEP_MS = 2000;

interface Listing {
  changedAt?: number;
  folders: string[];
  envFiles: string[];
}

/** The finder reports what is new since its last call. `given` come from the settings; `roots` are more folders to search. */
export function createCredentialFinder(
  places: Places,
  env: Env,
  given: Credential[],
  roots: string[] = [],
): CredentialSource["find"] {
  const { cwd, projectRoot, userHome } = places;
  const toolSettings = [
    ...TOOL_SETTINGS.map((name) => join(userHome, name)),
    ...SETTINGS_VARIABLES.flatMap((name) => env[name] ?? []),
    ...foldersAbove(projectRoot).map((folder) => join(folder, ".npmrc")),
  ];
  const listings = new Map<string, Listing>();
  const texts = new Map<string, string>();
  const inVariables = Object.entries(env).flatMap(([name, value = ""]) => credentialsOf(name, value));
  let unreported = [...inVariables, ...given];

  function listFolder(folder: string): Listing {
    const changedAt = attempt(() => statSync(folder).ctimeMs) ?? 0;
    const known = listings.get(folder);
    if (known?.changedAt === changedAt) return known;
    const listing: Listing = { folders: [], envFiles: [] };
    if (Date.now() - changedAt > CLOCK_STEP_MS) listing.changedAt = changedAt;
    for (const entry of entriesOf(folder)) {
      if (entry.isDirectory() && !UNSEARCHED.has(entry.name)) listing.folders.push(join(folder, entry.name));
      else if (isEnvFile(entry.name)) listing.envFiles.push(join(folder, entry.name));
    }
    listings.set(folder, listing);
    return listing;
  }

  /** The nearest folders come first. A Set's loop also visits what is added on the way. */
  function findEnvFiles(): string[] {
    const folders = new Set([cwd, projectRoot, mainCheckout(places), ...roots]);
    const files: string[] = [];
    for (const folder of folders) {
      const listing = listFolder(folder);
      files.push(...listing.envFiles);
      for (const inner of listing.folders.slice(0, Math.max(0, MAX_FOLDERS - folders.size))) folders.add(inner);
    }
    return files;
  }

  function readIfChanged(path: string): Credential[] {
    const text = smallText(path);
    if (text === (texts.get(path) ?? "")) return [];
    texts.set(path, text);
    // Without its NULs, a file in UTF-16 reads as ASCII.
    return credentialsInText(text.replaceAll("\0", ""));
  }

  /** A value that is committed, as in .env.example, is no secret: everyone with the repository has it. */
  function withoutTracked(credentials: Credential[]): Credential[] {
    if (credentials.length === 0) return [];
    const askGit = createAskGit(
      () => findProgram("git", [...SYSTEM_PATH, ...searchPath(env)], [projectRoot]),
      userHome,
    );
    const tracked = askGit(projectRoot, ["grep", "--cached", "-h", "-e", "", "--", ...ENV_FILE_GLOBS]);
    const values = new Set(credentialsInText(tracked ?? "").map(({ value }) => value));
    return credentials.filter(({ value }) => !values.has(value));
  }

  return (mentions) => {
    const words = mentions.split(/[\s"'`;|&<>()=]+/).filter((word) => isEnvFile(basename(word)));
    const named = words.flatMap((word) => attempt(() => absolutePath(word, cwd, userHome)) ?? []);
    const commonDir = commonDirOf(gitDirOf(projectRoot));
    const gitConfigs = [join(commonDir, "config"), ...userConfigs(userHome)];
    const found = [
      ...unreported,
      ...[...toolSettings, ...gitConfigs, ...includedBy(gitConfigs, userHome)].flatMap(readIfChanged),
      ...withoutTracked([...findEnvFiles(), ...named].flatMap(readIfChanged)),
    ];
    unreported = [];
    // A password that is the project's name would mask every path.
    return found.filter(({ value }) => !cwd.includes(value));
  };
}

function isEnvFile(name: string): boolean {
  return ENV_FILE.test(name) && !TEMPLATE.test(name);
}
