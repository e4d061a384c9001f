// Asks a model for a reply, trying again where that can help.

import { messageOf } from "../../base/errors.js";
import { FLAG_NAMES, type OptionNames } from "../../base/option-names.js";
import { count } from "../../base/text.js";
import { monotonicMs, sleep, startDeadline } from "../../base/time.js";
import type { Env } from "../../files/places.js";
import { diagnose, isRefusal, ModelError, type RetryableFailure } from "../failures.js";
import { isOtherVendors, requireKey } from "../models.js";
import { dialectOf } from "../params.js";
import { isLocalProvider } from "../providers.js";
import type { Api, Message, Model, ModelEvent, ModelRequest, Reply } from "../types.js";
import type { Wire } from "../wire/wire.js";
import { type Attempt, streamEvents } from "./attempt.js";
import { ReplyBuilder } from "./reply.js";

const MAX_RETRIES = {
  usual: 6,
  /** About six minutes in all. */
  busy: 12,
  /** An endpoint that cannot be reached for a conversation's first request is more likely mistyped than down. */
  firstContact: 2,
  /** A local server that fails alike three times is not having a bad moment. */
  localRefusal: 2,
};
const FIRST_WAIT_MS = 500;
const MAX_OWN_WAIT_MS = 60_000;
const MAX_ASKED_WAIT_MINUTES = 5;
const CHECK_SECONDS = 30;

const WIRES: Record<Api, () => Promise<{ wire: Wire }>> = {
  messages: () => import("../wire/messages/stream.js"),
  chat: () => import("../wire/chat/stream.js"),
  responses: () => import("../wire/responses/stream.js"),
};

export async function loadWire(api: Api): Promise<Wire> {
  return (await WIRES[api]()).wire;
}

export interface ReplyRequest extends Attempt, ModelRequest {
  onEvent(event: ModelEvent): void;
  maxRetries?: number;
  /** It follows a refusal, so a failure that may be another is not retried. */
  isExperiment?: boolean;
  names?: OptionNames;
}

/** Rejects with a `ModelError`. When the signal fires it resolves, with the text so far. */
export async function requestReply(request: ReplyRequest): Promise<Reply> {
  const { model, prompt, signal, onEvent, names = FLAG_NAMES } = request;
  requireKey(model);
  const wire = await loadWire(model.api);
  const body = wire.encode(request);
  for (let attempt = 1; ; attempt++) {
    const builder = new ReplyBuilder(prompt.messages, isOtherVendors(model), onEvent);
    const failure = await streamEvents(wire, body, request, (event) => {
      onEvent({ type: "stream", event });
      builder.add(event);
    });
    if (!failure || signal.aborted) return builder.finish(signal.aborted);

    const diagnosis = diagnose(failure, { ...request, names });
    if (diagnosis instanceof ModelError) throw diagnosis;
    const { reason, advice, refusal } = diagnosis;
    const { status } = failure;
    const maxAttempts = request.maxRetries ?? retriesFor(diagnosis, request);
    const backoffMs = Math.min(FIRST_WAIT_MS * 2 ** (attempt - 1), MAX_OWN_WAIT_MS) * (1 - Math.random() / 4);
    const delayMs = Math.round(failure.waitMs ?? backoffMs);
    if (delayMs > MAX_ASKED_WAIT_MINUTES * 60_000) {
      const wait = `${Math.ceil(delayMs / 60_000)} minutes, over the limit of ${MAX_ASKED_WAIT_MINUTES}`;
      throw new ModelError(`Stopped because ${reason}, and asks for a wait of ${wait}. ${advice}`, "other", status);
    }
    if (attempt > maxAttempts) {
      const message = `Gave up after ${count(attempt, "attempt")}: ${reason}. ${advice}`;
      throw refusal ?? new ModelError(message, "other", status);
    }
    onEvent({ type: "retry", attempt, maxAttempts, delayMs, reason, status });
    // If the signal ends the wait, the next attempt sends nothing and reports the interruption.
    await sleep(delayMs, signal);
  }
}

function retriesFor({ busy, refusal, unreachable }: RetryableFailure, request: ReplyRequest): number {
  if (busy) return MAX_RETRIES.busy;
  if (refusal && request.isExperiment) return 0;
  if (refusal && isLocalProvider(request.model.provider)) return MAX_RETRIES.localRefusal;
  return unreachable && request.prompt.messages.length === 1 ? MAX_RETRIES.firstContact : MAX_RETRIES.usual;
}

export interface ConnectionCheck {
  ok: boolean;
  model: string;
  latencyMs: number;
  error?: string;
}

/** One tiny request, repeated only to try the other name of its cap. It never rejects. */
export async function checkConnection(model: Model, env: Env, names?: OptionNames): Promise<ConnectionCheck> {
  await loadWire(model.api);
  const startedAt = monotonicMs();
  const deadline = startDeadline(CHECK_SECONDS);
  const messages: Message[] = [{ role: "user", content: [{ type: "text", text: "Say OK." }] }];
  const ask = (otherCapName?: boolean): Promise<Reply> =>
    requestReply({
      model,
      params: { model: model.id, max_tokens: 16, stream: true },
      prompt: { messages },
      dialect: { ...dialectOf(model), otherCapName },
      env,
      names,
      signal: deadline.signal,
      idleTimeoutMs: 2 * CHECK_SECONDS * 1000,
      maxRetries: 0,
      onEvent() {},
    });
  let error: string | undefined;
  try {
    await ask();
  } catch (failure) {
    const mayBeCapName = model.api === "chat" && isRefusal(failure);
    const retried = mayBeCapName && (await ask(true).catch(() => undefined));
    if (!retried) error = messageOf(failure);
  }
  deadline.cancel();
  if (deadline.expired) {
    error ??= `${model.baseUrl} gave no reply in ${CHECK_SECONDS} seconds. Check that the model is loaded.`;
  }
  const latencyMs = Math.round(monotonicMs() - startedAt);
  return { ok: !error, model: model.id, latencyMs, ...(error && { error }) };
}

/** Loads a format's code ahead of the first request, for instance while the user types. */
export function preload(api: Api): void {
  // A fault in loading shows again at that request.
  loadWire(api).catch(() => {});
}
