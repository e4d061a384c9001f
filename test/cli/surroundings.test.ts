// The command on machines and in scripts that are not as usual.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, openSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { COMMAND, createWorld } from "../support/world.js";

test.skipIf(!existsSync("/dev/full")).each([["-p", "go"], ["-p", "go", "--output-format=json"], []])(
  "output that cannot be written is a failure that names the cause: %s %s %s",
  async (...flags) => {
    const world = await createWorld();
    const stdio = ["ignore", openSync("/dev/full", "w"), "pipe"];
    const child = spawn(process.execPath, [COMMAND, "--no-sandbox", ...flags], {
      cwd: world.cwd,
      env: world.env,
      stdio,
    });
    const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, "close")]);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/Cannot write the output.*no space left/)]);
  },
);

test("doctor refuses a folder that is not there, and does not make it", async () => {
  const world = await createWorld();
  const { code, stderr } = await world.run(["doctor", "typo-dir"]);
  expect([code, stderr, world.exists("typo-dir")]).toEqual([1, expect.stringContaining("no folder typo-dir"), false]);
});

test("a user with no home folder needs only MINICODER_HOME, and is told so without it", async () => {
  const noHome = 'require("node:os").homedir = () => { throw new Error("uv_os_homedir returned ENOENT"); };';
  const world = await createWorld({ files: { "no-home.cjs": noHome } });
  const env = { HOME: undefined, NODE_OPTIONS: "--require ./no-home.cjs" };

  expect((await world.run(["-p", "go"], { env })).stderr).toContain("set MINICODER_HOME");
  const withData = { ...env, MINICODER_HOME: join(world.home, ".minicoder") };
  expect(await world.run(["-p", "go"], { env: withData })).toMatchObject({ code: 0, stdout: "done\n" });
  expect(world.sessionFiles()).toHaveLength(1);
});

test("a host that sets the model to null gets the one that the resumed run started with", async () => {
  const world = await createWorld();
  await world.print("--model=haiku");
  const setModel = (model) => ({
    type: "control_request",
    request_id: `${model}`,
    request: { subtype: "set_model", model },
  });
  const input = [setModel("opus"), setModel(null), { type: "user", message: { role: "user", content: "go" } }];
  const lines = input.map((message) => `${JSON.stringify(message)}\n`).join("");
  await world.run(["-c", "--input-format=stream-json", "--output-format=stream-json"], { input: lines });
  expect(world.api.requests.map(({ model }) => model)).toEqual(Array(2).fill(expect.stringContaining("haiku")));
});
