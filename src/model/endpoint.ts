// Where a model's requests go, in which format, and with which key and headers. A key goes only to its own endpoint.
import { UserError } from "../base/errors.js";
import type { Env } from "../files/places.js";
import {
  ANTHROPIC_URL,
  isAnthropicRoute,
  type Provider,
  presetFor,
  presetUrl,
  providerAt,
  providerName,
} from "./providers.js";
import type { Api, Endpoint, NamedModel, Route } from "./types.js";

export interface EndpointChoice extends Route {
  env: Env;
  /** The library's option. */
  apiKey?: string;
  /** The top-level setting. It stands in for Anthropic's variables. */
  apiKeyHelper?: string;
}

type Address = Pick<Endpoint, "provider" | "api" | "baseUrl">;
type Credential = Pick<Endpoint, "key" | "keySource" | "keyCommand" | "needsKey">;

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
  const credential = findCredential(choice, entry, address);
  return {
    ...address,
    provider: address.provider ?? providerAt(address.baseUrl),
    official: address.baseUrl === ANTHROPIC_URL,
    ...credential,
    needsKey: credential.needsKey && !headers.authorization && !headers["x-api-key"],
    headers,
    withheldHeaders: !atHome && choice.env[preset.headersVariable ?? ""]?.trim() ? preset.headersVariable : undefined,
  };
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
  if (url?.protocol === "http:" || url?.protocol === "https:") return url.origin + url.pathname.replace(/\/+$/, "");
  throw new UserError(`The base URL "${text}" is not an http or https address. Write it as http://localhost:11434.`);
}

function findCredential(choice: EndpointChoice, entry: NamedModel, { provider, api, baseUrl }: Address): Credential {
  const { env } = choice;
  const fromVariable = (name: string): Omit<Credential, "needsKey"> => ({
    key: env[name]?.trim() || undefined,
    keySource: name,
  });
  if (entry.apiKeyHelper) return fromHelper(entry.apiKeyHelper);
  if (entry.apiKeyEnv) return { ...fromVariable(entry.apiKeyEnv), needsKey: true };

  const preset = presetFor(provider, api);
  const atProvider = baseUrl === presetUrl(preset, api);
  const none = { keySource: "", needsKey: false };
  // A named model at an address of its own must never be sent the user's Anthropic or OpenAI key.
  if (entry.baseUrl && !provider && !atProvider) return none;
  const apiKey = choice.apiKey?.trim();
  if (apiKey && preset === presetFor(choice.provider && providerName(choice.provider), choice.api)) {
    return { key: apiKey, keySource: "the apiKey option", needsKey: true };
  }
  if (!preset.keyVariable) return none;
  if (!isAnthropicRoute({ provider, api })) return { ...fromVariable(preset.keyVariable), needsKey: atProvider };

  // Where the environment names a gateway, the token is the gateway's.
  const tokenIsForeign = entry.baseUrl && env.ANTHROPIC_BASE_URL;
  const variables = [preset.keyVariable, ...(tokenIsForeign ? [] : ["ANTHROPIC_AUTH_TOKEN"])];
  const variable = (atProvider ? variables : variables.reverse()).find((name) => env[name]?.trim());
  if (!variable && choice.apiKeyHelper && !tokenIsForeign) return fromHelper(choice.apiKeyHelper);
  return { ...fromVariable(variable ?? preset.keyVariable), needsKey: atProvider };
}

function fromHelper(keyCommand: string): Credential {
  return { keyCommand, keySource: "the output of apiKeyHelper", needsKey: false };
}

/** The variable holds one `Name: value` a line. */
export function environmentHeaders({ headersVariable }: Provider, env: Env): Record<string, string> {
  if (!headersVariable) return {};
  const lines = (env[headersVariable] ?? "").split(/\r?\n/).filter((line) => line.trim());
  const pairs = lines.map((line, index): [string, string] => {
    const colon = line.indexOf(":");
    if (colon < 0)
      throw new UserError(`Line ${index + 1} of ${headersVariable} has no colon. Write it as Name: value.`);
    return [line.slice(0, colon), line.slice(colon + 1)];
  });
  return checkedHeaders(pairs, headersVariable);
}

function namedHeaders({ headers = {} }: NamedModel, env: Env): Record<string, string> {
  const expand = (value: string): string =>
    value.replace(/\$\{(\w+)\}/g, (_, name: string) => {
      if (env[name]) return env[name].trim();
      throw new UserError(
        `A header of this model takes its value from ${name}, which is not set. Set it and try again.`,
      );
    });
  const pairs = Object.entries(headers).map(([name, value]): [string, string] => [name, expand(value)]);
  return checkedHeaders(pairs, `the model's "headers"`);
}

/** Names become lower case. A message never quotes a header, which may hold a key. */
function checkedHeaders(pairs: [string, string][], source: string): Record<string, string> {
  const tidy = pairs.map(([name, value]): [string, string] => [name.trim().toLowerCase(), value.trim()]);
  const bad = tidy.findIndex(([name, value]) => !/^[\w!#$%&'*+.^`|~-]+$/.test(name) || /[^\t\x20-\x7e]/.test(value));
  if (bad < 0) return Object.fromEntries(tidy);
  throw new UserError(
    `Header ${bad + 1} in ${source} holds a character that HTTP forbids, such as a space in its name or a curly quote. Type it again.`,
  );
}

/** The values that open a door, among these headers. */
export function credentialsIn(headers: Record<string, string> = {}): string[] {
  return Object.entries(headers)
    .filter(([name]) => /auth|key|token|secret|cookie|passw|credential|signature/i.test(name))
    .map(([, value]) => value.replace(/^\s*(Bearer|Basic|Token)\s+/i, ""));
}
