import { execFile } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { COMMAND, createWorld } from "../support/world.js";

/** Notes each bundle that is compiled, and the moment of the first prompt. */
const WATCHER = `
const vm = require("node:vm");
const seen = [];
vm.Script = class extends vm.Script {
  constructor(source, options) {
    super(source, options);
    seen.push(require("node:path").basename(options.filename, ".js"));
  }
};
for (const stream of [process.stdin, process.stdout]) Object.assign(stream, { isTTY: !!process.env.AS_TERMINAL, setRawMode: () => stream });
const write = process.stdout.write.bind(process.stdout);
process.stdout.write = (text, ...rest) => (String(text).includes("you>") && seen.push("PROMPT"), write(text, ...rest));
process.on("exit", () => {
  require("node:fs").writeFileSync("loaded.json", JSON.stringify({ seen }));
});`;

async function loadedBy(args, { env } = {}) {
  const world = await createWorld({ files: { "watcher.cjs": WATCHER } });
  const { code } = await world.run(args, { env: { NODE_OPTIONS: "--require ./watcher.cjs", ...env } });
  expect(code).toBe(0);
  return JSON.parse(world.read("loaded.json"));
}

test("a plain task loads only the libraries that it needs", async () => {
  const { seen } = await loadedBy(["-p", "go"]);
  expect(seen.sort()).toEqual(["main", "sdk", "zod"]);
});

test("the prompt is up before any library is read", async () => {
  const { seen } = await loadedBy([], { env: { AS_TERMINAL: "1", TERM: "xterm" } });
  expect(seen.slice(0, 2)).toEqual(["main", "PROMPT"]);
});

test("the first real run leaves a code cache, in the home folder if need be, and a damaged one does no harm", async () => {
  const world = await createWorld();
  const copy = join(world.outside, "dist");
  cpSync(dirname(COMMAND), copy, { recursive: true, filter: (path) => !/dist\/(lib|code-cache)/.test(path) });
  const run = (...args) =>
    promisify(execFile)(process.execPath, [join(copy, "minicoder.cjs"), ...args], { cwd: world.cwd, env: world.env });
  const inHome = join(world.home, ".minicoder/code-cache");
  // A file in the folder's place stands for an install that cannot be written to.
  writeFileSync(join(copy, "code-cache"), "");

  await run("--help");
  expect(existsSync(inHome)).toBe(false);
  await run("-p", "go", "--no-sandbox");
  const caches = readdirSync(inHome).map((name) => join(inHome, name));
  expect(caches).toHaveLength(3);
  for (const path of caches) writeFileSync(path, "damaged");
  expect((await run("-p", "go", "--no-sandbox")).stdout).toBe("done\n");
  expect(readFileSync(caches[0]).length).toBeGreaterThan(1000);
});
