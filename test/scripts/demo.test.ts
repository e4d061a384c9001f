import { spawnSync } from "node:child_process";
import { resolve } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../support/world.js";

test("the demo needs no key, says that it is scripted, fixes a failing test and leaves a game that plays", () => {
  const env = { PATH: process.env.PATH, HOME: tempDir(), TMPDIR: tempDir() };
  const options = { env, cwd: resolve(import.meta.dirname, "../.."), encoding: "utf8", timeout: 50_000 };
  const { status, stdout } = spawnSync(process.execPath, ["--import", "tsx", "scripts/demo/main.ts"], options);
  expect(stdout).toMatch(/scripted demo.*FAIL {2}a rising diagonal.*\[2, 4, 6\].*All three tests pass/s);
  expect(status).toBe(0);
  const [, game] = /Play the game: +node (.+)/.exec(stdout);
  expect(spawnSync(process.execPath, [game], { ...options, input: "1\n2\n4\n" }).stdout).toContain("O wins.");
});
