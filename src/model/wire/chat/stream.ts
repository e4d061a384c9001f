// Reads a Chat Completions stream. Servers differ most in how they number calls and where they put reasoning.
import { attempt } from "../../../base/errors.js";
import { isObject, type JsonObject, mergePatch, objectOf, objectsOf, stringOf } from "../../../base/json.js";
import { MessageEvents, type OpenBlock } from "../message-events.js";
import { postWithBearer, type StreamReader, type Wire } from "../wire.js";
import { encodeChat, IN_PARTS, IN_TAGS } from "./encode.js";

/** Some servers send the same text under two of these. */
const REASONING_FIELDS = ["reasoning_content", "reasoning", "reasoning_text"];
const FINISHED = ["stop", "tool_calls", "function_call", "eos", "end", "end_turn"];
/** The server gave up, so the stream counts as broken. */
const FAILED = /^(error|network_error|insufficient_system_resource|abort)$|malformed_function_call/i;
const [THINK_START, THINK_END] = ["<think>", "</think>"];

interface Call {
  id: string;
  index: unknown;
  json: string;
  extra?: JsonObject;
  /** Opened once the call's name has come. */
  block?: OpenBlock;
}

export const wire: Wire = {
  encode: encodeChat,
  send: (body, connection) => postWithBearer("/chat/completions", body, connection),
  createReader: (emit) => new ChatReader(new MessageEvents(emit)),
};

class ChatReader implements StreamReader {
  readonly #events: MessageEvents;
  #text: OpenBlock | undefined;
  #thinking: OpenBlock | undefined;
  #reasoningField: string | undefined;
  /** OpenRouter's `reasoning_details`, and the `thinking_blocks` in which LiteLLM passes on Claude's signatures. */
  readonly #details: JsonObject[] = [];
  readonly #signed: JsonObject[] = [];
  #unsignedText = "";
  /** Where the content is: before its first word, between think tags, or in the answer. */
  #place: "start" | "thinking" | "answer" = "start";
  /** Content that may be the start of a tag. */
  #held = "";
  readonly #calls: Call[] = [];
  #finishReason = "";
  #usage: JsonObject = {};

  constructor(events: MessageEvents) {
    this.#events = events;
  }

  read(chunk: JsonObject): boolean {
    if (!Array.isArray(chunk.choices) && !isObject(chunk.usage)) return false;
    this.#events.start(chunk.id, chunk.model);
    const [choice = {}] = objectsOf(chunk.choices);
    const delta = objectOf(choice.delta);
    this.#readReasoning(delta);
    this.#readContent(delta.content);
    for (const piece of objectsOf(delta.tool_calls)) this.#readCall(piece);
    this.#events.refusal += stringOf(delta.refusal);
    // OpenRouter may call a failed reply finished, and keep the vendor's own reason apart.
    const hasFailed = FAILED.test(stringOf(choice.native_finish_reason));
    const reason = hasFailed ? "error" : stringOf(choice.finish_reason);
    this.#finishReason = reason || this.#finishReason;
    // Moonshot puts the usage inside the choice.
    this.#usage = { ...this.#usage, ...objectOf(chunk.usage ?? choice.usage) };
    return true;
  }

