// /init and /add-dir.

import type { Agent } from "../../agent/agent.js";
import type { LoadedCommand } from "../../agent/extension.js";
import { UserError } from "../../base/errors.js";
import { unquoted } from "../../base/text.js";
import { isFolder } from "../../files/disk.js";

const INIT_PROMPT = `Write AGENTS.md in the root of this project, for coding agents that will work here.
First read the README, the build files, the CI settings and any instructions for agents. If there is an AGENTS.md or a \
CLAUDE.md, improve that file instead and keep what is still true.
Give the commands that build, lint and test, one test alone too, and run them to be sure. Add what the code does not \
show at a glance: the layout, conventions and traps. Leave out general advice, and stay under 60 lines.`;

export function projectCommands({ workspace: { policy } }: Agent): LoadedCommand[] {
  return [
    {
      name: "add-dir",
      aliases: ["directory"],
      argumentHint: "[FOLDER]",
      description: "let the agent work in one more folder, for this run",
      atOnce: true,
      needsPerson: true,
      replaceable: true,
      run(args, context) {
        if (!args) return `${policy.roots.work.join("\n")}\n/add-dir FOLDER adds one.`;
        const spellings = [args, unquoted(args)].map((path) => policy.roots.locate(path));
        const folder = spellings.find(isFolder);
        if (!folder) throw new UserError(`There is no folder ${spellings.at(-1)}. Name one that exists.`);
        policy.addRoot("work", folder);
        context.note(`The user added the folder ${folder}. You may work in it as in the work dir.`);
        return `added ${folder} for this run · /undo does not cover what commands change there`;
      },
    },
    {
      name: "init",
      argumentHint: "[WISHES]",
      description: "have the model write AGENTS.md for this project",
      replaceable: true,
      run: (wishes) => ({ prompt: `${INIT_PROMPT}\n${wishes}`.trimEnd() }),
    },
  ];
}
