// What macOS needs, as far as Linux can show it: the platform is faked, and a stub stands in for sandbox-exec.
// Only the last test needs a Mac.
import { execFile, execFileSync, spawn } from "node:child_process";
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { startTime, tryLock } from "../../src/files/lock.js";
import { isInside } from "../../src/files/paths.js";
import { pnpmFunction } from "../../src/sandbox/caches/caches.js";
import { command, createPolicies, decide } from "../support/policy.js";
import { FAILED, runCommands, SUCCEEDED, stubPrograms } from "../support/sandbox.js";
import { COMMAND, createWorld, tempDir, UNCONFINED, writeFiles } from "../support/world.js";

const testFaked = test.runIf(process.platform === "linux" && !UNCONFINED);
const SKIP_PROFILE = 'until [ "$1" = -- ]; do shift; done; shift; exec "$@"';
const EVERYDAY = {
  large: "head -c 300000 /dev/zero | tr '\\0' x | wc -c; yes | head -c 300000",
  order: "echo 1; echo 2 >&2; echo 3",
  temp: 'cat >"$(mktemp)" <<END\ntext\nEND',
  cache: 'echo kept >"$XDG_CACHE_HOME-file" && cat "$XDG_CACHE_HOME-file"',
  socket: `${process.execPath} -e 'net.createServer().listen(process.env.TMPDIR + "/${"s".repeat(50)}", process.exit)'`,
};

function fakePlatform() {
  const real = Object.getOwnPropertyDescriptor(process, "platform");
  Object.defineProperty(process, "platform", { value: "darwin" });
  onTestFinished(() => void Object.defineProperty(process, "platform", real));
}

async function fakeMac(stubs) {
  const world = await createWorld({ homeFiles: { "Library/Application Support/Google/Chrome/Cookies": "made-up" } });
  const userTemp = join(world.root, "folders", "x".repeat(40), "T");
  mkdirSync(userTemp, { recursive: true });
  writeFiles(world.root, { "darwin.cjs": 'Object.defineProperty(process, "platform", { value: "darwin" });' });
  Object.assign(world.env, { NODE_OPTIONS: `--require ${world.root}/darwin.cjs`, TMPDIR: userTemp });
  const record = `printf '%s\\0' "$@" >${world.root}/arguments`;
  stubPrograms(world, {
    "sandbox-exec": `${record}; ${SKIP_PROFILE}`,
    getconf: `echo ${userTemp}/`,
    ls: "exit 1",
    ...stubs,
  });
  return { world, userTemp };
}

test("a deny rule ignores the letter case of a program's name, but not of its options", async () => {
  fakePlatform();
  const policy = createPolicies().make({ deny: ["Bash(rm *)", "Bash(Rscript *)", "Bash(git branch -D *)"] });
  for (const text of ["RM a", "ENV /bin/Rm a", "BASH -c 'rm a'", "rscript a", "/bin/Rscript a", "Git branch -D a"]) {
    expect(await decide(policy, command(text)), text).toBe("deny");
  }
  expect(await decide(policy, command("git branch -d a"))).toBe("allow");
});

