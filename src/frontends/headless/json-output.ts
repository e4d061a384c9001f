// --output-format json and stream-json.

import { randomUUID } from "node:crypto";
import type { Agent } from "../../agent/agent.js";
import type { AgentEvent } from "../../agent/events.js";
import type { JsonObject } from "../../base/json.js";
import { unlessAborted } from "../../base/time.js";
import type { UserPrompt } from "./inbox.js";
import { apiErrorMessage, eventMessage, initMessage, type Progress, resultMessage } from "./messages.js";
import { type Outcome, type Output, writeJson } from "./output.js";
import type { PrintOptions } from "./print.js";

export function jsonOutput(print: PrintOptions): Output {
  const streaming = print.outputFormat === "stream-json";
  const everything = streaming || print.verbose;
  let kept: JsonObject[] = [];
  let sessionId = "";
  let progress: Progress = { inTools: false };

  function emit(fields: JsonObject | undefined): void {
    if (!fields) return;
    const message = { ...fields, session_id: sessionId, uuid: randomUUID() };
    if (streaming) writeJson(message);
    else if (everything) kept.push(message);
    else kept = [message];
  }

  return {
    async turnStarted(agent: Agent, prompt: UserPrompt, signal: AbortSignal): Promise<void> {
      sessionId = agent.session.id;
      if (!everything) return;
      // Whatever keeps the list from being made also ends the turn, which then reports it.
      const tools = await unlessAborted(agent.tools(), signal).catch(() => []);
      emit(
        initMessage(
          agent,
          tools.map(({ name }) => name),
        ),
      );
      if (!print.replayUserMessages) return;
      emit({ type: "user", message: { role: "user", content: prompt }, parent_tool_use_id: null, isReplay: true });
    },
    event(event: AgentEvent): void {
      if (!event.parentCallId) {
        if (event.type === "request_started" && event.purpose === "turn") progress = { inTools: false };
        if (event.type === "tool_started") progress.inTools = true;
        if (event.type === "reply" && event.reply.stopReason !== "interrupted") {
          progress.stopReason = event.reply.stopReason;
        }
      }
      if (everything && (event.type !== "stream" || print.partialMessages)) emit(eventMessage(event));
    },
    turnEnded(outcome: Outcome, agent?: Agent): void {
      const endedIn = agent?.session.id ?? "";
      // /clear has begun a new session. This message is the last of the old one.
      if (sessionId && endedIn !== sessionId) emit({ type: "conversation_reset", new_conversation_id: endedIn });
      sessionId = endedIn;
      if (everything && outcome.apiFailure) emit(apiErrorMessage(outcome));
      emit(resultMessage(outcome, progress, agent));
      progress = { inTools: false };
    },
    end(): void {
      if (kept.length > 0) writeJson(print.verbose ? kept : kept[0]);
    },
  };
}
