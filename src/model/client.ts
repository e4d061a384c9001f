// Asks a model for a reply, trying again where that can help.

import { messageOf } from "../base/errors.js";
import { FLAG_NAMES, type OptionNames } from "../base/option-names.js";
import { count } from "../base/text.js";
import type { Env } from "../files/places.js";
import { askedWaitMs, diagnose, ModelError } from "./failures.js";
import { isOtherVendors, requireKey } from "./models.js";
import { ReplyBuilder } from "./reply.js";
import type { Attempt } from "./sdk.js";
import type { Model, ModelEvent, Reply, RequestBody } from "./types.js";

const MAX_RETRIES = 6;
/** An endpoint that cannot be reached for a conversation's first request is more likely mistyped than down. */
const MAX_FIRST_CONTACT_RETRIES = 2;
const FIRST_WAIT_MS = 500;
const MAX_WAIT_MS = 60_000;
const CHECK_TIMEOUT_MS = 30_000;

export interface ReplyRequest extends Attempt {
  onEvent(event: ModelEvent): void;
  maxRetries?: number;
  names?: OptionNames;
}

/** Rejects with a `ModelError`. When the signal fires it resolves, with the text so far. */
export async function requestReply(request: ReplyRequest): Promise<Reply> {
  const { model, body, signal, onEvent, names = FLAG_NAMES } = request;
  try {
    requireKey(model);
  } catch (error) {
    throw new ModelError(messageOf(error), "auth");
  }
  const { streamEvents } = await import("./sdk.js");
  for (let attempt = 1; ; attempt++) {
    const builder = new ReplyBuilder(body.messages, isOtherVendors(model), onEvent);
    const failure = await streamEvents(request, (event) => {
      onEvent({ type: "stream", event });
      builder.add(event);
    });
    if (!failure || signal.aborted) return builder.finish(signal.aborted);

    const setback = diagnose(failure, { ...request, names });
    if (setback instanceof ModelError) throw setback;
    const { reason, advice } = setback;
    const { status } = failure;
    const firstContact = setback.unreachable && body.messages.length === 1;
    const maxAttempts = request.maxRetries ?? (firstContact ? MAX_FIRST_CONTACT_RETRIES : MAX_RETRIES);
    const delayMs = Math.round(askedWaitMs(failure) ?? FIRST_WAIT_MS * 2 ** (attempt - 1) * (1 - Math.random() / 4));
    if (delayMs > MAX_WAIT_MS) {
      const asked =
        delayMs < 5 * 60_000 ? `${Math.ceil(delayMs / 1000)} s` : count(Math.round(delayMs / 60_000), "minute");
      const wait = `${asked}, over the limit of ${MAX_WAIT_MS / 1000} s`;
      throw new ModelError(`Stopped because ${reason}, and asks for a wait of ${wait}. ${advice}`, "other", status);
    }
    if (attempt > maxAttempts) {
      throw new ModelError(`Gave up after ${count(attempt, "attempt")}: ${reason}. ${advice}`, "other", status);
    }
    onEvent({ type: "retry", attempt, maxAttempts, delayMs, reason, status });
    const { setTimeout: sleep } = await import("node:timers/promises");
    // If the signal ends the wait, the next attempt sends nothing and reports the interruption.
    await sleep(delayMs, undefined, { signal }).catch(() => {});
  }
}

export interface ConnectionCheck {
  ok: boolean;
  model: string;
  latencyMs: number;
  error?: string;
}

/** One tiny request, without retries. It never rejects. */
export async function checkConnection(model: Model, env: Env, names?: OptionNames): Promise<ConnectionCheck> {
  await import("./sdk.js");
  const started = Date.now();
  const signal = AbortSignal.timeout(CHECK_TIMEOUT_MS);
  const messages: RequestBody["messages"] = [{ role: "user", content: [{ type: "text", text: "Say OK." }] }];
  const body = { model: model.id, max_tokens: 16, stream: true, messages };
  const request = { model, body, env, names, signal, idleTimeoutMs: 2 * CHECK_TIMEOUT_MS, maxRetries: 0, onEvent() {} };
  const error = await requestReply(request).then(
    () =>
      signal.aborted ? `${model.baseUrl} gave no reply in 30 seconds. Check that the model is loaded.` : undefined,
    messageOf,
  );
  return { ok: !error, model: model.id, latencyMs: Date.now() - started, ...(error && { error }) };
}

/** Loads the SDK ahead of the first request, for instance while the user types. */
export function preload(): void {
  // A fault in loading shows again at that request.
  import("./sdk.js").catch(() => {});
}
