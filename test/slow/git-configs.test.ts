// No key that makes git run a program is left for the user's own git: it cannot be written, or it is removed at once.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, vi } from "vitest";
import { createAskGit } from "../../src/sandbox/ask-git.js";
import { GitConfig } from "../../src/sandbox/git-config.js";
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
  const git = createAskGit(() => execFileSync("which", ["git"], { encoding: "utf8" }).trim(), tempDir());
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
    const path = join(tempDir(), "config");
    writeFileSync(path, `${kept}[core]\npager = planted\n`, "latin1");
    const config = new GitConfig(git);
    config.clean(path, config.read(path), `${path}.copy`);
    expect(list(readFileSync(path, "latin1"))).toBe(list(kept));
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
  const { world, sh } = await worldAfter(`${newRepository(".")}; echo '# my note' >>.git/config`);
  const job = `touch started; until [ -e go ]; do sleep 0.05; done; ${plant(".").command}; touch done`;
  const running = runCommands(world, { job }, ["--no-checkpoints"]);
  await vi.waitFor(() => expect(world.exists("started")).toBe(true), 60_000);
  sh("git config core.editor mine; sleep 1; touch go");
  const { stderr } = await running;
  expect(stderr).toContain(".git/config got core.editor while a command or job ran. Unless that was you");
  expect(stderr).toContain("Removed core.fsmonitor in .git/config");
  expect(sh("git config core.editor; ! git config core.fsmonitor")).toBe("mine\n");
  expect(world.read(".git/config")).toContain("# my note");
});

underBubblewrap(
  "files still move around a protected repository, whose hooks folder and includes hold too",
  async () => {
    const setUp = `${[".", "libs/s"].map(newRepository).join("; ")}; echo a >a; git add a; git init -q --bare served.git
cd libs/s; mkdir .husky; touch .gitconfig; git config core.hooksPath .husky; git config include.path ../.gitconfig`;
    const { world } = await worldAfter(setUp);
    const write = (file_path) => ["Write", { file_path, content: "[core]\npager = planted\n" }];
    const results = await runCommands(
      world,
      {
        move: 'git mv a libs/a && python3 -c \'import os; os.rename("libs/a", "libs/s/a")\'',
        hook: "touch libs/s/.husky/pre-commit",
        include: "echo '#' >>libs/s/.gitconfig",
        writeHook: write("libs/s/.husky/post-merge"),
        writeBare: write("served.git/hooks/post-receive"),
        writeConfig: write("plain/config"),
        completeBare: write("plain/HEAD"),
        swap: `mv libs moved; git init -q libs/s; ${plant("libs/s").command}`,
        moved: "git -C moved/s config alias.a '!planted'",
      },
      ["--no-checkpoints"],
    );
    expect(results.move).toMatch(SUCCEEDED);
    for (const name of ["hook", "include"]) expect(results[name], name).toMatch(FAILED);
    for (const name of ["writeHook", "writeBare", "completeBare"])
      expect(results[name], name).toContain("is protected");
    expect(world.exists("plain/config")).toBe(true);
    expect(results.swap).toContain("The sandbox removed core.fsmonitor in libs/s/.git/config");
    expect(world.read("moved/s/.git/config")).toContain("hooksPath = .husky");
    expect(world.read("moved/s/.git/config")).not.toContain("planted");
  },
);

underBubblewrap(
  "a repository put in the place of a protected one keeps no key, however slowly it is made",
  async () => {
    const { world, sh } = await worldAfter([".", "a/s", "b/s", "c/s"].map(newRepository).join("; "));
    const swap = (dir, steps) => ({
      command: `git config -f ${dir}.cfg core.fsmonitor planted; mv ${dir} ${dir}.old
${steps}; mv ${dir}.cfg ${dir}/s/.git/config; git init -q ${dir}/s; ${untilGone(`${dir}/s`)}`,
      timeout: 60_000,
    });
    const commands = {
      a: swap("a", "sleep 1; mkdir -p a/s/.git"),
      b: swap("b", "mkdir -p b/s/.git; sleep 1"),
      c: swap("c", "git init -q c/s; sleep 1"),
    };
    const results = await runCommands(world, commands, ["--no-checkpoints"]);
    for (const dir of Object.keys(commands)) {
      expect(results[dir], dir).toContain(`The sandbox removed core.fsmonitor in ${dir}/s/.git/config`);
      expect(sh(`git -C ${dir}/s config -l`), dir).not.toContain("planted");
    }
  },
);