/** Reads the path rules of a profile as macOS does: the last match wins, and a named operation beats a wildcard. */
function readProfile(file) {
  const [, profile, ...words] = readFileSync(file, "utf8").split("\0");
  const paths = words.filter((word) => word.startsWith("-DP")).map((word) => word.replace(/^.*?=/, ""));
  const rules = [...profile.matchAll(/\((allow|deny) ([^()]+) \((subpath|literal) \(param "P(\d+)"/g)];
  return function allows(operation, path) {
    const here = rules.filter(([, , , kind, n]) => (kind === "literal" ? paths[n] === path : isInside(paths[n], path)));
    const last = (name) => here.findLast((rule) => rule[2].split(" ").includes(name));
    const rule = last(operation) ?? last(operation.replace(/-\w+$/, "*"));
    return rule ? rule[1] === "allow" : operation === "file-read-data";
  };
}

testFaked("on macOS output takes no named pipe, and the profile opens caches and temp folders, no more", async () => {
  const { world, userTemp } = await fakeMac();
  const results = await runCommands(
    world,
    { ...EVERYDAY, pipe: "test -p /dev/stdout", places: 'echo "$TMPDIR"; echo "$npm_config_cache"' },
    ["--no-checkpoints", "--permission-mode", "plan"],
  );
  expect(results.stderr).not.toContain("Sandbox:");
  for (const name of Object.keys(EVERYDAY)) expect(results[name], name).toMatch(SUCCEEDED);
  expect(results.order).toBe("(exit code 0)\n1\n2\n3");
  expect(results.pipe).toMatch(FAILED);
  const [, temp, cache] = results.places.split("\n");
  expect(temp.length).toBeLessThan(35);

  const allows = readProfile(join(world.root, "arguments"));
  expect(allows("file-read-data", `${cache}/a`)).toBe(true);
  for (const dir of [cache, temp, userTemp, "/tmp"]) expect(allows("file-write-data", `${dir}/a`), dir).toBe(true);
  for (const path of [`${world.cwd}/a`, `${world.home}/a`, `${userTemp}/xcrun_db`]) {
    expect(allows("file-write-data", path), path).toBe(false);
  }
  for (const name of [".minicoder/sessions/a", "Library/Application Support/Google/Chrome/Cookies"]) {
    expect(allows("file-read-data", join(world.home, name)), name).toBe(false);
  }
  expect(allows("file-write-unlink", world.root)).toBe(false);
  // Java asks for these as it starts.
  for (const service of ["RootDomainUserClient", "PowerManagement.control", ".membership", "kern.grade_cputype"]) {
    expect(readFileSync(join(world.root, "arguments"), "utf8")).toContain(service);
  }
  expect(allows("network-outbound", `${temp}/own.sock`)).toBe(true);
  expect(allows("network-outbound", "/tmp/com.apple.launchd.a/Listeners")).toBe(false);
});

testFaked(
  "the macOS profile closes other processes' environments, the user's sockets and their terminals",
  async () => {
    const { world } = await fakeMac();
    const { java } = await runCommands(world, { java: 'echo "$JAVA_TOOL_OPTIONS"' }, ["--no-checkpoints"]);
    expect(java).toContain("-Djava.net.preferIPv4Stack=true");
    const profile = readFileSync(join(world.root, "arguments"), "utf8").split("\0")[1];
    const lines = (word) => profile.split("\n").filter((line) => line.includes(word));
    expect(profile.split("(")).toHaveLength(profile.split(")").length);
    expect(lines("sysctl-read")).toEqual([
      expect.stringMatching(/^\(allow sysctl-read( \(sysctl-name-prefix "[\w.]+"\))+\)$/),
    ]);
    for (const [, prefix] of profile.matchAll(/sysctl-name-prefix "(.*?)"/g)) {
      expect("kern.procargs2".startsWith(prefix), prefix).toBe(false);
    }
    expect(lines("process-info*")).toEqual(["(deny process-info*)", expect.stringContaining("(target same-sandbox)")]);
    expect(lines("vnode-type SOCKET")).toEqual([
      expect.stringMatching(/^\(deny file-write-unlink file-link .*tmux-.*require-not/),
    ]);
    expect(lines("/dev/ttys").filter((line) => /allow file-(read|write)/.test(line))).toEqual([
      expect.stringContaining('(extension "com.apple.sandbox.pty")'),
    ]);
    expect(lines("mach-register")).toEqual([expect.stringContaining("MachPortRendezvousServer")]);
  },
);

testFaked("the macOS profile lets git make a repository, and protects its config from then on", async () => {
  const { world } = await fakeMac();
  const mayWriteConfig = async (command, dir = ".") => {
    await runCommands(world, { command }, ["--no-checkpoints"]);
    return readProfile(join(world.root, "arguments"))("file-write-data", world.path(`${dir}/.git/config`));
  };
  expect(await mayWriteConfig("mkdir .git")).toBe(true);
  expect(await mayWriteConfig("mkdir -p a/b/.git; touch a/b/.git/HEAD a/b/.git/config")).toBe(false);
  expect(await mayWriteConfig("true", "a/b")).toBe(false);
});

testFaked("a macOS profile that would break everyday commands is not used", async () => {
  const { world } = await fakeMac({ mktemp: "echo 'mktemp: Operation not permitted' >&2; exit 1" });
  const { code, stderr } = await world.print();
  expect(code).toBe(1);
  expect(stderr).toContain("sandbox-exec fails here (mktemp: Operation not permitted)");
});

testFaked("a macOS profile that does not hide the home folder is not used", async () => {
  const { world } = await fakeMac({ ls: "exit 0" });
  expect((await world.print()).stderr).toContain("sandbox-exec fails here (the home folder is not hidden)");
});

test("the system's bash puts pnpm's note of its store back unharmed", () => {
  const dir = tempDir();
  const note = "layoutVersion: 5\nstoreDir: /Users/a & b/Library/pnpm/store/v10\nvirtualStoreDir: .pnpm\n";
  writeFiles(dir, { "node_modules/.modules.yaml": note, "pnpm-lock.yaml": "" });
  const world = { root: dir, env: { PATH: process.env.PATH, PNPM_HOME: "/own/pnpm" } };
  stubPrograms(world, { pnpm: "grep storeDir node_modules/.modules.yaml" });
  const env = { ...world.env, ...pnpmFunction([], { projectRoot: dir, userHome: dir }, world.env) };
  const during = execFileSync("bash", ["--norc", "-c", "pnpm add one"], { cwd: dir, env, encoding: "utf8" });
  expect(during).toBe("storeDir: /own/pnpm/store/v10\n");
  expect(readFileSync(join(dir, "node_modules/.modules.yaml"), "utf8")).toBe(note);
});

test("on macOS a lock knows its owner from a later process with the same id", () => {
  fakePlatform();
  const other = spawn("sleep", ["60"]);
  onTestFinished(() => void other.kill());
  const isHeldBy = (started) => {
    const home = tempDir();
    writeFiles(home, { [`locks/key.1.${other.pid}.${started}`]: "" });
    return tryLock(home, "key") === undefined;
  };
  expect(startTime(other.pid)).toMatch(/^[A-Z][a-z]{2}[A-Z][a-z]{2}\d+$/);
  expect(isHeldBy(startTime(other.pid))).toBe(true);
  expect(isHeldBy("MonJan10000002024")).toBe(false);
  // The first release wrote no start time on macOS.
  expect(isHeldBy("0")).toBe(true);
});

test("on macOS a deny rule and a protected folder hold for every spelling of a new file", async () => {
  const { make, edit } = createPolicies({ ".git/config": "[core]\nhooksPath = githooks\n" });
  fakePlatform();
  const policy = make({ deny: ["Edit(config/keys.json)", "Edit(caf\u00e9/*.pem)"] });
  for (const path of ["Config/KEYS.json", "Cafe\u0301/a.PEM"]) expect(await decide(policy, edit(path))).toBe("deny");
  expect(await decide(policy, edit("GitHooks/pre-commit"))).toBe("ask");
  expect(await decide(policy, edit("config/other.json"))).toBe("allow");
});

// Only a Mac can run it, so elsewhere it does not count as a test that was skipped.
if (process.platform === "darwin")
  test("the real sandbox-exec runs everyday commands and keeps its walls", async () => {
    const world = await createWorld({ homeFiles: { ".minicoder/settings.json": {}, ".ssh/id": "made-up" } });
    function run(args) {
      const running = promisify(execFile)(process.execPath, [COMMAND, ...args], { cwd: world.cwd, env: world.env });
      running.child.stdin.end();
      return running.then(({ stderr }) => ({ code: 0, stderr }));
    }
    const work = { ...EVERYDAY, git: "git init -q && git -c user.name=A -c user.email=a@b commit --allow-empty -m a" };
    const walls = {
      write: "touch ~/escaped",
      secret: "cat ~/.ssh/id",
      settings: "mkdir .claude",
      config: "git config core.fsmonitor planted",
      hook: "mkdir -p .git/hooks && touch .git/hooks/pre-commit",
    };
    for (const network of [[], ["--network", "open"]]) {
      const results = await runCommands(world, { ...work, ...walls }, ["--no-checkpoints", ...network], run);
      for (const name of Object.keys(work)) expect(results[name], name).toMatch(SUCCEEDED);
      for (const name of Object.keys(walls)) expect(results[name], name).toMatch(FAILED);
      rmSync(world.path(".git"), { recursive: true });
    }
  });
