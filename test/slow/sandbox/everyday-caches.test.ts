// What the user has already downloaded serves the sandbox where an overlay mounts, and no command can change it.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { createUser, fingerprint, lendRust, SETTINGS, testsIn } from "../../support/everyday.js";
import {
  startCargoRegistry,
  startGoProxy,
  startMavenRepository,
  startModuleSite,
  startNpmRegistry,
  startPythonIndex,
} from "../../support/registries.js";
import { runCommands, testUnder } from "../../support/sandbox.js";
import { createWorld, until } from "../../support/world.js";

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

/** `cache` is the user's, under their home folder. `use` needs the packages `one` and `two`. `linked` is a hard link. */
const INSTALLERS = [
  { ...NODE, program: "npm", cache: ".npm" },
  { ...NODE, program: "pnpm", cache: ".local/share/pnpm/store", linked: "node_modules/one/name.js" },
  {
    ...PYTHON,
    program: "uv",
    files: () => ({ "pyproject.toml": PYPROJECT }),
    install: "uv sync",
    cache: ".cache/uv",
    linked: ".venv/lib/*/site-packages/one.py",
  },
  { ...NODE, program: "yarn", cache: ".cache/yarn", prepare: keepYarnAtHome },
  {
    ...NODE,
    program: "yarn-berry",
    installed: ".yarn .pnp.*",
    use: `node -r ./.pnp.cjs -e 'require("one"); require("two")'`,
    cache: ".yarn/berry",
    needsCache: true,
  },
  {
    ...PYTHON,
    program: "poetry",
    files: (index) => ({ ...poetryProject(index), "poetry.toml": "virtualenvs.in-project = true\n" }),
    cache: ".cache/pypoetry",
  },
  { ...NODE, program: "bun", cache: ".bun/install/cache", linked: "node_modules/one/name.js" },
];

const packagesIn = (downloads) => downloads.flatMap((path) => /(\w+)-1\.0[^/]*\.(tgz|whl|js)$/.exec(path)?.[1] ?? []);

describe.each(SETTINGS)("under $name as $user", (setting) => {
  const test = testsIn(setting);
  const { host } = setting;
  const hasOverlays = setting.tier === "bubblewrap";

  for (const installer of INSTALLERS) {
    const { program, installed, use, prepare } = installer;
    const { install = `${program} install`, add = `${program} add two` } = installer;

    test(program, "python3")(`${program} installs without changing the user's cache, and outlasts it`, async () => {
      const registry = await installer.start(host);
      const files = installer.files(registry);
      const { world, inside, outside } = await createUser(setting, { ...registry, files, prepare });
      const cache = join(world.home, installer.cache);
      await outside(`${install}; rm -r ${installed}`);
      const before = fingerprint(cache);
      registry.downloads.length = 0;

      await inside({ install, add, use });
      expect(new Set(packagesIn(registry.downloads))).toEqual(new Set(hasOverlays ? ["two"] : ["one", "two"]));
      expect(fingerprint(cache)).toEqual(before);

      rmSync(cache, { recursive: true });
      await outside(`${installer.needsCache ? install : use}; rm -r ${installed}`);
      await inside({ install, use });
    });
  }

  for (const { program, start, files, install = `${program} install`, linked } of INSTALLERS) {
    if (!linked) continue;
    test(program, "python3")(`a change to a file that ${program} linked reaches no other project`, async () => {
      const registry = await start(host);
      const { inside, outside } = await createUser(setting, { ...registry, files: files(registry) });
      await outside(
        `cp -R . ../outside; ${install}; (cd ../outside; ${install}); test ${linked} -ef ../outside/${linked}`,
      );
      await outside(`cp ${linked} ../before`);
      await inside({ append: `cd "$(dirname ${linked})" && for f in *; do [ -d "$f" ] || echo planted >>"$f"; done` });
      await outside(`cmp ../before ../outside/${linked}; echo planted | cat ../before - | cmp - ${linked}`);
    });
  }

  test("go", "python3")("go takes a module from the user's cache when its proxy cannot be reached", async () => {
    const env = { GOFLAGS: "-modcacherw" };
    const { inside, outside } = await createUser(setting, { ...(await startGoProxy(host)), env });
    await outside("go mod tidy; go env -w GOPROXY=$(go env GOPROXY)/gone");
    await inside({ list: "go list example.com/one" });
  });

  test("yarn-berry")("Yarn Berry keeps to a cache that lies in the project", async () => {
    const files = { ...NODE.files(), ".yarnrc.yml": { enableGlobalCache: false } };
    const { world, inside, outside } = await createUser(setting, { ...(await startNpmRegistry(host)), files });
    await outside("yarn-berry install");
    const before = world.read(".pnp.cjs");
    await inside({ install: "yarn-berry install" });
    expect(world.read(".pnp.cjs")).toBe(before);
  });

  test("yarn")("Yarn installs although the user's settings name a cache folder", async () => {
    const registry = await startNpmRegistry(host);
    registry.homeFiles[".yarnrc"] += "cache-folder ./elsewhere\n";
    const { inside } = await createUser(setting, { ...registry, files: NODE.files() });
    await inside({ install: "yarn install && node -r one -e 0" });
  });
});

