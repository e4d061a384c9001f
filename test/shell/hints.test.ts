// Where the sandbox or the policy is in the way, the model hears what would help.
import { renameSync } from "node:fs";
import { expect, test } from "vitest";
import { bash, call } from "../support/fake-api.js";
import { runCommands, testUnder } from "../support/sandbox.js";
import { createWorld, testWith } from "../support/world.js";

const sandboxed = testUnder("bubblewrap", testWith("git"));

sandboxed("a hidden file and a piped exclusion are explained", async () => {
  const homeFiles = { ".minicoder/settings.json": { sandbox: { excludedCommands: ["true *"] } } };
  const world = await createWorld({ files: { ".env": "A=1" }, homeFiles });
  const commands = {
    add: "git init -q && git add .env",
    piped: "true x | tee log",
  };
  const { add, piped } = await runCommands(world, commands, ["--disallowedTools", "Read(.env)"]);
  expect(add).toContain("stage other files by name");
  expect(add).not.toContain("dangerouslyDisableSandbox");
  expect(piped).toContain("`true *` runs outside the sandbox only on its own");
});

sandboxed("advice that goes by words follows only a failure, and makes no call blocked", async () => {
  const world = await createWorld();
  const samples = {
    "nvm.sh": ["nvm use 20", "nvm: command not found"],
    "shell.bash hook": ["conda activate a", "Run 'conda init' first"],
    "SSH keys": ["git push", "Permission denied (publickey)."],
    "use `mv`": ["git mv a b", "Invalid cross-device link"],
    "network is cut": ["curl", "Could not resolve host: example.test"],
  };
  const commands = Object.entries(samples).flatMap(([advice, [command, words]]) => [
    [advice, `: ${command} ; echo "${words}"; false`],
    [`${advice} passes`, `: ${command} ; echo "${words}"`],
    [`${advice} fails otherwise`, `: ${command} ; false`],
  ]);
  const results = await runCommands(world, Object.fromEntries(commands), ["--no-checkpoints", "--no-network"]);
  for (const advice of Object.keys(samples)) {
    expect(results[advice]).toContain(advice);
    expect(results[`${advice} passes`] + results[`${advice} fails otherwise`]).not.toContain(advice);
  }
  expect(results.stderr).not.toContain("BLOCKED");
});

test("Write does not make a work dir again that has moved", async () => {
  const world = await createWorld();
  world.api.replies.push(() => {
    renameSync(world.cwd, `${world.cwd}-moved`);
    return call("Write", { file_path: "a", content: "a" });
  });
  await world.run([world.cwd, "-p", "go"], { cwd: world.root });
  expect([world.api.results()[0].text, world.exists(".")]).toEqual([
    expect.stringContaining("no longer exists"),
    false,
  ]);
});

test("/undo stops the jobs that the turn started", async () => {
  const world = await createWorld({ replies: [bash("sleep 50", { run_in_background: true })] });
  const { stdout } = await world.repl(["go", "/undo", "y", "/jobs"], ["--no-sandbox"]);
  expect(stdout).toMatch(/stop job1: sleep 50.*job1 +stopped/s);
});
