// The parts of the Messages API that minicoder stores and sends, and what it knows about a model.

import type { JsonObject } from "../base/json.js";

/** What Chat or Responses gave with a block of a reply and wants back, such as a signature. */
interface FromWire {
  native?: JsonObject;
}

export interface TextBlock extends FromWire {
  type: "text";
  text: string;
}
export interface ImageBlock {
  type: "image";
  source: { type: "base64"; media_type: string; data: string };
}
export interface ToolUseBlock extends FromWire {
  type: "tool_use";
  id: string;
  name: string;
  input: JsonObject;
}
export interface ToolResultBlock {
  type: "tool_result";
  tool_use_id: string;
  content: string | InputBlock[];
  is_error?: boolean;
}
export type ThinkingBlock =
  ({ type: "thinking"; thinking: string; signature: string } & FromWire) | { type: "redacted_thinking"; data: string };
/** A block that the server made for its own tools. It is stored and sent back untouched. */
export interface ServerBlock extends JsonObject {
  type: "server_tool_use" | "web_search_tool_result";
}

export type InputBlock = TextBlock | ImageBlock;
export type ReplyBlock = TextBlock | ThinkingBlock | ToolUseBlock | ServerBlock;
export type Block = (InputBlock | ReplyBlock | ToolResultBlock) & { cache_control?: { type: "ephemeral" } };

export interface Message {
  role: "user" | "assistant";
  content: Block[];
}

/** A tool as the API sees it: a name with a description and schema, or a server tool's own fields. */
export interface ToolSchema extends JsonObject {
  name: string;
}

/** What a request says, apart from the parameters. */
export interface Prompt {
  tools?: ToolSchema[];
  system?: Block[];
  messages: Message[];
}

/** The model, `max_tokens`, `stream`, and thinking and effort where they apply. */
export interface RequestParams extends JsonObject {
  model: string;
  max_tokens: number;
}

export type RequestBody = RequestParams & Prompt;

/** How requests must differ from the usual ones for a model at an endpoint to accept them. */
export interface Adjustments {
  contextWindow?: number;
  maxTokens?: number;
  /** In Chat: `max_completion_tokens` in place of `max_tokens`, or the reverse. */
  otherCapName?: boolean;
  refusedEfforts?: string[];
  noThinking?: boolean;
  noRequiredCall?: boolean;
  noImages?: boolean;
  /** In Chat: no user's message may follow a tool's. */
  alternateRoles?: boolean;
}

/** What an encoder knows about the endpoint. */
export interface Dialect extends Pick<Adjustments, "otherCapName" | "noImages" | "alternateRoles"> {
  api: Api;
  provider?: string;
  /** Anthropic's own API. */
  official?: boolean;
  /** The model is not a Claude. */
  otherVendor?: boolean;
  /** The same for all requests of a conversation, so that they reach the same cache. */
  cacheKey?: string;
  extraBody?: JsonObject;
}

/** A request before it is encoded. */
export interface ModelRequest {
  params: RequestParams;
  prompt: Prompt;
  dialect: Dialect;
  /** Later requests will extend it, so it is worth caching. */
  isConversation?: boolean;
}

export const USAGE_KINDS = ["input", "output", "cacheRead", "cacheWrite"] as const;
/** Tokens by kind. The prompt's size is `input + cacheRead + cacheWrite`. */
export type Usage = Record<(typeof USAGE_KINDS)[number], number>;

export interface Reply {
  id: string;
  /** Safe to send back: no blank text, no cut call, no unsigned or trailing thinking. May be empty. */
  content: ReplyBlock[];
  /** The API's `stop_reason`, or "interrupted" when the signal ended it; then `content` holds no calls. */
  stopReason: string;
  /** The API's reason for a refusal. */
  explanation?: string;
  /** By id, why a call's input was not valid JSON. Such a call is in `content` with `{}` and must not run. */
  invalidCalls?: Record<string, string>;
  usage: Usage;
  /** The model that answered, where the endpoint names it. */
  model?: string;
  /** The bill, where the endpoint gives one, as OpenRouter does. */
  costUsd?: number;
}

export const EFFORTS = ["low", "medium", "high", "xhigh", "max"] as const;
export type Effort = (typeof EFFORTS)[number];

/** USD per million tokens. */
export type Prices = Usage;

