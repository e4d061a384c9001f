// A logged request as it was sent, from the same encoders that sent it. The page runs this in the browser.

import type { JsonObject } from "../base/json.js";
import type { ModelRequest, Prompt } from "../model/types.js";
import { encodeChat } from "../model/wire/chat/encode.js";
import { encodeMessages, messagesPrompt } from "../model/wire/messages/encode.js";
import { encodeResponses } from "../model/wire/responses/encode.js";

const ENCODERS = { messages: encodeMessages, chat: encodeChat, responses: encodeResponses };

export function sentBody(request: ModelRequest): JsonObject {
  return ENCODERS[request.dialect?.api ?? "messages"](request);
}

/** What the request said, block by block. In the other formats these are the blocks that its body was made from. */
export function sentPrompt(request: ModelRequest): Prompt {
  return (request.dialect?.api ?? "messages") === "messages" ? messagesPrompt(request) : request.prompt;
}
