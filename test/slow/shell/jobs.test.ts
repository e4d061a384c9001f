import { expect, onTestFinished, test } from "vitest";
import { bash } from "../../support/fake-api.js";
import { textIn } from "../../support/requests.js";
import { runCommands } from "../../support/sandbox.js";
import { openTerminal } from "../../support/tmux.js";
import { COMMAND, createWorld, testWith } from "../../support/world.js";

test("16 jobs can run at once, and no more", async () => {
  const world = await createWorld();
  const jobs = Array.from({ length: 17 }, () => ({ command: "echo up; sleep 600", run_in_background: true }));
  const results = await runCommands(world, jobs, ["--no-checkpoints"]);
  expect(results[15]).toContain("Started background job job16");
  expect(results[16]).toContain("16 background jobs are running, which is the limit");
});

async function openRepl(replies) {
  const world = await createWorld({ replies });
  const terminal = openTerminal([process.execPath, COMMAND, "--no-checkpoints"], world);
  onTestFinished(terminal.close);
  await terminal.sees("/help");
  return { world, terminal };
}

const waitsFor = (name) => `echo up; until [ -e ${name} ]; do sleep 0.05; done; echo ${name}-over`;

testWith("tmux")("a job that ends wakes the model, three times in a row at most", async () => {
  const replies = [1, 2, 3, 4].flatMap((n) => [
    bash(waitsFor(`end${n}`), { run_in_background: true }),
    `Waiting ${n}.`,
  ]);
  const { world, terminal } = await openRepl(replies);
  terminal.enter("go");
  for (const n of [1, 2, 3, 4]) {
    await terminal.sees(`Waiting ${n}.`);
    world.write({ [`end${n}`]: "" });
  }
  await terminal.sees("waits for your next request");
  expect(world.api.requests).toHaveLength(8);
  expect(textIn(world.api.requests[2])).toMatch(/job1 .* has ended: \(exit code 0\)\nup\nend1-over/);
});

testWith("tmux")("a job's end leaves a draft alone, and goes with that draft in one turn", async () => {
  const { world, terminal } = await openRepl([
    bash(waitsFor("end"), { run_in_background: true }),
    "Waiting.",
    "Heard.",
  ]);
  terminal.enter("go");
  await terminal.sees(/Waiting\.[\s\S]*context/);
  terminal.type("half a");
  await terminal.sees("half a");
  world.write({ end: "" });
  await terminal.sees("job1 has ended");
  terminal.enter(" thought");
  await terminal.sees(/Heard\.[\s\S]*context/);
  terminal.enter("/jobs 1");
  await terminal.sees("The whole log is");
  expect(world.api.requests).toHaveLength(3);
  expect(textIn(world.api.requests[2])).toMatch(/end-over[\s\S]*half a thought/);
});

testWith("tmux")("a command that is moved to the background outlives its time limit and its turn", async () => {
  const { world, terminal } = await openRepl([bash(waitsFor("end"), { timeout: 4000 }), bash("sleep 4.5"), "Waiting."]);
  terminal.enter("go");
  await terminal.sees(/^ +up$/m);
  terminal.press("C-b");
  await terminal.sees("Waiting.");
  expect(textIn(world.api.requests[1])).toMatch(/moved this command to the background, as job1.*so far:(\\n|\n)up/s);
  world.write({ end: "" });
  await terminal.sees("job1 has ended, exit code 0");
});