export const APIS = ["messages", "chat", "responses"] as const;
/** A wire format: Anthropic's Messages, or OpenAI's Chat Completions or Responses. */
export type Api = (typeof APIS)[number];

/** Where the user says that a model is. What is left out comes from the preset or the environment. */
export interface Route {
  provider?: string;
  api?: Api;
  baseUrl?: string;
}

/** How a model's endpoint was chosen. A session stores it, to go back there. It holds no key. */
export interface ModelOrigin extends Route {
  /** The model is one from the settings with an endpoint of its own, so its name says all. */
  named?: boolean;
  /** `baseUrl` came from the environment, so a new value there moves the session. */
  fromVariable?: boolean;
  /** A hash of the API key that was sent to this endpoint, to notice when the key has changed. */
  keyPrint?: string;
}

export interface AskedModel extends Route {
  name?: string;
}

/** The model that a conversation has used so far. A `Model` is one. */
export interface HeldModel {
  name?: string;
  origin?: ModelOrigin;
  /** The address of its last request, which is all that a session of the first release records. */
  endpoint?: string;
}

/** `asked` defaults to the flags. What it leaves open comes from `held`, then from the settings. */
export type ChooseModel = (asked?: AskedModel, held?: HeldModel) => Model;

/** An entry of `models` in the user's settings. */
export interface NamedModel extends Route {
  model?: string;
  apiKeyEnv?: string;
  apiKeyHelper?: string;
  headers?: Record<string, string>;
  extraBody?: JsonObject;
  contextWindow?: number;
  maxTokens?: number;
  prices?: Pick<Prices, "input" | "output"> & Partial<Prices>;
}

/** Where requests go, and with which API key and headers. It holds secrets, so it is never stored or shown whole. */
export interface Endpoint {
  api: Api;
  /** The preset that was named, or the hosted one whose address this is. */
  provider?: string;
  /** For Messages it ends before /v1; for OpenAI's formats it includes the version. */
  baseUrl: string;
  /** Whether `baseUrl` is Anthropic's own API. */
  official: boolean;
  key?: string;
  /** The variable that the key comes from, or should: for messages. */
  keySource: string;
  /** The `apiKeyHelper` command that prints the key. */
  keyCommand?: string;
  /** Whether a request without `key` is bound to fail. */
  needsKey: boolean;
  /** The user's own, with names in lower case. They go on every request, over those of the format. */
  headers: Record<string, string>;
  /** The variable whose headers are not sent, because they are meant for another address. */
  withheldHeaders?: string;
}

/** A model at an endpoint, ready to call. */
export interface Model extends Endpoint {
  /** As the user would name it: an id, or a name from settings. */
  name: string;
  id: string;
  /** True while nobody has named a model, and the default may not be one that the endpoint has. */
  nameAssumed: boolean;
  /** Anthropic's own name for it, if it is a Claude. */
  claude?: string;
  origin?: ModelOrigin;
  /** Fields to lay over the body of every request. */
  extraBody?: JsonObject;
  contextWindow: number;
  /** True when nothing says what the window is, so the user should be told. */
  windowAssumed: boolean;
  /** The endpoint has been asked for this model's name and limits. */
  wasLookedUp?: boolean;
  /** The preset of the local server that was found at the address, and the window that it serves for this model. */
  served?: { server: string; window: number };
  /** Ollama has been asked to load the model. */
  wasLoaded?: boolean;
  adjustments?: Adjustments;
  /** Where `adjustments` are kept. Set once they have been read. */
  adjustmentsFile?: string;
  /** The user has been told that the window is assumed or too small, and that the server may be truncating prompts. */
  toldOfWindow?: "assumed" | "small";
  toldOfTruncation?: boolean;
  maxTokens: number;
  /** What `maxTokens` may never pass, according to the settings or the endpoint. */
  maxTokensLimit?: number;
  prices?: Prices;
  /** Whether `prices` come from the settings or the endpoint, and not from the table of Claudes. */
  pricesGiven: boolean;
}

export type ModelEvent =
  | { type: "text"; text: string }
  | { type: "thinking"; text: string }
  /** A call is being written; `characters` is its size so far. */
  | { type: "tool_input"; name: string; characters: number }
  /** An event of a Messages stream: as it arrived, or translated from another format. */
  | { type: "stream"; event: JsonObject }
  /** The attempt failed, and what it streamed is void. */
  | { type: "retry"; attempt: number; maxAttempts: number; delayMs: number; reason: string; status?: number };
