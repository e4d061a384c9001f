// Puts a reply together from the events of a stream. Endpoints differ, so no field is taken on trust.

import { attempt, messageOf } from "../../base/errors.js";
import { countOf, isObject, type JsonObject, objectOf, stringOf, wellFormed } from "../../base/json.js";
import type { Message, ModelEvent, Reply, ReplyBlock, Usage } from "../types.js";

/** After these stop reasons the last block is incomplete, even when its JSON happens to parse. */
export const CUT_STOPS = ["max_tokens", "model_context_window_exceeded"];
/** After these stop reasons nothing that was streamed may be used. */
export const VOID_STOPS = ["refusal", "schema_enforcement_failed"];
const USAGE_FIELDS = [
  ["input", "input_tokens"],
  ["output", "output_tokens"],
  ["cacheRead", "cache_read_input_tokens"],
  ["cacheWrite", "cache_creation_input_tokens"],
] as const;
/** A string, the bare name of a field, or a gap between two tokens. */
const JSON_PART = /"[^"\\]*(?:\\.[^"\\]*)*"?|\b(\w+)(?=\s*:)|[\s,]+|(?<=\})(?=\{)/gs;
/** On a much longer string, that pattern would overflow the stack. */
const MAX_REPAIR_CHARACTERS = 1024 * 1024;

/** False for a request that was interrupted before the model wrote anything, which proves nothing. */
export function wasAnswered({ stopReason, content }: Reply): boolean {
  return stopReason !== "interrupted" || content.length > 0;
}

interface Draft {
  start: JsonObject;
  /** The text, the thinking or the input's JSON so far. */
  text: string;
  signature: string;
  native?: JsonObject;
}

export class ReplyBuilder {
  readonly #history: Message[];
  readonly #keepUnsigned: boolean;
  readonly #onEvent: (event: ModelEvent) => void;
  #id = "";
  readonly #facts: Pick<Reply, "model" | "costUsd"> = {};
  #stop: JsonObject = {};
  readonly #usage: Usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  readonly #drafts: Draft[] = [];
  readonly #byIndex = new Map<unknown, Draft>();

  /** Other vendors' models do not sign their thinking but want it back, hence `keepUnsigned`. */
  constructor(history: Message[], keepUnsigned: boolean, onEvent: (event: ModelEvent) => void) {
    this.#history = history;
    this.#keepUnsigned = keepUnsigned;
    this.#onEvent = onEvent;
  }

  add(event: JsonObject): void {
    const delta = objectOf(event.delta);
    if (event.type === "message_start") {
      this.#id = stringOf(objectOf(event.message).id);
      const model = stringOf(objectOf(event.message).model);
      if (model) this.#facts.model = model.slice(0, 200);
      this.#count(objectOf(event.message).usage);
    } else if (event.type === "message_delta") {
      if (delta.stop_reason) this.#stop = delta;
      this.#count(event.usage);
    } else if (event.type === "content_block_start") {
      const draft = { start: objectOf(event.content_block), text: "", signature: "" };
      if (event.leads) this.#drafts.unshift(draft);
      else this.#drafts.push(draft);
      this.#byIndex.set(event.index, draft);
      this.#extend(draft, draft.start);
    } else if (event.type === "content_block_delta") {
      const draft = this.#byIndex.get(event.index);
      if (draft) this.#extend(draft, delta);
    }
  }

  /** The figures are cumulative, so a later one replaces an earlier one. A zero only ever means "not counted here". */
  #count(reported: unknown): void {
    for (const [kind, field] of USAGE_FIELDS) {
      this.#usage[kind] = countOf(objectOf(reported)[field]) || this.#usage[kind];
    }
    const { cost, is_byok, cost_details } = objectOf(reported);
    // With the user's own key at the vendor, OpenRouter's `cost` is only its fee.
    const upstream = (is_byok === true && Number(objectOf(cost_details).upstream_inference_cost)) || 0;
    if (typeof cost === "number" && cost >= 0) this.#facts.costUsd = cost + upstream;
  }

  #extend(draft: Draft, part: JsonObject): void {
    const { type, name } = draft.start;
    if (part.type === "native_delta" && isObject(part.native)) {
      draft.native = wellFormed(part.native);
    }
    const text = stringOf(type === "text" || type === "thinking" ? part[type] : part.partial_json);
    draft.text += text;
    draft.signature += stringOf(part.signature);
    if (type === "tool_use") this.#onEvent({ type: "tool_input", name: stringOf(name), characters: draft.text.length });
    else if (text && (type === "text" || type === "thinking")) this.#onEvent({ type, text });
  }

  finish(interrupted: boolean): Reply {
    const hasCalls = this.#drafts.some(({ start }) => start.type === "tool_use");
    const stopReason = interrupted
      ? "interrupted"
      : stringOf(this.#stop.stop_reason) || (hasCalls ? "tool_use" : "end_turn");
    const reply: Reply = { id: this.#id, content: [], stopReason, usage: this.#usage, ...this.#facts };
    const { category, explanation } = objectOf(this.#stop.stop_details);
    if (category || explanation) {
      reply.explanation = [category, explanation].map(stringOf).filter(Boolean).join(": ");
    }
    if (VOID_STOPS.includes(stopReason)) return reply;

    for (const draft of this.#drafts) {
      const isCut = CUT_STOPS.includes(stopReason) && draft === this.#drafts.at(-1);
      let block = proseOf(draft, this.#keepUnsigned);
      if (!interrupted && !isCut) block ??= this.#toolBlockOf(draft, reply);
      if (block) {
        reply.content.push(draft.native ? Object.assign(block, { native: draft.native }) : block);
      }
    }
    while (reply.content.at(-1)?.type.endsWith("thinking")) reply.content.pop();
    return reply;
  }

  #toolBlockOf({ start, text }: Draft, reply: Reply): ReplyBlock | undefined {
    const { type } = start;
    if (type === "web_search_tool_result") return { ...start, type };
    if (type !== "tool_use" && type !== "server_tool_use") return undefined;
    const { input, fault } = parseInput(text, start.input);
    if (type === "server_tool_use") return { ...start, type, input };
    const id = this.#freshId(stringOf(start.id), reply);
    if (fault) reply.invalidCalls = { ...reply.invalidCalls, [id]: fault };
    return { type, id, name: stringOf(start.name).slice(0, 200).toWellFormed() || "unnamed", input };
  }

  /** Some servers give every call the same id, or none, and the API refuses a conversation that holds an id twice. */
  #freshId(given: string, reply: Reply): string {
    const taken = new Set<string>();
    for (const { content } of [...this.#history, reply]) {
      for (const block of content) if (block.type === "tool_use") taken.add(block.id);
    }
    const base = given.replace(/[^\w-]/g, "_") || "call";
    let id = base in Object.prototype ? `${base}_call` : base;
    for (let number = taken.size; taken.has(id); number++) id = `${base}_${number}`;
    return id;
  }
}

function proseOf({ start, text, signature, native }: Draft, keepUnsigned: boolean): ReplyBlock | undefined {
  const { type } = start;
  if (type === "text" && text.trim()) return { type, text: text.toWellFormed() };
  if (type === "thinking" && (signature || native || (keepUnsigned && text))) {
    return { type, thinking: text.toWellFormed(), signature };
  }
  return type === "redacted_thinking" && stringOf(start.data) ? { type, data: stringOf(start.data) } : undefined;
}

/** A call's input. Some servers put the `whole` of it into the start event, and stream no JSON. */
export function parseInput(json: string, whole: unknown): { input: JsonObject; fault?: string } {
  let input: unknown;
  try {
    input = json.trim() ? JSON.parse(json) : (whole ?? {});
  } catch (error) {
    if (json.length <= MAX_REPAIR_CHARACTERS) input = attempt(() => JSON.parse(repairJson(json)));
    if (input === undefined) return { input: {}, fault: messageOf(error).toWellFormed() };
  }
  return isObject(input) ? { input: wellFormed(input) } : { input: {}, fault: "it is not a JSON object" };
}

/**
 * Mends only what has one reading: raw tabs and line breaks, names without quotes, and missing or extra commas.
 * Libraries for this would also close a cut string, guess at quotes and drop backslashes.
 */
function repairJson(json: string): string {
  const escapeRaw = (found: string): string => (found.length > 1 ? found : JSON.stringify(found).slice(1, -1));
  return json.replace(JSON_PART, (part, name: string | undefined, at: number) => {
    if (part.startsWith('"')) return part.replace(/\\.|[\t\n\r\f]/gs, escapeRaw);
    if (name) return `"${name}"`;
    const before = json[at - 1] ?? "{";
    const after = json[at + part.length] ?? "}";
    if (before === ":" || after === ":") return part;
    return "{[".includes(before) || "]}".includes(after) ? "" : ",";
  });
}
