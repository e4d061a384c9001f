import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { testWith } from "../support/world.js";

testWith("perl")("each perl script compiles without a warning, and the library ships it", () => {
  const root = join(import.meta.dirname, "../..");
  const scriptsIn = (dir) => readdirSync(join(root, dir), { recursive: true }).filter((name) => name.endsWith(".pl"));
  expect(scriptsIn("dist/lib")).toContain("landlock.pl");
  for (const name of scriptsIn("src")) {
    const { stderr } = spawnSync("perl", ["-wc", name], { cwd: join(root, "src"), env: { PATH: process.env.PATH } });
    expect(`${stderr}`).toBe(`${name} syntax OK\n`);
  }
});
