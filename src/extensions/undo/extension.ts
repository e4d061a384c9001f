// The receipt, /undo, /redo and /diff. Most of it is not loaded until a file may change.
import type { Agent } from "../../agent/agent.js";
import type { CheckedCall, LoadedExtension } from "../../agent/extension.js";
import { startTimer } from "../../base/time.js";
import { OtherAgents } from "./other-agents.js";
import type { LastCommand, Receipt } from "./receipt.js";
import type { Recorder } from "./recorder.js";

/** How long pruning may hold up the exit. */
const PRUNING_GRACE_MS = 1000;

export interface CheckpointOptions {
  enabled: boolean;
  /** Takes the first snapshot while the model answers the first prompt, not when a tool waits for it. */
  warm?: boolean;
}

export function createUndo(agent: Agent, { enabled, warm }: CheckpointOptions): LoadedExtension {
  const otherAgents = new OtherAgents(agent.workspace.places);
  const stopPruning = new AbortController();
  let pruning: Promise<void> | undefined;
  let recorder: Promise<Recorder> | undefined;
  let lastCommand: LastCommand | undefined;
  let receipt: Receipt | undefined;
  let mayHaveChanged = false;

  const neighbours = enabled ? otherAgents.join() : [];
  if (neighbours.length > 0) {
    const text = `Another minicoder is working in this folder (process ${neighbours.join(", ")}).`;
    agent.emit({ type: "notice", level: "info", text });
  }

  function load(): Promise<Recorder> {
    recorder ??= import("./recorder.js").then(({ Recorder }) => new Recorder(agent, enabled, otherAgents));
    return recorder;
  }

  /** The recorder, once it has the last snapshot of a turn that was killed. */
  async function loadAndCatchUp(): Promise<Recorder> {
    const loaded = await load();
    await loaded.catchUp();
    return loaded;
  }

  return {
    name: "checkpoints",
    commands: [
      {
        name: "undo",
        description: "take back the last turn, or several: the files and that part of the conversation",
        argumentHint: "[TURNS]",
        aliases: ["rewind", "restore"],
        async run(args, context) {
          await loadAndCatchUp();
          return (await import("./undo.js")).undo(agent, args.trim(), context);
        },
      },
      {
        name: "redo",
        description: "bring back what /undo took; after a later prompt, only the files",
        run: async (args, context) =>
          (await import("./redo.js")).redo(agent, args.trim(), context, await loadAndCatchUp()),
      },
      {
        name: "diff",
        description: "show the latest changes, or the whole session's; a path shows that file or folder in full",
        argumentHint: "[all] [PATH]",
        async run(args) {
          await loadAndCatchUp();
          return (await import("./diff.js")).diff(agent, args.trim());
        },
      },
    ],
    receiptHighlights: () => receipt?.highlights ?? [],
    async onPrompt(_prompt, { signal }) {
      lastCommand = undefined;
      if (enabled && agent.session.status().unfinished) await loadAndCatchUp();
      if (enabled && warm) (await load()).warmUp(signal);
    },
    async onToolRun(call, context) {
      if (!call.access.some(({ kind }) => kind === "write" || kind === "command" || kind === "external")) return;
      mayHaveChanged = true;
      await (await load()).begin(call, context);
      // A write is announced on both sides, since another agent's snapshot can fall anywhere between them.
      otherAgents.announceWrites(writtenBy(call));
    },
    async afterTool(call, { details }) {
      if (details?.command && typeof call.input.command === "string") {
        lastCommand = { ...details.command, text: call.input.command, head: agent.session.head };
      }
      otherAgents.announceWrites(writtenBy(call));
      await (await recorder)?.end(call);
    },
    async onCompact() {
      await (await recorder)?.flush();
      return (await import("./receipt.js")).changedByCommands(agent);
    },
    async onTurnEnd() {
      const { places } = agent.workspace;
      pruning ??= import("../../files/home-folder.js").then(({ pruneHome }) => pruneHome(places, stopPruning.signal));
      receipt = undefined;
      if (!mayHaveChanged) return [];
      mayHaveChanged = false;
      await (await load()).finishTurn();
      receipt = await (await import("./receipt.js")).receiptOf(agent, lastCommand);
      return receipt.lines;
    },
    async onClose(reason) {
      if (reason !== "exit") return;
      otherAgents.leave();
      const grace = startTimer(PRUNING_GRACE_MS, () => stopPruning.abort());
      await Promise.all([pruning, (await recorder)?.close()]).finally(grace.cancel);
    },
  };
}

function writtenBy({ access }: CheckedCall): string[] {
  return access.flatMap((item) => (item.kind === "write" ? [item.path] : []));
}
