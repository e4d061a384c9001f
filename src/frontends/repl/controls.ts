// What the prompt shows of the agent, and the keys that act on it. The editor itself knows no agent.

import { join } from "node:path";
import type { Agent } from "../../agent/agent.js";
import { count, oneLine } from "../../base/text.js";
import type { PermissionMode } from "../../policy/types.js";
import type { EditorHooks } from "../../terminal/terminal.js";
import { style, visible } from "../../terminal/text.js";
import { type Commands, showOutput } from "./commands.js";
import { complete } from "./input/complete.js";
import { editElsewhere } from "./input/external-editor.js";
import { createHistory } from "./input/history.js";
import { remark } from "./render/lines.js";
import type { View } from "./view.js";

const DEFAULT_MODE: PermissionMode = "auto";
/** Shift-Tab goes round these. It never leads into a mode that skips questions, unless the run began in that. */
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
    label() {
      const jobs = shell.runningJobs();
      const facts = [policy.mode !== DEFAULT_MODE && policy.mode, jobs.length > 0 && count(jobs.length, "job")];
      return facts.filter(Boolean).join(" · ");
    },
    onKey(key) {
      if (key === "shift-tab") policy.mode = modes[modes.indexOf(policy.mode) + 1] ?? modes[0] ?? DEFAULT_MODE;
      else if (key === "ctrl-o") void view.showingErrors(() => showOutput("", view, shell));
      // With no command to move, Ctrl-B is the editor's own key.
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
