// Decides what a failed attempt means: whether to try again, and what to tell the user.
import { UserError } from "../base/errors.js";
import type { OptionNames } from "../base/option-names.js";
import { hideQuotedKey } from "../base/secrets.js";
import { oneLine } from "../base/text.js";
import type { Env } from "../files/places.js";
import { proxyFor } from "../net/http.js";
import { replyCap } from "./limits.js";
import { isLocalProvider } from "./providers.js";
import type { Api, Model } from "./types.js";

export interface Failure {
  /** An error status or event; a network fault; the idle timeout; a stream that ended early; another format. */
  kind: "refused" | "broken" | "silent" | "ended" | "foreign";
  /** The endpoint's or the system's own words. For the last two, how the answer began. */
  text: string;
  status?: number;
  code?: string;
  headers?: Record<string, string | undefined>;
  /** The wait that the error's body asks for. */
  waitSeconds?: number;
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

const OVERFLOW =
  /prompt (is )?too long|maximum context length|context (size|length|window|limit).{0,40}exceed|(exceed\w*|greater than|longer than).{0,40}(context (size|length|window|limit)|token limit)|context_length_exceeded/i;
/** A number that is no part of a name or an id, no error code, and no excess, as in "too long by 5000". */
const SIZE = /(?<![\w-]|code\W{1,3}|by )\d+(,\d{3})*(?![\w-])/gi;
/** Smaller numbers in a refusal are statuses, positions and the like. */
const MIN_NAMED_LIMIT = 1000;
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
  const refuse = (message: string, fault: ModelFault = "refused"): ModelError =>
    new ModelError(message, fault, status, limitsIn(text, model));
  // The loop adds the next step, which depends on what compaction has tried.
  if (status !== 429 && OVERFLOW.test(`${code} ${text}`)) {
    return refuse(`The conversation is too long for ${id} (${said}).`, "overflow");
  }
  if (UNKNOWN_MODEL.test(text)) {
    const examples = model.official ? ", such as sonnet, opus or haiku" : " that it serves";
    return fail(`${baseUrl} does not know the model "${id}" (${said}). Use ${names.model} to name one${examples}.`);
  }
  // OpenRouter answers 404 when none of a model's hosts takes the request, for instance because of an image.
  if (status === 404 || status === 405) return refuse(wrongAddress(model, `status ${said}`).message);

  const refusal = refuse(`${id} refused the request (${said}). \`minicoder inspect\` shows what was sent.`);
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
function limitsIn(text: string, model: Model): NamedLimits {
  const digits = text.match(SIZE) ?? [];
  const numbers = [...new Set(digits.map((each) => Number(each.replaceAll(",", ""))))]
    .filter((number) => number >= MIN_NAMED_LIMIT)
    .sort((a, b) => b - a);
  const [largest, next] = numbers.filter((number) => number !== replyCap(model));
  return { numbers, contextWindow: next ?? largest };
}

/** How long the endpoint asked us to wait, if it did. */
export function askedWaitMs({ headers = {}, waitSeconds = 0 }: Failure): number | undefined {
  const after = headers["retry-after"] ?? "";
  const readings = [Number(headers["retry-after-ms"]), Number(after) * 1000, Date.parse(after) - Date.now()];
  return [...readings, waitSeconds * 1000].find((ms) => ms > 0);
}

/** A changed request may pass after the first two. With "refused", the cause is unknown. */
export type ModelFault = "overflow" | "refused" | "auth" | "other";

interface NamedLimits {
  numbers: number[];
  contextWindow?: number;
}

/** A request that failed for good, after any retries. The message is written for the user. */
export class ModelError extends UserError {
  /** The numbers in the endpoint's words that may be counts of tokens, largest first. */
  readonly numbers: number[];
  /** The one that is the window, if the request's size was the cause. */
  readonly contextWindow?: number;

  constructor(
    message: string,
    readonly fault: ModelFault,
    readonly status?: number,
    limits: NamedLimits = { numbers: [] },
  ) {
    super(message);
    this.numbers = limits.numbers;
    this.contextWindow = limits.contextWindow;
  }
}

export function isRefusal(error: unknown): error is ModelError {
  return error instanceof ModelError && (error.fault === "overflow" || error.fault === "refused");
}
