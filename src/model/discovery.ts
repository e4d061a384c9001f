// Asks an endpoint which models it serves, and their limits.
import * as z from "zod";
import { attempt, codeOf, messageOf } from "../base/errors.js";
import { lenient } from "../base/json.js";
import { firstOf } from "../base/text.js";
import { startDeadline } from "../base/time.js";
import type { Env } from "../files/places.js";
import { readText, sendRequest } from "../net/http.js";
import type { Model, Prices } from "./types.js";

const TIMEOUT_SECONDS = 5;
const LOAD_SECONDS = 300;
const MAX_PAGE_BYTES = 16 * 1024 * 1024;
/** Lists hold these too, and none can hold a conversation. */
const NOT_FOR_CHAT = /embed|rerank|whisper|tts|dall-e|moderation|transcribe/i;

export interface OfferedModel {
  id: string;
  contextWindow?: number;
  maxTokens?: number;
  prices?: Prices;
}

const tokens = lenient(z.int().positive());
/** OpenRouter's prices are texts, in USD per token, and negative where they vary. */
const price = z.string().transform(Number).pipe(z.number().nonnegative());
const listedModel = z.object({
  id: z.string().regex(/^[^\p{C}]{1,200}$/u),
  max_input_tokens: tokens, // Anthropic
  max_model_len: tokens, // vLLM
  context_length: tokens, // OpenRouter, Together, Moonshot, Fireworks
  context_window: tokens, // Groq
  max_context_length: tokens, // Mistral
  meta: lenient(z.object({ n_ctx: tokens })), // llama-server, whose n_ctx_train is not the served window
  max_tokens: tokens,
  max_output_tokens: tokens,
  max_completion_tokens: tokens,
  top_provider: lenient(z.object({ max_completion_tokens: tokens })),
  pricing: lenient(
    z.object({ prompt: price, completion: price, input_cache_read: lenient(price), input_cache_write: lenient(price) }),
  ),
});
const listedModels = z.array(lenient(listedModel));
const modelList = z.union([
  listedModels,
  z.object({ data: listedModels.nullable() }).transform(({ data }) => data ?? []),
]);

const llamaProps = z.object({ default_generation_settings: z.object({ n_ctx: tokens }) });
const ollamaRunning = z.object({ models: z.array(z.object({ name: z.string(), context_length: tokens })) });
const lmStudioInstance = z.object({ id: z.string(), config: z.object({ context_length: tokens }) });
const lmStudioModels = z.object({ models: z.array(z.object({ loaded_instances: z.array(lmStudioInstance) })) });

/** The models that the endpoint lists. With none, `problem` says why. */
export async function listModels(
  model: Model,
  env: Env,
  signal?: AbortSignal,
): Promise<{ offered: OfferedModel[]; problem?: string; status?: number }> {
  const path = model.api === "messages" ? `/v1/models${model.official ? "?limit=1000" : ""}` : "/models";
  const { json, problem, status } = await getPage(model.baseUrl + path, model, env, signal);
  const { data } = modelList.safeParse(json);
  if (!data) {
    return { offered: [], problem: problem ?? "its answer is not a list of models", status };
  }
  const offered = data.flatMap((listed) => (listed ? describe(listed, model) : []));
  const forChat = offered.filter(({ id }) => id === model.id || !NOT_FOR_CHAT.test(id));
  return { offered: forChat, problem: forChat.length === 0 ? "its list is empty" : undefined };
}

