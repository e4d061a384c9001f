// The wire of --input-format stream-json: one JSON object a line, with requests and responses in both directions.
import { StringDecoder } from "node:string_decoder";
import * as z from "zod";
import { messageOf, UserError } from "../../base/errors.js";
import { isObject, type JsonObject, lenient } from "../../base/json.js";
import { unlessAborted } from "../../base/time.js";
import { describeIssues } from "../../files/config-file.js";
import type { Prompt } from "./input.js";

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
const userLine = z.object({
  message: z.object({ content }),
  origin: lenient(z.looseObject({})),
});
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
  onPrompt(content: Prompt["content"], origin?: JsonObject): void;
  /** Handles a control request. Its result, or its error, is sent to the host as the response. */
  onRequest(request: unknown): Promise<JsonObject>;
}

export function parse<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (!result.success) throw new UserError(describeIssues(result.error));
  return result.data;
}

export class Channel {
  readonly #unanswered = new Map<string, { resolve(answer: JsonObject): void; reject(error: Error): void }>();
  #requests = 0;
  #ended = false;

  constructor(readonly write: (message: JsonObject) => void) {}

  /** Reads until the input ends. It rejects with a `UserError` at the first line that breaks the protocol. */
  async listen(input: AsyncIterable<Buffer>, listener: Listener): Promise<void> {
    let number = 1;
    try {
      for await (const line of lines(input)) {
        if (line.trim()) this.#receive(JSON.parse(line.trim()), listener);
        number++;
      }
    } catch (error) {
      throw new UserError(`Cannot use line ${number} of stdin (${messageOf(error)}). Send one JSON message a line.`);
    } finally {
      this.#ended = true;
      for (const { reject } of this.#unanswered.values()) reject(new UserError(HOST_GONE));
    }
  }

  /** Sends a control request and waits for the host's answer. The signal cancels the request. */
  async request(request: JsonObject, signal: AbortSignal): Promise<JsonObject> {
    if (this.#ended) throw new UserError(HOST_GONE);
    signal.throwIfAborted();
    const request_id = `minicoder-${++this.#requests}`;
    const answer = new Promise<JsonObject>((resolve, reject) => this.#unanswered.set(request_id, { resolve, reject }));
    this.write({ type: "control_request", request_id, request });
    try {
      return await unlessAborted(answer, signal);
    } finally {
      if (this.#unanswered.delete(request_id) && signal.aborted) {
        this.write({ type: "control_cancel_request", request_id });
      }
    }
  }

  /** Lines of other types, such as `keep_alive`, and answers to withdrawn requests are passed over. */
  #receive(message: unknown, listener: Listener): void {
    if (!isObject(message) || !("type" in message)) throw new Error('it has no "type"');
    if (message.type === "user") {
      const line = parse(userLine, message);
      listener.onPrompt(line.message.content, line.origin);
    } else if (message.type === "control_request") {
      const { request_id, request } = parse(requestLine, message);
      const respond = (response: JsonObject): void => this.write({ type: "control_response", response });
      listener.onRequest(request).then(
        (response) => respond({ subtype: "success", request_id, response }),
        (error: unknown) => respond({ subtype: "error", request_id, error: messageOf(error) }),
      );
    } else if (message.type === "control_response") {
      const { subtype, request_id, response, error } = parse(responseLine, message).response;
      const waiting = this.#unanswered.get(request_id);
      this.#unanswered.delete(request_id);
      if (subtype === "success") waiting?.resolve(response ?? {});
      else waiting?.reject(new UserError(error ?? "The host gave an error."));
    }
  }
}

/** node:readline would collect a line of any length, so the limit needs this splitter. */
async function* lines(input: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const decoder = new StringDecoder("utf8");
  let line = "";
  let bytes = 0;
  for await (const chunk of input) {
    for (const [index, part] of decoder.write(chunk).split("\n").entries()) {
      if (index > 0) {
        yield line;
        line = "";
        bytes = 0;
      }
      line += part;
      bytes += Buffer.byteLength(part);
      if (bytes > MAX_LINE_BYTES) throw new Error("it is longer than 32 MiB");
    }
  }
  yield line + decoder.end();
}
