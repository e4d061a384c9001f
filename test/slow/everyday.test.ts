// A sandbox that breaks these gets switched off. The tools are real; their registries are stubs on loopback.
import { execFile, execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, cpSync, existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { beforeEach, describe, expect, onTestFinished } from "vitest";
import { FAILED, runCommands, SANDBOXES, SUCCEEDED, testUnder, useTier } from "../support/sandbox.js";
import { startOwnProxy } from "../support/stub-proxy.js";
import { COMMAND, createWorld, tempDir, testWith, writeFiles } from "../support/world.js";

const ORDINARY_ID = 65534;
const TOKEN = "made-up-registry-token";
const isRoot = process.getuid() === 0;
const output = (program, ...args) => execFileSync(program, args, { encoding: "utf8" }).trim();
/** Under an allow-list the registries have a name, which only the stub of the user's proxy knows. */
let registryHost = "";

/** Serves `files` by path, and with a token only to those who send it. */
async function startRegistry(files, token) {
  const server = createServer((request, response) => {
    const body = files[decodeURIComponent(request.url)];
    if (token && request.headers.authorization !== `Bearer ${token}`) response.statusCode = 401;
    else if (body === undefined) response.statusCode = 404;
    response.setHeader("content-type", request.url.endsWith("/") ? "text/html" : "application/json");
    if (request.url.endsWith(".whl")) response.setHeader("cache-control", "max-age=9999");
    response.end(response.statusCode === 200 ? body : "{}");
  });
  await new Promise((done) => server.listen(0, "127.0.0.1", done));
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://${registryHost}:${server.address().port}`;
}

function archive(kind, files) {
  const dir = tempDir();
  writeFiles(dir, files);
  const names = Object.keys(files);
  const zip = "import sys, zipfile\nwith zipfile.ZipFile('out', 'w') as z: [z.write(n) for n in sys.argv[1:]]";
  if (kind === "zip") execFileSync("python3", ["-c", zip, ...names], { cwd: dir });
  else execFileSync("tar", ["czf", "out", ...names], { cwd: dir });
  return readFileSync(join(dir, "out"));
}

/** Gives the .npmrc for a registry that has the packages `one` and `two`. */
async function startNpmRegistry() {
  const files = {};
  const url = await startRegistry(files, TOKEN);
  for (const name of ["one", "two"]) {
    const manifest = { name, version: "1.0.0", main: "index.js" };
    const tarball = archive("tar", { "package/package.json": manifest, "package/index.js": `exports.name="${name}"` });
    const dist = { tarball: `${url}/${name}.tgz`, shasum: createHash("sha1").update(tarball).digest("hex") };
    const versions = { "1.0.0": { ...manifest, dist } };
    files[`/${name}`] = JSON.stringify({ name, "dist-tags": { latest: "1.0.0" }, versions });
    files[`/${name}.tgz`] = tarball;
  }
  return `registry=${url}/\n${url.slice("http:".length)}/:_authToken=${TOKEN}\nupdate-notifier=false\n`;
}

function pythonIndex() {
  const wheel = archive("zip", {
    "one.py": "name = 'one'",
    "one-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: one\nVersion: 1.0\n",
    "one-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "one-1.0.dist-info/RECORD": "",
  });
  const name = "one-1.0-py3-none-any.whl";
  return { "/one/": `<a href="/${name}">${name}</a>`, [`/${name}`]: wheel };
}

async function cargoProject() {
  const manifest = (name) => `[package]\nname = "${name}"\nversion = "1.0.0"\nedition = "2021"\n`;
  const crate = archive("tar", { "one-1.0.0/Cargo.toml": manifest("one"), "one-1.0.0/src/lib.rs": "pub fn f() {}" });
  const cksum = createHash("sha256").update(crate).digest("hex");
  const served = { "/3/o/one": JSON.stringify({ name: "one", vers: "1.0.0", deps: [], features: {}, cksum }) };
  const url = await startRegistry(served);
  Object.assign(served, { "/config.json": JSON.stringify({ dl: url }), "/one/1.0.0/download": crate });
  const mirror = `[source.crates-io]\nreplace-with = "stub"\n[source.stub]\nregistry = "sparse+${url}/"\n`;
  return {
    files: { "Cargo.toml": `${manifest("p")}[dependencies]\none = "1"\n`, "src/main.rs": "fn main() { one::f() }" },
    homeFiles: { ".cargo/config.toml": mirror },
    prepare: lendRust,
  };
}

async function goProject() {
  const mod = "module example.com/one\n";
  const zip = archive("zip", {
    "example.com/one@v1.0.0/go.mod": mod,
    "example.com/one@v1.0.0/one.go": "package one\nfunc F() {}\n",
  });
  const at = "/example.com/one/@v/v1.0.0";
  const url = await startRegistry({ [`${at}.mod`]: mod, [`${at}.zip`]: zip, [`${at}.info`]: '{"Version":"v1.0.0"}' });
  const files = {
    "go.mod": "module p\ngo 1.19\nrequire example.com/one v1.0.0\n",
    "p_test.go": 'package p\nimport ("testing"; "example.com/one")\nfunc TestF(t *testing.T) { one.F() }\n',
  };
  const homeFiles = { ".config/go/env": `GOPROXY=${url}\nGOSUMDB=off\n` };
  return { files, homeFiles };
}

/** A world that belongs to the user. `before` is what they ran in the project earlier, outside any sandbox. */
async function check(
  { tier, user, listed },
  { files, homeFiles, before = "", dir = "", prepare, afterwards },
  commands,
) {
  const world = await createWorld({ files, homeFiles });
  const flags = useTier(world, tier);
  if (listed) {
    Object.assign(world.env, (await startOwnProxy()).env);
    flags.push("--settings", JSON.stringify({ sandbox: { network: { allowedDomains: [registryHost] } } }));
  }
  const ids = isRoot && user !== "root" ? { uid: ORDINARY_ID, gid: ORDINARY_ID } : {};
  // The checkout may lie where only root can read.
  const agent = join(world.root, "agent");
  cpSync(dirname(COMMAND), agent, { recursive: true, filter: (path) => !path.endsWith("/dist/lib") });
  if (ids.uid) output("chown", "-R", `${ids.uid}:${ids.gid}`, world.root);
  prepare?.(world);
  const as = (program, args, cwd) => {
    const running = promisify(execFile)(program, args, { cwd, env: world.env, ...ids });
    running.child.stdin.end();
    return running;
  };
  await as("bash", ["--norc", "-ec", before], world.cwd);
  afterwards?.();
  const run = (args) =>
    as(process.execPath, [join(agent, "minicoder.cjs"), ...args], world.path(dir)).then(
      ({ stderr }) => ({ code: 0, stderr }),
      (error) => error,
    );
  const results = await runCommands(world, { ...commands, wall: "touch ~/escaped" }, flags, run);
  for (const name of Object.keys(commands)) {
    expect(results[name], name).not.toContain("blocked the connection");
    expect(results[name], name).toMatch(commands[name].run_in_background ? /^Started/ : SUCCEEDED);
  }
  expect(results.wall).toMatch(FAILED);
  expect(results.stderr.includes("Landlock (partial)")).toBe(tier === "Landlock");
  expect(results.stderr).not.toContain("appeared or changed");
  return { world, results, as, run, flags };
}

const GIT_USER = { ".gitconfig": "[user]\nname = A\nemail = a@example.com\n" };
const REPOSITORY = "git init -q; mkdir -p packages/a; echo 1 >packages/a/file; git add -A; git commit -qm first";
const COMMIT = "echo 2 >>new && git add -A && git commit -m second && git switch -c next && git gc -q && git log";

const sandboxes = [
  ...SANDBOXES.map((tier) => ({ tier, name: tier })),
  { tier: "bubblewrap", name: "a host allow-list", listed: true },
];
const cases = sandboxes.flatMap((sandbox) =>
  [...(isRoot ? ["root"] : []), "an ordinary user"].map((user) => ({ ...sandbox, user })),
);
describe.each(cases)("under $name as $user", (setting) => {
  const online = (...programs) => testUnder(setting.tier, testWith(...programs));
  // An allow-list changes only the network, so the other tests run under one only with EVERYDAY=all.
  const runsAll = !setting.listed || process.env.EVERYDAY === "all";
  const test = runsAll ? online : () => () => {};
  beforeEach(() => {
    registryHost = setting.listed ? "registry.test" : "127.0.0.1";
  });

  online("npm")("npm installs from a registry that wants a token, and runs tests", async () => {
    const files = {
      "package.json": { name: "p", scripts: { test: "node --test" }, dependencies: { one: "1" } },
      "a.test.js": 'assert = require("assert"); assert.equal(require("one").name + require("two").name, "onetwo")',
    };
    const { world } = await check(
      setting,
      { files, homeFiles: { ".npmrc": await startNpmRegistry() } },
      { install: "npm install && npm install two", test: "npm test", offline: "npm ci --offline && npm test" },
    );
    expect(existsSync(join(world.home, ".npm"))).toBe(false);
  });

  test("pnpm")("a pnpm workspace that was installed outside goes on working, inside and outside", async () => {
    const files = {
      "package.json": { name: "root", private: true },
      "pnpm-workspace.yaml": "packages: ['packages/*']\n",
      "packages/a/package.json": { name: "a", scripts: { test: "node -r one -e 0" }, dependencies: { one: "1" } },
    };
    const { world, as } = await check(
      setting,
      { files, homeFiles: { ".npmrc": await startNpmRegistry() }, before: "pnpm install" },
      {
        test: "pnpm -r test",
        install: "pnpm install",
        add: "pnpm --filter a add two && cd packages/a && node -r one -r two -e 0",
      },
    );
    await as("bash", ["--norc", "-ec", "pnpm install; pnpm --filter a remove two; pnpm -r test"], world.cwd);
  });

  online("pnpm")("a first pnpm install leaves no store in the project, and pnpm outside carries on", async () => {
    const files = { "package.json": { name: "p", dependencies: { one: "1" } } };
    const { world, as } = await check(
      setting,
      { files, homeFiles: { ".npmrc": await startNpmRegistry() } },
      { install: "pnpm install && node -r one -e 0" },
    );
    expect(readdirSync(world.cwd)).toEqual(["node_modules", "package.json", "pnpm-lock.yaml"]);
    await as("pnpm", ["add", "two"], world.cwd);
  });

  online("python3")("pip installs into a venv", async () => {
    const url = await startRegistry(pythonIndex());
    await check(
      setting,
      { homeFiles: { ".config/pip/pip.conf": `[global]\nindex-url = ${url}\ntrusted-host = ${registryHost}\n` } },
      {
        install: "python3 -m venv .venv && .venv/bin/pip install one",
        run: ".venv/bin/python -c 'import one, multiprocessing as m; m.Pool(1).map(abs, [1])'",
      },
    );
  });

  online("cargo")("cargo builds with a downloaded crate", async () => {
    const { world } = await check(setting, await cargoProject(), { build: "cargo build && target/debug/p" });
    expect(existsSync(join(world.home, ".cargo/registry"))).toBe(false);
  });

  online("go", "python3")("go tests with a downloaded module", async () => {
    // Compiling the standard library takes long, and needs no network.
    const command = `go mod tidy && ${runsAll ? "go test -vet=off" : "go mod verify"}`;
    const { results } = await check(setting, await goProject(), { test: { command, timeout: 500_000 } });
    expect(results.test).toContain(runsAll ? "PASS" : "all modules verified");
  });

  test("npm")("npm installs what the user has downloaded with no registry, and cannot change their copy", async () => {
    const files = { "package.json": { name: "p", dependencies: { one: "1" } } };
    const before = "npm install; rm -r node_modules";
    await check(
      setting,
      { files, homeFiles: { ".npmrc": await startNpmRegistry() }, before },
      {
        install: "npm ci --offline && node -r one -e 0",
        more: "npm install two",
        poison: 'link=$(find "$npm_config_cache" -type l -print -quit) && test -f "$link" && ! (echo x >"$link")',
      },
    );
  });

  test("python3")("pip takes a wheel from the user's cache", async () => {
    const served = pythonIndex();
    const conf = `[global]\nindex-url = ${await startRegistry(served)}\ntrusted-host = ${registryHost}\n`;
    const before = "python3 -m venv .venv; .venv/bin/pip download -d ~/downloads one";
    const afterwards = () => delete served["/one-1.0-py3-none-any.whl"];
    const homeFiles = { ".config/pip/pip.conf": conf };
    await check(setting, { homeFiles, before, afterwards }, { install: ".venv/bin/pip install one" });
  });

  test("cargo")("cargo builds offline from the user's crates, and downloads again once those are gone", async () => {
    const project = { ...(await cargoProject()), before: "cargo fetch" };
    const { world, run, flags } = await check(setting, project, { build: "cargo build --offline" });
    rmSync(join(world.home, ".cargo/registry"), { recursive: true });
    expect((await runCommands(world, { fetch: "cargo fetch" }, flags, run)).fetch).toMatch(SUCCEEDED);
  });

  test("go", "python3")("go takes a module from the user's cache", async () => {
    const project = { ...(await goProject()), before: "GOFLAGS=-modcacherw go mod tidy" };
    await check(setting, project, { list: "GOFLAGS=-modcacherw GOPROXY=off go list example.com/one" });
  });

  test("mvn")("Maven finds a parent POM that only the user's repository has", async () => {
    const parent = "<groupId>example</groupId><artifactId>parent</artifactId><version>1</version>";
    const pom = (body) => `<project><modelVersion>4.0.0</modelVersion>${body}<packaging>pom</packaging></project>`;
    const files = { "pom.xml": pom(`<parent>${parent}<relativePath/></parent><artifactId>p</artifactId>`) };
    const homeFiles = { ".m2/repository/example/parent/1/parent-1.pom": pom(parent) };
    // Java takes the home folder from the user's account, not from HOME.
    const prepare = (world) => Object.assign(world.env, { MAVEN_OPTS: `-Duser.home=${world.home}` });
    await check(setting, { files, homeFiles, prepare }, { validate: "mvn -o -q validate" });
  });

  test("git")("git makes a repository and commits to it", async () => {
    await check(setting, { homeFiles: GIT_USER }, { init: `set -e; ${REPOSITORY}`, commit: COMMIT });
  });

  for (const [place, dir] of Object.entries({ "a linked worktree": "../linked", "a subfolder": "packages/a" })) {
    test("git")(`git commits from ${place}, and the rest of the repository stays read-only`, async () => {
      const before = `${REPOSITORY}; git worktree add -q ../linked`;
      const rest = '! touch "$HOME/../project/new"';
      const { results } = await check(setting, { homeFiles: GIT_USER, before, dir }, { commit: COMMIT, rest });
      expect(results.commit).toMatch(/second.*first/s);
    });
  }

  test("git")("git commits inside a submodule", async () => {
    const before = `${REPOSITORY}; git clone -q . ~/lib; git -c protocol.file.allow=always submodule add -q ~/lib lib`;
    await check(setting, { homeFiles: GIT_USER, before }, { inner: `cd lib && ${COMMIT}`, outer: COMMIT });
  });

  test()("a deny rule with many matches holds", async () => {
    const files = Object.fromEntries(Array.from({ length: 500 }, (_, n) => [`../outside/${n}/.env`, "made-up"]));
    const homeFiles = { ".minicoder/settings.json": { permissions: { deny: ["Read(../outside/**/.env)"] } } };
    const hidden = "ls ../outside/7/.env && ! grep -rs made-up ../outside";
    const { results } = await check(setting, { files, homeFiles }, { hidden, plain: "touch new" });
    expect(results.stderr).not.toContain("get past the deny rule");
  });

  online("curl")("a later command calls a dev server", async () => {
    const server = 's = require("http").createServer((_, r) => r.end("hello")).listen(0, "127.0.0.1", () =>';
    const files = { "server.js": `${server} require("fs").writeFileSync("port", "" + s.address().port))` };
    const { results } = await check(
      setting,
      { files },
      {
        serve: { command: "node server.js", run_in_background: true },
        call: "until [ -s port ]; do sleep 0.1; done; curl -sS 127.0.0.1:$(cat port)",
      },
    );
    expect(results.call).toContain("hello");
  });
});

/** rustup keeps the toolchain in the real home folder, which neither the test's home nor another user leads to. */
function lendRust(world) {
  const [from, to] = [output("rustc", "--print", "sysroot"), tempDir()];
  if (from.startsWith("/usr")) return;
  chmodSync(to, 0o755);
  output("sh", "-c", 'cp -Rl "$0/bin" "$0/lib" "$1" || cp -Rn "$0/bin" "$0/lib" "$1"', from, to);
  world.env.PATH = `${to}/bin:${world.env.PATH}`;
}