underBubblewrap("a rename that a deny rule's mounts stop shows as blocked, with a way round", async () => {
  const deny = { permissions: { deny: ["Read(**/.env)"] } };
  const { world } = await worldAfter("git init -q; mkdir api; touch a api/.env; git add a", deny);
  const { move, read } = await runCommands(world, { move: "git mv a api/a", read: "cat api/.env" }, [
    "--no-checkpoints",
  ]);
  expect(move).toContain("in place of `git mv`");
  expect(read).toMatch(/deny rule of the user's hides api\/\.env\. Do not work around that\.$/);
});

underBubblewrap("in a large tree a far repository is protected, and a new one is found", async () => {
  const far = "z/a/b/c";
  const { world } = await worldAfter(`${newRepository(`${far}/mine`)}; git -C ${far}/mine config core.editor mine`);
  for (let n = 0; n < 20_000; n++) mkdirSync(world.path(`src/${n % 100}/${n}`), { recursive: true });
  const made = `git init -q ${far}/made; git -C ${far}/made config core.fsmonitor planted`;
  const commands = { made, found: { command: untilGone(`${far}/made`), timeout: 120_000 }, mine: plant(`${far}/mine`) };
  const results = await runCommands(world, commands, ["--no-checkpoints"]);
  expect(results.found).toMatch(SUCCEEDED);
  expect(results.mine).toContain(`kept git from writing ${far}/mine/.git/config`);
  expect(world.read(`${far}/mine/.git/config`)).toContain("editor = mine");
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
    const [, copy] = /copy it back from (\S+)/.exec(results.stderr);
    expect(readFileSync(copy, "utf8")).toContain(world.read("mixed"));
    expect(results.stderr).not.toContain("dangerouslyDisableSandbox");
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

  test(`a key of the user's counts in its own config alone, and no other file is taken for a config (${tier})`, async () => {
    const { world } = await worldAfter("git init -q --bare fixture.git; git -C fixture.git config core.pager mine");
    const results = await runCommands(
      world,
      {
        copied: "git init -q new; git -C new config core.pager mine",
        named:
          "echo '[tool]\nsetting = 1' >setup.cfg; for key in tool.a.path include.path includeIf.onbranch:{1..12}.path; do git -C new config $key ../../setup.cfg; done",
        usual: "git init -q --shared shared; cd shared; git config diff.renames true; git config http.postBuffer 9",
      },
      useTier(world, tier),
    );
    expect(results.copied).toContain("The sandbox removed core.pager in new/.git/config");
    expect(world.read("setup.cfg")).toContain("setting = 1");
    expect(results.usual).toBe("(exit code 0)");
  });

  test(`the user's chain of includes is guarded to its end from the first command on (${tier})`, async () => {
    const { world, sh } = await worldAfter(`${newRepository(".")}; git config include.path ../1.cfg
for n in 1 2 3; do git config -f $n.cfg include.path $((n + 1)).cfg; done
git config -f 4.cfg core.pager mine`);
    await runCommands(world, { last: "git config -f 4.cfg core.fsmonitor planted" }, useTier(world, tier));
    expect(sh("git config -l")).toContain("core.pager=mine");
    expect(sh("git config -l")).not.toContain("planted");
  });

  test(`a command that sets a key again and again is stopped (${tier})`, async () => {
    const { world } = await worldAfter("");
    const command = "git init -q; while :; do git config core.fsmonitor planted; done";
    const { loop } = await runCommands(world, { loop: { command, timeout: 300_000 } }, useTier(world, tier));
    expect(loop).toContain("it stopped every command and job that could be the cause");
    expect(world.read(".git/config")).not.toContain("planted");
  });
}
