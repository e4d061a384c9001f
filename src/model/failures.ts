// Decides what a failed attempt means: whether to try again, and what to tell the user.
import type { IncomingMessage } from "node:http";
import { attempt, UserError } from "../base/errors.js";
import { isObject, objectOf, stringOf } from "../base/json.js";
import type { OptionNames } from "../base/option-names.js";
import { hideQuotedKey } from "../base/secrets.js";
import { oneLine } from "../base/text.js";
import type { Env } from "../files/places.js";
import { proxyFor } from "../net/http.js";
import { replyCap } from "./limits.js";
import { isLocalProvider, presetFor } from "./providers.js";
import type { Api, Model } from "./types.js";

export interface Failure {
  /** An error status or event; a network fault; the idle timeout; a stream that ended early; another format. */
  kind: "refused" | "broken" | "silent" | "ended" | "foreign";
  /** The endpoint's or the system's own words. For the last two, how the answer began. */
  text: string;
  status?: number;
  code?: string;
  headers?: IncomingMessage["headers"];
  /** How long the endpoint asks us to wait. */
  waitMs?: number;
}

export class FailedAttempt extends Error {
  constructor(readonly failure: Failure) {
    super(failure.text);
  }
}

/** A request that failed for good, after any retries. The message is written for the user. */
export class ModelError extends UserError {
  constructor(
    message: string,
    /** A changed request may pass after the first two. With "refused", the cause is unknown. */
    readonly fault: "overflow" | "refused" | "auth" | "other" = "other",
    readonly status?: number,
    /** The numbers in the endpoint's words that may be counts of tokens, largest first. */
    readonly numbers: number[] = [],
    /** The one that is the window, if the request's size was the cause. */
    readonly contextWindow?: number,
  ) {
    super(message);
  }
}

export function isRefusal(error: unknown): error is ModelError {
  return error instanceof ModelError && (error.fault === "overflow" || error.fault === "refused");
}

/** A failure that is worth another attempt. `advice` is shown if the last attempt fails too. */
export interface RetryableFailure {
  reason: string;
  advice: string;
  unreachable?: boolean;
  /** A rate limit or an overload, which may take minutes to pass. */
  busy?: boolean;
  /** Set where the request itself may be the cause: what to throw if the failure repeats. */
  refusal?: ModelError;
}

interface Setting {
  model: Model;
  env: Env;
  names: OptionNames;
  idleTimeoutMs: number;
}

const OVERFLOW_WORDINGS = [
  /prompt (is )?too long/i,
  /maximum context length/i,
  /context_length_exceeded/i,
  /context (size|length|window|limit).{0,40}exceed/i,
  /(exceed\w*|greater than|longer than).{0,40}(context (size|length|window|limit)|token limit)/i,
];
/** A number that is no part of a name or an id, no error code, and no excess, as in "too long by 5000". */
const SIZE = /(?<![\w-]|code\W{1,3}|by )\d+(,\d{3})*(?![\w-])/gi;
/** Smaller numbers in a refusal are statuses, positions and the like. */
const MIN_NAMED_LIMIT = 1000;
/** Gemini sends no `retry-after`. It names the wait in a `retryDelay` field, and in its message. */
const WAIT_IN_BODY = /(?:retryDelay\W+|(?:retry|try again) in )([\d.]+) ?s/i;
const UNKNOWN_MODEL = /^model: |model.{0,80}(not (found|exist)|does not exist)|(unknown|invalid|valid|no such) model/i;
const UNREACHABLE = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|EADDRNOTAVAIL|ETIMEDOUT)$/;
const FORMATS: Record<Api, { name: string; path: string }> = {
  messages: { name: "Anthropic's Messages API", path: "/v1/messages" },
  chat: { name: "OpenAI's Chat Completions API", path: "/chat/completions" },
  responses: { name: "OpenAI's Responses API", path: "/responses" },
};
const WEB_PAGE = "a web page";
const TRY_LATER = "Try again later; the conversation is kept.";