describe.each(SETTINGS.filter(({ tier }) => tier === "bubblewrap"))("overlays, under $name as $user", (setting) => {
  const test = testsIn(setting);
  const { host } = setting;

  test("npm")("npm installs offline from the user's cache, and what commands do to it stays theirs", async () => {
    const registry = await startNpmRegistry(host);
    const { world, inside, outside } = await createUser(setting, { ...registry, files: NODE.files() });
    await outside("npm install; rm -r node_modules package-lock.json");
    const before = fingerprint(join(world.home, ".npm"));
    await inside({ install: "npm install --offline", spoil: "rm -r ~/.npm/_cacache && echo x >~/.npm/kept" });
    await inside({ later: "test -f ~/.npm/kept" });
    expect(fingerprint(join(world.home, ".npm"))).toEqual(before);
  });

  test("python3")("pip takes a wheel from the user's cache", async () => {
    const index = await startPythonIndex(host);
    const { inside, outside } = await createUser(setting, index);
    await outside("python3 -m venv .venv; .venv/bin/pip download -d ~/downloads one");
    index.downloads.length = 0;
    await inside({ install: ".venv/bin/pip install one" });
    expect(packagesIn(index.downloads)).toEqual([]);
  });

  test("cargo")("cargo builds offline from the user's crates", async () => {
    const registry = await startCargoRegistry(host);
    const { inside, outside } = await createUser(setting, { ...registry, prepare: lendRust });
    await outside("cargo fetch");
    await inside({ build: "cargo build --offline && target/debug/p" });
  });

  test("mvn", "python3")("Maven finds a parent POM in the user's repository", async () => {
    const repository = await startMavenRepository(host);
    const { inside, outside } = await createUser(setting, repository);
    await outside("mvn -q validate");
    await inside({ validate: "mvn -o -q validate" });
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

testUnder("bubblewrap")("a worktree shares its checkout's downloads, unless both have an agent at once", async () => {
  const world = await createWorld({ homeFiles: { ".npm/users": "" }, files: { ".minicoder/worktrees/a/file": "" } });
  const flags = ["--no-checkpoints"];
  const inWorktree = (args) => world.run(args, { cwd: world.path(".minicoder/worktrees/a") });
  const list = async () => (await runCommands(world, { list: "ls ~/.npm" }, flags, inWorktree)).list;
  const first = runCommands(world, { wait: "touch ~/.npm/first ready; until [ -e go ]; do sleep 0.1; done" }, flags);
  await until(() => world.exists("ready"));
  expect(await list()).toBe("(exit code 0)\nusers");
  world.write({ go: "" });
  await first;
  expect(await list()).toBe("(exit code 0)\nfirst\nusers");
});
