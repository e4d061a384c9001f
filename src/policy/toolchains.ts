// What commands still see where the user's files are hidden: installed tools, their settings and linked dependencies.
import { existsSync, readlinkSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { attempt } from "../base/errors.js";
import { entriesOf, foldersAbove, real, smallText } from "../files/disk.js";
import { absolutePath, isInside } from "../files/paths.js";
import { type Env, type Places, projectFolders } from "../files/places.js";
import { includedBy, userConfigs } from "../git/paths.js";

const words = (text: string): string[] => text.split(/\s+/);

/** Tools' folders and settings in the home folder, which stay visible to commands. */
const TOOLS = words(`.gitconfig .config/git .gitignore_global .config/husky .terminfo .fonts .local/share/fonts
  .config/fontconfig .npmrc .yarnrc .yarnrc.yml .bunfig.toml .config/pnpm .config/yarn .nvm .volta .bun .deno
  .local/share/fnm .local/share/pnpm Library/pnpm .cache/puppeteer .pyenv .pip .config/pip .config/uv .config/ruff
  .config/pypoetry .local/lib .local/include .local/pipx .local/share/pipx .local/share/uv/python .local/share/uv/tools
  .local/share/pypoetry .local/share/virtualenvs .virtualenvs Library/Python .condarc .conda .cargo .rustup
  .config/go .m2 .sdkman .jdks .gradle/caches .gradle/jdks .gradle/gradle.properties .gradle/init.gradle
  .gradle/init.gradle.kts .gradle/init.d .asdf .config/mise .local/share/mise .local/state/mise .rbenv .rvm .gem
  .gemrc .bundle .local/share/gem .dotnet .nuget .ghcup .opam .nix-profile .local/state/nix`);
/** Files that tools look for in each folder above the project, and that stay visible there. */
const INHERITED = words(`node_modules .editorconfig .tool-versions .nvmrc .node-version .python-version .ruby-version
  .npmrc .yarnrc .yarnrc.yml .cargo/config.toml rust-toolchain.toml mise.toml`);
/** Variables that name a tool's folder or file, or a list of them. What they name stays visible. */
const VARIABLES = words(`JAVA_HOME GOROOT CARGO_HOME RUSTUP_HOME PYENV_ROOT NVM_DIR PNPM_HOME VIRTUAL_ENV CONDA_PREFIX
  ANDROID_HOME PYTHONPATH NODE_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH BASH_ENV GIT_CONFIG_GLOBAL PIP_CONFIG_FILE
  NPM_CONFIG_USERCONFIG npm_config_userconfig RIPGREP_CONFIG_PATH SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS
  REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO CARGO_HTTP_CAINFO`);
/** A line of git's or npm's settings that names another file which the tool reads. */
const NAMED_FILE =
  /^\s*(?:excludesFile|attributesFile|hooksPath|template(?:Dir)?|sslCAInfo|cafile)\s*=\s*"?([^"\n]+)/gim;
/** Folders that hold the data of many programs, so no PATH entry or variable shows one whole. */
const SHARED_FOLDERS = words(".local .local/share .config .cache Library Desktop Documents Downloads");
const PROGRAM_FOLDER = /^(s?bin|\.bin|shims|condabin)$/;

export interface Toolchains {
  /** Real paths. */
  paths: string[];
  /** The symbolic links that lead to them, such as a dotfile manager makes. */
  links: string[];
}