  /** The usage comes after the finish reason, so only the end of the stream ends the reply. */
  end(isMarked: boolean): void {
    if (isMarked && (this.#text || this.#calls.length > 0)) this.#finishReason ||= "stop";
    if (!this.#finishReason || FAILED.test(this.#finishReason)) return;
    if (this.#place === "thinking") this.#appendThinking(this.#held);
    else if (this.#held.trim()) this.#appendText(this.#held);
    const records = {
      ...(this.#details.length > 0 && { reasoning_details: this.#details }),
      ...(this.#signed.length > 0 && { thinking_blocks: this.#signed }),
    };
    if (Object.keys(records).length > 0) this.#openThinking().keep(records);
    else if (this.#reasoningField) this.#openThinking().keep({ field: this.#reasoningField });
    for (const call of this.#calls) this.#closeCall(call);
    const isFinished = FINISHED.includes(this.#finishReason.toLowerCase());
    this.#events.finish(this.#usage, isFinished ? undefined : this.#finishReason);
  }

  #openThinking(): OpenBlock {
    this.#thinking ??= this.#events.openProse("thinking", true);
    return this.#thinking;
  }

  #readReasoning(delta: JsonObject): void {
    const field = REASONING_FIELDS.find((name) => stringOf(delta[name]));
    this.#reasoningField ??= field;
    if (field) this.#appendThinking(stringOf(delta[field]));
    for (const piece of objectsOf(delta.reasoning_details)) {
      if (!field) this.#appendThinking(stringOf(piece.text ?? piece.summary));
      addDetail(this.#details, piece);
    }
    for (const piece of objectsOf(delta.thinking_blocks)) this.#readSigned(piece);
  }

  /** The text comes in pieces, and then the signature, with no text or with all of it again. */
  #readSigned(piece: JsonObject): void {
    const text = stringOf(piece.thinking);
    if (piece.type === "redacted_thinking") this.#signed.push(piece);
    else if (!piece.signature) this.#unsignedText += text;
    else {
      this.#signed.push({ ...piece, thinking: text === this.#unsignedText ? text : this.#unsignedText + text });
      this.#unsignedText = "";
    }
  }

  #appendThinking(text: string): void {
    if (text) this.#openThinking().append(text);
  }

  /** Mistral's reasoning models send a list of parts in place of a string. */
  #readContent(content: unknown): void {
    for (const part of typeof content === "string" ? [{ text: content }] : objectsOf(content)) {
      for (const thought of objectsOf(objectOf(part).thinking)) {
        this.#reasoningField ??= IN_PARTS;
        this.#appendThinking(stringOf(thought.text));
      }
      this.#readText(stringOf(part.text));
    }
  }

  /** A server that does not parse reasoning leaves it in think tags, at the start. A tag may come in pieces. */
  #readText(piece: string): void {
    let text = this.#held + piece;
    this.#held = "";
    if (this.#place === "start" && text.trimStart().startsWith(THINK_START)) {
      this.#place = "thinking";
      this.#reasoningField ??= IN_TAGS;
      text = text.trimStart().slice(THINK_START.length);
    }
    if (this.#place === "thinking") {
      const end = text.indexOf(THINK_END);
      const certain = end < 0 ? Math.max(0, text.length - THINK_END.length) : end;
      this.#appendThinking(text.slice(0, certain));
      if (end < 0) this.#held = text.slice(certain);
      else {
        this.#place = "start";
        this.#readText(text.slice(end + THINK_END.length));
      }
    } else if (this.#place === "start" && THINK_START.startsWith(text.trimStart())) this.#held = text;
    else this.#appendText(text);
  }

  #appendText(text: string): void {
    if (!text) return;
    this.#place = "answer";
    const followsTags = !this.#text && this.#reasoningField === IN_TAGS;
    this.#text ??= this.#events.openProse("text");
    this.#text.append(followsTags ? text.trimStart() : text);
  }

  #readCall(piece: JsonObject): void {
    const { name, arguments: given } = objectOf(piece.function);
    const json = isObject(given) ? JSON.stringify(given) : stringOf(given);
    let call = this.#continuedCall(piece, stringOf(name), json);
    if (!call) {
      call = { id: "", index: piece.index, json: "" };
      this.#calls.push(call);
    }
    call.id ||= stringOf(piece.id);
    call.json += json;
    if (isObject(piece.extra_content)) {
      call.extra = mergePatch(call.extra ?? {}, piece.extra_content);
    }
    if (call.block) call.block.append(json);
    else if (stringOf(name)) this.#openCall(call, stringOf(name));
  }

  /** Ids can be empty or all alike, and indexes missing or all 0, so each is only a clue. */
  #continuedCall({ id, index }: JsonObject, name: string, json: string): Call | undefined {
    const candidates = this.#calls.filter((call) => typeof index !== "number" || (call.index ?? index) === index);
    const call = candidates.findLast((each) => id && each.id === id) ?? candidates.at(-1);
    if (!call?.block || !name) return call;
    if (id && id !== call.id) return undefined;
    const startsAfresh = json.startsWith("{") && attempt(() => JSON.parse(call.json)) !== undefined;
    return startsAfresh ? undefined : call;
  }

  #openCall(call: Call, name: string): OpenBlock {
    call.block = this.#events.openCall(call.id, name);
    call.block.append(call.json);
    return call.block;
  }

  #closeCall(call: Call): void {
    const block = call.block ?? this.#openCall(call, "");
    // The log allows only plain ids, but Kimi calls badly unless it gets back its own, such as "functions.Read:0".
    const keepsId = /[^\w-]/.test(call.id) && this.#calls.filter(({ id }) => id === call.id).length === 1;
    const native = { ...(keepsId && { id: call.id }), ...(call.extra && { extra_content: call.extra }) };
    if (Object.keys(native).length > 0) block.keep(native);
  }
}

/** Neighbouring pieces of one text or summary are joined. Encrypted ones are whole, and stay apart. */
function addDetail(details: JsonObject[], piece: JsonObject): void {
  const last = details.at(-1);
  const field = { "reasoning.text": "text", "reasoning.summary": "summary" }[stringOf(piece.type)];
  if (typeof field !== "string" || !last || last.type !== piece.type || last.index !== piece.index) {
    details.push({ ...piece });
    return;
  }
  const joined = stringOf(last[field]) + stringOf(piece[field]);
  for (const [name, value] of Object.entries(piece)) if (value) last[name] = value;
  last[field] = joined;
}
