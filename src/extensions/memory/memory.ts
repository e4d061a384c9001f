// The agent's notes on a project: one file, which it keeps with its ordinary tools.

import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { LoadedExtension } from "../../agent/extension.js";
import { messageOf, UserError } from "../../base/errors.js";
import { fingerprint } from "../../base/hash.js";
import { cutMiddle, withCommas } from "../../base/text.js";
import { MIB, readText } from "../../files/files.js";
import { realPath } from "../../files/paths.js";
import { backupFolder, memoryFolder } from "../../files/places.js";
import { writeFileSafely } from "../../files/safe-write.js";
import { isInOpening } from "../../session/session.js";

const MAX_CHARACTERS = 20_000;
const MAX_FILE_BYTES = 8 * MIB;
/** Worded as a condition, because a small model takes a bare "save facts here" for a part of every task. */
const WORTH_SAVING =
  "most tasks need none. If the user states a lasting preference, or you learn a hard-won fact that the " +
  "project's files do not tell, add a line to";
const PREAMBLE = "Your own notes from earlier sessions. They may be out of date, and the user's words outrank them.";

export function createMemory(agent: Agent): LoadedExtension {
  const { workspace } = agent;
  const { places } = workspace;
  const folder = realPath(memoryFolder(places));
  const path = join(folder, "MEMORY.md");
  workspace.policy.addRoot("write", folder);

  // A command can write here too, so the file is never followed if it has become a link.
  const load = (): string => (existsSync(path) && readText(path, MAX_FILE_BYTES)) || "";

  function render(notes: string): string {
    const cap = Math.min(MAX_CHARACTERS, Math.floor(agent.model.contextWindow / 8));
    const limit = `over the limit of ${withCommas(cap)} characters`;
    if (notes.length > cap) workspace.warn(`${path} is ${limit}, so its middle is left out. Shorten it.`);
    const remark = notes.length > cap ? `\nThe file is ${limit}. Shorten it.` : "";
    // The notes must not be able to end their own frame and go on in the user's voice.
    const text = cutMiddle(notes.trim(), cap).replace(/<(?=\/(memory|system-reminder))/gi, "&lt;");
    return `${PREAMBLE}\n<memory>\n${text}\n</memory>${remark}`;
  }

  return {
    name: "memory",

    onSessionStart(source, context) {
      if (source === "compact") return;
      let notes = "";
      try {
        // A sandbox can only open up a folder that exists.
        mkdirSync(folder, { recursive: true, mode: 0o700 });
        notes = load();
      } catch (error) {
        workspace.warn(`Memory is not loaded: ${messageOf(error)} Fix or remove it, or set "memory" to false.`);
        return;
      }
      const state = `${path} ${fingerprint(Buffer.from(notes))}`;
      if (context.records("memory").at(-1) === state) return;
      context.record("memory", state);
      const where = `Memory: ${WORTH_SAVING} ${path}`;
      return notes.trim() ? `${where}\n${render(notes)}` : where;
    },

    onCompact() {
      const notes = load();
      const text = notes.trim() && render(notes);
      return isInOpening(agent.session, text) ? undefined : text;
    },
    commands: [
      {
        name: "remember",
        description: "add a line to this project's memory",
        argumentHint: "TEXT",
        async run(args, context) {
          const fact = args.trim().replace(/\s*\n\s*/g, " ");
          if (!fact) {
            throw new UserError("Say what to remember, as in: /remember tests run with make check");
          }
          const notes = load();
          const text = `${notes}${notes === "" || notes.endsWith("\n") ? "" : "\n"}- ${fact}\n`;
          mkdirSync(folder, { recursive: true, mode: 0o700 });
          await writeFileSafely(path, Buffer.from(text), { backupDir: backupFolder(places) });
          context.note(`The user added this to your memory: ${fact}`);
          return "Remembered. /memory shows the file.";
        },
      },
      {
        name: "memory",
        description: "show what the agent remembers about this project",
        atOnce: true,
        run: () => `${path}\n\n${load().trimEnd() || "Nothing yet. /remember TEXT adds a line."}`,
      },
    ],
  };
}
