// Routine work that the sandbox stops is never shown as "ok", and one answer lets it through.
import { execFile, execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { describe, expect, onTestFinished } from "vitest";
import { createUser, SETTINGS, testsIn } from "../../support/everyday.js";
import { bash } from "../../support/fake-api.js";
import { FAILED, runCommands, SANDBOXES, SUCCEEDED, testUnder, useTier } from "../../support/sandbox.js";
import { openTerminal } from "../../support/tmux.js";
import { COMMAND, createWorld, testWith } from "../../support/world.js";

const test = testUnder("bubblewrap", testWith("git"));
const FLAGS = ["--no-checkpoints"];
const REPOSITORY = `git init -qb main; git add -A; git commit -qm first
git switch -qc topic; echo topic | tee file >.claude/skills/a.md; git commit -qam second; git switch -q main
git clone -q --bare . ../outside/origin; git remote add origin ../outside/origin; git fetch -q`;

async function repository(more = "") {
  const world = await createWorld({
    files: { file: "main\n", ".claude/skills/a.md": "main\n" },
    homeFiles: { ".gitconfig": '[user]\nname = A\nemail = a@example.com\n[protocol "file"]\nallow = always\n' },
  });
  const sh = (script) =>
    execFileSync("bash", ["--norc", "-ec", script], {
      cwd: world.cwd,
      env: world.env,
      encoding: "utf8",
      stdio: "pipe",
    });
  sh(`${REPOSITORY}\n${more}`);
  return { world, sh };
}

/** How many of the calls the user saw as blocked. */
const blockedIn = (stderr) => stderr.match(/ {2}BLOCKED /g)?.length ?? 0;

test("a change to git's config shows as blocked, also when git's complaint is thrown away", async () => {
  const { world } = await repository(
    "git submodule add -q ../origin lib; git commit -qm lib; git submodule deinit -q lib",
  );
  const config = world.read(".git/config");
  const commands = {
    submodule: "git submodule update --init",
    upstream: "git switch -qc x --track origin/main 2>/dev/null",
    rename: "git branch -m main trunk >/dev/null 2>&1 || true",
    remote: "git remote add other https://example.com/a.git",
    husky: `node -e 'child_process.spawnSync("git", ["config", "core.hooksPath", ".husky/_"])'`,
  };
  const results = await runCommands(world, commands, FLAGS);
  for (const name of Object.keys(commands)) expect(results[name], name).toContain("kept git from writing .git/config");
  expect(blockedIn(results.stderr)).toBe(Object.keys(commands).length);
  expect(world.read(".git/config")).toBe(config);
});

test("deleting a branch is blocked only if its section stays in git's config", async () => {
  const { world, sh } = await repository(
    "for name in a b c d e; do git branch $name; done; git branch -q f origin/main",
  );
  const needless = {
    plain: "git branch -D a",
    many: "echo b c | xargs git branch -qd",
    laterFailure: "git branch -D d; false",
  };
  const results = await runCommands(world, needless, FLAGS);
  for (const name of Object.keys(needless)) expect(results[name], name).toContain("Nothing is missing");
  expect(blockedIn(results.stderr)).toBe(0);
  const needed = { section: "git branch -D f", key: "git branch -D e; git config core.pager less; true" };
  expect(blockedIn((await runCommands(world, needed, FLAGS)).stderr)).toBe(2);
  expect(sh("git branch --format='%(refname:short)'")).toBe("main\ntopic\n");
});

test("a switch that leaves a protected file behind names it, and other git work is not blocked", async () => {
  const { world } = await repository();
  const work = "git config user.name && git switch -c y && echo 2 >file && git commit -am y && git switch main";
  const { plain, half, stderr } = await runCommands(
    world,
    { plain: work, half: "git switch -q topic 2>/dev/null" },
    FLAGS,
  );
  expect(plain).not.toContain("sandbox");
  expect(half).toMatch(/^\(exit code 0\)\n.*half switched.*updating \.claude\/skills\/a\.md\./);
  expect(blockedIn(stderr)).toBe(1);
});

testUnder("bubblewrap", testWith("git", "tmux"))(
  "the user sees which file was left, and one answer finishes the switch",
  async () => {
    const { world, sh } = await repository();
    const restore = "git restore --source=HEAD --staged --worktree -- .claude/skills/a.md";
    world.api.replies.push(bash("git switch topic"), bash(restore, { dangerouslyDisableSandbox: true }), {
      text: "All done.",
    });
    const terminal = openTerminal([process.execPath, COMMAND, ...FLAGS], {
      cwd: world.cwd,
      env: world.env,
      columns: 100,
    });
    onTestFinished(() => terminal.close());
    await terminal.sees("bubblewrap");
    terminal.enter("go");
    const screen = await terminal.sees("it would run outside the sandbox");
    expect(screen).toMatch(/BLOCKED.*the sandbox blocked: git's update of \.claude\/skills\/a\.md/s);
    // An answer that comes at once counts as typed ahead.
    await sleep(1000);
    terminal.enter("y");
    await terminal.sees("All done.");
    expect(sh("git status --porcelain; git branch --show-current")).toBe("topic\n");
  },
);

for (const tier of SANDBOXES) {
  testUnder(tier, testWith("bwrap"))(
    `a GPU is open, and another device is named until it is allowed (${tier})`,
    async () => {
      const world = await createWorld();
      // A machine of our own, whose devices are harmless ones under other names.
      const devices = ["--dev-bind", "/dev/random", "/dev/nvidia0", "--dev-bind", "/dev/urandom", "/dev/ttyUSB0"];
      const bwrap = execFileSync("which", ["bwrap"], { encoding: "utf8" }).trim();
      function run(args) {
        const machine = ["--bind", "/", "/", "--dev", "/dev", ...devices, process.execPath, COMMAND, ...args];
        const running = promisify(execFile)(bwrap, machine, { cwd: world.cwd, env: world.env });
        running.child.stdin.end();
        return running.then(({ stderr }) => ({ code: 0, stderr }));
      }
      const flags = useTier(world, tier);
      const commands = {
        gpu: "test -c /dev/nvidia0 && : <>/dev/nvidia0",
        serial: "dd of=/dev/ttyUSB0 conv=nocreat </dev/null",
      };
      const closed = await runCommands(world, commands, flags, run);
      expect(closed.gpu).toMatch(SUCCEEDED);
      expect(closed.serial).toMatch(FAILED);
      expect(closed.serial).toContain("sandbox.allowWrite opens a device");
      world.write({ "../home/.minicoder/settings.json": { sandbox: { allowWrite: ["/dev/ttyUSB0"] } } });
      expect((await runCommands(world, commands, flags, run)).serial).toMatch(SUCCEEDED);
    },
  );
}

testUnder("Landlock", testWith("git"))("under Landlock routine git works, and the user's own keys stay", async () => {
  const { world, sh } = await repository("git config core.editor mine");
  const work = "git switch -c x --track origin/main && git branch -m y && git remote add b ../b";
  const results = await runCommands(
    world,
    { work, husky: "git config core.hooksPath .husky/_", half: "git switch topic" },
    useTier(world, "Landlock"),
  );
  expect(results.work).toMatch(SUCCEEDED);
  expect(results.half).toContain("took back the change to .claude/skills/a.md");
  expect(blockedIn(results.stderr)).toBe(2);
  expect(sh("git config branch.y.remote; git config core.editor; ! git config core.hooksPath")).toBe("origin\nmine\n");
});

test("in a repository with husky, a config write by anything but an install is still blocked", async () => {
  const { world } = await repository("git config core.hooksPath .husky/_");
  const { stderr } = await runCommands(world, { key: "git config core.pager less; true" }, FLAGS);
  expect(blockedIn(stderr)).toBe(1);
});

describe.each(SETTINGS)("under $name as $user", (setting) => {
  const test = testsIn(setting);
  const homeFiles = {
    ".gitconfig":
      "[user]\nname = A\nemail = a@example.com\n[core]\neditor = sleep 600\n[sequence]\neditor = sleep 600\n",
  };

  test("git")("words in the output make no call blocked, and give no advice to leave the sandbox", async () => {
    const files = {
      log: "touch: cannot touch '../outside/a': Read-only file system\ncat: ../outside/a: Permission denied\n",
      ".claude/a": "",
    };
    const { attempt } = await createUser(setting, { homeFiles, files });
    const failWith = (text) => `echo "${text}"; exit 1`;
    const commands = {
      log: "cat log",
      piped: "cat log | tail",
      busy: failWith("FAIL retries on EBUSY: resource busy or locked, rmdir 'build'"),
      fraction: failWith("try 1 / 3: resource busy, read-only file system"),
      busyOutside: failWith("EBUSY: resource busy or locked, open '/etc/passwd'"),
      mock: failWith("EROFS: read-only file system, open '/no/such/folder/a'"),
      writable: failWith("Error: log: Permission denied, Read-only file system"),
      mention: failWith("at main (/usr/bin/env:1) in .claude/a and .git/config"),
      program: failWith("/usr/bin/env: log: Read-only file system"),
      notExecutable: "./log",
      missing: "cat nothing ~/.ssh/nothing /tmp/no-such-file /dev/nothing",
      noRemote: "git init -q; git push",
    };
    const results = await attempt(commands);
    for (const name of Object.keys(commands)) expect(results[name], name).not.toMatch(/sandbox/i);
    for (const name of ["log", "piped"]) expect(results[name], name).toMatch(SUCCEEDED);
    expect([blockedIn(results.stderr), results.stderr.match(/ {2}FAILED /g).length]).toEqual([0, 10]);
  });

  test("git")("a failed command that names a path which the sandbox closes is blocked, and hears why", async () => {
    const { outside, attempt } = await createUser(setting, { homeFiles });
    await outside(
      "git init -q; git commit -qm first --allow-empty; git clone -q --bare . ../outside/origin; git remote add origin ../outside/origin",
    );
    const hidden = await attempt({ push: "git push origin HEAD", redirect: "echo x >../outside/a" });
    for (const name of ["push", "redirect"]) expect(hidden[name], name).toContain("sandbox.allowWrite");
    await outside(`echo '{"sandbox": {"allowRead": ["~"]}}' >~/.minicoder/settings.json`);
    const commands = {
      push: "git commit -qm second --allow-empty && git push origin HEAD",
      redirect: "echo x >'../outside/a b'",
      python: 'python3 -c \'open("../outside/a", "w")\'',
      piped: "mkdir ../outside/a 2>&1 | tail -1",
      deep: `node -e 'fs.mkdirSync(path.resolve("../outside/a/b/c"), { recursive: true })'`,
    };
    const results = await attempt(commands);
    for (const name of Object.keys(commands))
      expect(results[name], name).toMatch(/keeps \S+outside\/.* read-only.*sandbox\.allowWrite/);
    expect(blockedIn(results.stderr)).toBe(Object.keys(commands).length);
  });

  test("git")("a command's own choice of editor wins, and the user's editor is never waited for", async () => {
    const { outside, attempt } = await createUser(setting, { homeFiles });
    await outside("git init -q; for n in 1 2 3; do git commit -qm $n --allow-empty; done");
    const amend = "commit -q --amend --allow-empty && git log -1 --format=%s";
    const drop = "rebase -qi --keep-empty HEAD~2 && git rev-list --count HEAD";
    const results = await attempt({
      plain: `git ${amend}; git ${drop}`,
      setting: `git -c core.editor='echo setting >' ${amend}`,
      variable: `EDITOR='echo variable >' git ${amend}`,
      sequence: `git -c sequence.editor='sed -i 1d' ${drop}`,
      core: `git commit -qm 4 --allow-empty; git -c core.editor='sed -i 1d' ${drop}`,
    });
    expect(Object.values(results).slice(0, 5)).toEqual(
      ["3\n3", "setting", "variable", "2", "2"].map((text) => `(exit code 0)\n${text}`),
    );
  });
});
