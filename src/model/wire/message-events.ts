// Writes the events of a Messages stream, for the readers of the other formats.

import type { JsonObject } from "../../base/json.js";
import type { Usage } from "../types.js";

const DELTAS = {
  text: { type: "text_delta", field: "text" },
  thinking: { type: "thinking_delta", field: "thinking" },
  tool_use: { type: "input_json_delta", field: "partial_json" },
};

export interface OpenBlock {
  append(text: string): void;
  /** Stores what the vendor wants back with this block. */
  keep(native: JsonObject): void;
}

export interface Ending {
  stopReason: string;
  /** Why the model refused. */
  explanation?: string;
  /** As OpenAI counts: `input` includes what the cache read and wrote. */
  usage: Usage;
  /** The endpoint's own usage object, for the cost that OpenRouter puts in it. */
  bill: JsonObject;
}

export class MessageEvents {
  readonly #emit: (event: JsonObject) => void;
  #started = false;
  #blocks = 0;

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
    return this.#open({ type: "tool_use", id, name, input: {} }, false);
  }

  finish({ stopReason, explanation, usage, bill }: Ending): void {
    this.#stopLast();
    this.#emit({
      type: "message_delta",
      delta: { stop_reason: stopReason, stop_sequence: null, stop_details: explanation ? { explanation } : null },
      usage: {
        input_tokens: Math.max(0, usage.input - usage.cacheRead - usage.cacheWrite),
        cache_read_input_tokens: usage.cacheRead,
        cache_creation_input_tokens: usage.cacheWrite,
        output_tokens: usage.output,
        cost: bill.cost,
        is_byok: bill.is_byok,
        cost_details: bill.cost_details,
      },
    });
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
    if (this.#blocks > 0) this.#emit({ type: "content_block_stop", index: this.#blocks - 1 });
  }
}
