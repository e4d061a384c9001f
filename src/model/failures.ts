// Decides what a failed attempt means: whether to try again, and what to tell the user.
import { UserError } from "../base/errors.js";
import type { OptionNames } from "../base/option-names.js";
import { hideQuotedKey } from "../base/secrets.js";
import { oneLine } from "../base/text.js";
import type { Env } from "../files/places.js";
import { proxyFor } from "../net/http.js";
import type { Api, Model } from "./types.js";

export interface Failure {
  /** An error status or event; a network fault; the idle timeout; a stream that ended early; another format. */
  kind: "refused" | "broken" | "silent" | "ended" | "foreign";
  /** The endpoint's or the system's own words. For the last two, how the answer began. */
  text: string;
  status?: number;
  code?: string;
  headers?: Record<string, string | undefined>;
}

/** A failure that is worth another attempt. `advice` is shown if the last attempt fails too. */
export interface RetryableFailure {
  reason: string;
  advice: string;
  unreachable?: boolean;
}

interface Setting {
  model: Model;
  env: Env;
  names: OptionNames;
  idleTimeoutMs: number;
}

const OVERFLOW =
  /prompt (is )?too long|maximum context length|context (size|length|window|limit).{0,40}exceed|(exceed\w*|greater than|longer than).{0,40}(context (size|length|window|limit)|token limit)|context_length_exceeded/i;
