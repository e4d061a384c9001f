// The wire of --input-format stream-json: one JSON object a line, with requests and responses in both directions.
import * as z from "zod";
import { messageOf, UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { unlessAborted } from "../../base/time.js";
import { describeIssues } from "../../files/config-file.js";
import type { UserPrompt } from "./inbox.js";

const MAX_LINE_BYTES = 32 * 1024 * 1024;
const HOST_GONE = "The host has closed stdin, so it cannot answer.";

const block = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string() }),
  z.object({
    type: z.literal("image"),
    source: z.object({ type: z.literal("base64"), media_type: z.string(), data: z.string() }),
  }),
]);
const content = z.union([z.string(), z.array(block)], "must be text, or a list of text and base64 image blocks");
const userLine = z.object({ message: z.object({ content }), origin: z.looseObject({}).optional().catch(undefined) });
const requestLine = z.object({ request_id: z.string(), request: z.unknown() });
const responseLine = z.object({
  response: z.object({
    subtype: z.string(),
    request_id: z.string(),
    response: z.looseObject({}).nullish(),
    error: z.string().nullish(),
  }),
});

interface Listener {
  onPrompt(prompt: UserPrompt, origin?: JsonObject): void;
  /** What it returns or throws is the response. */
  onRequest(request: unknown): Promise<JsonObject>;
}

export function parse<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (!result.success) throw new UserError(describeIssues(result.error));
  return result.data;
}

export class Channel {
  private readonly open = new Map<string, { resolve(answer: JsonObject): void; reject(error: Error): void }>();
  private requests = 0;
  private ended = false;

  constructor(private readonly write: (message: JsonObject) => void) {}

  /** Reads until the input ends. It rejects with a `UserError` at the first line that breaks the protocol. */
  async listen(input: AsyncIterable<Buffer>, listener: Listener): Promise<void> {
    let number = 1;
    try {
      for await (const line of lines(input)) {
        if (line.trim()) this.receive(JSON.parse(line.trim()), listener);
        number++;
      }
    } catch (error) {
      throw new UserError(`Cannot use line ${number} of stdin (${messageOf(error)}). Send one JSON message a line.`);
    } finally {
      this.ended = true;
      for (const { reject } of this.open.values()) reject(new UserError(HOST_GONE));
    }
  }

  /** Asks the host. The signal withdraws the request. */
  async request(request: JsonObject, signal: AbortSignal): Promise<JsonObject> {
    if (this.ended) throw new UserError(HOST_GONE);
    signal.throwIfAborted();
    const request_id = `minicoder-${++this.requests}`;
    const answer = new Promise<JsonObject>((resolve, reject) => this.open.set(request_id, { resolve, reject }));
    this.write({ type: "control_request", request_id, request });
    try {
      return await unlessAborted(answer, signal);
    } finally {
      if (this.open.delete(request_id) && signal.aborted) this.write({ type: "control_cancel_request", request_id });
    }
  }

  /** Lines of other types, such as `keep_alive`, and answers to withdrawn requests are passed over. */
  private receive(message: unknown, listener: Listener): void {
    if (typeof message !== "object" || !message || !("type" in message)) throw new Error('it has no "type"');
    if (message.type === "user") {
      const line = parse(userLine, message);
      listener.onPrompt(line.message.content, line.origin);
    } else if (message.type === "control_request") {
      const { request_id, request } = parse(requestLine, message);
      listener
        .onRequest(request)
        .then(
          (response) => ({ subtype: "success", request_id, response }),
          (error: unknown) => ({ subtype: "error", request_id, error: messageOf(error) }),
        )
        .then((response) => this.write({ type: "control_response", response }));
    } else if (message.type === "control_response") {
      const { subtype, request_id, response, error } = parse(responseLine, message).response;
      const waiting = this.open.get(request_id);
      this.open.delete(request_id);
      if (subtype === "success") waiting?.resolve(response ?? {});
      else waiting?.reject(new UserError(error ?? "The host gave an error."));
    }
  }
}

async function* lines(input: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let parts: Buffer[] = [];
  let size = 0;
  for await (const chunk of input) {
    for (let start = 0; start < chunk.length; ) {
      const newline = chunk.indexOf("\n", start);
      const end = newline === -1 ? chunk.length : newline;
      parts.push(chunk.subarray(start, end));
      size += end - start;
      if (size > MAX_LINE_BYTES) throw new Error("it is longer than 32 MiB");
      start = end + 1;
      if (newline === -1) break;
      yield Buffer.concat(parts).toString("utf8");
      parts = [];
      size = 0;
    }
  }
  yield Buffer.concat(parts).toString("utf8");
}
