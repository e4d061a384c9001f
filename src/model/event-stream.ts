// Reads the events of a streamed reply. The SDK's reader awaits each one twice, which was most of the time of a long Write.
import type { IncomingMessage } from "node:http";
import { createParser } from "eventsource-parser";
import { UserError } from "../base/errors.js";

const MAX_STREAM_BYTES = 128 * 1024 * 1024;
const START_CHARACTERS = 500;

export class SilenceError extends Error {}

/** Resolves at the end of the body, with how it began. What `onEvent` throws ends the reading. */
export async function readEventStream(
  answer: IncomingMessage,
  idleTimeoutMs: number,
  onEvent: (name: string, data: string) => void,
): Promise<string> {
  const parser = createParser({ onEvent: ({ event, data }) => event && onEvent(event, data) });
  const idle = setTimeout(() => answer.destroy(new SilenceError()), idleTimeoutMs);
  let start = "";
  let last = "";
  let size = 0;
  try {
    for await (const text of answer.setEncoding("utf8") as AsyncIterable<string>) {
      idle.refresh();
      if (start.length < START_CHARACTERS) start += text.slice(0, START_CHARACTERS);
      size += Buffer.byteLength(text);
      if (size > MAX_STREAM_BYTES) throw new UserError("The reply passed 128 MiB and was dropped. Check the endpoint.");
      // The parser would keep a byte order mark, and hold back a line that ends in CR until more comes.
      const skip = (last === "" && text[0] === "\uFEFF") || (last.endsWith("\r") && text[0] === "\n") ? 1 : 0;
      parser.feed(text.slice(skip).replace(/\r\n?/g, "\n"));
      last = text;
    }
    return start;
  } finally {
    clearTimeout(idle);
  }
}
