// What the page holds, and how a logged request is rebuilt from it. Both the command and the browser run this.

import type { JsonObject } from "../base/json.js";
import type { ModelRequest } from "../model/types.js";
import { encodeChat } from "../model/wire/chat/encode.js";
import { encodeMessages } from "../model/wire/messages/encode.js";
import { encodeResponses } from "../model/wire/responses/encode.js";
import type { LogRecord } from "../session/records.js";

/** What the page holds. The viewer rebuilds each request from the logs with the same code that sent it. */
export interface PageData {
  /** The session's own log, then its subagents'. */
  logs: LogRecord[][];
  damagedLines: number;
  /** By a call's id, the files that its command changed. */
  changedFiles: Record<string, string[]>;
}

const ENCODERS = { messages: encodeMessages, chat: encodeChat, responses: encodeResponses };

export function sentBody(request: ModelRequest): JsonObject {
  return ENCODERS[request.dialect?.api ?? "messages"](request);
}
