// A copy of the conversation in the shape of Claude Code's session files, for the hooks that were written to read those.
import { existsSync, mkdtempSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Agent } from "../../agent/agent.js";
import type { JsonObject } from "../../base/json.js";
import { textOf } from "../../model/content.js";
import type { LogRecord } from "../../session/records.js";
import { apiUsage } from "../../session/spend.js";

/** Brings the copy up to date and gives its path. The file is gone when the agent ends. */
export type UpdateTranscript = (forSandbox: boolean) => string;

export function createTranscript(agent: Agent): UpdateTranscript {
  const { shell, policy, places } = agent.workspace;
  let folder: string | undefined;
  let lastCopied: LogRecord | undefined;

  return (forSandbox) => {
    const { session } = agent;
    // Beside the commands' temp folder and not in it, where a command could swap the file for a link.
    if (!folder || !existsSync(folder)) {
      folder = mkdtempSync(join(dirname(shell.tempDir()), "transcripts-"));
    }
    if (forSandbox) policy.addRoot("read", folder);
    const path = join(folder, `${session.id}.jsonl`);

    const chain = session.chain();
    // After an undo the last record is no longer in the chain, so the copy starts over.
    const start = lastCopied && existsSync(path) ? chain.lastIndexOf(lastCopied) + 1 : 0;
    const uuidOf = ({ id }: LogRecord): string => `${session.id.slice(0, 24)}${String(id).padStart(12, "0")}`;
    let parent = chain.slice(0, start).findLast(entryOf);
    let text = "";
    for (const record of chain.slice(start)) {
      const entry = entryOf(record);
      if (!entry) continue;
      const line = {
        parentUuid: parent ? uuidOf(parent) : null,
        uuid: uuidOf(record),
        isSidechain: false,
        ...entry,
        timestamp: new Date(record.time).toISOString(),
        sessionId: session.id,
        cwd: places.cwd,
      };
      text += `${JSON.stringify(line)}\n`;
      parent = record;
    }
    writeFileSync(path, text, { mode: 0o600, flag: start === 0 ? "w" : "a" });
    lastCopied = chain.at(-1);
    return path;
  };
}

function entryOf(record: LogRecord): JsonObject | undefined {
  if (record.type === "user") {
    const isMeta = record.kind === "context" || record.kind === "note";
    return { type: "user", isMeta, message: { role: "user", content: textOf(record.content) } };
  }
  if (record.type === "result") {
    const { callId, content, isError } = record;
    const result = { type: "tool_result", tool_use_id: callId, content: textOf(content), is_error: isError };
    return { type: "user", message: { role: "user", content: [result] } };
  }
  if (record.type !== "reply" || record.aside) return undefined;
  const message = {
    id: `msg_${record.id}`,
    type: "message",
    role: "assistant",
    model: record.model,
    content: record.content,
    stop_reason: record.stopReason,
    usage: apiUsage(record.usage),
  };
  return { type: "assistant", message };
}
