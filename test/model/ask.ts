import { requestReply } from "../../src/model/client/client.js";
import { resolveModel } from "../../src/model/models.js";
import { dialectOf, requestParams } from "../../src/model/params.js";
import { startFakeApi } from "../support/fake-api.js";

export const user = (text) => ({ role: "user", content: [{ type: "text", text }] });

/** One `requestReply` to `baseUrl`: its reply or error, and the events on the way. */
export async function askAt(
  baseUrl,
  { name, format, provider, asked, tools, env = {}, messages = [user("hello")], onEvent, ...rest } = {},
) {
  const model = resolveModel({ name, named: {}, env, baseUrl, api: format, provider });
  const stop = new AbortController();
  const events = [];
  const outcome = await requestReply({
    ...{ model, env, signal: stop.signal, idleTimeoutMs: 30_000, ...rest },
    params: requestParams(model, asked),
    prompt: { tools, messages },
    dialect: dialectOf(model),
    onEvent(event) {
      events.push(event);
      onEvent?.(event, stop);
    },
  }).then(
    (reply) => ({ reply }),
    (error) => ({ error }),
  );
  return { ...outcome, events, retries: events.filter(({ type }) => type === "retry") };
}

/** The same, to a fake API with these replies. */
export async function ask(replies, { api: apiOptions, path, ...options } = {}) {
  const api = await startFakeApi(replies, apiOptions);
  try {
    return {
      ...(await askAt(api.url + (path ?? (options.format && options.format !== "messages" ? "/v1" : "")), options)),
      api,
    };
  } finally {
    await api.close();
  }
}
