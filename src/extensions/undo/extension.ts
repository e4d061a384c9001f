// The receipt, /rewind, /undo, /redo and /diff. Most of it is not loaded until a file may change.
import type { Agent } from "../../agent/agent.js";
import type { Context } from "../../agent/context.js";
import type { CheckedCall, CommandOutput, LoadedExtension } from "../../agent/extension.js";
import { startTimer } from "../../base/time.js";
import { isPrompt } from "../../session/chain.js";
import type { LastCommand, Receipt } from "./changes/receipt.js";
import { OtherAgents } from "./recorder/other-agents.js";
import type { Recorder, RecorderOptions } from "./recorder/recorder.js";

/** How long pruning may hold up the exit. */
const PRUNING_GRACE_MS = 1000;

export interface UndoOptions extends RecorderOptions {
  /** Takes the first snapshot while the model answers the first prompt, not when a tool waits for it. */
  warm?: boolean;
  /** The other agent of this process is about to close, so the user is not told of it. */
  replacesAgent?: boolean;
}

export function createUndo(agent: Agent, options: UndoOptions): LoadedExtension {
  const { enabled, warm } = options;
  const otherAgents = new OtherAgents(agent.workspace.places);
  const stopPruning = new AbortController();
  let pruning: Promise<void> | undefined;
  let recorder: Promise<Recorder> | undefined;
  let lastCommand: LastCommand | undefined;
  let receipt: Receipt | undefined;
  let mayHaveChanged = false;

  const neighbours = enabled ? otherAgents.join().filter((pid) => !options.replacesAgent || pid !== process.pid) : [];
  if (neighbours.length > 0) {
    const text = `Another minicoder is working in this folder (process ${neighbours.join(", ")}).`;
    agent.emit({ type: "notice", level: "info", text });
  }

  function load(): Promise<Recorder> {
    recorder ??= import("./recorder/recorder.js").then(({ Recorder }) => new Recorder(agent, options, otherAgents));
    return recorder;
  }

  /** The recorder, once it has the last snapshot of a turn that was killed. */
  async function loadAndCatchUp(): Promise<Recorder> {
    const loaded = await load();
    await loaded.catchUp();
    return loaded;
  }

  async function goBack(how: "rewind" | "undo" | "redo", args: string, context: Context): Promise<CommandOutput> {
    const commands = await import("./rewind/rewind.js");
    return commands[how]({ agent, recorder: await loadAndCatchUp(), context }, args.trim());
  }

  /** Whether the log goes on past the conversation's last turn in a way that the model has not seen. */
  function mayHaveRewound(): boolean {
    const { session } = agent;
    const since = session.chain().findLast(isPrompt)?.id ?? 0;
    const last = session.records.findLast(
      (each) => each.type === "head" || (each.type === "extension" && each.name === "rewind"),
    );
    return last !== undefined && last.id > since;
  }

  return {
    name: "undo",
    commands: [
      {
        name: "undo",
        description: "take back turns, or one file's change",
        argumentHint: "[TURNS|PATH]",
        aliases: ["restore"],
        run: (args, context) => goBack("undo", args, context),
      },
      {
        name: "redo",
        description: "bring back what /undo or /rewind took; after a later prompt, only the files",
        run: (args, context) => goBack("redo", args, context),
      },
      {
        name: "rewind",
        description: "list the turns, or go to any of them",
        argumentHint: "[N] [files|conversation]",
        replaceable: true,
        run: (args, context) => goBack("rewind", args, context),
      },
      {
        name: "diff",
        description: "show the latest changes, or all",
        argumentHint: "[all] [PATH]",
        async run(args, { signal }) {
          await loadAndCatchUp();
          return (await import("./changes/diff.js")).diff(agent, args.trim(), signal);
        },
      },
    ],
    receiptHighlights: () => receipt?.highlights ?? [],
    reportTurn: () => ({ changedFiles: receipt?.changedFiles ?? [] }),
    async onPrompt(_prompt, context) {
      lastCommand = undefined;
      if (enabled && agent.session.status().unfinished) await loadAndCatchUp();
      if (mayHaveRewound()) {
        const { noteDrift } = await import("./rewind/rewind.js");
        await noteDrift({ agent, recorder: await loadAndCatchUp(), context });
      }
      if (enabled && warm) (await load()).warmUp(context.signal);
    },
    async guardRun(call, context) {
      if (!call.access.some(({ kind }) => kind === "write" || kind === "command" || kind === "external")) return;
      mayHaveChanged = true;
      const refusal = await (await load()).begin(call, context);
      // A write is announced on both sides, since another agent's snapshot can fall anywhere between them.
      otherAgents.announceWrites(writtenBy(call));
      return refusal ? { deny: refusal } : undefined;
    },
    async afterTool(call, { details }) {
      if (details?.command && typeof call.input.command === "string") {
        lastCommand = { ...details.command, text: call.input.command, head: agent.session.head };
      }
      otherAgents.announceWrites(writtenBy(call));
      await (await recorder)?.end(call);
    },
    async afterCheck(call) {
      await (await recorder)?.end(call);
      await (await recorder)?.flush();
    },
    async areFilesUnchanged(since) {
      await (await recorder)?.flush();
      const records = agent.session.chain().filter(({ id }) => id > since);
      const { changesIn } = await import("./changes/changes.js");
      const { net, problems, checkpoints } = changesIn(agent.workspace.places, records);
      // While a job runs, the last snapshot is not the last word.
      return net.length + problems.length === 0 && !checkpoints.at(-1)?.watching.length;
    },
    async onCompact() {
      await (await recorder)?.flush();
      return (await import("./changes/receipt.js")).changedByCommands(agent);
    },
    async onTurnEnd() {
      const { places } = agent.workspace;
      pruning ??= import("../../files/home-folder.js").then(({ pruneHome }) => pruneHome(places, stopPruning.signal));
      receipt = undefined;
      if (!mayHaveChanged) return [];
      mayHaveChanged = false;
      await (await load()).finishTurn();
      receipt = await (await import("./changes/receipt.js")).receiptOf(agent, lastCommand);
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
