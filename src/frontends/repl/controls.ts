// What the prompt shows of the agent, and the keys that act on it. The editor itself knows no agent.

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import type { Agent } from "../../agent/agent.js";
import { UserError } from "../../base/errors.js";
import { count, oneLine } from "../../base/text.js";
import { readConfigText } from "../../files/config-file.js";
import type { PermissionMode } from "../../policy/types.js";
import type { EditorHooks } from "../../terminal/terminal.js";
import { style, visible } from "../../terminal/text.js";
import { type Commands, showOutput } from "./commands.js";
import { complete } from "./input/complete.js";
import { createHistory } from "./input/history.js";
import { remark } from "./render/lines.js";
import type { View } from "./view.js";

const DEFAULT_MODE: PermissionMode = "auto";
/** Shift-Tab cycles through these. A mode that skips approvals is added only if the run began in it. */
const MODE_CYCLE: PermissionMode[] = [DEFAULT_MODE, "plan", "manual", "acceptEdits"];

export function createControls(agent: Agent, view: View, commands: Commands, savesHistory: boolean): EditorHooks {
  const { workspace } = agent;
  const { places, policy, shell } = workspace;
  const modes = [...new Set([...MODE_CYCLE, policy.mode])].filter((mode) => policy.allowsMode(mode));

  return {
    history: createHistory(savesHistory ? join(places.projectData, "history.jsonl") : undefined),
    complete: (before, tab) => complete(before, tab, commands, places),
    editElsewhere: (text) => view.showingErrors(() => editElsewhere(text, agent)),
    pasteImage: () => view.showingErrors(async () => (await import("./input/clipboard.js")).saveImage(workspace)),
    folder: basename(places.cwd) || places.cwd,
    label() {
      const jobs = shell.runningJobs();
      const facts = [policy.mode !== DEFAULT_MODE && policy.mode, jobs.length > 0 && count(jobs.length, "job")];
      return facts.filter(Boolean).join(" · ");
    },
    onKey(key) {
      if (key === "shift-tab") policy.mode = modes[modes.indexOf(policy.mode) + 1] ?? modes[0] ?? DEFAULT_MODE;
      else if (key === "ctrl-o") void view.showingErrors(() => showOutput("", view, shell));
      // If no command is running, Ctrl-B is left to the editor, which moves the cursor.
      else return key === "ctrl-b" && shell.moveToBackground();
      return true;
    },
    leavingWarning() {
      const jobs = shell.runningJobs().map(({ id, command }) => `  ${id}  ${visible(oneLine(command, 60))}`);
      if (jobs.length === 0) return undefined;
      const lines = [`leaving stops ${count(jobs.length, "job")}:`, ...jobs, "press Ctrl-C again to leave"];
      return style.yellow(remark(lines.join("\n"), view.terminal.width));
    },
  };
}

/** Ctrl-G: opens the draft in the user's editor, and gives the edited text. */
async function editElsewhere(text: string, agent: Agent): Promise<string> {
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
