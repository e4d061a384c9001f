// Reads server-sent events. The SDK's reader drops those without a name, and awaits each of the others twice.
import { createParser } from "eventsource-parser";
import { UserError } from "../base/errors.js";

const MAX_STREAM_BYTES = 128 * 1024 * 1024;
const START_CHARACTERS = 500;

export interface StreamListener {
  /** What it throws ends the reading. The name or the data may be empty. */
  onEvent(name: string, data: string): void;
  onBytes?(): void;
}

/** Resolves at the end of the body, with how it began. */
export async function readEventStream(body: AsyncIterable<Uint8Array>, listener: StreamListener): Promise<string> {
  const parser = createParser({ onEvent: ({ event = "", data }) => listener.onEvent(event, data.slice(0, -1)) });
  const decoder = new TextDecoder();
  let start = "";
  let last = "";
  let size = 0;
  for await (const bytes of body) {
    listener.onBytes?.();
    size += bytes.length;
    if (size > MAX_STREAM_BYTES) throw new UserError("The reply passed 128 MiB and was dropped. Check the endpoint.");
    const text = decoder.decode(bytes, { stream: true });
    if (start.length < START_CHARACTERS) start += text.slice(0, START_CHARACTERS);
    // The parser would hold back a line that ends in CR until more comes, and drop an event that has no data. So
    // every line ends in LF, and every event in an empty data line. The last character carries over between chunks.
    const lines = (last + text).replace(/\r\n?/g, "\n").replace(/\n(?=\n)/g, "\ndata:\n");
    parser.feed(lines.slice(last.length));
    last = text.at(-1) ?? last;
  }
  return start;
}
