// What the prompt shows of the agent, what Tab offers, and the keys that act on the agent. The editor knows no agent.

import { basename, join } from "node:path";
import type { Agent } from "../../agent/agent.js";
import { count, oneLine } from "../../base/text.js";
import { entriesOf, isFolder } from "../../files/disk.js";
import { absolutePath } from "../../files/paths.js";
import type { Places } from "../../files/places.js";
import { EFFORTS } from "../../model/types.js";
import { PERMISSION_MODES, type PermissionMode } from "../../policy/types.js";
import type { Completions, EditorHooks } from "../../terminal/terminal.js";
import { style, visible } from "../../terminal/text.js";
import type { Commands } from "./commands.js";
import { createHistory } from "./input/history.js";
import { editElsewhere } from "./programs.js";
import { remark } from "./render/lines.js";
import type { View } from "./view.js";

const DEFAULT_MODE: PermissionMode = "auto";
/** Shift-Tab cycles through these. A mode that skips approvals is added only if the run began in it. */
const MODE_CYCLE: PermissionMode[] = [DEFAULT_MODE, "plan", "manual", "acceptEdits"];
const MAX_SEARCHED_NAMES = 20_000;
const CHOICES: Record<string, readonly string[]> = { mode: PERMISSION_MODES, effort: EFFORTS };
const UNSEARCHED = /^(\..*|node_modules|target|dist|build|venv|__pycache__)$/;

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
      else if (key === "ctrl-o") void view.showingErrors(() => commands.showOutput());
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

function complete(before: string, tab: boolean, commands: Commands, places: Places): Completions {
  const from = (start: number, items: Completions["items"]): Completions => {
    const typed = before.slice(start).toLowerCase();
    return { start, items: items.filter(({ value }) => value.toLowerCase().startsWith(typed)) };
  };
  if (/^\/[^\s/]*$/.test(before)) {
    const items = commands.all.map(({ name, description }) => ({
      value: `/${name}`,
      note: oneLine(description, 200),
    }));
    return from(0, items);
  }
  if (!tab) return from(0, []);
  const [command = "", name] = /^\/(resume|delete|mode|effort) +/.exec(before) ?? [];
  if (name) {
    const choices = CHOICES[name]?.map((value) => ({ value }));
    return from(command.length, choices ?? commands.sessions.completions());
  }
  const [word = "", mark = ""] = /(@|^!!?)?(?:\\ |\S)*$/.exec(before.slice(-1000)) ?? [];
  const typed = word.slice(mark.length).replaceAll("\\ ", " ");
  const near = word === "" ? [] : pathsStartingWith(typed, places);
  const paths = near.length === 0 && mark === "@" ? pathsContaining(typed.toLowerCase(), places.cwd) : near;
  const items = paths.map((path) => ({ value: path.replaceAll(" ", "\\ ") }));
  return { start: before.length - word.length + mark.length, items };
}

function pathsStartingWith(typed: string, { cwd, userHome }: Places): string[] {
  const folder = typed.slice(0, typed.lastIndexOf("/") + 1);
  const start = typed.slice(folder.length);
  const dir = absolutePath(folder, cwd, userHome);
  return entriesOf(dir)
    .filter(({ name }) => name.startsWith(start) && (start !== "" || !name.startsWith(".")))
    .map(({ name }) => folder + name + (isFolder(join(dir, name)) ? "/" : ""))
    .sort();
}

/** The project's files whose path contains `part`, the shallowest first. */
function pathsContaining(part: string, cwd: string): string[] {
  const folders = [""];
  const found: string[] = [];
  let seen = 0;
  for (const folder of folders) {
    for (const entry of seen < MAX_SEARCHED_NAMES ? entriesOf(join(cwd, folder)) : []) {
      const path = folder + entry.name;
      seen++;
      if (!entry.isDirectory() && path.toLowerCase().includes(part)) found.push(path);
      if (entry.isDirectory() && !UNSEARCHED.test(entry.name)) folders.push(`${path}/`);
    }
  }
  return found;
}
