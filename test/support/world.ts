// A throw-away home, project and fake API for one test, and ways to run the built command in them.
import { spawn, spawnSync } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { onTestFinished, test, vi } from "vitest";
import { startFakeApi } from "./fake-api.js";

export const COMMAND = resolve(import.meta.dirname, "../../dist/minicoder.cjs");
export const KEY = "sk-ant-made-up-key";

export function tempDir() {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "minicoder-test-")));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }));
  return dir;
}

export function writeFiles(dir, files) {
  for (const [name, content] of Object.entries(files)) {
    const path = resolve(dir, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  }
}

/** `test` where all the programs are installed, and always in CI. Elsewhere it skips, naming what is missing. */
export function testWith(...programs) {
  const missing = programs.filter((name) => spawnSync("sh", ["-c", `command -v ${name}`]).status !== 0);
  if (missing.length === 0 || process.env.CI) return test;
  return (name, run) => test.skip(`${name} (needs ${missing.join(", ")})`, run);
}

const TRIALS = {
  bubblewrap: ["bwrap", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"],
  Landlock: ["perl", "-e", 'exit($^O ne "linux" || syscall(444, 0, 0, 1) < 2)'],
  "--no-sandbox": ["true"],
};
export const sandboxWorks = (tier) =>
  (Boolean(process.env.CI) && process.platform === "linux") ||
  spawnSync(TRIALS[tier][0], TRIALS[tier].slice(1)).status === 0;
/** Where no sandbox works, worlds run without one, and the tests of its effects skip. */
export const UNCONFINED = !sandboxWorks("bubblewrap") && !sandboxWorks("Landlock");
export const testConfined = UNCONFINED ? (name, run) => test.skip(`${name} (needs a sandbox)`, run) : test;

const FALLBACK_WARNING = sandboxWorks("bubblewrap") ? "" : /^warning: Sandbox: Landlock \(partial\), because .*\n/m;

export const until = (check) => vi.waitUntil(check, { timeout: 30_000, interval: 15 });

export function isAlive(pid) {
  const state = spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout.trim();
  return state !== "" && !state.startsWith("Z");
}

export const FORMATS = ["messages", "chat", "responses"];

/** `files` go into the project and `homeFiles` into the home folder; objects are written as JSON. */
export async function createWorld({
  replies = [],
  files = {},
  homeFiles = {},
  api: apiOptions = {},
  format = "messages",
} = {}) {
  const root = tempDir();
  const [home, cwd, outside, tmp] = ["home", "project", "outside", "tmp"].map((name) => join(root, name));
  for (const dir of [home, cwd, outside, tmp]) mkdirSync(dir);
  writeFiles(cwd, files);
  if (UNCONFINED) writeFiles(home, { ".minicoder/settings.json": { sandbox: { enabled: false } } });
  writeFiles(home, homeFiles);
  const api = await startFakeApi(replies, apiOptions);
  onTestFinished(() => api.close());
  const env = {
    PATH: process.env.PATH,
    HOME: home,
    MINICODER_MANAGED_DIR: join(root, "managed"),
    TMPDIR: tmp,
    LANG: "C.UTF-8",
    ANTHROPIC_API_KEY: KEY,
    ANTHROPIC_BASE_URL: api.url,
    ...(format !== "messages" && { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: `${api.url}/v1` }),
  };

  /** Starts the command in the project. Stdin stays open unless `input` is given. */
  function start(args, { input, env: extraEnv, cwd: dir = cwd } = {}) {
    const flags = UNCONFINED ? ["--no-sandbox"] : [];
    if (format !== "messages") flags.push("--api", format, ...(args.includes("--model") ? [] : ["--model", "sonnet"]));
    const child = spawn(process.execPath, [COMMAND, ...flags, ...args], { cwd: dir, env: { ...env, ...extraEnv } });
    const running = { child, stdout: "", stderr: "", done: undefined };
    for (const name of ["stdout", "stderr"])
      child[name].setEncoding("utf8").on("data", (text) => (running[name] += text));
    child.stdin.on("error", () => {});
    if (input !== undefined) child.stdin.end(input);
    running.done = new Promise((done) => {
      // A machine without bubblewrap is warned at each start. Only the tests that set a PATH of their own are about that.
      const seen = (text) => (env.PATH === process.env.PATH ? text.replace(FALLBACK_WARNING, "") : text);
      child.on("close", (code, signal) =>
        done({ code, signal, stdout: seen(running.stdout), stderr: seen(running.stderr) }),
      );
    });
    onTestFinished(async () => {
      child.kill("SIGKILL");
      await running.done;
    });
    return running;
  }
  const run = (args, options) => start(args, { input: "", ...options }).done;

  return {
    root,
    home,
    cwd,
    outside,
    env,
    api,
    start,
    run,
    /** `minicoder -p go`, with more flags. */
    print: (...flags) => run(["-p", "go", ...flags]),
    /** Pipes lines to the REPL. */
    repl: (lines, flags = [], options = {}) => run(flags, { input: `${lines.join("\n")}\n`, ...options }),
    path: (name) => resolve(cwd, name),
    write: (more) => writeFiles(cwd, more),
    read: (name) => readFileSync(resolve(cwd, name), "utf8"),
    bytes: (name) => readFileSync(resolve(cwd, name)),
    exists: (name) => existsSync(resolve(cwd, name)),
    /** The paths of the saved sessions. */
    sessionFiles() {
      const dir = join(home, ".minicoder", "sessions");
      return existsSync(dir)
        ? readdirSync(dir)
            .filter((name) => name.endsWith(".jsonl"))
            .map((name) => join(dir, name))
        : [];
    },
  };
}