/** `hidden` are the folders that hold the user's files. Nothing that is or holds one of them is given. */
export function findToolchains(places: Places, env: Env, hidden: string[]): Toolchains {
  const { userHome, projectRoot } = places;
  const tooWide = [...hidden, ...SHARED_FOLDERS.map((name) => real(join(userHome, name)))];
  const isNarrow = (path: string): boolean => !tooWide.some((folder) => isInside(real(path), folder));
  const isHidden = (path: string): boolean => hidden.some((folder) => isInside(folder, path));
  /** A program needs the libraries beside its `bin` folder. */
  const installation = (folder: string): string[] =>
    PROGRAM_FOLDER.test(basename(folder)) && isNarrow(dirname(folder)) ? [folder, dirname(folder)] : [folder];
  // Commands can plant links in the project, so a path inside it never makes another visible.
  const isUsers = (path: string): boolean => isInside(projectRoot, userHome) || !isInside(projectRoot, path);
  const listedIn = (name: string): string[] => env[name]?.split(":").filter(isAbsolute) ?? [];

  const programFolders = [...listedIn("PATH"), dirname(process.execPath)];
  const named = [
    ...programFolders.map((folder) => resolve(folder)).flatMap(installation),
    ...VARIABLES.flatMap(listedIn),
    ...TOOLS.map((name) => movedByVariable(name, env) ?? join(userHome, name)),
    ...foldersAbove(projectRoot).flatMap((folder) => INHERITED.map((name) => join(folder, name))),
    ...namedInSettings(userHome),
  ].filter((path) => existsSync(path) && isUsers(path) && isNarrow(path));
  const linked = named
    .filter((path) => isHidden(path) && basename(path) !== "node_modules")
    .flatMap(linksIn)
    .map(targetOf)
    .flatMap((target) => (PROGRAM_FOLDER.test(basename(dirname(target))) ? installation(dirname(target)) : target));
  const wanted = [...named, ...linked, ...linkedDependencies(places)];
  const all = wanted.filter((path) => existsSync(path) && isNarrow(path));
  const links = [...hidden.flatMap(linksIn), ...all.flatMap(linksOnTheWay)];
  return { paths: [...new Set(all.map(real))], links: [...new Set(links)] };
}

/** Where a path under the home folder is instead, if a variable has moved its folder. */
export function movedByVariable(name: string, env: Env): string | undefined {
  const folders = { ".config/": env.XDG_CONFIG_HOME, ".local/share/": env.XDG_DATA_HOME, ".cargo/": env.CARGO_HOME };
  const [usual = "", moved] = Object.entries(folders).find(([folder]) => name.startsWith(folder)) ?? [];
  return moved ? resolve(moved, name.slice(usual.length)) : undefined;
}

function namedInSettings(userHome: string): string[] {
  const included = includedBy(userConfigs(userHome), userHome);
  const values = [...userConfigs(userHome), ...included, join(userHome, ".npmrc")]
    .flatMap((file) => [...smallText(file).matchAll(NAMED_FILE)])
    .map(([, value = ""]) => value.trim())
    .filter((value) => /^~?\//.test(value));
  return [...included, ...values.map((value) => absolutePath(value, userHome, userHome))];
}

/** What `npm link`, a `file:` dependency or a shared environment leads to. Any other target of a link stays hidden. */
function linkedDependencies(places: Places): string[] {
  return projectFolders(places).flatMap((folder) => {
    const modules = join(folder, "node_modules");
    const scopes = entriesOf(modules).flatMap(({ name }) => (name.startsWith("@") ? join(modules, name) : []));
    const links = [folder, modules, ...scopes].flatMap(linksIn);
    const isDependency = (link: string): boolean =>
      link === modules
        ? basename(real(link)) === "node_modules"
        : existsSync(join(link, dirname(link) === folder ? "pyvenv.cfg" : "package.json"));
    return links
      .filter(isDependency)
      .map(targetOf)
      .filter((target) => !isInside(places.projectRoot, target));
  });
}

function linksIn(folder: string): string[] {
  return entriesOf(folder).flatMap((entry) => (entry.isSymbolicLink() ? join(folder, entry.name) : []));
}

/** Follows the link one step only, so that a further link on the way is found too. */
function targetOf(link: string): string {
  return resolve(real(dirname(link)), attempt(() => readlinkSync(link)) ?? link);
}

function linksOnTheWay(path: string): string[] {
  if (real(path) === path) return [];
  const steps = [path, ...foldersAbove(path)].map((step) => join(real(dirname(step)), basename(step)));
  return steps.filter((step) => real(step) !== step);
}
