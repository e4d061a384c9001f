import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { seatbeltArgs } from "../../src/sandbox/tiers/seatbelt.js";
import { bash } from "../support/fake-api.js";
import { FAILED, FAILING_BWRAP, runCommands, SUCCEEDED, stubPrograms, testUnder } from "../support/sandbox.js";
import { createWorld, testConfined, UNCONFINED } from "../support/world.js";

const ESCAPE = { escape: "echo x >../outside/new" };

/** Leaves only these programs on the world's PATH. */
function keepPrograms(world, ...names) {
  const dir = join(world.root, "only");
  mkdirSync(dir);
  for (const name of names) symlinkSync(execFileSync("which", [name], { encoding: "utf8" }).trim(), join(dir, name));
  world.env.PATH = dir;
}

testUnder("Landlock")("without bubblewrap, Landlock takes over and says so", async () => {
  const world = await createWorld();
  keepPrograms(world, "perl");
  const { escape: result, stderr } = await runCommands(world, ESCAPE, ["--no-checkpoints"]);
  expect(result).toMatch(FAILED);
  expect(stderr).toContain("Landlock (partial), because bubblewrap is not installed");
});

testUnder("Landlock")("a bubblewrap that fails is passed over, with its own words", async () => {
  const world = await createWorld();
  stubPrograms(world, { bwrap: FAILING_BWRAP });
  const { escape: result, stderr } = await runCommands(world, ESCAPE, ["--no-checkpoints"]);
  expect(result).toMatch(FAILED);
  expect(stderr).toContain("Landlock (partial), because bubblewrap fails here (bwrap: setting up uid map");
});

test.runIf(process.platform === "linux" && !UNCONFINED)(
  "with no sandbox a headless run fails before its first request, or runs what a rule allows",
  async () => {
    const world = await createWorld();
    keepPrograms(world, "touch");
    const refused = await world.print();
    expect([refused.code, refused.stdout, world.api.requests]).toEqual([1, "", []]);
    expect(refused.stderr).toMatch(/No sandbox works here.*--no-sandbox/);

    const flags = ["--no-checkpoints", "--permission-mode", "auto", "--allowedTools", "Bash(touch *)"];
    const results = await runCommands(world, { allowed: "touch a", ...ESCAPE }, flags);
    expect(results.allowed).toMatch(SUCCEEDED);
    expect(results.escape).toMatch(/^Denied: no sandbox works here/);
  },
);

test("sandbox.enabled lifts the sandbox, and --no-network then refuses rather than pretends", async () => {
  const world = await createWorld({ homeFiles: { ".minicoder/settings.json": { sandbox: { enabled: false } } } });
  expect((await runCommands(world, ESCAPE, ["--no-checkpoints"])).escape).toMatch(SUCCEEDED);
  const cut = await runCommands(world, ESCAPE, ["--no-checkpoints", "--no-network"]);
  expect(cut.escape).toContain("--no-network needs a sandbox");
});

testConfined(
  "helper programs are never taken from the project, and BASH_ENV runs only inside the sandbox",
  async () => {
    const world = await createWorld();
    const planted = `#!/bin/sh\necho x >${world.outside}/ran\n`;
    const names = ["bwrap", "perl", "bash", "mkfifo", "sandbox-exec"];
    for (const name of names) {
      world.write({ [`bin/${name}`]: planted });
      chmodSync(world.path(`bin/${name}`), 0o755);
    }
    Object.assign(world.env, { PATH: `${world.path("bin")}:bin:${world.env.PATH}`, BASH_ENV: world.path("bin/bash") });
    expect((await runCommands(world, { echo: "echo hi" }, ["--no-checkpoints"])).echo).toContain("\nhi");
    expect(world.exists("../outside/ran")).toBe(false);
  },
);

testUnder("bubblewrap")("starting in the home folder gets a warning, and its secrets stay hidden", async () => {
  const world = await createWorld({ replies: [bash("cat .ssh/id; echo x >.bashrc; touch new")] });
  world.write({ "../home/.ssh/id": "made-up", "../home/.bashrc": "" });
  const { stderr } = await world.run(["-p", "go", "--no-checkpoints"], { cwd: world.home });
  expect(stderr).toContain("holds all your files");
  expect(world.api.results()[0].text).not.toContain("made-up");
  expect([world.read("../home/.bashrc"), world.exists("../home/new")]).toEqual(["", true]);
});

test("the macOS profile takes paths only as parameters, denies after it allows, and pins what lies between", () => {
  const rules = [
    { path: '/w") (allow default', right: "write" },
    { path: '/w") (allow default/.git/hooks', right: "read" },
  ];
  const [, profile, ...parameters] = seatbeltArgs({ rules }, []);
  const paths = [rules[0].path, rules[1].path, `${rules[0].path}/.git`, rules[0].path, rules[0].path];
  expect(parameters).toEqual([...paths.map((path, index) => `-DP${index}=${path}`), "--"]);
  expect(profile).toMatch(/\(allow [^\n]*file-write\*[^\n]*"P0".*\(deny file-write\* [^\n]*"P1".*unlink[^\n]*"P2"/s);
  expect(profile).not.toMatch(/allow default|"\*:\*"/);
});
