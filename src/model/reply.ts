// Puts a reply together from the events of a stream. Endpoints differ, so no field is taken on trust.
import { messageOf } from "../base/errors.js";
import type { JsonObject, Message, ModelEvent, Reply, ReplyBlock, Usage } from "./types.js";

/** After these the last block is incomplete, even when its JSON happens to parse. */
export const CUT_STOPS = ["max_tokens", "model_context_window_exceeded"];
/** After these nothing that was streamed may be used. */
export const VOID_STOPS = ["refusal", "schema_enforcement_failed"];
const USAGE_FIELDS = [
  ["input", "input_tokens"],
  ["output", "output_tokens"],
  ["cacheRead", "cache_read_input_tokens"],
  ["cacheWrite", "cache_creation_input_tokens"],
] as const;

interface Draft {
  start: JsonObject;
  /** The text, the thinking or the input's JSON so far. */
  text: string;
  signature: string;
}

const isObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const objectOf = (value: unknown): JsonObject => (isObject(value) ? value : {});
const textOf = (value: unknown): string => (typeof value === "string" ? value : "");

export class ReplyBuilder {
  private id = "";
  private readonly facts: Pick<Reply, "model" | "costUsd"> = {};
  private stop: JsonObject = {};
  private readonly usage: Usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  private readonly drafts: Draft[] = [];
  private readonly byIndex = new Map<unknown, Draft>();

  /** Other vendors' models do not sign their thinking but want it back, hence `keepUnsigned`. */
  constructor(
    private readonly history: Message[],
    private readonly keepUnsigned: boolean,
    private readonly onEvent: (event: ModelEvent) => void,
  ) {}

  add(event: JsonObject): void {
    const delta = objectOf(event.delta);
    if (event.type === "message_start") {
      this.id = textOf(objectOf(event.message).id);
      const model = textOf(objectOf(event.message).model);
      if (model) this.facts.model = model.slice(0, 200);
      this.count(objectOf(event.message).usage);
    } else if (event.type === "message_delta") {
      if (delta.stop_reason) this.stop = delta;
      this.count(event.usage);
    } else if (event.type === "content_block_start") {
      const draft = { start: objectOf(event.content_block), text: "", signature: "" };
      this.drafts.push(draft);
      this.byIndex.set(event.index, draft);
      this.extend(draft, draft.start);
    } else if (event.type === "content_block_delta") {
      const draft = this.byIndex.get(event.index);
      if (draft) this.extend(draft, delta);
    }
  }

  /** The figures are cumulative, so a later one replaces an earlier one. A zero only ever means "not counted here". */
  private count(reported: unknown): void {
    for (const [kind, field] of USAGE_FIELDS) {
      const tokens = objectOf(reported)[field];
      if (typeof tokens === "number" && Number.isSafeInteger(tokens) && tokens > 0) this.usage[kind] = tokens;
    }
    const { cost } = objectOf(reported);
    if (typeof cost === "number" && cost >= 0) this.facts.costUsd = cost;
  }

  private extend(draft: Draft, part: JsonObject): void {
    const { type, name } = draft.start;
    const text = textOf(type === "text" || type === "thinking" ? part[type] : part.partial_json);
    draft.text += text;
    draft.signature += textOf(part.signature);
    if (type === "tool_use") this.onEvent({ type: "tool_input", name: textOf(name), characters: draft.text.length });
    else if (text && (type === "text" || type === "thinking")) this.onEvent({ type, text });
  }

  finish(interrupted: boolean): Reply {
    const hasCalls = this.drafts.some(({ start }) => start.type === "tool_use");
    const stopReason = interrupted
      ? "interrupted"
      : textOf(this.stop.stop_reason) || (hasCalls ? "tool_use" : "end_turn");
    const reply: Reply = { id: this.id, content: [], stopReason, usage: this.usage, ...this.facts };
    const { category, explanation } = objectOf(this.stop.stop_details);
    if (category || explanation) reply.explanation = [category, explanation].map(textOf).filter(Boolean).join(": ");
    if (VOID_STOPS.includes(stopReason)) return reply;

    for (const draft of this.drafts) {
      const incomplete = interrupted || (CUT_STOPS.includes(stopReason) && draft === this.drafts.at(-1));
      const block = proseOf(draft, this.keepUnsigned) ?? (incomplete ? undefined : this.toolBlockOf(draft, reply));
      if (block) reply.content.push(block);
    }
    while (reply.content.at(-1)?.type.endsWith("thinking")) reply.content.pop();
    return reply;
  }

  private toolBlockOf({ start, text }: Draft, reply: Reply): ReplyBlock | undefined {
    const { type } = start;
    if (type === "web_search_tool_result") return { ...start, type };
    if (type !== "tool_use" && type !== "server_tool_use") return undefined;
    const { input, fault } = parseInput(text, start.input);
    if (type === "server_tool_use") return { ...start, type, input };
    const id = this.freshId(textOf(start.id), reply);
    if (fault) reply.invalidCalls = { ...reply.invalidCalls, [id]: fault };
    return { type, id, name: textOf(start.name).slice(0, 200).toWellFormed() || "unnamed", input };
  }

  /** Some servers give every call the same id, or none, and the API refuses a conversation with such twins. */
  private freshId(given: string, reply: Reply): string {
    const taken = new Set<string>();
    for (const { content } of [...this.history, reply]) {
      for (const block of content) if (block.type === "tool_use") taken.add(block.id);
    }
    const base = given.replace(/[^\w-]/g, "_") || "call";
    let id = base in Object.prototype ? `${base}_call` : base;
    for (let number = taken.size; taken.has(id); number++) id = `${base}_${number}`;
    return id;
  }
}

function proseOf({ start, text, signature }: Draft, keepUnsigned: boolean): ReplyBlock | undefined {
  const { type } = start;
  if (type === "text" && text.trim()) return { type, text: text.toWellFormed() };
  if (type === "thinking" && (signature || (keepUnsigned && text))) {
    return { type, thinking: text.toWellFormed(), signature };
  }
  return type === "redacted_thinking" && textOf(start.data) ? { type, data: textOf(start.data) } : undefined;
}

/** One strict parse. Some servers put the whole input into the start event instead. */
function parseInput(json: string, whole: unknown): { input: JsonObject; fault?: string } {
  try {
    const input: unknown = json.trim() ? JSON.parse(json) : (whole ?? {});
    if (!isObject(input)) return { input: {}, fault: "it is not a JSON object" };
    // JSON.stringify escapes a surrogate only when it is alone, and one of those would spoil every later request.
    const text = JSON.stringify(input);
    if (!text.includes("\\ud")) return { input };
    return { input: JSON.parse(text.replace(/\\(ud...|.)/g, (found) => (found.length > 2 ? "\uFFFD" : found))) };
  } catch (error) {
    return { input: {}, fault: messageOf(error).toWellFormed() };
  }
}
