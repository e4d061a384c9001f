import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderKey } from "../../../src/files/places.js";
import { createWorld, writeFiles } from "../../support/world.js";

test("a run prunes the caches and stores of idle projects, and doctor shows what is left", async () => {
  const world = await createWorld();
  const projects = join(world.home, ".minicoder/projects");
  const gone = join(world.root, "gone");
  const folderOf = (name) => join(projects, name === "usersOwn" ? "a-model" : folderKey(`/${name}`));
  const cases = {
    usersOwn: [400],
    idle: [31, world.outside],
    recent: [29, world.outside],
    gone: [8, gone],
    moved: [6, gone],
    old: [400],
  };
  for (const [name, [days, workdir]] of Object.entries(cases)) {
    const project = folderOf(name);
    const data = { "cache/go/a": Buffer.alloc(2e6), "checkpoints/v1/1/a": "x", "memory/MEMORY.md": "- a fact" };
    writeFiles(project, workdir ? { ...data, workdir } : data);
    fs.symlinkSync(join(project, "memory"), join(project, "cache/link"));
    if (days > 29) fs.chmodSync(join(project, "cache/go"), 0o555);
    for (const path of fs.readdirSync(project, { recursive: true })) {
      fs.utimesSync(join(project, path), 0, Date.now() / 1000 - days * 86_400);
    }
  }
  const running = world.start([]);
  running.child.stdin.write("go\n");
  const left = () => Object.keys(cases).map((name) => fs.readdirSync(folderOf(name)).join(" "));
  const kept = "cache checkpoints memory workdir";
  await expect
    .poll(left, { timeout: 60_000 })
    .toEqual(["cache checkpoints memory", "memory workdir", kept, "memory workdir", kept, "memory"]);
  running.child.stdin.end();
  await running.done;
  expect(fs.readFileSync(join(folderOf("old"), "memory/MEMORY.md"), "utf8")).toBe("- a fact");

  const { stdout } = await world.run(["doctor"]);
  expect(stdout).toMatch(/ 6 MB {2}package caches\n[\s\S]* kB {2}sessions\n/);
});
