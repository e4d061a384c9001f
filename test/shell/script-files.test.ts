import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { extname, join } from "node:path";
import { expect } from "vitest";
import { testWith } from "../support/world.js";

const FOLDER = join(import.meta.dirname, "../../src/sandbox/scripts");
const CHECKS = { ".pl": ["perl", "-c"], ".bash": ["bash", "-n"] };

for (const name of readdirSync(FOLDER).filter((name) => !name.endsWith(".ts"))) {
  const [program, flag] = CHECKS[extname(name)];
  testWith(program)(`${name} has no syntax error`, () => {
    const { status, stderr } = spawnSync(program, [flag, join(FOLDER, name)], { env: { PATH: process.env.PATH } });
    expect(status, String(stderr)).toBe(0);
  });
}
