// The package as users get it: installed outside the checkout.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { promisify } from "node:util";
import { publint } from "publint";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { VERSION } from "../../../src/base/version.js";
import { bash, call } from "../../support/fake-api.js";
import { install } from "../../support/installer.js";
import { createWorld, tempDir } from "../../support/world.js";

const CHECKOUT = resolve(import.meta.dirname, "../../..");
const run = promisify(execFile);
let [home, source, tarball] = ["", "", ""];

// Packing builds, so it happens in a copy: other tests are running dist/.
beforeAll(() => {
  home = mkdtempSync(join(tmpdir(), "minicoder-install-"));
  source = join(home, "source");
  const listing = install("git", ["-c", `safe.directory=${CHECKOUT}`, "ls-files", "-z"], { cwd: CHECKOUT, home });
  for (const name of listing.split("\0").filter((name) => name && existsSync(join(CHECKOUT, name)))) {
    cpSync(join(CHECKOUT, name), join(source, name));
  }
  const git = (...args) =>
    install("git", ["-c", "user.name=t", "-c", "user.email=t@t", ...args], { cwd: source, home });
  git("init");
  git("add", "--all");
  git("commit", "--message", "copy");
  tarball = join(source, install("npm", ["pack", "--silent"], { cwd: source, home }).trim().split("\n").at(-1));
});
afterAll(() => rmSync(home, { recursive: true, force: true }));

// In the README's words. npm 12 builds a folder only for `npm ci`, and fetches from git only when it is allowed to.
const COMMANDS = {
  "a clone": "npm ci && npm install --global .",
  "a tarball": `npm install --global ./minicoder-${VERSION}.tgz`,
  "a git URL": "npm install --global --install-links --allow-git=all git+URL",
};

test("the README gives the commands that are tested here", () => {
  for (const command of Object.values(COMMANDS))
    expect(readFileSync(join(source, "README.md"), "utf8")).toContain(`${command} `);
});

describe.each([10, 11, 12])("under npm %i", (major) => {
  let path = "";
  beforeAll(() => {
    const tools = join(home, `npm-${major}`);
    // npm 12 does not run on Node 20.
    const node = major === 12 ? [`node-${process.platform}-${process.arch}@24`] : [];
    install("npm", ["install", "--prefix", tools, `npm@${major}`, ...node], { cwd: home, home });
    path = `${tools}/node_modules/.bin:${process.env.PATH}`;
    expect(install("env", [`PATH=${path}`, "npm", "--version"], { cwd: home, home })).toMatch(
      new RegExp(`^${major}\\.`),
    );
  });

  test.each(Object.keys(COMMANDS))("installed from %s, the command completes a task", async (origin) => {
    const replies = [call("Write", { file_path: "hi.sh", content: "echo hi" }), bash("sh hi.sh")];
    const world = await createWorld({ replies: [...replies, call("StructuredOutput", { said: "hi" })] });
    const cwd = tempDir();
    if (origin === "a clone") install("git", ["clone", source, "."], { cwd, home });
    if (origin === "a tarball") cpSync(tarball, join(cwd, basename(tarball)));
    const variables = [
      `PATH=${path}`,
      `npm_config_prefix=${world.outside}`,
      "npm_config_prefer_offline=true",
      "npm_config_audit=false",
    ];
    install("env", [...variables, "sh", "-c", COMMANDS[origin].replace("URL", `file://${source}`)], { cwd, home });
    // The schema makes it load a package from outside its bundle.
    const args = [world.cwd, "-p", "go", "--json-schema", '{"required":["said"]}'];
    const { stdout } = await run(join(world.outside, "bin/minicoder"), args, {
      cwd: world.root,
      env: { ...world.env, PATH: path },
    });
    expect(stdout).toBe('{"said":"hi"}\n');
    expect(world.api.results()[0].text).toMatch(/^hi$/m);
  });
});

test("publint finds nothing wrong with the package", async () => {
  const { messages } = await publint({ pkgDir: source, pack: false, level: "warning" });
  expect(messages).toEqual([]);
});

const PROGRAM = `
import { type AgentEvent, createAgent, defineTool, type InvokeResult, invoke, testConnection } from "minicoder";
import * as z from "zod";

const events: AgentEvent["type"][] = [];
const result: InvokeResult = await invoke("go", { cwd: "work", onEvent: (event) => events.push(event.type) });
const shout = defineTool({
  name: "Shout",
  description: "Makes text loud",
  input: z.object({ text: z.string() }),
  run: ({ text }) => text.toUpperCase(),
});
const agent = await createAgent({ tools: [shout], approve: () => ({ allow: false }) });
const turn = await agent.send("shout");
await agent.close();
console.log(result.status, events.includes("tool_finished"), turn.stop, (await testConnection()).ok);
// @ts-expect-error: the types are real, not any
export const wrong = () => invoke("go", { maxTurns: "many" });
`;

test("a strict TypeScript program compiles against the library and runs a task", async () => {
  const compilerOptions = { strict: true, module: "nodenext", target: "es2022", types: ["node"], skipLibCheck: false };
  const world = await createWorld({
    replies: [bash("touch made"), "made", call("Shout", { text: "hey" })],
    files: { "package.json": { type: "module" }, "tsconfig.json": { compilerOptions }, "main.ts": PROGRAM },
  });
  install("npm", ["install", tarball, "zod@4", "@types/node@20"], { cwd: world.cwd, home });
  expect(world.exists("node_modules/@anthropic-ai/sdk")).toBe(false);
  expect(world.read("node_modules/minicoder/dist/third-party-licences.txt")).toContain("# @anthropic-ai/sdk\n");
  const place = { cwd: world.cwd, env: world.env };
  const compiled = await run(join(CHECKOUT, "node_modules/.bin/tsc"), ["--listFiles"], place).catch((error) => error);
  expect(compiled.stdout).not.toContain("error TS");
  expect(compiled.stdout).not.toMatch(/lib\/(setup\/|agent\/services|policy\/policy|session\/session)/);
  expect(await run(process.execPath, ["main.js"], place)).toEqual({ stdout: "success true done true\n", stderr: "" });
  expect(world.exists("work/made")).toBe(true);
  expect(world.api.results(world.api.requests[3])[0].text).toBe("HEY");
});
