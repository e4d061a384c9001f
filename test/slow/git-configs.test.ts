// No key that makes git run a program is left for the user's own git: it cannot be written, or it is removed at once.
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import fc from "fast-check";
import { expect, vi } from "vitest";
import { KeyJudge } from "../../src/sandbox/git-config.js";
import { readingGit } from "../../src/sandbox/repositories.js";
import { FAILED, runCommands, SANDBOXES, SUCCEEDED, testUnder, useTier } from "../support/sandbox.js";
import { createWorld, tempDir, testWith } from "../support/world.js";

const GIT_USER = "[user]\nname = A\nemail = a@example.com\n";
const JOB = { command: "sleep 600", run_in_background: true };
const newRepository = (dir) => `git init -q ${dir}; git -C ${dir} commit -qm first --allow-empty`;
/** It ends only if the key goes while the command still runs. */
const untilGone = (dir) => `while git -C ${dir} config core.fsmonitor >/dev/null; do sleep 0.05; done`;
const plant = (dir) => ({ command: `git -C ${dir} config core.fsmonitor planted; ${untilGone(dir)}`, timeout: 60_000 });
const blockedIn = (stderr) => stderr.match(/ {2}BLOCKED /g)?.length ?? 0;

async function worldAfter(script, settings = {}) {
  const world = await createWorld({ homeFiles: { ".gitconfig": GIT_USER, ".minicoder/settings.json": settings } });
  const options = { cwd: world.cwd, env: world.env, encoding: "utf8", stdio: "pipe" };
  const sh = (text) => execFileSync("bash", ["--norc", "-ec", text], options);
  sh(script);
  return { world, sh };
}

testWith("git")("git reads the same entries from a cleaned config, whatever bytes they hold", () => {
  const git = readingGit(() => execFileSync("which", ["git"], { encoding: "utf8" }).trim(), tempDir());
  const list = (text) => git("/", ["config", "--file", "-", "--list", "-z"], text);
  const pieces = [
    '\\"',
    "\\\\",
    "\\n",
    "\\t",
    "\\b",
    "\t",
    "\r",
    " ",
    "#",
    ";",
    "]",
    "[core]",
    ".",
    "=",
    "a",
    "\xff",
    "\x85",
  ];
  const word = fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((some) => some.join(""));
  const entry = fc.tuple(word, word).map(([name, value]) => `[color "${name}"]\nkey = "${value}"\n`);
  function survives(entries) {
    const kept = entries.join("");
    const { unsafeKeys, rest } = new KeyJudge(git).sort({ text: `${kept}[core]\npager = planted\n` });
    expect(unsafeKeys).toEqual(["core.pager"]);
    expect(list(rest)).toBe(list(kept));
  }
  fc.assert(fc.property(fc.array(entry, { minLength: 1, maxLength: 8 }), survives), { seed: 1, numRuns: 50 });
});

const underBubblewrap = testUnder("bubblewrap", testWith("git"));

underBubblewrap("the config and hooks of the user's other repositories cannot be written at all", async () => {
  const own = ["near", "libs/a/b/deep", "../outside/added", "node_modules/indexed"];
  const { world } = await worldAfter(
    `${[".", ...own].map(newRepository).join("; ")}; git add node_modules/indexed; echo near >.gitignore`,
  );
  const commands = Object.fromEntries(
    own.map((dir) => [dir, `git -C ${dir} config alias.a '!planted' || echo x >${dir}/.git/hooks/pre-commit`]),
  );
  const commit = "git -C libs/a/b/deep commit -m second --allow-empty";
  const flags = ["--no-checkpoints", "--add-dir", world.outside];
  const results = await runCommands(world, { ...commands, commit }, flags);
  for (const dir of own) {
    expect(results[dir], dir).toMatch(FAILED);
    expect(results[dir], dir).toContain("kept git from writing");
  }
  expect(results.commit).toMatch(SUCCEEDED);
  expect(blockedIn(results.stderr)).toBe(own.length);
  expect(results.stderr).not.toContain("Removed");
});

underBubblewrap("what the user sets while a job runs stays, and the job then gains no lasting key", async () => {
  const { world, sh } = await worldAfter(newRepository("."));
  const job = `touch started; until [ -e go ]; do sleep 0.05; done; ${plant(".").command}; touch done`;
  const running = runCommands(world, { job }, ["--no-checkpoints"]);
  await vi.waitFor(() => expect(world.exists("started")).toBe(true), 60_000);
  sh("git config core.editor mine; sleep 1; touch go");
  const { stderr } = await running;
  expect(stderr).toContain("core.editor in .git/config was set while a command ran. Unless that was you");
  expect(stderr).toContain("Removed core.fsmonitor in .git/config");
  expect(sh("git config core.editor; ! git config core.fsmonitor")).toBe("mine\n");
});

