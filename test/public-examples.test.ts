// A program that follows the manual must keep working. These are the manual's own examples, taken from its pages.
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { bash, call } from "./support/fake-api.js";
import { createWorld, tempDir, writeFiles } from "./support/world.js";

const ROOT = resolve(import.meta.dirname, "..");
const pages = ["README.md", ...readdirSync(join(ROOT, "docs")).map((name) => `docs/${name}`)];
const manual = pages
  .filter((page) => page.endsWith(".md"))
  .map((page) => readFileSync(join(ROOT, page), "utf8"))
  .join("\n");
const examples = Array.from(manual.matchAll(/^```js\n(.*?)^```/gms), ([, code]) => code);
const exampleWith = (text) => examples.find((code) => code.includes(text));

/** Makes `dir` a project that has installed minicoder and zod. */
function install(dir, files) {
  mkdirSync(join(dir, "node_modules"));
  symlinkSync(ROOT, join(dir, "node_modules/minicoder"));
  for (const name of ["zod", "@types"]) symlinkSync(join(ROOT, "node_modules", name), join(dir, "node_modules", name));
  writeFiles(dir, files);
}

async function compile(files, ...flags) {
  const cwd = tempDir();
  install(cwd, files);
  const args = [..."--noEmit --strict --module nodenext --types node".split(" "), ...flags, ...Object.keys(files)];
  const options = { cwd, env: { PATH: process.env.PATH }, extendEnv: false, reject: false };
  const { exitCode, stdout } = await execa(join(ROOT, "node_modules/.bin/tsc"), args, options);
  return { exitCode, stdout };
}

/** The examples work in ./project, which is the world's project. */
async function runProgram(world, code) {
  install(world.root, { "program.mjs": code });
  return (await execa(process.execPath, ["program.mjs"], { cwd: world.root, env: world.env, extendEnv: false })).stdout;
}

test("every example compiles against the package's types", async () => {
  expect(examples.length).toBeGreaterThanOrEqual(3);
  const files = Object.fromEntries(examples.map((code, index) => [`example-${index}.mjs`, code]));
  const flags = ["--allowJs", "--checkJs", "--noImplicitAny", "false"];
  expect(await compile(files, ...flags)).toEqual({ exitCode: 0, stdout: "" });
});

test("the manual lists exactly the types of event, and the types hide what it does not show", async () => {
  const [, block] = /`onEvent` gets each.*?```text\n(.*?)```/s.exec(manual);
  const listed = Array.from(block.matchAll(/^\w+/gm), ([type]) => `${type}: true`);
  const program = `import type { AgentEvent, ChangedFile, Tool, TurnResult, UntilVerdict } from "minicoder";
    export const listed: Record<AgentEvent["type"], true> = { ${listed.join(", ")} };
    export const outcome = (turn: TurnResult): [ChangedFile[], UntilVerdict?] => [turn.changedFiles, turn.until];
    // @ts-expect-error
    export type Internal = Tool["standsFor"];`;
  expect(await compile({ "program.mts": program })).toEqual({ exitCode: 0, stdout: "" });
});

test("the example of invoke runs a task", async () => {
  const world = await createWorld({ replies: [{ text: "Added." }] });
  expect(await runProgram(world, exampleWith("await invoke("))).toMatch(/^success Added\. 0\.\d+/);
});

test("the example of createAgent gives the model its tool, and approves only its command", async () => {
  const world = await createWorld({ replies: [call("Ticket", { id: 12 }), bash("touch x"), { text: "Fixed." }] });
  expect(await runProgram(world, exampleWith("await createAgent("))).toBe("done Fixed.");
  expect(JSON.stringify(world.api.requests.at(-1))).toMatch(/Ticket 12: the login page is slow.*denied this call/);
});

test("the example of an extension adds its tool, its command and its guard", async () => {
  const replies = [call("RecentCommits", { count: 2 }), bash("git push --force"), { text: "Reviewed." }];
  const world = await createWorld({ replies, files: { "branch.mjs": exampleWith("// branch.mjs") } });
  const { code, stdout } = await world.run(["--extension", "branch.mjs", "-p", "/review"]);
  expect([code, stdout.trim()]).toEqual([0, "Reviewed."]);
  const sent = JSON.stringify(world.api.requests.at(-1).messages);
  expect(sent).toMatch(/Review `git diff`.*not a git repository.*Never force/);
});
