import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { bash, call } from "../support/fake-api.js";
import { textIn } from "../support/requests.js";
import { processesWith, uniqueSeconds } from "../support/sandbox.js";
import { createWorld, testWith, until } from "../support/world.js";

const job = (command) => bash(command, { run_in_background: true });

testWith("ps")(
  "a job has a log that Read opens, TaskStop stops it, and the model hears when another ends",
  async () => {
    const [world, tag] = [await createWorld(), uniqueSeconds()];
    const lastResult = () => world.api.results()[0].text;
    const seen = {};
    world.api.replies.push(
      job(`echo serving; sleep ${tag}`),
      async () => {
        const [, file_path] = /job job1\. Its output goes to (\S+)/.exec(lastResult());
        await until(() => readFileSync(file_path, "utf8"));
        return call("Read", { file_path });
      },
      () => {
        seen.log = lastResult();
        return { calls: ["job1", "job1", "job7"].map((task_id) => ["TaskStop", { task_id }]) };
      },
      () => {
        seen.stops = world.api.results().map(({ text }) => text);
        seen.left = processesWith(tag);
        return job("echo broke; until [ -e go ]; do sleep 0.05; done; exit 4");
      },
      async () => {
        world.write({ go: "" });
        await until(() => agent.stderr.includes("job2 has ended, exit code 4"));
        return job(`echo up; sleep ${tag}`);
      },
    );
    const agent = world.start(["-p", "go", "--no-checkpoints"], { input: "" });
    expect((await agent.done).code).toBe(0);
    expect(seen.log).toContain("serving");
    expect(seen.stops).toEqual([
      "Stopped job1.",
      "job1 had already ended (interrupted).",
      'There is no background job "job7". None is running; jobs end with the agent.',
    ]);
    expect(seen.left).toEqual([]);
    const sent = JSON.stringify(world.api.requests.at(-1).messages);
    expect(sent).toMatch(/job2 \(echo broke.*\) has ended: \(exit code 4\)\\nbroke/);
    expect(sent).not.toMatch(/job1 \(/);
    expect(processesWith(tag)).toEqual([]);
  },
);

test("/jobs lists jobs and stops them, and the model is told", async () => {
  const world = await createWorld({ replies: [job("seq 30; sleep 600")] });
  const lines = ["/jobs", "serve", "/jobs", "/jobs 1", "/jobs stop 2", "/jobs stop", "/jobs stop 1", "/jobs", "next"];
  const { stdout, stderr } = await world.repl(lines, ["--no-checkpoints"]);
  expect(stdout).toMatch(
    /No background jobs.*job1 +running for \d+s +seq 30; sleep 600.*\s11\n.*30\n.*\.txt.*Stopped job1.*job1 +stopped/s,
  );
  expect(stdout + stderr).toContain('There is no background job "2". Running: job1.');
  expect(JSON.stringify(world.api.requests.at(-1))).toContain("The user stopped background job job1.");
});

test("a start returns the first output or an early end, and a new session is told what runs", async () => {
  const starts = ["sleep 0.2; echo listening; sleep 600", "echo port in use; exit 4"];
  const world = await createWorld({ replies: [{ calls: starts.flatMap((command) => job(command).calls) }] });
  await world.repl(["serve", "/new", "again"], ["--no-checkpoints"]);
  const [, started, fresh] = world.api.requests.map(textIn);
  expect(started).toMatch(/Started background job job1.*so far:(\\n|\n)listening/s);
  expect(started).toMatch(/\(exit code 4\)(\\n|\n)port in use/);
  expect(started).not.toContain("has ended:");
  expect(fresh.match(/Still running: job\d/g)).toEqual(["Still running: job1"]);
});

test("a job that ends during a headless run's last reply starts no other turn", async () => {
  const world = await createWorld({ replies: [job("echo up; until [ -e go ]; do sleep 0.05; done")] });
  const agent = world.start(["-p", "go", "--no-checkpoints"], { input: "" });
  world.api.replies.push(async () => {
    world.write({ go: "" });
    await until(() => agent.stderr.includes("job1 has ended"));
    return "Done.";
  });
  expect([(await agent.done).code, world.api.requests.length]).toEqual([0, 2]);
});
