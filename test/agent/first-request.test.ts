import { execFile } from "node:child_process";
import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { ok, read, refused, userText } from "../support/calls.js";
import { bash } from "../support/fake-api.js";
import { COMMAND, createWorld, testConfined, testWith } from "../support/world.js";

/** Installs the package in the home folder, which the sandbox hides, at a path of over 250 characters. */
function install(world) {
  const folder = join(world.home, "long-name-".repeat(20), "node_modules/minicoder");
  const original = (name) => join(COMMAND, "../..", name);
  const filter = (path) => !/dist\/(lib|code-cache)$/.test(path);
  for (const name of ["dist", "docs", "package.json"])
    cpSync(original(name), join(folder, name), { recursive: true, filter });
  symlinkSync(original("node_modules"), join(folder, "node_modules"));
  function print(...flags) {
    const running = promisify(execFile)(
      process.execPath,
      [join(folder, "dist/minicoder.cjs"), "-p", "go", ...flags],
      world,
    );
    running.child.stdin.end();
    return running;
  }
  return { folder, print };
}

testConfined("the first request in an empty folder is under 4,800 bytes, even with a long install path", async () => {
  const world = await createWorld();
  const { folder, print } = install(world);
  await print();
  expect(userText(world.api.requests[0])).toContain(` ${folder}/docs\n`);
  expect(userText(world.api.requests[0])).toContain(`settings.json in ${world.home}/.minicoder `);
  expect(Buffer.byteLength(JSON.stringify(world.api.bodies[0]))).toBeLessThan(4800);
});

testConfined("the model can read the manual but not change it, and sees nothing beside it", async () => {
  const world = await createWorld();
  const { folder, print } = install(world);
  const run = (command) => ["Bash", { command: `cd ${folder}/docs && ${command}` }];
  const calls = [
    read(`${folder}/docs/sessions.md`),
    run("cat sessions.md"),
    run("touch x"),
    run("cat ../package.json"),
  ];
  world.api.replies.push({ calls, chunk: 1e6 });
  await print();
  expect(world.api.results()).toEqual([ok("compaction"), ok("compaction"), refused(), refused()]);
});

test("the model hears that nobody answers only while that is so", async () => {
  const world = await createWorld();
  await world.print();
  await world.repl(["more"], ["-c"]);
  expect(userText(world.api.requests[0])).toContain("nobody answers");
  expect(userText(world.api.requests[1], -1)).toContain("User: can be asked");
});

testWith("rg")("rg is offered only where it is installed, and searches the work dir", async () => {
  const world = await createWorld({ files: { "a.txt": "needle" }, replies: [bash("rg needle")] });
  const offersRg = (body) => /\brg\b/.test(body.tools.find(({ name }) => name === "Bash").description);
  await world.print();
  expect(world.api.results()).toEqual([ok("a.txt:needle")]);
  await world.run(["-p", "go", "--no-sandbox"], { env: { PATH: world.outside } });
  expect([world.api.requests[0], world.api.requests.at(-1)].map(offersRg)).toEqual([true, false]);
});
