// Runs the new command through one small task and keeps V8's code cache of it, so that the first start is quick too.
import { execFile } from "node:child_process";
import { chmodSync, copyFileSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { startFakeApi } from "../test/support/fake-api.js";
import { builtCommand, childEnv } from "./command.js";

const CALLS = [
  ["Write", { file_path: "a.txt", content: "one\n" }],
  ["Read", { file_path: "a.txt" }],
  ["Edit", { file_path: "a.txt", old_string: "one", new_string: "two" }],
  ["Bash", { command: "echo" }],
];

export async function warmUp(): Promise<void> {
  const temp = mkdtempSync(join(tmpdir(), "minicoder-build-"));
  const api = await startFakeApi([{ text: "Working.", calls: CALLS }]);
  try {
    // Manual mode, because an `auto` run does not start where there is no sandbox.
    const flags = ["-p", "go", "--permission-mode=manual", "--allowedTools=Edit,Write,Bash"];
    const options = { env: childEnv(temp, api.url), timeout: 60_000 };
    const run = promisify(execFile)(process.execPath, [builtCommand(), join(temp, "project"), ...flags], options);
    run.child.stdin?.end();
    await run;
    const caches = join(temp, ".minicoder", "code-cache");
    for (const name of readdirSync(caches)) {
      copyFileSync(join(caches, name), join("dist", name));
      chmodSync(join("dist", name), 0o644);
    }
  } finally {
    await api.close();
    rmSync(temp, { recursive: true, force: true });
  }
}
