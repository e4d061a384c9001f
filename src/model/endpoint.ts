// Where a model's requests go, in which format, and with which key and headers. A key goes only to its own endpoint.
import { UserError } from "../base/errors.js";
import { fingerprint } from "../base/hash.js";
import type { Env } from "../files/places.js";
import {
  ANTHROPIC_URL,
  isAnthropicRoute,
  PROVIDERS,
  type Provider,
  presetFor,
  presetUrl,
  providerAt,
  providerName,
} from "./providers.js";
import type { Api, Endpoint, NamedModel, Route } from "./types.js";

export const ANTHROPIC_KEY_VARIABLES = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"];
const HELPER_SOURCE = "the output of apiKeyHelper";
export const STORED_SOURCE = "the store of `minicoder login`";
const VARIABLE_IN_HEADER = /\$\{(\w+)\}/g;

export interface EndpointChoice extends Route {
  env: Env;
  /** The library's option. */
  apiKey?: string;
  /** The top-level setting. It stands in for Anthropic's variables. */
  apiKeyHelper?: string;
  claudeCodeKey?: ClaudeCodeKey;
  /** What `minicoder login` stored, by `storedAddress`. */
  storedKeys?: Record<string, string>;
  /** Set when only a resumed session names the address: the hash of the key that it was sent then. */
  resumed?: { keyPrint?: string };
}

/** A key, or a command that prints one, and the one address that may be sent it. */
export interface ApiKey {
  address: string;
  key?: string;
  keyCommand?: string;
  /** Where the key comes from, for messages. */
  source: string;
  /** Whether the address is known to refuse a request without a key. */
  needsKey?: boolean;
}

/** The key in Claude Code's settings. With `outranksVariables` it is used in place of one in the environment. */
export type ClaudeCodeKey = ApiKey & { outranksVariables: boolean };

type Address = Pick<Endpoint, "provider" | "api" | "baseUrl">;

export function resolveEndpoint(choice: EndpointChoice, entry: NamedModel = {}, isClaude = false): Endpoint {
  const route = hasOwnEndpoint(entry) ? entry : { ...choice, api: entry.api ?? choice.api };
  const address = findAddress(route, choice.env, isClaude);
  const preset = presetFor(address.provider, address.api);
  const hasOwnKey = entry.apiKeyEnv || entry.apiKeyHelper || credentialsIn(entry.headers).length > 0;
  if (hasOwnKey && !hasOwnEndpoint(entry) && preset !== presetFor(undefined, entry.api)) {
    throw new UserError(
      `This model has a key of its own in your settings, and nothing there says that the key is for ${address.baseUrl}. ` +
        'Give the model a "provider" or a "baseUrl", or name another model.',
    );
  }
  const atHome = address.baseUrl === homeUrl(preset, address.api, choice.env);
  const headers = { ...(atHome && environmentHeaders(preset, choice.env)), ...namedHeaders(entry, choice.env) };
  const keys = listKeys(choice, entry, address).filter((each) => each.address === address.baseUrl);
  // Without a key, the variable that should hold one is named in the advice.
  const expected = keys.find(({ source }) => source === (entry.apiKeyEnv ?? preset.keyVariable));
  const chosen = keys.find(({ key, keyCommand }) => key || keyCommand) ?? expected;
  const hasHeaders = choice.env[preset.headersVariable ?? ""]?.trim();
  const endpoint: Endpoint = {
    ...address,
    provider: address.provider ?? providerAt(address.baseUrl),
    official: address.baseUrl === ANTHROPIC_URL,
    key: chosen?.key,
    keyCommand: chosen?.keyCommand,
    keySource: chosen?.source ?? "",
    needsKey: Boolean(chosen?.needsKey) && !headers.authorization && !headers["x-api-key"],
    headers,
    withheldHeaders: hasHeaders && !atHome ? preset.headersVariable : undefined,
  };
  // Today's key may be another service's, so an address that only a session names gets no key that is new to it.
  const isNewKey = choice.resumed && choice.resumed.keyPrint !== hashKey(endpoint.keyCommand ?? endpoint.key);
  const isInSettings = hasOwnEndpoint(entry) || entry.apiKeyEnv || entry.apiKeyHelper;
  if (!isNewKey || endpoint.needsKey || isInSettings) return endpoint;
  const keySource = "the base URL again (a session's own address gets only the key that it had before)";
  return { ...endpoint, key: undefined, keyCommand: undefined, keySource };
}

