import { existsSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { basename } from "node:path";
import { expect, onTestFinished } from "vitest";
import { ok, read, refused, runCalls, write } from "../support/calls.js";
import { SANDBOXES, testUnder, useTier } from "../support/sandbox.js";
import { createWorld } from "../support/world.js";

const run = (command) => ["Bash", { command }];
const reportPath = (world) => `/tmp/${basename(world.root)}-report.md`;

for (const tier of SANDBOXES) {
  testUnder(tier)(`a Write to /tmp is refused, and the flag that it names puts the file there (${tier})`, async () => {
    const world = await createWorld();
    const path = reportPath(world);
    onTestFinished(() => rmSync(path, { force: true }));
    const flags = useTier(world, tier);
    expect(await runCalls(world, [write(path, "done")], flags)).toEqual([refused("--add-dir /tmp")]);
    expect(existsSync(path)).toBe(false);
    expect(await runCalls(world, [write(path, "done")], [...flags, "--add-dir", "/tmp"])).toEqual([ok("Created")]);
    expect(readFileSync(path, "utf8")).toBe("done");
  });
}

testUnder("bubblewrap")("the model is told once that a command's file in /tmp will not last", async () => {
  const world = await createWorld();
  const path = reportPath(world);
  const calls = [run(`echo ${path}`), run(`echo done > ${path}`), run(`cat ${path}`), read(path)];
  const [named, made, again, shown] = await runCalls(world, calls);
  expect(made).toEqual(ok(`The user cannot see ${path}`));
  expect(named.text + again.text).not.toContain("cannot see");
  expect(shown).toEqual(ok("done"));
  expect(existsSync(path)).toBe(false);
});

testUnder("bubblewrap")("commands find a scratch file that is written where the refusal says", async () => {
  const world = await createWorld();
  const path = reportPath(world);
  const retry = (body) => {
    const [, scratch] = /write to (\S+),/.exec(world.api.results(body)[0].text);
    return { calls: [write(scratch, "from Write"), run(`cat ${path}`)] };
  };
  world.api.replies.push({ calls: [write(path, "from Write")] }, retry);
  await world.print("--no-checkpoints");
  expect(world.api.results()).toEqual([ok("Created"), ok("from Write")]);
});

testUnder("bubblewrap")("a PATH entry behind a link in /tmp neither weakens the sandbox nor shows more", async () => {
  const world = await createWorld({ homeFiles: { "bin/tool": "", "notes.txt": "made-up-private" } });
  const link = reportPath(world);
  symlinkSync(world.home, link);
  onTestFinished(() => rmSync(link));
  world.env.PATH = `${link}/bin:${world.env.PATH}`;
  expect((await world.run(["doctor"])).stdout).toMatch(/^ok +sandbox +bubblewrap/m);
  const [{ text }] = await runCalls(world, [run(`cat ${link}/notes.txt`)]);
  expect(text).toContain("No such file");
});