/** Looser, so only for a refusal that blames the request and names nothing else that has a limit. */
const TOO_MUCH_INPUT =
  /\b(input|prompt|context|conversation|messages|request|sequence)\b.{0,60}(too (long|large|big)|exceed|over the|(not|n't) fit)|too many (input )?tokens|(maximum( allowed)?|range of) (prompt|input|sequence) (length|tokens)|reduce the length|exceeds the limit of \d/i;
const OTHER_LIMIT = /image|deadline|quota|\brate\b|\b(tools?|messages|input)[.[]\d|max_(completion_|output_)?tokens/i;
const NAMED_WINDOW =
  /(?:> ?(?=\d+(?: maximum|,))|(?:(?:context|prompt) (?:length is|size \(|length of(?: only)?|length \()|token limit:|n_ctx:|tokens allowed \(|input length of|exceeds the limit of|length should be \[1,) ?)(\d+)/i;
const BAD_THINKING =
  /invalid.{0,12}signature|`(redacted_)?thinking` block|thinking.{0,60}cannot be modified|thought.signature|encrypted.content.{0,80}(verified|decrypted)|'reasoning' (item|was provided)|'rs_\w+' not found/i;
const UNKNOWN_MODEL = /^model: |model.{0,80}(not (found|exist)|does not exist)|(unknown|invalid|valid|no such) model/i;
const UNREACHABLE = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|EADDRNOTAVAIL|ETIMEDOUT)$/;
const FORMATS: Record<Api, { name: string; path: string }> = {
  messages: { name: "Anthropic's Messages API", path: "/v1/messages" },
  chat: { name: "OpenAI's Chat Completions API", path: "/chat/completions" },
  responses: { name: "OpenAI's Responses API", path: "/responses" },
};
const WEB_PAGE = "a web page";
const TRY_LATER = "Try again later; the conversation is kept.";

/** A `ModelError` when trying again cannot help. */
export function diagnose(failure: Failure, setting: Setting): ModelError | RetryableFailure {
  const { model, names } = setting;
  const hidden = hideQuotedKey(failure.text, model.key);
  const text = /^\s*</.test(hidden) ? WEB_PAGE : oneLine(hidden, 500).replace(/\.$/, "");
  switch (failure.kind) {
    case "refused":
      return diagnoseRefusal({ ...failure, text }, setting);
    case "broken":
      return diagnoseNetwork({ ...failure, text }, setting);
    case "silent":
      return {
        reason: `${model.baseUrl} went silent for ${setting.idleTimeoutMs / 1000} s`,
        advice: `If the model is just slow, raise ${names.idleTimeoutSeconds}.`,
      };
    case "ended":
      return { reason: "the reply ended early", advice: TRY_LATER };
    case "foreign":
      if (text === WEB_PAGE) return wrongAddress(model, text);
      // Some gateways send their errors with status 200.
      if (OVERFLOW.test(text)) return diagnoseRefusal({ ...failure, text }, setting);
      return wrongAddress(model, `data in another format (${oneLine(text, 150)})`);
  }
}

function wrongAddress(model: Model, answer: string, status?: number): ModelError {
  const url = model.baseUrl + FORMATS[model.api].path;
  return new ModelError(`${url} answered with ${answer}. ${addressAdvice(model)}`, "other", status);
}

function addressAdvice({ baseUrl, api }: Model): string {
  const { name, path } = FORMATS[api];
  const check = `Check that the base URL is that of a server with ${name}, or name its format with --api.`;
  const pasted = baseUrl.replace(/\/(messages|chat\/completions|responses)$/, "");
  const root = api === "messages" ? pasted.replace(/\/v1$/, "") : pasted;
  if (root !== baseUrl) {
    const forChat = api === "messages" ? " If the server speaks only OpenAI's format, use --api chat." : "";
    return `minicoder adds ${path} itself, so set the base URL to ${root}.${forChat}`;
  }
  const lacksVersion = api !== "messages" && new URL(baseUrl).pathname === "/";
  return lacksVersion ? `The base URL usually ends in the version, so try ${baseUrl}/v1.` : check;
}

function diagnoseNetwork(
  { text, code = "" }: Failure,
  { model: { baseUrl, api }, env, names }: Setting,
): ModelError | RetryableFailure {
  if (/CERT|SIGNATURE|SELF_SIGNED/.test(code)) {
    const advice = "If your network has its own certificate authority, name its file in NODE_EXTRA_CA_CERTS.";
    return new ModelError(`The certificate of ${baseUrl} is not trusted (${text}). ${advice}`, "other");
  }
  if (/^(EPROTO|ERR_SSL_WRONG_VERSION|ERR_SSL_PACKET|HPE_INVALID_CONSTANT)/.test(code)) {
    return new ModelError(`${baseUrl} does not speak that protocol. Check its port, and http against https.`, "other");
  }
  // When each of a host's addresses fails, Node gives a code and no text.
  const words = text || code;
  if (!UNREACHABLE.test(code)) return { reason: `the connection broke (${words})`, advice: TRY_LATER };
  const proxy = proxyFor(new URL(baseUrl), env);
  return {
    reason: `cannot reach ${baseUrl}${proxy ? ` through the proxy ${proxy.host}` : ""} (${code === "ETIMEDOUT" ? words : code})`,
    advice: proxy
      ? "Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
      : `Check the network, the base URL (${names.baseUrl} or ${api === "messages" ? "ANTHROPIC" : "OPENAI"}_BASE_URL), and that the server is running.`,
    unreachable: true,
  };
}

function diagnoseRefusal(
  { text, status, code = "", headers = {} }: Failure,
  { model, names }: Setting,
): ModelError | RetryableFailure {
  const { baseUrl, id } = model;
  const said = status ? `${status}: ${text}` : text;
  const fail = (message: string, fault: ModelFault = "other"): ModelError => new ModelError(message, fault, status);

  // Gemini and xAI answer a bad key with 400.
  if (status === 401 || code === "authentication_error" || /API key (not valid|provided)|valid API key/i.test(text)) {
    if (model.key)
      return fail(`${baseUrl} refused the key in ${model.keySource} (${said}). Set a valid key there.`, "auth");
    const step = model.keySource
      ? `Set ${model.keySource}`
      : `Add "apiKeyEnv" to the model "${model.name}" in settings`;
    return fail(`${baseUrl} wants a key (${said}). ${step}.`, "auth");
  }
  if (/anthropic-workspace-id/i.test(text)) {
    const fix =
      'Name it: export ANTHROPIC_CUSTOM_HEADERS="anthropic-workspace-id: ID", or use "headers" in a named model.';
    return fail(`This key needs a workspace (${said}). ${fix}`, "auth");
  }
  if (status === 407) return fail("The proxy wants a login. Write its address as http://USER:PASSWORD@HOST:PORT.");
  if (status === 402 || /spend_limit|billing|insufficient_quota/.test(code) || /credit balance/i.test(text)) {
    return fail(`The account cannot pay for this request (${said}). Check its billing and spend limits.`);
  }
  if (status === 403) return fail(`${baseUrl} denied access (${said}). Check the key's rights, and any proxy.`, "auth");
  if (status && status < 400) {
    return wrongAddress(
      model,
      `a redirect to ${oneLine(headers.location ?? "nowhere", 200)}, where no key is sent`,
      status,
    );
  }
  const blamesRequest = status ? status === 400 || status === 422 : /invalid|context_length/.test(code);
  const isTooMuch = blamesRequest && TOO_MUCH_INPUT.test(text) && !OTHER_LIMIT.test(text);
  if (status !== 429 && (status === 413 || OVERFLOW.test(`${code} ${text}`) || isTooMuch)) {
    const [, size] = NAMED_WINDOW.exec(text) ?? [];
    // The loop adds the next step, which depends on what compaction has tried.
    const message = `The conversation is too long for ${id} (${said}).`;
    return new ModelError(message, "overflow", status, Number(size) || undefined);
  }
  if (UNKNOWN_MODEL.test(text)) {
    const examples = model.official ? ", such as sonnet, opus or haiku" : " that it serves";
    return fail(`${baseUrl} does not know the model "${id}" (${said}). Use ${names.model} to name one${examples}.`);
  }
  if (BAD_THINKING.test(text)) return fail(`The model's earlier thinking was refused (${said}). Use /new.`, "thinking");
  if (status !== 429 && /image|media_processing|multimodal/i.test(`${code} ${text}`)) {
    return fail(`An image was refused (${said}). Go on without it, or choose another model.`, "image");
  }
  if (status === 404 || status === 405) return wrongAddress(model, `status ${said}`, status);
  const isTemporary = status ? [408, 409, 429].includes(status) || status >= 500 : !blamesRequest;
  if (headers["x-should-retry"] === "true" || (isTemporary && headers["x-should-retry"] !== "false")) {
    return { reason: `the API answered ${status ? said : `"${text}"`}`, advice: TRY_LATER };
  }
  const refused = `${id} refused the request (${said}).`;
  if (/max_(completion_|output_)?tokens/.test(text)) {
    return fail(`${refused} Set "maxTokens" for it under "models" in settings.`);
  }
  const isUnexplained = blamesRequest && !model.official && !OTHER_LIMIT.test(text);
  return fail(`${refused} \`minicoder inspect\` shows what was sent.`, isUnexplained ? "unexplained" : "other");
}

/** How long the endpoint asked us to wait, if it did. */
export function askedWaitMs({ headers = {} }: Failure): number | undefined {
  const after = headers["retry-after"] ?? "";
  const readings = [Number(headers["retry-after-ms"]), Number(after) * 1000, Date.parse(after) - Date.now()];
  return readings.find((ms) => ms > 0);
}

/** The loop can repair the first three by changing the request. An "unexplained" refusal may be an overflow. */
export type ModelFault = "overflow" | "thinking" | "image" | "unexplained" | "auth" | "other";

/** A request that failed for good, after any retries. The message is written for the user. */
export class ModelError extends UserError {
  constructor(
    message: string,
    readonly fault: ModelFault,
    readonly status?: number,
    /** For an overflow: the window in tokens, when the endpoint named it. */
    readonly contextWindow?: number,
  ) {
    super(message);
  }
}
