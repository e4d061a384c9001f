import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "./support/world.js";

const ROOT = resolve(import.meta.dirname, "..");
const CHECK = "test/support/public-types.ts";
const FLAGS = "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --types node".split(" ");

function compile(cwd) {
  const env = { PATH: process.env.PATH };
  return spawnSync(join(ROOT, "node_modules/.bin/tsc"), [...FLAGS, CHECK], { cwd, env, encoding: "utf8" });
}

test("the public types keep every field of each release, and fit the programs written for it", () => {
  expect(compile(ROOT)).toMatchObject({ status: 0, stdout: "" });
});

test("the comparison notices the loss of an optional field deep inside a type", () => {
  const copy = tempDir();
  for (const path of ["package.json", "dist/lib", "test/fixtures/public-types", CHECK]) {
    cpSync(join(ROOT, path), join(copy, path), { recursive: true });
  }
  symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
  const context = join(copy, "dist/lib/agent/context.d.ts");
  writeFileSync(context, readFileSync(context, "utf8").replace("extraTools?:", "otherTools?:"));
  expect(compile(copy).stdout).toContain(".extraTools");
});
