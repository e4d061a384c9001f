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
  expect(first.stderr).toContain(`the work is in ${FIX}. To take it:`);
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
    expect((await world.print("--worktree", name)).stderr).toMatch(new RegExp(`${name}: (the work is|kept) in`));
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
    expect((await world.print("--worktree", name)).stderr).toMatch(new RegExp(`${name}: (the work is|kept) in`));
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

test("a new worktree gets the ignored files that .worktreeinclude lists, and the model hears what it lacks", async () => {
  const world = await repository([bash("cat .env 'conf/a b.local'; ls . conf"), "ok", bash("echo B=2 >> .env")]);
  world.write({ ".gitignore": ".env\n*.local\nnode_modules/\n" });
  world.sh(`${COMMIT} -am ignore`);
  world.write({
    ".worktreeinclude": "\ufeff.env\r\nconf/\r\na.txt\r\n",
    ".env": "A=1\n",
    "conf/a b.local": "local\n",
    "conf/draft.txt": "not ignored",
    "a.txt": "uncommitted",
    "node_modules/x/index.js": "",
    "web/own.local": "",
  });
  const { stderr } = await world.print("--worktree", "fix");
  expect(stderr).toMatch(/new, with 2 files from \.worktreeinclude.*fix: removed/s);
  expect(world.api.results()[0].text).toContain("A=1\nlocal\n");
  expect(world.api.results()[0].text).not.toMatch(/draft|node_modules/);
  expect(userText(world.api.requests[0])).toMatch(/missing here: \.worktreeinclude, node_modules\/, web\/own\.local\b/);

  // A copy that was changed is the only one of its kind.
  expect((await world.print("--worktree", "fix")).stderr).toContain(`kept in ${FIX}; git sees nothing in it to merge`);
  expect([world.read(`${FIX}/.env`), world.read(`${FIX}/a.txt`)]).toEqual(["A=1\nB=2\n", "a\n"]);
});

test("the commands that leaving prints take the work, from whichever folder minicoder was started in", async () => {
  const attempts = {
    edits: ["touch edits && rm a.txt", "."],
    commits: [`touch commits && git add . && ${COMMIT} -m work`, "web"],
    topic: ['git switch -qc "it\'s" && touch topic', "../outside"],
    detached: [`git switch -q --detach && ${COMMIT} --allow-empty -m work && touch detached`, "."],
  };
  const world = await repository(Object.values(attempts).flatMap(([command]) => [bash(command), "ok"]));
  world.sh("git config user.name a && git config user.email a@example.com");
  const printed = [];
  for (const [name, [, folder]] of Object.entries(attempts)) {
    const { stderr } = await world.run([world.cwd, "-p", "go", "-w", name], { cwd: world.path(folder) });
    printed.push(`cd ${folder} && ${stderr.split("To take it:\n")[1]}`);
  }
  for (const commands of printed) world.sh(`exec 2>&1; ${commands}`);
  expect(world.sh("git ls-files; git status --porcelain").split("\n")).toEqual([
    ...[".gitignore", "commits", "detached", "edits", "topic", "web/b.txt"],
  ]);
  expect(world.sh("git worktree list | wc -l; git branch --list '*edits' '*commits'")).toBe("1");
});

test("the commands that take the work do not delete an ignored file; those that do are given apart", async () => {
  const world = await repository([bash("touch work; echo only-copy > .env")]);
  world.sh("git config user.name a && git config user.email a@example.com");
  const { stderr } = await world.print("-w", "fix");
  const [, taking, removal] = /To take it:\n(.*)\nNo merge takes its ignored files \(\.env\)[^\n]*\n(.*)/s.exec(stderr);
  world.sh(taking);
  expect([world.exists("work"), world.read(`${FIX}/.env`)]).toEqual([true, "only-copy\n"]);
  world.sh(removal);
  expect(world.exists(FIX)).toBe(false);
});

test("a worktree whose making was killed is refused, with the command that clears the way", async () => {
  const world = await repository([bash("git status --porcelain; cat a.txt")]);
  const filter = `echo $PPID > ${world.outside}/git; while [ ! -e ${world.outside}/go ]; do sleep 0.05; done; cat`;
  world.write({ ".git/info/attributes": "a.txt filter=slow\n" });
  world.sh(`git config filter.slow.smudge '${filter}'`);
  const killed = world.start(["-p", "go", "-w", "fix"], { input: "" });
  await until(() => world.exists("../outside/git") && world.read("../outside/git"));
  const checkingOut = Number(world.read("../outside/git"));
  const adding = Number(world.sh(`ps -o ppid= -p ${checkingOut}`));
  for (const pid of [killed.child.pid, adding, checkingOut]) process.kill(pid, "SIGKILL");
  world.write({ "../outside/go": "" });
  await killed.done;

  const { code, stderr } = await world.print("-w", "fix");
  expect([code, world.api.requests]).toEqual([1, []]);
  world.sh(/cut short.*\n(.*)/.exec(stderr)[1]);
  expect((await world.print("-w", "fix")).code).toBe(0);
  expect(world.api.results()[0].text).toBe("(exit code 0)\na");
});

test("a post-checkout hook that fails is named, and leaves no worktree or branch behind", async () => {
  const world = await repository();
  world.write({ ".git/hooks/post-checkout": "#!/bin/sh\necho no git-lfs here; exit 2\n" });
  world.sh("chmod +x .git/hooks/post-checkout");
  const { code, stderr } = await world.print("--worktree");
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(/could not be made.*no git-lfs here\n.*post-checkout hook/),
  ]);
  expect(world.sh("git worktree list | wc -l; git branch; ls .minicoder/worktrees")).toBe("1\n* main");
});

test("a worktree of a repository that has moved is refused, with the command that mends it", async () => {
  const world = await repository([bash("touch work")]);
  await world.print("-w", "fix");
  world.sh("mv ../project ../moved && mkdir ../project");
  const again = () => world.run(["-p", "go", "-w", "fix"], { cwd: world.path("../moved") });
  world.sh(`exec 2>&1; cd ../moved && ${/lost its link.*\n(.*)/.exec((await again()).stderr)[1]}`);
  expect((await again()).stderr).toMatch(/as you left it.*To take it/s);
});
