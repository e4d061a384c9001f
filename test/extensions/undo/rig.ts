// The extension on real files and a real session, with the test in the place of the loop.
import { execFileSync } from "node:child_process";
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { createUndo } from "../../../src/extensions/undo/extension.js";
import { SCAN_LIMITS } from "../../../src/extensions/undo/snapshots/scan.js";
import { findPlaces } from "../../../src/files/places.js";
import { Policy } from "../../../src/policy/policy.js";
import { newSession } from "../../../src/session/open.js";
import { tempDir, until, writeFiles } from "../../support/world.js";

/** Every path under a folder, with its kind, mode and bytes. */
export function treeOf(root, folder = "") {
  const entries = readdirSync(join(root, folder)).flatMap((name) => {
    const path = join(folder, name);
    const stats = lstatSync(join(root, path));
    const mode = (stats.mode & 0o7777).toString(8);
    if (stats.isDirectory()) return [[path, `folder ${mode}`], ...Object.entries(treeOf(root, path))];
    if (stats.isSymbolicLink()) return [[path, `link ${readlinkSync(join(root, path))}`]];
    return [[path, stats.isFile() ? `file ${mode} ${readFileSync(join(root, path), "latin1")}` : "other"]];
  });
  return Object.fromEntries(entries);
}

export const many = (folder, amount) =>
  Object.fromEntries(Array.from({ length: amount }, (_, n) => [`${folder}/${n}`, "x"]));

/** Changes the limits of snapshots for this test. */
export function withLimits(limits) {
  const usual = { ...SCAN_LIMITS };
  Object.assign(SCAN_LIMITS, limits);
  onTestFinished(() => void Object.assign(SCAN_LIMITS, usual));
}

export const GIT_ENV = {
  PATH: process.env.PATH,
  GIT_CONFIG_NOSYSTEM: "1",
  ...{ GIT_AUTHOR_NAME: "test", GIT_AUTHOR_EMAIL: "test@example.invalid" },
  ...{ GIT_COMMITTER_NAME: "test", GIT_COMMITTER_EMAIL: "test@example.invalid" },
};
export const shIn = (cwd, script) =>
  execFileSync("sh", ["-ec", script], { cwd, env: GIT_ENV, encoding: "utf8", stdio: "pipe" });

/** All that git says of a repository, and an error if it is damaged. */
export const gitStateOf = (cwd) =>
  shIn(
    cwd,
    `git fsck --no-dangling --no-progress 2>&1; git for-each-ref; git symbolic-ref -q HEAD || git rev-parse HEAD
     git ls-files -s; git stash list --format=%H; git --no-optional-locks status --porcelain`,
  );

/** The files beside the repositories. */
export const withoutGit = (tree) =>
  Object.fromEntries(Object.entries(tree).filter(([path]) => !/(^|\/)\.git(\/|$)/.test(path)));

export function createRig(
  files = {},
  { enabled = true, folder = "project", root = tempDir(), allowWrite = [], addDirs = [] } = {},
) {
  const cwd = join(root, folder);
  mkdirSync(cwd, { recursive: true });
  writeFiles(cwd, files);
  const places = findPlaces(cwd, { HOME: join(root, "home") });
  const warnings = [];
  const notices = [];
  const jobs = [];
  const warn = (text) => warnings.push(text);
  const session = newSession({ ...places, persist: false, warn });
  const notes = [];
  const policy = new Policy({ places, mode: "auto", confinement: async () => "sandboxed", allowWrite, addDirs });
  for (const path of [join(root, "tmp"), join(places.projectData, "memory")]) policy.addRoot("write", path);
  const shell = {
    jobs,
    runningJobs: () => jobs,
    asUser: (work) => work(),
    sandbox: async () => ({ tier: "bubblewrap" }),
  };
  const workspace = { places, warn, shell, policy };
  const agent = { workspace, session, host: {}, extensions: [], emit: ({ text }) => notices.push(text) };
  const extension = createUndo(agent, { enabled, allowWrite });
  let closed: Promise<void> | undefined;
  const close = () => (closed ??= extension.onClose("exit"));
  onTestFinished(close);
  const context = {
    signal: new AbortController().signal,
    notify() {},
    note: (text) => notes.push(text),
    record: (name, data) => session.append({ type: "extension", name, data }),
  };

  async function runCall(call, work, details) {
    await extension.guardRun(call, context);
    await work();
    await extension.afterTool(call, { text: "", details }, context);
    session.append({ type: "result", callId: "1", content: [], isError: false, label: "", details });
  }

  const rig = {
    ...{ root, cwd, places, workspace, session, warnings, notices, notes, extension, context },
    path: (name) => resolve(cwd, name),
    tree: () => treeOf(cwd),
    write: (more) => writeFiles(cwd, more),
    /** `work` stands for what the command does. */
    command: (work) =>
      runCall({ name: "Bash", input: { command: "make" }, access: [{ kind: "command" }] }, work, {
        command: { exitCode: 0 },
      }),
    sh: (script) => shIn(cwd, script),
    /** One turn of shell commands. Gives the receipt. */
    run: (...scripts) =>
      rig.turn(async () => {
        for (const script of scripts) await rig.command(() => rig.sh(script));
      }),
    tool(name, text) {
      const path = resolve(cwd, name);
      const call = { name: "Write", input: {}, access: [{ kind: "write", path }] };
      return runCall(call, () => writeFiles(cwd, { [name]: text }), { changed: path });
    },
    /** What the user does while the model is answering. */
    async user(work) {
      const lastCheckpoint = () => session.records.findLast(({ name }) => name === "checkpoint")?.data;
      await until(() => workspace.shell.jobs.length > 0 || !lastCheckpoint()?.watching.length);
      await sleep(12);
      work();
    },
    /** Gives the receipt. */
    async turn(work) {
      await extension.onPrompt("go", context);
      session.append({ type: "user", kind: "prompt", content: [{ type: "text", text: "go" }] });
      session.setStatus({ cwd: workspace.places.cwd });
      await work();
      return (await extension.onTurnEnd()).join("\n");
    },
    /** Gives the preview, the question and the output as one text. */
    async slash(name, args = "", answer = () => "y") {
      const shown = [];
      const ask = async ({ detail, text }) => shown.push(detail, text) && answer();
      const command = extension.commands.find((command) => command.name === name);
      const { diff, table = [], text } = await command.run(args, { ...context, ask });
      return [...shown, diff, ...table.map((row) => row.join(" | ")), text].filter(Boolean).join("\n");
    },
    close,
  };
  return rig;
}