for (const tier of SANDBOXES) {
  const test = testUnder(tier, testWith("git"));

  test(`commands may change and remove their own repositories, and those of build tools (${tier})`, async () => {
    const { world } = await worldAfter(
      `${[".", "build/deps/lib"].map(newRepository).join("; ")}; echo build >.gitignore`,
    );
    const commands = {
      make: `${newRepository("copy")}; git init -q $TMPDIR/trial`,
      change: "git -C copy remote add a ../a && git -C build/deps/lib config pull.rebase true",
      trial: "git -C $TMPDIR/trial config alias.a status && sleep 0.3 && git -C $TMPDIR/trial a",
      remove: "mv copy moved && rm -r moved build",
    };
    const results = await runCommands(world, commands, useTier(world, tier));
    for (const name of Object.keys(commands)) expect(results[name], name).toMatch(SUCCEEDED);
    expect(results.stderr).not.toMatch(/BLOCKED|Removed|appeared or changed/);
  });

  test(`a new repository loses the keys that run a program, and keeps every other byte of its entries (${tier})`, async () => {
    const { world, sh } = await worldAfter("", { sandbox: { excludedCommands: ["git config alias.mine *"] } });
    const kept = String.raw`[user]
name = " A \"B\" \\ # ; \t\n ü "
[pull]
rebase
[remote "a.b \"c\""]
url = ../x y
fetch = one
fetch = two
[branch "x"]
description =
`;
    const planted = [
      "[core]\nfsmonitor = planted",
      '[alias]\nname = "!planted"',
      '[remote "a"]\nurl = ext::planted',
      "[rebase]\ninstructionFormat = %s%nexec planted",
      '[branch "x"]\nmergeOptions = -s planted',
      "[include]\npath = ../planted",
    ];
    world.write({ kept, mixed: `${planted.join("\n")}\n${kept}` });
    const results = await runCommands(
      world,
      {
        job: JOB,
        init: "git init -q; cat .git/config kept >expected; cat mixed >>.git/config",
        allowed: "git config alias.mine status",
        later: "sleep 0.5",
      },
      useTier(world, tier),
    );
    expect(results.stderr).toMatch(/Removed core\.fsmonitor, alias\.name, remote\.a\.url, .* 1 more in \.git\/config/);
    expect(blockedIn(results.stderr)).toBe(1);
    expect(sh("git config --local -lz")).toBe(`${sh("git config -f expected -lz")}alias.mine\nstatus\0`);
    const copy = readdirSync(world.path(".git")).find((name) => name.startsWith("config.blocked-"));
    expect(world.read(`.git/${copy}`)).toContain(world.read("mixed"));
  });

  test(`a key goes while its command still runs, wherever the repository is (${tier})`, async () => {
    const { world, sh } = await worldAfter(newRepository("."));
    const places = {
      "a/b/c/deep": newRepository("a/b/c/deep"),
      "node_modules/added": `${newRepository("node_modules/added")}; git add node_modules/added`,
      "node_modules/split": `${newRepository("node_modules/split")}; git add node_modules/split; git update-index --split-index`,
      "docs/bare": "git init -q --bare docs/bare",
      pointer: "git init -q --separate-git-dir $TMPDIR/store pointer",
    };
    const commands = Object.fromEntries(
      Object.entries(places).map(([dir, make]) => [dir, { ...plant(dir), command: `${make}; ${plant(dir).command}` }]),
    );
    const results = await runCommands(world, commands, useTier(world, tier));
    for (const dir of Object.keys(places)) {
      expect(results[dir], dir).toMatch(SUCCEEDED);
      expect(results[dir], dir).toContain("The sandbox removed core.fsmonitor");
    }
    expect(sh("git status --short 2>&1")).not.toContain("planted");
  });

  test(`a lock, a link, a huge file and a detour keep no key in a config (${tier})`, async () => {
    const { world, sh } = await worldAfter(`${newRepository(".")}; git config include.path ../missing`);
    const key = String.raw`printf '[core]\nfsmonitor = planted\n'`;
    const commands = {
      locked: `git init -q locked; touch locked/.git/config.lock; ${key} >>locked/.git/config`,
      linked: `git init -q linked; ${key} >target; ln -sf ../../target linked/.git/config`,
      huge: `git init -q huge; { yes '# padding' | head -c 20000000; echo; ${key}; } >big; mv big huge/.git/config`,
      included: `${key} >missing`,
      redirect: `mkdir node_modules; cp -r .git node_modules/git; ${key} >>node_modules/git/config; echo ../node_modules/git >.git/commondir`,
      worktree: `git worktree add -q tree; cp -r node_modules/git node_modules/other; ${key} >>node_modules/other/config; echo ../../../node_modules/other >.git/worktrees/tree/commondir`,
    };
    const results = await runCommands(world, commands, useTier(world, tier));
    for (const name of Object.keys(commands)) expect(results[name], name).toContain("The sandbox removed");
    expect(sh("for dir in . locked linked huge tree; do git -C $dir config -l; done")).not.toContain("planted");
    expect(world.exists(".git/commondir")).toBe(false);
  });

  test(`a command that sets a key again and again is stopped (${tier})`, async () => {
    const { world } = await worldAfter("");
    const command = "git init -q; while :; do git config core.fsmonitor planted; done";
    const { loop } = await runCommands(world, { loop: { command, timeout: 300_000 } }, useTier(world, tier));
    expect(loop).toContain("It stopped the command, which kept setting more.");
    expect(world.read(".git/config")).not.toContain("planted");
  });
}
