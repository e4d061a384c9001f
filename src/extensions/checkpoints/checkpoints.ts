// The receipt, /undo, /redo and /diff. Only this file is always loaded; the rest waits until a file may change.
import type { Agent } from "../../agent/agent.js";
import type { Command, LoadedExtension } from "../../agent/extension.js";
import type { LastCommand } from "./receipt.js";
import type { Recorder } from "./recorder.js";

export interface CheckpointOptions {
  enabled: boolean;
  /** Takes the first snapshot while the model answers the first prompt, not when a tool waits for it. */
  warm?: boolean;
}

export function createCheckpoints(agent: Agent, { enabled, warm }: CheckpointOptions): LoadedExtension {
  let recorder: Promise<Recorder> | undefined;
  let lastCommand: LastCommand | undefined;
  let mayHaveChanged = false;

  function load(): Promise<Recorder> {
    recorder ??= import("./recorder.js").then(({ Recorder }) => new Recorder(agent, enabled));
    return recorder;
  }

  function command(name: "undo" | "redo" | "diff", description: string, argumentHint?: string): Command {
    return {
      name,
      description,
      argumentHint,
      async run(args, context) {
        await (await load()).finishTurn();
        return (await import("./commands.js"))[name](agent, args.trim(), context);
      },
    };
  }

  return {
    name: "checkpoints",
    commands: [
      {
        ...command("undo", "take back the last turn: its files and its part of the conversation"),
        aliases: ["rewind", "restore"],
      },
      command("redo", "bring back the turn that /undo took"),
      command("diff", "show the latest changes to files, or the whole session's", "[all]"),
    ],
    async onPrompt(_prompt, { signal }) {
      lastCommand = undefined;
      // A turn that was killed gets its last snapshot before anything else changes.
      if (enabled && agent.session.status().unfinished) await (await load()).finishTurn();
      if (enabled && warm) (await load()).warmUp(signal);
    },
    async onToolRun(call, context) {
      if (!call.access.some(({ kind }) => kind === "write" || kind === "command" || kind === "external")) return;
      mayHaveChanged = true;
      await (await load()).begin(call, context);
    },
    async afterTool(call, { details }) {
      if (details?.command && typeof call.input.command === "string") {
        lastCommand = { ...details.command, text: call.input.command, head: agent.session.head };
      }
      await (await recorder)?.end(call);
    },
    async onCompact() {
      await (await recorder)?.idle();
      return (await import("./receipt.js")).changedByCommands(agent);
    },
    async onTurnEnd() {
      if (!mayHaveChanged) return [];
      mayHaveChanged = false;
      await (await load()).finishTurn();
      return (await import("./receipt.js")).receipt(agent, lastCommand);
    },
    async onClose(reason) {
      if (reason === "exit") await (await recorder)?.close();
    },
  };
}
