import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { bash } from "../../support/fake-api.js";
import { processesWith, runCommands, SANDBOXES, testUnder, uniqueSeconds, useTier } from "../../support/sandbox.js";
import { createWorld, testWith, until } from "../../support/world.js";

/** Five sleepers, each getting away in its own manner. */
const tree = (tag) => `echo begun; S="sleep ${tag}"
  $S & ($S &); (setsid env -i $(which sleep) ${tag} &); (trap '' TERM; exec $S) & set -m; $S &
  trap 'echo tidied; exit' TERM; wait`;
const sleepers = (tag) => processesWith(tag).filter((line) => /^\S+ +\S*sleep /.test(line));

for (const tier of [...SANDBOXES, "--no-sandbox"]) {
  const test = testUnder(tier, testWith("setsid", "ps"));

  test(`a timeout returns the output so far, lets traps run and leaves no process (${tier})`, async () => {
    const [world, tag] = [await createWorld(), uniqueSeconds()];
    const { result, left } = await runCommands(
      world,
      { result: { command: tree(tag), timeout: 1500 }, left: `ps -eo args | grep -c '[s]leep.${tag}'` },
      useTier(world, tier),
    );
    expect(result).toMatch(/^\(timed out\)\nbegun\n.*tidied\nIt was killed at its limit of 1500 ms/s);
    expect(left).toBe("(exit code 1)\n0");
    expect(processesWith(tag)).toEqual([]);
  });

  test(`a command that starts as the agent is killed does not outlive it (${tier})`, async () => {
    const tag = uniqueSeconds();
    // The sandbox's program waits until the agent is dead, so that the kill always falls into the gap.
    const killer = `const { prototype } = require("node:child_process").ChildProcess, { spawn } = prototype;
      prototype.spawn = function (options) {
        if (!options.args.includes("sleep ${tag}")) return spawn.call(this, options);
        const late = ["sh", "-c", 'sleep 0.3; exec "$@"', "sh", options.file, ...options.args.slice(1)];
        spawn.call(this, { ...options, file: "/bin/sh", args: late });
        process.kill(process.pid, "SIGKILL");
      };`;
    const world = await createWorld({ replies: [bash(`sleep ${tag}`)], homeFiles: { "kill.cjs": killer } });
    const env = { NODE_OPTIONS: `--require ${world.home}/kill.cjs` };
    expect((await world.run(["-p", "go", ...useTier(world, tier)], { env })).signal).toBe("SIGKILL");
    await until(() => processesWith(tag).length === 0);
  });

  const signals = tier === "bubblewrap" ? ["SIGINT", "SIGTERM", "SIGKILL"] : ["SIGHUP", "SIGKILL"];
  for (const signal of signals) {
    test(`${signal} to the agent ends its command and its job, and the session is saved (${tier})`, async () => {
      const tag = uniqueSeconds();
      const world = await createWorld({ replies: [bash(tree(tag), { run_in_background: true }), bash(tree(tag))] });
      const agent = world.start(["-p", "go", ...useTier(world, tier)], { input: "" });
      await until(() => sleepers(tag).length === 10);
      agent.child.kill(signal);
      await agent.done;
      if (signal === "SIGKILL")
        await until(() => processesWith(tag).length + readdirSync(world.env.TMPDIR).length === 0);
      expect(processesWith(tag)).toEqual([]);
      expect(readdirSync(world.env.TMPDIR)).toEqual([]);
      expect(readFileSync(world.sessionFiles()[0], "utf8")).toContain(signal === "SIGKILL" ? tag : "(interrupted)");
    });
  }
}

test("a command that finished while minicoder was suspended past its limit gives its real result", async () => {
  const command = "touch started; until [ -e go ]; do sleep 0.02; done; echo finished; exit 3";
  const world = await createWorld({ replies: [bash(command, { timeout: 3000 })] });
  const { child, done } = world.start(["-p", "go", "--no-checkpoints"], { input: "" });
  await until(() => world.exists("started"));
  child.kill("SIGSTOP");
  world.write({ go: "" });
  await sleep(3500);
  child.kill("SIGCONT");
  await done;
  expect(world.api.results()[0].text).toBe("(exit code 3)\nfinished");
});
