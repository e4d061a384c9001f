import { expect, test } from "vitest";
import { newPlace } from "../../../scripts/command.js";
import { judge, runCalls } from "../../../scripts/eval/run.js";
import { TASKS } from "../../../scripts/eval/tasks.js";
import { tempDir } from "../../support/world.js";

test.for(TASKS)("$name fails before the work, and passes with the reference solution", async (task) => {
  const flags = ["--no-sandbox"];
  // A check may change the project, so each gets its own.
  const [untouched, solved] = [0, 1].map(() => newPlace(tempDir(), task.files));
  expect(await judge(task, untouched, flags)).toMatch(/Error/);
  await runCalls(solved, task.solution, flags);
  expect(await judge(task, solved, flags)).toBeUndefined();
});
