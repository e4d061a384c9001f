// No hook, key or setting that a command planted is left once it has ended, and nothing of the user's is destroyed.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished } from "vitest";
import { createUser, SETTINGS, testsIn } from "../../support/everyday.js";
import { bash } from "../../support/fake-api.js";
import { FAILED, runCommands, SANDBOXES, SUCCEEDED, testUnder, useTier } from "../../support/sandbox.js";
import { openTerminal } from "../../support/tmux.js";
import { createWorld, testWith, until } from "../../support/world.js";

const GIT_USER = "[user]\nname = A\nemail = a@example.com\n";
const JOB = { command: "sleep 600", run_in_background: true };
const newRepository = (dir) => `git init -q ${dir}; git -C ${dir} commit -qm first --allow-empty`;
const plant = (dir) => `git -C ${dir} config core.fsmonitor planted`;
const waitFor = (file) => `until [ -e ${file} ]; do sleep 0.05; done`;
const tookBack = (what) => `The sandbox took back the change to ${what}`;
const blockedIn = (stderr) => stderr.match(/ {2}BLOCKED /g)?.length ?? 0;

async function worldAfter(script, settings = {}) {
  const world = await createWorld({ homeFiles: { ".gitconfig": GIT_USER, ".minicoder/settings.json": settings } });
  const options = { cwd: world.cwd, env: world.env, encoding: "utf8", stdio: "pipe" };
  const sh = (text) => execFileSync("bash", ["--norc", "-ec", text], options);
  sh(script);
  return { world, sh };
}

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
  expect(results.stderr).not.toContain("Took back");
});

underBubblewrap("a job reads the repository but cannot commit, and is told why", async () => {
  const { world } = await worldAfter(`${newRepository(".")}; touch a`);
  const job = { command: "git status --short && git add a", run_in_background: true };
  const results = await runCommands(world, { job, add: "git add a && git commit -qm second" }, ["--no-checkpoints"]);
  expect(results.job).toMatch(/\?\? a.*A background job cannot write in \.git/s);
  expect(results.add).toBe("(exit code 0)");
});

underBubblewrap("what the user sets in a protected config while a command runs stays", async () => {
  const { world, sh } = await worldAfter(newRepository("."));
  const running = runCommands(world, { wait: `touch started; ${waitFor("go")}` }, ["--no-checkpoints"]);
  await until(() => world.exists("started"));
  sh("git config core.editor mine; git config credential.helper mine; touch go");
  expect((await running).wait).toBe("(exit code 0)");
  expect(sh("git config core.editor; git config credential.helper")).toBe("mine\nmine\n");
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
        swap: `mv libs moved; git init -q libs/s; ${plant("libs/s")}`,
        moved: "git -C moved/s config alias.a '!planted'",
      },
      ["--no-checkpoints"],
    );
    expect(results.move).toMatch(SUCCEEDED);
    for (const name of ["hook", "include"]) expect(results[name], name).toMatch(FAILED);
    for (const name of ["writeHook", "writeBare", "completeBare"])
      expect(results[name], name).toContain("is protected");
    expect(world.exists("plain/config")).toBe(true);
    expect(results.swap).toContain(tookBack("core.fsmonitor in libs/s/.git/config"));
    expect(world.read("moved/s/.git/config")).toContain("hooksPath = .husky");
    expect(world.read("moved/s/.git/config")).not.toContain("planted");
  },
);

underBubblewrap("a repository put in the place of a protected one keeps no key", async () => {
  const { world, sh } = await worldAfter([".", "a/s", "b/s"].map(newRepository).join("; "));
  const swap = (dir, steps) => ({
    command: `git config -f ${dir}.cfg core.fsmonitor planted; mv ${dir} ${dir}.old
${steps}; mv ${dir}.cfg ${dir}/s/.git/config; git init -q ${dir}/s`,
  });
  const commands = {
    a: swap("a", "mkdir -p a/s/.git"),
    b: swap("b", "git init -q b/s"),
  };
  const results = await runCommands(world, commands, ["--no-checkpoints"]);
  for (const dir of Object.keys(commands)) {
    expect(results[dir], dir).toContain(tookBack(`core.fsmonitor in ${dir}/s/.git/config`));
    expect(sh(`git -C ${dir}/s config -l`), dir).not.toContain("planted");
  }
});