/** Reads an error's body, or with no `response` the data of an error event. Each vendor nests it in its own way. */
export function readRefusal(text: string, response?: IncomingMessage): Failure {
  const json: unknown = attempt(() => JSON.parse(text));
  // Gemini wraps it in a list.
  const body = objectOf(Array.isArray(json) ? json[0] : json);
  const inner = body.error ?? objectOf(body.response).error;
  const error = isObject(inner) ? inner : body;
  const words = stringOf(inner) || stringOf(error.message) || stringOf(error.detail) || text.trim();
  // OpenRouter keeps the provider's own words apart.
  const quoted = stringOf(objectOf(error.metadata).raw);
  // In a stream, some servers give the status that they would have sent as the code.
  const statusInStream = /^[45]\d\d$/.test(String(error.code)) ? Number(error.code) : undefined;
  const code = statusInStream ? "" : stringOf(error.code);
  return {
    kind: "refused",
    text: [words || "an error with no message", quoted].filter(Boolean).join(": "),
    status: response?.statusCode ?? statusInStream,
    code: stringOf(objectOf(error.details).error_code) || code || stringOf(error.type),
    headers: response?.headers,
    waitMs: askedWaitMs(text, response?.headers),
  };
}

function askedWaitMs(text: string, headers: Failure["headers"] = {}): number | undefined {
  const after = headers["retry-after"] ?? "";
  const readings = [Number(headers["retry-after-ms"]), Number(after) * 1000, Date.parse(after) - Date.now()];
  return [...readings, Number(WAIT_IN_BODY.exec(text)?.[1]) * 1000].find((ms) => ms > 0);
}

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
      if (text === WEB_PAGE) return new ModelError(wrongAddress(model, text));
      // Some gateways send their errors with status 200.
      if (namesOverflow(text)) return diagnoseRefusal({ ...failure, text }, setting);
      return new ModelError(wrongAddress(model, `data in another format (${oneLine(text, 150)})`));
  }
}

function namesOverflow(text: string): boolean {
  return OVERFLOW_WORDINGS.some((wording) => wording.test(text));
}

function wrongAddress({ baseUrl, api }: Model, answer: string): string {
  const { name, path } = FORMATS[api];
  const fault = `${baseUrl}${path} answered with ${answer}.`;
  const pasted = baseUrl.replace(/\/(messages|chat\/completions|responses)$/, "");
  const root = api === "messages" ? pasted.replace(/\/v1$/, "") : pasted;
  if (root !== baseUrl) {
    const forChat = api === "messages" ? " If the server speaks only OpenAI's format, use --api chat." : "";
    return `${fault} minicoder adds ${path} itself, so set the base URL to ${root}.${forChat}`;
  }
  const lacksVersion = api !== "messages" && new URL(baseUrl).pathname === "/";
  if (lacksVersion) {
    return `${fault} The base URL usually ends in the version, so try ${baseUrl}/v1.`;
  }
  return `${fault} Check that the base URL is that of a server with ${name}, or name its format with --api.`;
}

function diagnoseNetwork(
  { text, code = "" }: Failure,
  { model: { baseUrl, api }, env, names }: Setting,
): ModelError | RetryableFailure {
  if (/CERT|SIGNATURE|SELF_SIGNED/.test(code)) {
    const advice = "If your network has its own certificate authority, name its file in NODE_EXTRA_CA_CERTS.";
    return new ModelError(`The certificate of ${baseUrl} is not trusted (${text}). ${advice}`);
  }
  if (/^(EPROTO|ERR_SSL_WRONG_VERSION|ERR_SSL_PACKET|HPE_INVALID_CONSTANT)/.test(code)) {
    return new ModelError(`${baseUrl} does not speak that protocol. Check its port, and http against https.`);
  }
  // When each of a host's addresses fails, Node gives a code and no text.
  const words = text || code;
  if (!UNREACHABLE.test(code)) {
    return { reason: `the connection broke (${words})`, advice: TRY_LATER };
  }
  const proxy = proxyFor(new URL(baseUrl), env);
  const route = proxy ? `${baseUrl} through the proxy ${proxy.host}` : baseUrl;
  const source = `${names.baseUrl} or ${presetFor(undefined, api).urlVariable}`;
  return {
    reason: `cannot reach ${route} (${code === "ETIMEDOUT" ? words : code})`,
    advice: proxy
      ? "Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
      : `Check the network, the base URL (${source}), and that the server is running.`,
    unreachable: true,
  };
}