function describe(listed: z.infer<typeof listedModel>, { provider }: Model): OfferedModel {
  const { pricing } = listed;
  return {
    id: provider === "gemini" ? listed.id.replace(/^models\//, "") : listed.id,
    contextWindow:
      listed.max_input_tokens ??
      listed.max_model_len ??
      listed.meta?.n_ctx ??
      listed.context_length ??
      listed.context_window ??
      listed.max_context_length,
    maxTokens:
      listed.top_provider?.max_completion_tokens ??
      listed.max_completion_tokens ??
      listed.max_output_tokens ??
      listed.max_tokens,
    prices: pricing && {
      input: pricing.prompt * 1e6,
      output: pricing.completion * 1e6,
      cacheRead: (pricing.input_cache_read ?? pricing.prompt) * 1e6,
      cacheWrite: (pricing.input_cache_write ?? pricing.prompt) * 1e6,
    },
  };
}

/** Ollama adds a tag to a name that has none. */
export function isSameModel(listed: string, id: string): boolean {
  return listed === id || listed === `${id}:latest`;
}

/**
 * llama-server, Ollama and LM Studio each give the window of a loaded model on a page of their own. Ollama is made to
 * load the model, because it would cut a first prompt that is too long and report nothing.
 */
export async function findServed(
  model: Model,
  env: Env,
  signal?: AbortSignal,
  onLoad?: () => void,
): Promise<Model["served"]> {
  const root = model.baseUrl.replace(/\/v1$/, "");
  async function read<T>(provider: string, path: string, schema: z.ZodType<T>): Promise<T | undefined> {
    if (model.provider && model.provider !== provider) return undefined;
    return schema.safeParse((await getPage(root + path, model, env, signal)).json).data;
  }
  const [llama, ollama, lmStudio] = await Promise.all([
    read("llama-server", "/props", llamaProps),
    read("ollama", "/api/ps", ollamaRunning),
    read("lmstudio", "/api/v1/models", lmStudioModels),
  ]);
  const running = ollama?.models.find(({ name }) => isSameModel(name, model.id));
  const instances = lmStudio?.models.flatMap((each) => each.loaded_instances);
  const windows = {
    "llama-server": llama?.default_generation_settings.n_ctx,
    ollama: running?.context_length,
    lmstudio: instances?.find(({ id }) => id === model.id)?.config.context_length,
  };
  for (const [server, window] of Object.entries(windows)) {
    if (window) return { server, window };
  }
  if (!ollama || model.wasLoaded) return undefined;
  onLoad?.();
  // A request with no prompt only loads the model.
  await getPage(`${root}/api/generate`, model, env, signal, { model: model.id, stream: false });
  signal?.throwIfAborted();
  model.wasLoaded = true;
  return findServed(model, env, signal);
}

/** With `posted` it is a POST, which may take as long as the loading of a model. */
async function getPage(
  url: string,
  { api, key, official, headers: own }: Model,
  env: Env,
  signal?: AbortSignal,
  posted?: object,
): Promise<{ json?: unknown; problem?: string; status?: number }> {
  const headers = {
    accept: "application/json",
    ...(posted && { "content-type": "application/json" }),
    ...(key && { authorization: `Bearer ${key}` }),
    ...(api === "messages" && { "anthropic-version": "2023-06-01" }),
    ...(api === "messages" && key && !official && { "x-api-key": key }),
    ...own,
  };
  const deadline = startDeadline(posted ? LOAD_SECONDS : TIMEOUT_SECONDS, signal);
  try {
    const post = posted && { method: "POST", body: JSON.stringify(posted) };
    const answer = await sendRequest(new URL(url), { env, headers, ...post, signal: deadline.signal });
    const text = await readText(answer, MAX_PAGE_BYTES);
    if (text.length > MAX_PAGE_BYTES) return { problem: "its answer is too long" };
    const status = answer.statusCode;
    if (status === 401) {
      return { status, problem: `it ${key ? "refused the" : "wants a"} key` };
    }
    if (status !== 200) return { status, problem: `it answered with status ${status}` };
    return { json: attempt(() => JSON.parse(text)) };
  } catch (error) {
    if (deadline.expired) return { problem: `it gave no answer in ${TIMEOUT_SECONDS} s` };
    return { problem: `it cannot be reached (${codeOf(error) ?? messageOf(error)})` };
  } finally {
    deadline.cancel();
  }
}

/** Some of the names, on one line. */
export function someNames(offered: OfferedModel[], most: number): string {
  const names = offered.map(({ id }) => id);
  return firstOf(names, most).join(", ");
}
