// What the user has already downloaded serves the sandbox, read-only.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { createUser, fingerprint, lendRust, SETTINGS, testsIn } from "../support/everyday.js";
import {
  startCargoRegistry,
  startGoProxy,
  startMavenRepository,
  startModuleSite,
  startNpmRegistry,
  startPythonIndex,
} from "../support/registries.js";

const NODE = {
  start: startNpmRegistry,
  files: () => ({ "package.json": { name: "p", dependencies: { one: "1" } } }),
  installed: "node_modules",
  use: "node -r one -r two -e 0",
};
const PYPROJECT = '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["one"]\n';
const PYTHON = { start: startPythonIndex, installed: ".venv", use: ".venv/bin/python -c 'import one, two'" };
const poetryProject = ({ url }) => ({
  "pyproject.toml": `${PYPROJECT}[tool.poetry]\npackage-mode = false\nsource = [{ name = "stub", url = "${url}" }]\n`,
});

/** Otherwise root's cache is in /usr/local. */
const keepYarnAtHome = ({ env, home }) => Object.assign(env, { XDG_CACHE_HOME: join(home, ".cache") });

/** `cache` is the user's, under their home folder. `use` needs the packages `one` and `two`. */
const INSTALLERS = [
  { ...NODE, program: "npm", cache: ".npm" },
  { ...NODE, program: "pnpm", cache: ".local/share/pnpm/store" },
  {
    ...PYTHON,
    program: "uv",
    files: () => ({ "pyproject.toml": PYPROJECT }),
    install: "uv sync",
    cache: ".cache/uv",
  },
  { ...NODE, program: "yarn", cache: ".cache/yarn", prepare: keepYarnAtHome },
  {
    ...NODE,
    program: "yarn-berry",
    installed: ".yarn .pnp.*",
    use: `node -r ./.pnp.cjs -e 'require("one"); require("two")'`,
    cache: ".yarn/berry",
  },
  {
    ...PYTHON,
    program: "poetry",
    files: (index) => ({ ...poetryProject(index), "poetry.toml": "virtualenvs.in-project = true\n" }),
    cache: ".cache/pypoetry",
  },
  { ...NODE, program: "bun", cache: ".bun/install/cache" },
];

const packagesIn = (downloads) => downloads.flatMap((path) => /(\w+)-1\.0[^/]*\.(tgz|whl|js)$/.exec(path)?.[1] ?? []);