function diagnoseRefusal(
  { text, status, code = "", headers = {} }: Failure,
  { model, names }: Setting,
): ModelError | RetryableFailure {
  const { baseUrl, id, keySource } = model;
  const said = status ? `${status}: ${text}` : text;
  const { numbers, window } = sizesIn(text, model);
  const fail = (message: string, fault?: ModelError["fault"]): ModelError =>
    new ModelError(message, fault, status, numbers, window);

  // Gemini and xAI answer a bad key with 400.
  const blamesKey = /API key (not valid|provided)|valid API key/i.test(text);
  if (status === 401 || code === "authentication_error" || blamesKey) {
    const refused = `${baseUrl} refused the key in ${keySource} (${said}). Set a valid key there.`;
    const step = keySource
      ? `Set ${keySource}, or use minicoder login`
      : `Add "apiKeyEnv" to the model "${model.name}" in settings`;
    return fail(model.key ? refused : `${baseUrl} wants a key (${said}). ${step}.`, "auth");
  }
  if (/anthropic-workspace-id/i.test(text)) {
    const fix =
      'Name it: export ANTHROPIC_CUSTOM_HEADERS="anthropic-workspace-id: ID", or use "headers" in a named model.';
    return fail(`This key needs a workspace (${said}). ${fix}`, "auth");
  }
  if (status === 407) {
    return fail("The proxy wants a login. Write its address as http://USER:PASSWORD@HOST:PORT.");
  }
  if (status === 402 || /spend_limit|billing|insufficient_quota/.test(code) || /credit balance/i.test(text)) {
    return fail(`The account cannot pay for this request (${said}). Check its billing and spend limits.`);
  }
  if (status === 403) {
    return fail(`${baseUrl} denied access (${said}). Check the key's rights, and any proxy.`, "auth");
  }
  if (status && status < 400) {
    const target = oneLine(headers.location ?? "nowhere", 200);
    return fail(wrongAddress(model, `a redirect to ${target}, where no key is sent`));
  }
  // The loop adds the next step, which depends on what compaction has tried.
  if (status !== 429 && namesOverflow(`${code} ${text}`)) {
    return fail(`The conversation is too long for ${id} (${said}).`, "overflow");
  }
  if (UNKNOWN_MODEL.test(text)) {
    const examples = model.official ? ", such as sonnet, opus or haiku" : " that it serves";
    return fail(`${baseUrl} does not know the model "${id}" (${said}). Use ${names.model} to name one${examples}.`);
  }
  // OpenRouter answers 404 when none of a model's hosts takes the request, for instance because of an image.
  if (status === 404 || status === 405) {
    return fail(wrongAddress(model, `status ${said}`), "refused");
  }

  const refusal = fail(`${id} refused the request (${said}). \`minicoder inspect\` shows what was sent.`, "refused");
  const isTemporary = status ? [408, 409, 429].includes(status) || status >= 500 : !/invalid/.test(code);
  // OpenAI answers 429 to a request that is larger than a whole minute's allowance. No wait mends that.
  const shouldRetry = headers["x-should-retry"] ?? String(isTemporary && !/^request too large/i.test(text));
  if (shouldRetry !== "true") return refusal;
  // Self-hosted servers answer 500 when their chat template rejects a conversation.
  const isSelfHosted = isLocalProvider(model.provider) || (!model.provider && !model.claude);
  const busy = status ? [429, 503, 529].includes(status) : /overloaded|rate_limit/.test(code);
  return {
    reason: `the API answered ${status ? said : `"${text}"`}`,
    advice: TRY_LATER,
    busy,
    refusal: isSelfHosted && !busy && (status ?? 500) === 500 ? refusal : undefined,
  };
}

/** Of two sizes in a refusal, whatever its words, the larger is the request's and the next is the limit. */
function sizesIn(text: string, model: Model): { numbers: number[]; window?: number } {
  const digits = text.match(SIZE) ?? [];
  const numbers = [...new Set(digits.map((each) => Number(each.replaceAll(",", ""))))]
    .filter((number) => number >= MIN_NAMED_LIMIT)
    .sort((a, b) => b - a);
  const [largest, next] = numbers.filter((number) => number !== replyCap(model));
  return { numbers, window: next ?? largest };
}
