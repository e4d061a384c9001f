import { expect, test } from "vitest";
import { createWorld } from "../support/world.js";

/** Notes each bundle that is compiled, the moment of the first prompt, and the heavy parts of Node that were loaded. */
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
  const heavy = process.moduleLoadList.filter((name) => /undici|webstreams\\/readablestream/.test(name));
  require("node:fs").writeFileSync("loaded.json", JSON.stringify({ seen, heavy }));
});`;

async function loadedBy(args, { files, env } = {}) {
  const world = await createWorld({ files: { "watcher.cjs": WATCHER, ...files } });
  const { code } = await world.run(args, { env: { NODE_OPTIONS: "--require ./watcher.cjs", ...env } });
  expect(code).toBe(0);
  return JSON.parse(world.read("loaded.json"));
}

test("a plain task loads neither the terminal, nor the extensions, nor Node's fetch", async () => {
  expect(await loadedBy(["-p", "go"])).toEqual({ seen: ["start", "core", "zod", "sdk"], heavy: [] });
});

test("a skill brings in the extensions", async () => {
  const files = { ".claude/skills/greet/SKILL.md": "---\ndescription: Greets.\n---\nSay hello." };
  expect((await loadedBy(["-p", "go"], { files })).seen).toContain("extensions");
});

test("the prompt is up before anything but the first bundle is read", async () => {
  const { seen } = await loadedBy([], { env: { AS_TERMINAL: "1", TERM: "xterm" } });
  expect(seen.slice(0, 3)).toEqual(["start", "PROMPT", "terminal"]);
});