/** Every key that this model could use, the strongest first. The first that is set and is for its address is sent. */
function listKeys(choice: EndpointChoice, entry: NamedModel, { provider, api, baseUrl: address }: Address): ApiKey[] {
  const { env, claudeCodeKey } = choice;
  const preset = presetFor(provider, api);
  const atProvider = address === presetUrl(preset, api);
  const fromHelper = (keyCommand?: string): ApiKey => ({ address, keyCommand, source: HELPER_SOURCE });
  const fromClaudeCode = (variable: string): ClaudeCodeKey[] =>
    claudeCodeKey && ANTHROPIC_KEY_VARIABLES.includes(variable) ? [claudeCodeKey] : [];
  const stored = { address, key: choice.storedKeys?.[storedAddress(address)], source: STORED_SOURCE, needsKey: true };
  function fromVariable(source: string, needsKey = atProvider): ApiKey[] {
    const key = env[source]?.trim() || undefined;
    const stronger = fromClaudeCode(source).filter(({ outranksVariables }) => key && outranksVariables);
    return [...stronger, { address, key, source, needsKey }];
  }

  if (entry.apiKeyHelper) return [fromHelper(entry.apiKeyHelper)];
  if (entry.apiKeyEnv) {
    const standIn = entry.apiKeyEnv === preset.keyVariable ? [stored] : [];
    return [...fromVariable(entry.apiKeyEnv, true), ...fromClaudeCode(entry.apiKeyEnv), ...standIn];
  }
  // A named model at an address of its own must never be sent the user's Anthropic or OpenAI key.
  if (entry.baseUrl && !provider && !atProvider) return [stored];

  const isOptionsProvider = preset === presetFor(choice.provider && providerName(choice.provider), choice.api);
  const option = { address, key: choice.apiKey?.trim(), source: "the apiKey option", needsKey: true };
  // Where the environment names a gateway, ANTHROPIC_AUTH_TOKEN and the helper are the gateway's, not a named model's.
  const takesToken = isAnthropicRoute({ provider, api }) && !(entry.baseUrl && env.ANTHROPIC_BASE_URL);
  const token = takesToken ? fromVariable("ANTHROPIC_AUTH_TOKEN") : [];
  const variable = preset.keyVariable ? fromVariable(preset.keyVariable) : [];
  return [
    ...(isOptionsProvider ? [option] : []),
    ...(atProvider ? [...variable, ...token] : [...token, ...variable]),
    ...(takesToken ? [fromHelper(choice.apiKeyHelper)] : []),
    ...fromClaudeCode(preset.keyVariable ?? ""),
    stored,
  ];
}

/** The address under which a key is stored. A provider's two addresses, one for each kind of format, share a key. */
export function storedAddress(baseUrl: string): string {
  return Object.values(PROVIDERS).find(({ messagesUrl }) => messagesUrl === baseUrl)?.openAiUrl ?? baseUrl;
}

/** 32 bits of a hash: enough to tell two keys apart, and too few to find one. The padding makes the whole key count. */
export function hashKey(key: string | undefined): string | undefined {
  return key ? fingerprint(Buffer.from(`${key}   `)).split("-")[0] : undefined;
}

/** Whether a named model says where it is, so that flags and variables do not. */
export function hasOwnEndpoint(entry: NamedModel | undefined): boolean {
  return Boolean(entry?.provider || entry?.baseUrl);
}

