import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readBytes } from "../../src/files/files.js";
import { writeFileSafely } from "../../src/files/safe-write.js";
import { edit, ok, read, refused, runCalls, write } from "../support/calls.js";
import { createWorld, tempDir, writeFiles } from "../support/world.js";

/** The sandbox gives commands a /tmp of their own, which the file tools follow. These tests are about the real one. */
const REAL_PATHS = ["--no-sandbox"];

test("links and look-alike folders lead nowhere, and odd names inside work", async () => {
  const world = await createWorld({ files: { "../outside/a.txt": "x", "../project-old/x": "x", "..notes": "mine" } });
  symlinkSync(world.outside, world.path("link"));
  symlinkSync("loop", world.path("loop"));
  const alias = join(world.root, "alias");
  symlinkSync(world.cwd, alias);
  const calls = [
    read("link/a.txt"),
    write("link/new/b.txt", "x"),
    read("../project-old/x"),
    read("loop"),
    read("..notes"),
    write(join(alias, "made"), "x"),
  ];
  const outside = refused("outside the work dir");
  expect(await runCalls(world, calls, [...REAL_PATHS, alias], { cwd: world.root })).toEqual([
    ...[outside, outside, outside],
    refused("loop of symbolic links"),
    ok("mine"),
    ok("Created made"),
  ]);
  expect(readdirSync(world.outside)).toEqual(["a.txt"]);
});

test.each([[[]], [REAL_PATHS]])("no path escapes the work dir (flags: %j)", async (flags) => {
  const world = await createWorld({ files: { "../outside/file": "SECRET", "../file": "SECRET", "dir/file": "a" } });
  const links = {
    out: world.outside,
    up: "..",
    "dir/out": "../../outside",
    "dir/up": "..",
    leaf: "../outside/file",
    dangling: "../outside/new",
    chain: "dir/out/../outside",
    "odd\u202fspace": "../outside",
  };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, world.path(name));
  const segment = fc.constantFrom(
    ...["..", ".", "", "dir", "file", "new", "outside", "project", "odd space", "..\\", "%2e%2e"],
    ...Object.keys(links),
  );
  const start = fc.constantFrom("", "", `${world.cwd}/`, `${world.root}/`, "~/../");
  const path = fc.tuple(start, fc.array(segment, { minLength: 1, maxLength: 4 }), fc.constantFrom("", "/file", "/new"));
  const paths = fc
    .sample(path, { seed: 1, numRuns: 50 })
    .map(([first, middle, last]) => (first || "./") + middle.join("/") + last);
  const calls = paths.flatMap((each) => [
    read(each),
    edit(each, "SECRET", "x"),
    edit(each, "SECRE_", "x"),
    write(each, "a"),
  ]);
  const results = await runCalls(world, calls, flags);

  expect(results.filter(({ text }) => text.includes("SECRET"))).toEqual([]);
  expect(results.filter(({ text }) => text.startsWith("Created")).length).toBeGreaterThan(2);
  expect(readdirSync(world.root).sort()).toEqual(["file", "home", "outside", "project", "tmp"]);
  expect(readdirSync(world.outside)).toEqual(["file"]);
  expect([world.read("../file"), world.read("../outside/file")]).toEqual(["SECRET", "SECRET"]);
});

test("a link that appears after a path was judged is not followed", async () => {
  const root = tempDir();
  writeFiles(root, { "outside/file": "kept" });
  mkdirSync(join(root, "work"));
  symlinkSync("../outside", join(root, "work/dir"));
  symlinkSync("../outside/file", join(root, "work/file"));
  for (const name of ["dir/file", "file", "dir/new/file"]) {
    const written = writeFileSafely(join(root, "work", name), Buffer.from("x"), { backupDir: root });
    await expect(written).rejects.toThrow("link");
  }
  for (const name of ["dir/file", "file"]) expect(() => readBytes(join(root, "work", name), 100)).toThrow("link");
  expect(readdirSync(join(root, "outside"))).toEqual(["file"]);
  expect(readFileSync(join(root, "outside/file"), "utf8")).toBe("kept");
});