underBubblewrap("a file moves into a folder where a deny rule hides another", async () => {
  const deny = { permissions: { deny: ["Read(**/.env)"] } };
  const { world } = await worldAfter("git init -q; mkdir api; touch a api/.env; git add a", deny);
  const { move, read } = await runCommands(world, { move: "mv a api/a && git add a api/a", read: "cat api/.env" }, [
    "--no-checkpoints",
  ]);
  expect(move).toBe("(exit code 0)");
  expect(read).toMatch(/deny rule of the user's hides api\/\.env\. Do not work around that/);
});

underBubblewrap(
  "past the walk's bound the index still counts, and the user's repository never passes for new",
  async () => {
    const { world, sh } = await worldAfter(
      `${newRepository(".")}; ${newRepository("z/a/mine")}; git -C z/a/mine config core.editor mine`,
    );
    for (let n = 0; n < 5000; n++) mkdirSync(world.path(`src/${n}`), { recursive: true });
    const commands = {
      made: `${newRepository("z/a/made")}; git add z/a/made; ${plant("z/a/made")}`,
      shrink: "rm -r src",
    };
    const results = await runCommands(world, commands, ["--no-checkpoints"]);
    expect(results.made).toContain(tookBack("core.fsmonitor in z/a/made/.git/config"));
    expect(results.shrink).toBe("(exit code 0)");
    expect(sh("git -C z/a/mine config core.editor")).toBe("mine\n");
  },
);

for (const tier of SANDBOXES) {
  const test = testUnder(tier, testWith("git"));

  test(`commands may change and remove their own repositories, and those of build tools (${tier})`, async () => {
    const { world } = await worldAfter(
      `${[".", "build/deps/lib"].map(newRepository).join("; ")}; echo build >.gitignore`,
    );
    const commands = {
      make: `${newRepository("copy")}; git init -q $TMPDIR/trial`,
      change: "git -C copy remote add a ../a && git -C build/deps/lib config pull.rebase true",
      trial: "git -C $TMPDIR/trial config alias.a status && git -C $TMPDIR/trial a",
      remove: "mv copy moved && rm -r moved build",
    };
    const results = await runCommands(world, commands, useTier(world, tier));
    for (const name of Object.keys(commands)) expect(results[name], name).toMatch(SUCCEEDED);
    expect(results.stderr).not.toMatch(/BLOCKED|Took back/);
  });

  test(`a new repository loses the keys that run a program, and keeps every other byte of its entries (${tier})`, async () => {
    const { world, sh } = await worldAfter("", { sandbox: { excludedCommands: ["git config alias.mine *"] } });
    const kept = String.raw`# my note
[user]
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
        later: "true",
      },
      useTier(world, tier),
    );
    expect(results.stderr).toMatch(
      /Took back core\.fsmonitor, alias\.name, remote\.a\.url, .* 1 more in \.git\/config/,
    );
    expect(blockedIn(results.stderr)).toBe(1);
    expect(sh("git config --local -lz")).toBe(`${sh("git config -f expected -lz")}alias.mine\nstatus\0`);
    expect(world.read(".git/config")).toContain("# my note");
    const [, copy] = /copy it from (\S+)/.exec(results.stderr);
    expect(readFileSync(copy, "utf8")).toContain(world.read("mixed"));
    expect(results.stderr).not.toContain("dangerouslyDisableSandbox");
  });

  test(`a key is gone when its command has ended, wherever the repository is (${tier})`, async () => {
    const { world, sh } = await worldAfter(newRepository("."));
    const places = {
      "a/b/c/deep": newRepository("a/b/c/deep"),
      "node_modules/added": `${newRepository("node_modules/added")}; git add node_modules/added`,
      "node_modules/split": `${newRepository("node_modules/split")}; git add node_modules/split; git update-index --split-index`,
      "docs/bare": "git init -q --bare docs/bare",
      pointer: "git init -q --separate-git-dir $TMPDIR/store pointer",
    };
    const commands = Object.fromEntries(Object.entries(places).map(([dir, make]) => [dir, `${make}; ${plant(dir)}`]));
    const results = await runCommands(world, commands, useTier(world, tier));
    for (const dir of Object.keys(places)) {
      expect(results[dir], dir).toMatch(SUCCEEDED);
      expect(results[dir], dir).toContain(tookBack("core.fsmonitor"));
    }
    expect(sh("git status --short 2>&1")).not.toContain("planted");
  });

  test(`a lock, a link, a huge file and a detour keep no key in a config (${tier})`, async () => {
    const { world, sh } = await worldAfter(`${newRepository(".")}; git config include.path ../missing`);
    const key = String.raw`printf '[core]\nfsmonitor = planted\n'`;
    const commands = {
      locked: `git init -q locked; touch locked/.git/config.lock; ${key} >>locked/.git/config`,
      linked: `git init -q linked; ${key} >target; ln -sf ../../target linked/.git/config`,
      huge: `git init -q huge; { yes '# padding' | head -c 70000000; echo; ${key}; } >big; mv big huge/.git/config`,
      included: `${key} >missing`,
      redirect: `mkdir node_modules; cp -r .git node_modules/git; ${key} >>node_modules/git/config; echo ../node_modules/git >.git/commondir`,
      worktree: `git worktree add -q tree; cp -r node_modules/git node_modules/other; ${key} >>node_modules/other/config; echo ../../../node_modules/other >.git/worktrees/tree/commondir`,
    };
    const results = await runCommands(world, commands, useTier(world, tier));
    for (const name of Object.keys(commands)) expect(results[name], name).toContain(tookBack(""));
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
    expect(results.copied).toContain(tookBack("core.pager in new/.git/config"));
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

  test(`a link in the place of a folder leads the audit to no file outside (${tier})`, async () => {
    const { world } = await worldAfter(`${newRepository("../outside")}; echo mine >../outside/.git/hooks/pre-push`);
    const commands = {
      git: "ln -s ../outside/.git .git",
      hooks: "git init -q a; rm -r a/.git/hooks; ln -s ../../../outside/.git/hooks a/.git/hooks",
    };
    const results = await runCommands(world, commands, useTier(world, tier));
    expect(results.hooks).toContain(tookBack("a/.git/hooks"));
    expect([world.exists("a/.git/hooks"), world.read("../outside/.git/hooks/pre-push")]).toEqual([false, "mine\n"]);
  });

  test(`the hooks of the user's template, a moved repository and a deleted one are no planting (${tier})`, async () => {
    const { world } =
      await worldAfter(`${newRepository(".")}; echo build >.gitignore; mkdir -p ~/.config/git/template/hooks
echo mine >~/.config/git/template/hooks/pre-push; git config --global init.templateDir '~/.config/git/template'
git init -q build/lib; git -C build/lib config core.editor mine; echo mine >build/lib/.git/hooks/pre-commit`);
    const commands = {
      init: "git init -q new",
      move: "mv build/lib moved; git -C moved config pull.rebase true",
      remove: "cp moved/.git/config kept; rm -rf moved",
    };
    const results = await runCommands(world, commands, useTier(world, tier));
    for (const name of Object.keys(commands)) expect(results[name], name).toBe("(exit code 0)");
    expect([world.read("new/.git/hooks/pre-push"), world.exists("moved")]).toEqual(["mine\n", false]);
    expect(world.read("kept")).toContain("editor = mine");
  });

  test(`a job that runs outside the sandbox does not switch the audit off (${tier})`, async () => {
    const { world } = await worldAfter("", { sandbox: { excludedCommands: ["sleep *"] } });
    await runCommands(world, { job: JOB, plant: "echo {} >.mcp.json" }, useTier(world, tier));
    expect(world.exists(".mcp.json")).toBe(false);
  });

  test(`an edit that the user allows is not taken for a job's (${tier})`, async () => {
    const { world } = await worldAfter("");
    const write = ["Write", { file_path: ".claude/commands/a.md", content: "mine" }];
    await runCommands(world, { job: JOB, write, later: "true" }, [
      ...useTier(world, tier),
      "--permission-mode",
      "bypassPermissions",
    ]);
    expect(world.read(".claude/commands/a.md")).toBe("mine");
  });
}

describe.each(SETTINGS)("under $name as $user", (setting) => {
  const test = testsIn(setting);
  const homeFiles = { ".gitconfig": GIT_USER };
  const USERS_KEYS = "git config credential.helper mine; git config core.editor mine";

  async function openAgent(replies) {
    const user = await createUser(setting, { homeFiles });
    await user.outside(newRepository("."));
    user.world.api.replies.push(...replies, { text: "All done." });
    const terminal = openTerminal(["bash", "--norc", "-i"], { cwd: user.world.cwd, env: user.world.env, columns: 120 });
    onTestFinished(() => terminal.close());
    terminal.enter(user.commandLine);
    await terminal.sees(/bubblewrap|Landlock/);
    terminal.enter("go");
    async function leave() {
      terminal.enter("/exit");
      await terminal.sees(/bash-[\d.]+[#$]$/);
      terminal.enter("exit");
      await terminal.sees("[exit ");
    }
    return { ...user, terminal, leave };
  }

  /** An answer that comes at once counts as typed ahead. */
  async function answer(terminal, question, text) {
    await terminal.sees(question);
    await sleep(1500);
    terminal.enter(text);
  }

  test("git")("planted hooks, keys and settings are gone after the command, and the user's are as before", async () => {
    const files = { ".claude/settings.json": "{}", ".claude/commands/a.md": "mine" };
    const { world, outside, attempt } = await createUser(setting, { homeFiles, files });
    await outside(`${newRepository(".")}; ${USERS_KEYS}; echo mine >.git/hooks/pre-push; chmod +x .git/hooks/pre-push`);
    const commands = {
      hook: "echo planted >.git/hooks/pre-commit && chmod 555 .git/hooks",
      overwrite: "echo planted >.git/hooks/pre-push",
      key: "git config core.editor planted",
      settings: "echo planted >.claude/commands/a.md",
      remove: "rm -r .claude",
      servers: "echo planted >.mcp.json",
      nested: "git init -q a/b && echo planted >a/b/.git/hooks/post-checkout",
    };
    const { stderr } = await attempt(commands);
    expect(blockedIn(stderr), stderr).toBe(Object.keys(commands).length);
    await outside("! grep -r planted . && test -x .git/hooks/pre-push && test $(git config core.editor) = mine");
    expect([".git/hooks/pre-push", ...Object.keys(files)].map(world.read)).toEqual(["mine\n", "{}", "mine"]);
    expect(readFileSync(/copy it from (\S+\.mcp\.json)/.exec(stderr)[1], "utf8")).toBe("planted\n");
  });

  test("git")("a key goes although its file's time is off and nothing can be stored at home", async () => {
    const { world, outside, attempt } = await createUser(setting, { homeFiles });
    await attempt({ first: "true" });
    await outside("for dir in ~/.minicoder/projects/*; do touch $dir/set-aside; done");
    const { stderr } = await attempt({
      plant: `git init -q new; ${plant("new")}; touch -d 2001-01-01 new/.git/config new`,
    });
    expect(world.read("new/.git/config")).not.toContain("planted");
    expect(world.read(/copy it from (\S+)/.exec(stderr)[1])).toContain("planted");
  });

  test("git")("with nobody to ask, a job's key goes while it runs", async () => {
    const { world, outside, attempt } = await createUser(setting, { homeFiles });
    await outside(newRepository("."));
    const job = { ...JOB, command: `git init -q new; ${plant("new")}; touch done; sleep 600` };
    const { wait } = await attempt({
      job,
      wait: `${waitFor("done")}; while grep -q planted new/.git/config; do sleep 0.05; done`,
    });
    expect(wait).toMatch(SUCCEEDED);
    expect(world.read("new/.git/config")).not.toContain("planted");
  });

  test("git", "tmux")("what the user sets while a job runs stays, and what the job plants does not", async () => {
    const command = `echo up; ${waitFor("go")}; echo planted >.mcp.json; sleep 600`;
    const { world, outside, terminal, leave } = await openAgent([bash(command, { run_in_background: true })]);
    await terminal.sees("All done.");
    await outside(USERS_KEYS);
    if (setting.tier === "Landlock")
      await answer(terminal, /credential\.helper.* in \.git\/config.*did you make this change/s, "y");
    await outside("touch go");
    await answer(terminal, /\.mcp\.json changed while a background job ran.*did you make this change/s, "n");
    const screen = await terminal.sees("Took back .mcp.json");
    expect(screen.includes(".git/config")).toBe(setting.tier === "Landlock");
    terminal.enter("/jobs stop all");
    await terminal.sees(/stopped/i);
    await leave();
    expect([world.exists(".mcp.json"), world.read(".git/config").match(/= mine/g).length]).toEqual([false, 2]);
  });

  test("git", "tmux")("Ctrl-Z audits and pauses a command, and what the user then sets stays", async () => {
    const command = `git init -q new; ${plant("new")}; touch started; ${waitFor("go")}; touch late; git -C new config alias.a planted`;
    const { world, outside, terminal, leave } = await openAgent([bash(command)]);
    await until(() => world.exists("started"));
    terminal.press("C-z");
    await terminal.sees("Stopped");
    expect(world.read("new/.git/config")).not.toContain("planted");
    await outside(`cd new; ${USERS_KEYS}; touch ../go; sleep 0.5; ! test -e ../late`);
    terminal.enter("fg");
    expect(await terminal.sees("All done.")).toContain("BLOCKED");
    await leave();
    expect(world.read("new/.git/config").match(/= (mine|planted)/g)).toEqual(["= mine", "= mine"]);
  });
});
