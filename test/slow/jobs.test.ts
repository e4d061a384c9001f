import { expect, test } from "vitest";
import { runCommands } from "../support/sandbox.js";
import { createWorld } from "../support/world.js";

test("16 jobs can run at once, and no more", async () => {
  const world = await createWorld();
  const jobs = Array.from({ length: 17 }, () => ({ command: "echo up; sleep 600", run_in_background: true }));
  const results = await runCommands(world, jobs, ["--no-checkpoints"]);
  expect(results[15]).toContain("Started background job job16");
  expect(results[16]).toContain("16 background jobs are running, which is the limit");
});
