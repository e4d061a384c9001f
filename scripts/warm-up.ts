// Runs the new command through one small task and to its prompt, and keeps V8's code caches of that in dist/, so that
// the first start is quick too.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { startFakeApi } from "../test/support/fake-api.js";
import { builtCommand, childEnv, ROOT, writeTree } from "./command.js";

const FILES = { ".claude/skills/greet/SKILL.md": "---\nname: greet\ndescription: Use to greet.\n---\nSay hello.\n" };
const CALLS = [
  ["Write", { file_path: "a.txt", content: "one\n" }],
  ["Read", { file_path: "a.txt" }],
  ["Edit", { file_path: "a.txt", old_string: "one", new_string: "two" }],
  ["Bash", { command: "echo" }],
];
/** Manual mode, because an `auto` run does not start where there is no sandbox. */
const TASK = ["-p", "go", "--permission-mode=manual", "--allowedTools=Edit,Write,Bash"];

export async function warmUp(buildHash: string): Promise<void> {
  const temp = mkdtempSync(join(tmpdir(), "minicoder-build-"));
  const api = await startFakeApi([{ text: "Working.", calls: CALLS }]);
  const command = ["--require", join(ROOT, "scripts/keep-caches.cjs"), builtCommand(), join(temp, "project")];
  const options = { env: { ...childEnv(temp, api.url), BUILD_HASH: buildHash }, timeout: 60_000 };
  try {
    writeTree(join(temp, "project"), FILES);
    for (const flags of [TASK, []]) {
      const run = promisify(execFile)(process.execPath, [...command, ...flags], options);
      run.child.stdin?.end();
      await run;
    }
  } finally {
    await api.close();
    rmSync(temp, { recursive: true, force: true });
  }
}
