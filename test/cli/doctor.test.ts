import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { FAILING_BWRAP, stubPrograms, testUnder } from "../support/sandbox.js";
import { createWorld, KEY, testWith, UNCONFINED } from "../support/world.js";

testUnder("bubblewrap", testWith("git"))("doctor passes a sound set-up, and never shows the key", async () => {
  const world = await createWorld({ api: { key: KEY } });
  const { code, stdout } = await world.run(["doctor"]);
  for (const subject of ["settings", "key", "endpoint", "model", "sandbox", "bash", "git"]) {
    expect(stdout).toMatch(new RegExp(`^ok +${subject} `, "m"));
  }
  expect(stdout).not.toContain(KEY);
  expect([code, world.sessionFiles()]).toEqual([0, []]);
});

testUnder("bubblewrap")("doctor shows what commands can read and reach", async () => {
  const world = await createWorld({ homeFiles: { ".gitconfig": "", "Documents/tax.txt": "", "shop/a": "" } });
  const env = { DATABASE_URL: "postgres://localhost/app" };
  const { stdout } = await world.run(["doctor"], { env });
  expect(stdout).toMatch(/^ok +files +hidden from commands: .*\n +still readable: .*~\/\.gitconfig/m);
  expect(stdout).not.toContain("Documents");
  const beside = await world.run(["doctor", `${world.env.HOME}/shop`]);
  expect(beside.stdout).toMatch(/hidden from commands: ~$/m);
  expect(stdout).toMatch(/^ok +network .*package registries.*\n +allowed: localhost:5432\nok +opened +nothing/m);
  expect((await world.run(["doctor", "--network", "open"])).stdout).toMatch(/^warn +network +open/m);
  expect((await world.run(["doctor", "--no-network"])).stdout).toMatch(/^ok +network +none/m);
});

testUnder("Landlock")("doctor goes on after a wrong key, and has the AppArmor fix", async () => {
  const world = await createWorld({ api: { key: "another" } });
  stubPrograms(world, { bwrap: FAILING_BWRAP });
  const { code, stdout } = await world.run(["doctor"]);
  expect(stdout).toMatch(/^FAIL .*ANTHROPIC_API_KEY.*^warn +sandbox +Landlock \(partial\).*sudo apparmor_parser/ms);
  expect(code).toBe(1);
});

test.runIf(process.platform === "linux" && !UNCONFINED)("doctor names what to set and what to install", async () => {
  const world = await createWorld();
  const env = { PATH: world.outside, ANTHROPIC_API_KEY: "", ANTHROPIC_BASE_URL: "" };
  const { code, stdout } = await world.run(["doctor"], { env });
  expect(stdout).not.toMatch(/^FAIL +settings/m);
  expect(stdout).toMatch(/^FAIL +key .*export ANTHROPIC_API_KEY/ms);
  expect(stdout).toMatch(/^FAIL +sandbox .*Install bubblewrap.*Install git.*Install ripgrep/ms);
  expect(code).toBe(1);
});

test.runIf(process.platform === "linux" && !UNCONFINED)("doctor gives bubblewrap's install to paste", async () => {
  const world = await createWorld();
  writeFileSync(`${world.outside}/dnf`, "", { mode: 0o755 });
  const { stdout } = await world.run(["doctor"], { env: { PATH: world.outside } });
  expect(stdout).toMatch(/paste this:\n +sudo dnf install bubblewrap/);
});

test("doctor reports an unknown model, an endpoint that is down and broken settings", async () => {
  const world = await createWorld();
  expect((await world.run(["doctor", "--model", "claude-nope"])).stdout).toMatch(/^FAIL .*claude-nope.*--model/ms);
  await world.api.close();
  expect((await world.run(["doctor"])).stdout).toMatch(new RegExp(`^FAIL .*${world.api.url}`, "m"));
  world.write({ "../home/.minicoder/settings.json": "{ broken" });
  const { code, stdout } = await world.run(["doctor"]);
  expect(stdout).toMatch(/^FAIL +settings .*settings\.json/m);
  expect(code).toBe(1);
});

test("doctor names the tools that are off, and how to turn one on", async () => {
  const world = await createWorld();
  expect((await world.run(["doctor"])).stdout).toMatch(/off: Glob, Grep, .*WebFetch.*Agent\n.*--tools default,Glob/);
  const { stdout } = await world.run(["doctor", "--tools=Bash,Glob", "--disallowedTools=WebFetch"]);
  expect(stdout).toMatch(/off: Read, Write, Edit, TaskStop, Grep, .*\n.*\n.*deny rule turns off WebFetch/);
});
