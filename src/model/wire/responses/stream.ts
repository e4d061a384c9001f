// Reads a Responses stream. The deltas serve the display; what is sent back comes from each finished item.

import { countOf, type JsonObject, objectOf, objectsOf, stringOf } from "../../../base/json.js";
import { MessageEvents, type OpenBlock } from "../message-events.js";
import { postWithBearer, type StreamReader, type Wire } from "../wire.js";
import { encodeResponses } from "./encode.js";

/** For each kind of delta, the kind of item that it adds to. */
const DELTAS = new Map([
  ["response.output_text.delta", "message"],
  ["response.reasoning_summary_text.delta", "reasoning"],
  ["response.reasoning_text.delta", "reasoning"],
  ["response.function_call_arguments.delta", "function_call"],
]);

interface Item {
  type: unknown;
  id: unknown;
  index: unknown;
  block: OpenBlock;
  /** What its deltas have said. */
  text: string;
  isDone: boolean;
}

export const wire: Wire = {
  encode: encodeResponses,
  send: (body, connection) => postWithBearer("/responses", body, connection),
  createReader: (emit, body) => new ResponsesReader(new MessageEvents(emit), countOf(body.max_output_tokens)),
};

class ResponsesReader implements StreamReader {
  readonly #events: MessageEvents;
  readonly #maxOutputTokens: number;
  readonly #items: Item[] = [];
  #hasCutItem = false;

  constructor(events: MessageEvents, maxOutputTokens: number) {
    this.#events = events;
    this.#maxOutputTokens = maxOutputTokens;
  }

  read(event: JsonObject): boolean {
    const type = stringOf(event.type);
    if (!type.startsWith("response.")) return false;
    const response = objectOf(event.response);
    const item = objectOf(event.item);
    const { item_id: id, output_index: index } = event;
    this.#events.start(response.id, response.model);
    if (type === "response.output_item.added") this.#open(item, index);
    if (type === "response.output_item.done") {
      this.#close(this.#find(item.type, item.id, index) ?? this.#open(item, index), item);
    }
    if (type === "response.reasoning_summary_part.added" && countOf(event.summary_index) > 0) {
      this.#append(this.#find("reasoning", id, index), "\n\n");
    }
    const kind = DELTAS.get(type);
    if (kind) {
      let target = this.#find(kind, id, index);
      // A call cannot be opened without its name, so one that was not announced waits for its finished item.
      if (kind !== "function_call") target ??= this.#open({ type: kind, id }, index);
      this.#append(target, stringOf(event.delta));
    }
    if (type === "response.completed" || type === "response.incomplete") {
      this.#finish(response, type);
    }
    return true;
  }

  /** Some servers give no index, and some a new id in each event. */
  #find(type: unknown, id: unknown, index: unknown): Item | undefined {
    const open = this.#items.filter((item) => item.type === type && !item.isDone);
    return open.findLast((item) => id && item.id === id) ?? open.findLast((item) => item.index === index);
  }

  #open({ type, id, call_id, name }: JsonObject, index: unknown): Item | undefined {
    if (type !== "function_call" && type !== "message" && type !== "reasoning") {
      return undefined;
    }
    const block =
      type === "function_call"
        ? this.#events.openCall(stringOf(call_id), stringOf(name))
        : this.#events.openProse(type === "message" ? "text" : "thinking");
    const item = { type, id, index, block, text: "", isDone: false };
    this.#items.push(item);
    return item;
  }

  #append(item: Item | undefined, text: string): void {
    if (!item) return;
    item.text += text;
    item.block.append(text);
  }

  #close(item: Item | undefined, whole: JsonObject): void {
    if (!item) return;
    item.isDone = true;
    item.id = whole.id;
    const text = textOfItem(whole);
    if (text.startsWith(item.text)) this.#append(item, text.slice(item.text.length));
    for (const part of objectsOf(whole.content)) {
      this.#events.refusal += stringOf(part.refusal);
    }
    this.#hasCutItem ||= whole.type === "function_call" && whole.status === "incomplete";
    const { id, status, phase } = whole;
    item.block.keep(whole.type === "reasoning" ? whole : { id, status, phase });
  }

  /** Some servers send their items, or the ends of them, only in the final response. */
  #closeMissed(output: JsonObject[]): void {
    const idsHold = output.some(({ id }) => id && this.#items.some((item) => item.id === id));
    for (const whole of output) {
      const streamed = this.#items.filter((item) => item.type === whole.type);
      const place = output.filter(({ type }) => type === whole.type).indexOf(whole);
      const item = idsHold ? streamed.findLast(({ id }) => id === whole.id) : streamed[place];
      if (!item?.isDone) this.#close(item ?? this.#open(whole, undefined), whole);
    }
  }

  #finish(response: JsonObject, type: string): void {
    this.#closeMissed(objectsOf(response.output));
    const usage = objectOf(response.usage);
    const isIncomplete = type === "response.incomplete" || response.status === "incomplete";
    // llama-server calls a reply "completed" even when the cap ended it.
    const isCut = isIncomplete || this.#hasCutItem || usage.output_tokens === this.#maxOutputTokens;
    const reason = stringOf(objectOf(response.incomplete_details).reason) || "max_output_tokens";
    this.#events.finish(usage, isCut ? reason : undefined);
  }
}

function textOfItem(item: JsonObject): string {
  if (item.type === "function_call") return stringOf(item.arguments);
  const texts = (parts: unknown): string[] => objectsOf(parts).map((part) => stringOf(part.text));
  return texts(item.summary).join("\n\n") || texts(item.content).join("");
}
