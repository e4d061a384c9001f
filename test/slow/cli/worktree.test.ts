import { execSync } from "node:child_process";
import { rmSync } from "node:fs";
import { expect } from "vitest";
import { IDLE, open } from "../../repl/at-terminal.js";
import { edit, read, refused, userText } from "../../support/calls.js";
import { bash } from "../../support/fake-api.js";
import { createWorld, sandboxWorks, testWith, until } from "../../support/world.js";

const test = testWith("git");
const COMMIT = "git -c user.name=a -c user.email=a@example.com commit -q";
const FIX = ".minicoder/worktrees/fix";

async function repository(replies = []) {
  const world = await createWorld({ replies, files: { "a.txt": "a\n", "web/b.txt": "b\n", ".gitignore": ".env\n" } });
  const sh = (command) => execSync(command, { cwd: world.cwd, env: world.env, encoding: "utf8" }).trim();
  sh(`git init -q -b main && git add . && ${COMMIT} -m first`);
  return { ...world, sh };
}

test("work stays in the worktree, out of the user's git status, and is there next time", async () => {
  const world = await repository([bash("echo changed > b.txt"), "ok", bash("pwd; cat b.txt")]);
  world.write({ "a.txt": "the user's own edit\n" });
  const status = world.sh("git status --porcelain");
  const first = await world.run(["web", "-p", "go", "--worktree", "fix"]);
  expect([first.code, first.stdout]).toEqual([0, "ok\n"]);
  expect(first.stderr).toContain(`the work is in ${FIX}, which began on the branch worktree-fix`);
  expect([world.read("web/b.txt"), world.sh("git status --porcelain")]).toEqual(["b\n", status]);

  // From inside the worktree the name still means the same one.
  await world.run(["-p", "again", "-c", "-w", "fix"], { cwd: world.path(`${FIX}/web`) });
  expect(world.api.results()[0].text).toContain(`${world.path(FIX)}/web\nchanged`);
  expect(world.api.requests.at(-1).messages).toHaveLength(7);
});

test("the checkout's settings hold in the worktree, whether or not git tracks them", async () => {
  const calls = [read("a.txt"), read("web/b.txt"), ["Bash", { command: "cat a.txt ../../../keys.txt" }]];
  const world = await repository([{ calls }, "ok", { calls }]);
  const hooks = { Stop: [{ hooks: [{ type: "command", command: "echo stop >> hook-runs" }] }] };
  world.write({ ".minicoder/settings.json": { hooks } });
  world.sh(`git add . && ${COMMIT} -m settings`);
  world.write({
    "keys.txt": "only in the checkout",
    ".claude/settings.local.json": { permissions: { deny: ["Read(./a.txt)", "Read(./keys.txt)"] } },
    ".minicoder/settings.json": { hooks, permissions: { deny: ["Read(/web/**)"] } },
  });
  await world.print("--worktree", "fix", "--trust");
  expect(world.api.results().slice(0, 2)).toEqual([refused("Read(./a.txt)"), refused("Read(/web/**)")]);
  expect(world.read(`${FIX}/hook-runs`)).toBe("stop\n");
  if (sandboxWorks("bubblewrap")) expect(JSON.stringify(world.api.requests)).not.toContain("only in the checkout");

  // Also for a user who enters the folder by hand.
  await world.run(["-p", "go"], { cwd: world.path(FIX) });
  expect(world.api.results()[0]).toEqual(refused("Read(./a.txt)"));
});

test("a worktree in which nothing changed goes, with its branch", async () => {
  const world = await repository([bash("cat a.txt; git status")]);
  const { stderr } = await world.print("--worktree");
  expect(stderr).toMatch(/worktree \w{6}: removed/);
  expect(world.sh("git worktree list | wc -l; git branch; git status --porcelain")).toBe("1\n* main");
});

test("the hook that git runs for a new worktree gets no provider's key", async () => {
  const world = await repository();
  world.write({ ".git/hooks/post-checkout": `#!/bin/sh\nenv >${world.outside}/env\n` });
  world.sh("chmod +x .git/hooks/post-checkout");
  Object.assign(world.env, {
    OPENAI_API_KEY: "made-up-key-of-openai",
    GROQ_API_KEY: "made-up-key-of-groq",
    PLAIN: "1",
  });
  await world.print("--worktree");
  expect(world.read("../outside/env")).toContain("PLAIN=1");
  expect(world.read("../outside/env")).not.toContain("_API_KEY");
});