describe.each(SETTINGS)("under $name as $user", (setting) => {
  const test = testsIn(setting);
  const { host } = setting;

  for (const installer of INSTALLERS) {
    const { program, installed, use, prepare } = installer;
    const { install = `${program} install`, add = `${program} add two` } = installer;

    test(program, "python3")(`${program} downloads only what the user lacks, and outlasts their cache`, async () => {
      const registry = await installer.start(host);
      const files = installer.files(registry);
      const { world, inside, outside } = await createUser(setting, { ...registry, files, prepare });
      const cache = join(world.home, installer.cache);
      await outside(`${install}; rm -r ${installed}`);
      const before = fingerprint(cache);
      registry.downloads.length = 0;

      await inside({ install, add, use });
      expect(new Set(packagesIn(registry.downloads))).toEqual(new Set(["two"]));
      expect(fingerprint(cache)).toEqual(before);

      rmSync(cache, { recursive: true });
      await outside(`${use}; rm -r ${installed}`);
      await inside({ install, use });
    });
  }

  test("npm")("a command cannot change the user's download through its link", async () => {
    const registry = await startNpmRegistry(host);
    const { inside, outside } = await createUser(setting, { ...registry, files: NODE.files() });
    await outside("npm install");
    const find = 'link=$(find "$npm_config_cache" -type l -print -quit) && test -f "$link"';
    await inside({
      install: "npm ci --offline",
      write: `${find} && ! (echo x >"$link")`,
      hardLink: `${find} && ! ln -L "$link" mine`,
    });
  });

  test("python3")("pip takes a wheel from the user's cache", async () => {
    const index = await startPythonIndex(host);
    const { inside, outside } = await createUser(setting, index);
    await outside("python3 -m venv .venv; .venv/bin/pip download -d ~/downloads one");
    index.downloads.length = 0;
    await inside({ install: ".venv/bin/pip install one" });
    expect(packagesIn(index.downloads)).toEqual([]);
  });

  test("cargo")("cargo builds offline from the user's crates, and downloads once they vanish in mid-run", async () => {
    const registry = await startCargoRegistry(host);
    const { world, inside, outside } = await createUser(setting, { ...registry, prepare: lendRust });
    await outside("cargo fetch");
    const bash = (command) => ({ calls: [["Bash", { command }]] });
    world.api.replies.push(bash("cargo build --offline"), () => {
      rmSync(join(world.home, ".cargo/registry"), { recursive: true });
      return bash("target/debug/p && touch built-offline");
    });
    await inside({ built: "test -f built-offline", fetch: "cargo fetch" });
  });

  test("go", "python3")("go takes a module from the user's cache", async () => {
    const env = { GOFLAGS: "-modcacherw" };
    const { inside, outside } = await createUser(setting, { ...(await startGoProxy(host)), env });
    await outside("go mod tidy");
    await inside({ list: "GOPROXY=off go list example.com/one" });
  });

  test("mvn", "python3")("Maven finds a parent POM in the user's repository", async () => {
    const repository = await startMavenRepository(host);
    const { inside, outside } = await createUser(setting, repository);
    await outside("mvn -q validate");
    await inside({ validate: "mvn -o -q validate" });
  });

  test("yarn")("Yarn downloads a package that the user's cache holds only in part", async () => {
    const registry = await startNpmRegistry(host);
    const { inside, outside } = await createUser(setting, {
      ...registry,
      files: NODE.files(),
      prepare: keepYarnAtHome,
    });
    await outside("yarn install; rm -r node_modules ~/.cache/yarn/v6/*/node_modules/one/.yarn-metadata.json");
    await inside({ install: "yarn install && node -r one -e 0" });
  });

  test("yarn")("Yarn installs although the user's settings name a cache folder", async () => {
    const registry = await startNpmRegistry(host);
    registry.homeFiles[".yarnrc"] += "cache-folder ./elsewhere\n";
    const { inside } = await createUser(setting, { ...registry, files: NODE.files() });
    await inside({ install: "yarn install && node -r one -e 0" });
  });

  test("yarn-berry")("Yarn Berry keeps to a cache that lies in the project", async () => {
    const files = { ...NODE.files(), ".yarnrc.yml": { enableGlobalCache: false } };
    const { world, inside, outside } = await createUser(setting, { ...(await startNpmRegistry(host)), files });
    await outside("yarn-berry install");
    const before = world.read(".pnp.cjs");
    await inside({ install: "yarn-berry install" });
    expect(world.read(".pnp.cjs")).toBe(before);
  });

  test("deno")("Deno downloads only the modules that the user lacks, and still loads npm packages", async () => {
    const { url, downloads, env } = await startModuleSite(host);
    const { homeFiles } = await startNpmRegistry(host);
    const files = {
      "one.js": `import "${url}/one-1.0.js"; import "npm:one@1"`,
      "two.js": `import "${url}/two-1.0.js"`,
    };
    const { world, inside, outside } = await createUser(setting, { files, homeFiles, env });
    await outside("deno run -A one.js");
    downloads.length = 0;
    await inside({ one: "deno run -A one.js", two: "deno run -A two.js" });
    expect(packagesIn(downloads)).toEqual(["two"]);
    rmSync(join(world.home, ".cache/deno"), { recursive: true });
    await inside({ one: "deno run -A one.js" });
  });

  test("poetry", "python3")(
    "Poetry runs in the user's environment, and makes a new one for another project",
    async () => {
      const index = await startPythonIndex(host);
      const project = poetryProject(index);
      const run = "poetry run python -c 'import one'";
      const files = { ...project, "other/pyproject.toml": project["pyproject.toml"], "test.sh": run };
      const { inside, outside } = await createUser(setting, { ...index, files });
      await outside("poetry install");
      await inside({ script: "sh test.sh", other: `cd other && poetry install && ${run}` });
    },
  );
});