function findAddress(route: Route, env: Env, isClaude: boolean): Address {
  const provider = route.provider ? providerName(route.provider) : undefined;
  const preset = presetFor(provider, route.api);
  // Only Messages carries Claude's cache markers and signed thinking.
  const prefersMessages = isClaude && preset.servesClaude && !route.baseUrl;
  const api = route.api ?? (prefersMessages ? "messages" : preset.api);
  const baseUrl = route.baseUrl ? parseBaseUrl(route.baseUrl, preset) : homeUrl(preset, api, env);
  if (baseUrl) return { provider, api, baseUrl };
  throw new UserError(`The provider ${provider} has no address for the ${api} format. Leave the format out.`);
}

/** The provider's address, or the one that its variable puts in its place. */
function homeUrl(preset: Provider, api: Api, env: Env): string | undefined {
  const own = presetUrl(preset, api);
  const moved = own && preset.urlVariable && env[preset.urlVariable]?.trim();
  return moved ? parseBaseUrl(moved, preset) : own;
}

export function parseBaseUrl(text: string, { keyVariable = "the variable that apiKeyEnv names" }: Provider): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.username || url?.password || url?.search) {
    throw new UserError(`The base URL holds a password or a query. Remove it, and put the key in ${keyVariable}.`);
  }
  if (url?.protocol === "http:" || url?.protocol === "https:") {
    return url.origin + url.pathname.replace(/\/+$/, "");
  }
  throw new UserError(`The base URL "${text}" is not an http or https address. Write it as http://localhost:11434.`);
}

/** The headers in a variable such as ANTHROPIC_CUSTOM_HEADERS, which holds one `Name: value` a line. */
export function environmentHeaders({ headersVariable }: Provider, env: Env): Record<string, string> {
  if (!headersVariable) return {};
  const lines = (env[headersVariable] ?? "").split(/\r?\n/).filter((line) => line.trim());
  const pairs = lines.map((line, index): [string, string] => {
    const colon = line.indexOf(":");
    if (colon < 0) {
      throw new UserError(`Line ${index + 1} of ${headersVariable} has no colon. Write it as Name: value.`);
    }
    return [line.slice(0, colon), line.slice(colon + 1)];
  });
  return checkedHeaders(pairs, headersVariable);
}

function namedHeaders({ headers = {} }: NamedModel, env: Env): Record<string, string> {
  const expand = (value: string): string =>
    value.replace(VARIABLE_IN_HEADER, (_, name: string) => {
      if (env[name]) return env[name].trim();
      throw new UserError(
        `A header of this model takes its value from ${name}, which is not set. Set it and try again.`,
      );
    });
  const pairs = Object.entries(headers).map(([name, value]): [string, string] => [name, expand(value)]);
  return checkedHeaders(pairs, `the model's "headers"`);
}

export function variablesInHeaders(headers: Record<string, string> = {}): string[] {
  return Object.values(headers).flatMap((value) =>
    Array.from(value.matchAll(VARIABLE_IN_HEADER), ([, name = ""]) => name),
  );
}

/** Names become lower case. A message never quotes a header, which may hold a key. */
function checkedHeaders(pairs: [string, string][], source: string): Record<string, string> {
  const tidy = pairs.map(([name, value]): [string, string] => [name.trim().toLowerCase(), value.trim()]);
  const isBadName = (name: string): boolean => !/^[\w!#$%&'*+.^`|~-]+$/.test(name);
  const bad = tidy.findIndex(([name, value]) => isBadName(name) || /[^\t\x20-\x7e]/.test(value));
  if (bad < 0) return Object.fromEntries(tidy);
  const fault = "holds a character that HTTP forbids, such as a space in its name or a curly quote";
  throw new UserError(`Header ${bad + 1} in ${source} ${fault}. Type it again.`);
}

/** The values of those headers whose names suggest a credential. */
export function credentialsIn(headers: Record<string, string> = {}): string[] {
  return Object.entries(headers)
    .filter(([name]) => /auth|key|token|secret|cookie|passw|credential|signature/i.test(name))
    .map(([, value]) => value.replace(/^\s*(Bearer|Basic|Token)\s+/i, ""));
}
