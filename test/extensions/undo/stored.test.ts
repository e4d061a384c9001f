import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { findPlaces } from "../../../src/files/places.js";
import { createWorld, testWith } from "../../support/world.js";
import { shIn } from "./rig.js";

const FIXTURE = join(import.meta.dirname, "../../fixtures/format-1-pages");

test("a stored session with a paged listing and an undo's steps is redone and undone", async () => {
  const world = await createWorld();
  const { home, projectData } = findPlaces(world.cwd, world.env);
  const log = fs.readdirSync(FIXTURE).find((name) => name.endsWith(".jsonl"));
  fs.cpSync(join(FIXTURE, log), join(home, "sessions", log));
  fs.cpSync(join(FIXTURE, "checkpoints"), join(projectData, "checkpoints"), { recursive: true });
  const { stdout } = await world.repl(["/redo", "y", "/undo 2", "y"], ["--resume", log.slice(0, 8)]);
  expect(stdout).toMatch(/restore LICENSE.txt[\s\S]*remove LICENSE.txt/);
  expect([fs.readdirSync(world.path("icons")).length, world.read("icons/259")]).toEqual([260, "259"]);
});

test("a session of f329b71 with undos and redos goes to each of its turns", async () => {
  const fixture = join(FIXTURE, "../format-1-undos");
  const id = "22222222-2222-4222-a222-222222222222";
  const world = await createWorld({ files: { ".gitignore": "data/\n" } });
  const { home, projectData } = findPlaces(world.cwd, world.env);
  fs.cpSync(join(fixture, `${id}.jsonl`), join(home, "sessions", `${id}.jsonl`));
  fs.cpSync(join(fixture, "checkpoints"), join(projectData, "checkpoints"), { recursive: true });
  fs.cpSync(join(fixture, "project"), world.cwd, { recursive: true });
  // Git keeps no modes.
  for (const name of ["a.txt", "c.txt", "cart.js", "lib/b.txt"]) fs.chmodSync(world.path(name), 0o644);
  fs.chmodSync(world.path("lib"), 0o755);
  const after = async (...lines) => {
    const { stdout } = await world.repl(lines, ["--resume", id]);
    expect(stdout).not.toMatch(/keep |cannot restore [^e]/);
    return `${fs.readdirSync(world.cwd).slice(1).join(" ")}: ${world.read("cart.js")}`;
  };
  const preview = await world.repl(["/rewind 0", "n"], ["--resume", id]);
  expect(preview.stdout).toMatch(/commits stay.*HEAD was at 94811272c3b9/);
  expect(await after("/redo")).toBe("a.txt c.txt cart.js lib: three\n");
  expect(await after("/rewind 3", "y")).toBe("a.txt cart.js lib: two\n");
  expect(await after("/rewind 2", "y")).toBe("a.txt cart.js: two\n");
  expect(await after("/undo 2", "y")).toBe("cart.js old.txt: one\n");
  expect(await after("/rewind 5", "y", "go on")).toBe("a.txt c.txt cart.js lib: three\n");
  expect(world.api.rejections).toEqual([]);
});

testWith("git")("a session of 0.2.0 brings back a deleted repository, and its answer and key are found", async () => {
  const fixture = join(FIXTURE, "../format-1-rewinds");
  const id = "33333333-3333-4333-a333-333333333333";
  const world = await createWorld();
  const { home, projectData } = findPlaces(world.cwd, world.env);
  fs.cpSync(join(fixture, `${id}.jsonl`), join(home, "sessions", `${id}.jsonl`));
  fs.cpSync(join(fixture, "keys.json"), join(home, "keys.json"));
  for (const part of ["checkpoints", "answers"])
    fs.cpSync(join(fixture, part), join(projectData, part), { recursive: true });
  const { stdout } = await world.repl(["/rewind 1", "y", "/permissions"], ["--resume", id]);
  expect(stdout).toContain("files.example");
  expect(shIn(world.cwd, "git fsck --no-dangling; git status --porcelain; git log --format=%s; cat cart.js")).toBe(
    "two\nstart\ntwo\n",
  );
  await world.run(["logout"], { env: { ANTHROPIC_BASE_URL: "http://127.0.0.1:43389" } });
  expect(fs.readFileSync(join(home, "keys.json"), "utf8")).not.toContain("stored-key");
});
