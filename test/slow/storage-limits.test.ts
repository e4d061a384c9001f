// The caps of docs/limits.md on what is kept on disk and shown from it, each from both sides.
import { existsSync, readdirSync, truncateSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createHistory } from "../../src/frontends/repl/input/history.js";
import { runCalls } from "../support/calls.js";
import { bash } from "../support/fake-api.js";
import { cappedWorld, MIB, many } from "../support/limits.js";
import { tempDir, writeFiles } from "../support/world.js";

test("past 1 GiB in all, the oldest spill files go", async () => {
  const world = await cappedWorld();
  const output = join(world.home, ".minicoder/projects/other/output");
  for (const [hours, size] of [1024 * MIB - 1, 1, 1].entries()) {
    const path = join(output, `minicoder-${hours}`);
    writeFiles(output, { [path]: "" });
    truncateSync(path, size);
    utimesSync(path, new Date(), new Date(Date.now() - hours * 3_600_000));
  }
  await runCalls(world, [["Bash", { command: "seq 9000" }]], ["--no-sandbox"]);
  expect(readdirSync(output)).toEqual(["minicoder-0", "minicoder-1"]);
});

test("a folder that tools make again is held up to 8 MiB", async () => {
  const half = Buffer.alloc(4 * MIB);
  const files = { ".gitignore": "dist/\nbuild/\n", "dist/a": half, "dist/b": half, "build/a": half, "build/b": half };
  const world = await cappedWorld({ files: { ...files, "build/c": "x" }, replies: [bash("rm -r dist build")] });
  const { stdout } = await world.repl(["go", "/undo", "y"], ["--no-sandbox"]);
  expect(["dist/b", "build/b"].map((name) => existsSync(world.path(name)))).toEqual([true, false]);
  expect(stdout).toContain("leave build/: run the install or the build again");
});

test.each([
  [490_000, false],
  [500_000, true],
])("/diff of two files of %i characters and a small one", async (size, isCut) => {
  const command = `yes ${"y".repeat(99)} | head -c ${size} | tee a >b; echo small >c`;
  const world = await cappedWorld({ replies: [bash(command)] });
  const { stdout } = await world.repl(["go", "/diff"], ["--no-sandbox"]);
  expect(stdout.match(/(?<=^\+\+\+ b\/).*/gm)).toEqual(isCut ? ["a", "b"] : ["a", "b", "c"]);
  expect(stdout.match(/^\+y+/gm).join("\n").length).toBeLessThanOrEqual(1_000_000);
  expect(/\nA c\n.*The diff is cut here.*stops at 1,000,000 characters/s.test(stdout)).toBe(isCut);
});

test("history keeps the last 500 entries, in a run and for the next", () => {
  const path = join(tempDir(), "history.jsonl");
  const history = createHistory(path);
  const ends = (entries) => [entries.length, entries[0].typed, entries.at(-1).typed];
  const both = () => [history, createHistory(path)].map((each) => ends(each.entries()));
  many(500, (n) => history.add({ typed: `${n + 1}` }));
  expect(both()).toEqual(many(2, () => [500, "1", "500"]));
  history.add({ typed: "501" });
  expect(both()).toEqual(many(2, () => [500, "2", "501"]));
});
