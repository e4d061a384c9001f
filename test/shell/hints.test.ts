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

test("the tool's description says what no output could prove: start-up files, logins and a cut network", async () => {
  const world = await createWorld();
  const description = async (...flags) => {
    await world.print("--no-checkpoints", ...flags);
    return world.api.requests.at(-1).tools.find(({ name }) => name === "Bash").description;
  };
  expect(await description()).toMatch(/rc files.*SSH keys.*closed but for package registries/);
  const cut = await description("--no-network");
  expect(cut).toContain("There is no network.");
  expect(cut).not.toContain("registries");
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
