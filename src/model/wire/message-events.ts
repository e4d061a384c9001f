// Writes the events of a Messages stream, for the readers of the other formats.

import { countOf, type JsonObject, objectOf } from "../../base/json.js";

const DELTAS = {
  text: { type: "text_delta", field: "text" },
  thinking: { type: "thinking_delta", field: "thinking" },
  tool_use: { type: "input_json_delta", field: "partial_json" },
};
/** Chat's and Responses' names for why a reply was cut short, and ours. */
const STOP_REASONS = new Map([
  ["length", "max_tokens"],
  ["max_output_tokens", "max_tokens"],
  ["model_length", "model_context_window_exceeded"],
  ["content_filter", "refusal"],
]);

export interface OpenBlock {
  append(text: string): void;
  /** Stores what the vendor wants back with this block. */
  keep(native: JsonObject): void;
}

export class MessageEvents {
  /** The model's words, if it refused. */
  refusal = "";
  readonly #emit: (event: JsonObject) => void;
  #started = false;
  #blocks = 0;
  #hasCalls = false;

  constructor(emit: (event: JsonObject) => void) {
    this.#emit = emit;
  }

  /** Emits `message_start`, unless it has been emitted. */
  start(id: unknown, model: unknown): void {
    if (this.#started) return;
    this.#started = true;
    const usage = { input_tokens: 0, output_tokens: 0 };
    const message = { id, type: "message", role: "assistant", model, content: [], stop_reason: null, usage };
    this.#emit({ type: "message_start", message });
  }

  /** A block that `leads` goes first in the reply, wherever it came in the stream. */
  openProse(type: "text" | "thinking", leads = false): OpenBlock {
    const block = type === "text" ? { type, text: "" } : { type, thinking: "", signature: "" };
    return this.#open(block, leads && this.#blocks > 0);
  }

  openCall(id: string, name: string): OpenBlock {
    this.#hasCalls = true;
    return this.#open({ type: "tool_use", id, name, input: {} }, false);
  }

  /** Both arguments are in the endpoint's words. `cutBy` is absent if the model ended the reply by itself. */
  finish(usage: JsonObject, cutBy?: string): void {
    const finished = this.#hasCalls ? "tool_use" : "end_turn";
    const reason = this.refusal ? "refusal" : (cutBy ?? finished);
    const delta = {
      stop_reason: STOP_REASONS.get(reason) ?? reason,
      stop_sequence: null,
      stop_details: this.refusal ? { explanation: this.refusal } : null,
    };
    this.#stopLast();
    this.#emit({ type: "message_delta", delta, usage: translateUsage(usage) });
    this.#emit({ type: "message_stop" });
  }

  #open(block: JsonObject & { type: keyof typeof DELTAS }, leads: boolean): OpenBlock {
    this.#stopLast();
    const index = this.#blocks++;
    const { type, field } = DELTAS[block.type];
    const emitDelta = (delta: JsonObject): void => this.#emit({ type: "content_block_delta", index, delta });
    this.#emit({ type: "content_block_start", index, content_block: block, ...(leads && { leads }) });
    return {
      append(text): void {
        if (text) emitDelta({ type, [field]: text });
      },
      keep: (native) => emitDelta({ type: "native_delta", native }),
    };
  }

  #stopLast(): void {
    if (this.#blocks > 0) {
      this.#emit({ type: "content_block_stop", index: this.#blocks - 1 });
    }
  }
}

/** In OpenAI's formats the input includes what the cache read and wrote. OpenRouter adds its bill. */
function translateUsage(usage: JsonObject): JsonObject {
  const details = objectOf(usage.prompt_tokens_details ?? usage.input_tokens_details);
  const input = countOf(usage.prompt_tokens ?? usage.input_tokens);
  const output = countOf(usage.completion_tokens ?? usage.output_tokens);
  const read = countOf(details.cached_tokens || usage.prompt_cache_hit_tokens || usage.cached_tokens);
  const written = countOf(details.cache_write_tokens || usage.cache_creation_input_tokens);
  return {
    input_tokens: Math.max(0, input - read - written),
    cache_read_input_tokens: read,
    cache_creation_input_tokens: written,
    // Gemini and xAI leave reasoning out of `completion_tokens`, but not out of the total.
    output_tokens: Math.max(output, countOf(usage.total_tokens) - input),
    cost: usage.cost,
    is_byok: usage.is_byok,
    cost_details: usage.cost_details,
  };
}
