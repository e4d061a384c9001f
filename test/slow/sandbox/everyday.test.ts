// A sandbox that breaks these gets switched off. The tools are real; their registries are stubs on loopback.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { createUser, lendRust, SETTINGS, testsIn } from "../../support/everyday.js";
import {
  startCargoRegistry,
  startGoProxy,
  startMavenRepository,
  startNpmRegistry,
  startPythonIndex,
} from "../../support/registries.js";

describe.each(SETTINGS.map((setting) => ({ ...setting, listed: false })))("under $name as $user", (setting) => {
  const test = testsIn(setting);
  const { host } = setting;

  test("npm")("npm installs from a registry that wants a token, and runs tests", async () => {
    const files = {
      "package.json": { name: "p", scripts: { test: "node --test" }, dependencies: { one: "1" } },
      "a.test.js": 'assert = require("assert"); assert.equal(require("one").name + require("two").name, "onetwo")',
    };
    const { world, inside } = await createUser(setting, { ...(await startNpmRegistry(host)), files });
    await inside({
      install: "npm install && npm install two",
      test: "npm test",
      offline: "npm ci --offline && npm test",
    });
    expect(existsSync(join(world.home, ".npm"))).toBe(false);
  });

  test("pnpm")("a pnpm workspace that was installed outside goes on working, inside and outside", async () => {
    const files = {
      "package.json": { name: "root", private: true },
      "pnpm-workspace.yaml": "packages: ['packages/*']\n",
      "packages/a/package.json": { name: "a", scripts: { test: "node -r one -e 0" }, dependencies: { one: "1" } },
    };
    const { inside, outside } = await createUser(setting, { ...(await startNpmRegistry(host)), files });
    await outside("pnpm install");
    await inside({
      test: "pnpm -r test",
      install: "pnpm install",
      add: "pnpm --filter a add two && cd packages/a && node -r one -r two -e 0",
    });
    await outside("pnpm install; pnpm --filter a remove two; pnpm -r test");
  });

  test("pnpm")("a first pnpm install leaves no store in the project, and pnpm outside carries on", async () => {
    const files = { "package.json": { name: "p", dependencies: { one: "1" } } };
    const { world, inside, outside } = await createUser(setting, { ...(await startNpmRegistry(host)), files });
    await inside({ install: "pnpm install && node -r one -e 0" });
    expect(readdirSync(world.cwd)).toEqual(["node_modules", "package.json", "pnpm-lock.yaml"]);
    await outside("pnpm add two");
  });

  test()("pnpm has a place for the version of itself that a project names, which is not the user's", async () => {
    const { world, inside } = await createUser(setting, { homeFiles: { ".local/share/pnpm/store/v10/mine": "" } });
    // pnpm wants npm's signature on its own package, which no stub can give. This is its first step.
    await inside({ fetch: 'mkdir -p "$(printenv PNPM_HOME || echo ~/.local/share/pnpm)/.tools/pnpm"' });
    expect(readdirSync(join(world.home, ".local/share/pnpm"))).toEqual(["store"]);
  });

  test("python3")("pip installs into a venv", async () => {
    const { inside } = await createUser(setting, await startPythonIndex(host));
    await inside({
      install: "python3 -m venv .venv && .venv/bin/pip install one",
      run: ".venv/bin/python -c 'import one, multiprocessing as m; m.Pool(1).map(abs, [1])'",
    });
  });

  test("uv", "python3")("uv syncs, adds and runs, and uv outside carries on", async () => {
    const files = { "pyproject.toml": '[project]\nname = "p"\nversion = "1"\ndependencies = ["one"]\n' };
    const { world, inside, outside } = await createUser(setting, { ...(await startPythonIndex(host)), files });
    const { sync } = await inside({ sync: "uv sync", add: "uv add two", run: "uv run python -c 'import one, two'" });
    expect(sync).not.toContain("Failed to hardlink");
    expect(existsSync(join(world.home, ".cache/uv"))).toBe(false);
    await outside("uv remove two; uv run python -c 'import one'");
  });

  test("cargo")("cargo builds with a downloaded crate", async () => {
    const { world, inside } = await createUser(setting, { ...(await startCargoRegistry(host)), prepare: lendRust });
    await inside({ build: "cargo build && target/debug/p" });
    expect(existsSync(join(world.home, ".cargo/registry"))).toBe(false);
  });

  test("mvn", "python3")("Maven downloads a parent POM", async () => {
    const repository = await startMavenRepository(host);
    const { world, inside } = await createUser(setting, repository);
    await inside({ validate: "mvn -q validate" });
    expect(repository.downloads).toContain("/example/parent/1/parent-1.pom");
    expect(existsSync(join(world.home, ".m2/repository"))).toBe(false);
  });

  test("java")("Java makes a temp file, and finds its own address", async () => {
    const body = 'java.io.File.createTempFile("abc", null); java.net.NetworkInterface.getNetworkInterfaces();';
    const files = { "A.java": `class A { public static void main(String[] a) throws Exception { ${body} } }` };
    await (await createUser(setting, { files })).inside({ run: "java A.java" });
  });

  test()("a deny rule with many matches holds", async () => {
    const files = Object.fromEntries(Array.from({ length: 500 }, (_, n) => [`../outside/${n}/.env`, "made-up"]));
    const homeFiles = {
      ".minicoder/settings.json": {
        permissions: { deny: ["Read(../outside/**/.env)"] },
        sandbox: { allowRead: ["~"] },
      },
    };
    const { inside } = await createUser(setting, { files, homeFiles });
    const results = await inside({
      hidden: "ls ../outside/7/.env && ! grep -rs made-up ../outside",
      plain: "touch new",
    });
    expect(results.stderr).not.toContain("get past the deny rule");
  });

  test("curl")("a later command calls a dev server", async () => {
    const server = 's = require("http").createServer((_, r) => r.end("hello")).listen(0, "127.0.0.1", () =>';
    const files = { "server.js": `${server} require("fs").writeFileSync("port", "" + s.address().port))` };
    const { inside } = await createUser(setting, { files });
    const results = await inside({
      serve: { command: "node server.js", run_in_background: true },
      call: "until [ -s port ]; do sleep 0.1; done; curl -sS 127.0.0.1:$(cat port)",
    });
    expect(results.call).toContain("hello");
  });

  test("go", "python3")("go tests with a downloaded module", async () => {
    const { inside } = await createUser(setting, await startGoProxy(setting.host));
    const results = await inside({ test: { command: "go mod tidy && go test -vet=off", timeout: 500_000 } });
    expect(results.test).toContain("PASS");
  });
});
