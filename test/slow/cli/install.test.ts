// The package as users get it: installed outside the checkout.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { publint } from "publint";
import { afterAll, beforeAll, expect, test } from "vitest";
import { bash, call } from "../../support/fake-api.js";
import { install } from "../../support/installer.js";
import { createWorld } from "../../support/world.js";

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

test.each([
  ["a tarball", () => [tarball]],
  ["a git URL", () => ["--install-links", `git+file://${source}`]],
])("installed from %s, the command completes a task", async (_, what) => {
  const replies = [call("Write", { file_path: "hi.sh", content: "echo hi" }), bash("sh hi.sh")];
  const world = await createWorld({ replies: [...replies, call("StructuredOutput", { said: "hi" })] });
  install("npm", ["install", "--global", "--prefix", world.outside, ...what()], { cwd: world.root, home });
  // The schema makes it load a package from outside its bundle.
  const args = [world.cwd, "-p", "go", "--json-schema", '{"required":["said"]}'];
  const { stdout } = await run(join(world.outside, "bin/minicoder"), args, { cwd: world.root, env: world.env });
  expect(stdout).toBe('{"said":"hi"}\n');
  expect(world.api.results()[0].text).toMatch(/^hi$/m);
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
  const place = { cwd: world.cwd, env: world.env };
  const compiled = await run(join(CHECKOUT, "node_modules/.bin/tsc"), ["--listFiles"], place).catch((error) => error);
  expect(compiled.stdout).not.toContain("error TS");
  expect(compiled.stdout).not.toMatch(/lib\/(setup\/|agent\/services|policy\/policy|session\/session)/);
  expect(await run(process.execPath, ["main.js"], place)).toEqual({ stdout: "success true done true\n", stderr: "" });
  expect(world.exists("work/made")).toBe(true);
  expect(world.api.results(world.api.requests[3])[0].text).toBe("HEY");
});
