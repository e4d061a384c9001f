// Ctrl-G.

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Agent } from "../../../agent/agent.js";
import { UserError } from "../../../base/errors.js";
import { readConfigText } from "../../../files/config-file.js";

export async function editElsewhere(text: string, agent: Agent): Promise<string> {
  const { workspace } = agent;
  const { env, places, shell } = workspace;
  const editor = env.VISUAL || env.EDITOR || shell.findProgram("nano") || shell.findProgram("vi");
  if (!editor) throw new UserError("No editor was found. Set EDITOR and start again.");
  // Under minicoder's home, where no sandboxed command can change the draft or leave the editor a config file.
  mkdirSync(places.home, { recursive: true, mode: 0o700 });
  const dir = mkdtempSync(join(places.home, "draft-"));
  const file = join(dir, "request.md");
  try {
    writeFileSync(file, text);
    const { execa } = await import("execa");
    const { failed } = await execa("/bin/sh", ["-c", `${editor} "$1"`, "sh", file], {
      cwd: dir,
      env: workspace.secrets.safeEnv,
      extendEnv: false,
      stdio: "inherit",
      reject: false,
      cancelSignal: agent.context().signal,
    });
    if (failed) throw new UserError(`The editor (${editor}) failed, so the draft is unchanged. EDITOR names another.`);
    return (readConfigText(file) ?? text).replace(/\n$/, "");
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}