test("a worktree has the checkout's memory, which outlasts it, and leaving names the branch that it is on", async () => {
  const remember = (body) => ({
    calls: [edit(/\S+MEMORY\.md/.exec(userText(body))[0], "checkout", "checkout\n- from the worktree")],
  });
  const world = await repository([remember, "ok", bash("git switch -qc topic && touch new"), "ok"]);
  await world.repl(["/remember from the checkout"]);
  const { stderr } = await world.print("--worktree");
  expect(userText(world.api.requests[0])).toContain("- from the checkout");
  expect(stderr).toMatch(/M memory:MEMORY\.md.*removed/s);
  expect((await world.print("--worktree", "fix")).stderr).toContain("worktree-fix and is now on topic");
  expect((await world.repl(["/memory"])).stdout).toContain("- from the worktree");
});

test("a commit, a new file and an ignored file each keep the worktree", async () => {
  const changes = { commit: `${COMMIT} --allow-empty -m second`, untracked: "touch new", ignored: "touch .env" };
  const world = await repository(Object.values(changes).flatMap((command) => [bash(command), "ok"]));
  world.sh("git config status.showUntrackedFiles no");
  for (const name of Object.keys(changes)) {
    expect((await world.print("--worktree", name)).stderr).toContain(`${name}: the work is in`);
  }
  // A folder that was deleted by hand comes back from its branch, which is never deleted then.
  rmSync(world.path(".minicoder/worktrees/commit"), { recursive: true });
  expect((await world.print("--worktree", "commit")).stderr).toContain("commit: removed");
  expect(world.sh("git log -1 --format=%s worktree-commit")).toBe("second");
});

test("work that git status does not show keeps the worktree", async () => {
  const changes = {
    submodule: "echo work > lib/new",
    assumed: "git update-index --assume-unchanged a.txt && echo work > a.txt",
    detached: `git switch -q --detach && ${COMMIT} --allow-empty -m work && git switch -q -`,
  };
  const world = await repository(Object.values(changes).flatMap((command) => [bash(command), "ok"]));
  world.sh(`git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib && ${COMMIT} -m submodule`);
  for (const name of Object.keys(changes)) {
    expect((await world.print("--worktree", name)).stderr).toContain(`${name}: the work is in`);
  }
  expect((await world.print("--worktree", "idle")).stderr).toContain("idle: removed");
});

test("two names run side by side, and one name is refused a second time", async () => {
  const world = await repository([{ hang: "headers" }]);
  world.start(["-p", "go", "--worktree", "fix"], { input: "" });
  await until(() => world.api.requests.length === 1);
  expect((await world.print("--worktree", "other")).code).toBe(0);
  expect((await world.print("--worktree", "fix")).stderr).toContain("open in another minicoder");
  expect(world.exists(`${FIX}/a.txt`)).toBe(true);
});

test("what keeps a worktree from being made is named", async () => {
  const world = await createWorld();
  const fault = async (name) => (await world.print("--worktree", name)).stderr;
  expect(await fault("fix")).toMatch(/^error: --worktree needs a working git repository.*not a git repository/);
  execSync("git init -q", { cwd: world.cwd, env: world.env, stdio: "ignore" });
  expect(await fault("fix")).toContain("Commit first");
  expect(await fault("../out")).toContain("cannot name a worktree");
  expect(world.exists(".minicoder")).toBe(false);
});

testWith("git", "tmux")("the printed command resumes the session after its worktree was removed", async () => {
  const world = await repository(["remembered"]);
  const terminal = await open(world, { args: ["--worktree", "fix"] });
  terminal.enter("go");
  await terminal.sees(IDLE);
  terminal.press("C-d");
  const [, args] = /resume with: minicoder (.*)\nworktree fix: removed/.exec(await terminal.sees("[exit 0]"));
  const resumed = await open(world, { args: args.split(" ") });
  expect(resumed.text()).toMatch(/worktrees\/fix[\s\S]*remembered/);
});
