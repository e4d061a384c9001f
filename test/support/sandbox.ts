// Runs commands through the built agent under a chosen sandbox.
import { spawnSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sandboxWorks, writeFiles } from "./world.js";

export const SANDBOXES = ["bubblewrap", "Landlock"];

/** `test` where that sandbox works, and always in CI. */
export function testUnder(tier, runner = test) {
  if (sandboxWorks(tier)) return runner;
  return (name, run) => test.skip(`${name} (needs a working ${tier})`, run);
}

/** Puts scripts ahead of the real programs on the world's PATH. */
export function stubPrograms(world, scripts) {
  const dir = join(world.root, "stubs");
  for (const [name, script] of Object.entries(scripts)) {
    writeFiles(dir, { [name]: `#!/bin/sh\n${script}\n` });
    chmodSync(join(dir, name), 0o755);
  }
  world.env.PATH = `${dir}:${world.env.PATH}`;
}

/** Leaves the world with that sandbox as its best, and gives the flags for it. */
export function useTier(world, tier) {
  if (tier === "Landlock") stubPrograms(world, { bwrap: FAILING_BWRAP });
  return ["--no-checkpoints", ...(tier === "--no-sandbox" ? [tier] : [])];
}
export const FAILING_BWRAP = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1";

/** One run that makes these calls in order: a command, Bash's input or `[tool, input]`. Gives each result's text. */
export async function runCommands(world, commands, flags = [], run = world.run) {
  const calls = Object.values(commands).map((call) =>
    Array.isArray(call) ? call : ["Bash", typeof call === "string" ? { command: call } : call],
  );
  world.api.replies.push({ calls });
  const { code, stderr } = await run(["-p", "go", ...flags]);
  expect(code, stderr).toBe(0);
  const results = world.api.results();
  return { ...Object.fromEntries(Object.keys(commands).map((name, at) => [name, results[at].text])), stderr };
}

export const SUCCEEDED = /^\(exit code 0\)/;
export const FAILED = /^\(exit code [1-9]/;

/** The living processes whose command line holds `tag`. Ids from inside a sandbox mean nothing outside it. */
export function processesWith(tag) {
  const { stdout } = spawnSync("ps", ["-eww", "-o", "stat=,args="], { encoding: "utf8" });
  return stdout.split("\n").filter((line) => line.includes(tag) && !line.startsWith("Z"));
}

/** A time to sleep that no other test uses, and so a tag. */
export const uniqueSeconds = () => `90.${Math.floor(1e8 + Math.random() * 9e8)}`;
