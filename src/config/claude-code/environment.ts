// `env` and `apiKeyHelper`. A key in Claude Code's files goes only to the endpoint that Claude Code would send it to.
import { attempt } from "../../base/errors.js";
import type { Env } from "../../files/places.js";
import { credentialsIn, parseBaseUrl } from "../../model/endpoint.js";
import { ANTHROPIC_URL, isAnthropicRoute, PROVIDERS, presetFor } from "../../model/providers.js";
import type { Model, NamedModel } from "../../model/types.js";
import type { Loading, SettingChange, Settings } from "../settings.js";
import { isProjects, type SettingsLayer } from "../settings-file.js";
import { type ClaudeFile, managedOnes } from "./limits.js";

const KEY_VARIABLES = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"];
const CLOUD_VARIABLE = /^CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY)$/;
/** These describe the endpoint, so they are taken together with it or not at all. */
const OF_THE_ENDPOINT = /^ANTHROPIC_(BASE_URL|API_KEY|AUTH_TOKEN|CUSTOM_HEADERS|MODEL|DEFAULT_[A-Z]+_MODEL)$/;
/** These have done their work before any settings are read. */
const TOO_LATE = /^(HOME|CLAUDE_CONFIG_DIR|MINICODER_\w+)$/;
const NOT_READ_BY_US =
  /^(CLAUDE_|ANTHROPIC_|DISABLE_|ENABLE_|OTEL_|MAX_|BASH_(MAX|DEFAULT)_|API_TIMEOUT|NODE_EXTRA_CA)/;
const STEERS_REQUESTS = /^(ANTHROPIC_\w+|OPENAI_\w+|(HTTPS?|ALL|NO)_PROXY)$/i;

export interface ClaudeEnvironment {
  /** The process's variables with the files' added. A project's join them once it is trusted. */
  env: Record<string, string | undefined>;
  /** Those that an administrator has set. */
  managedNames: string[];
  /** False when the run uses another endpoint than Claude Code's, where the files' names for models may mean nothing. */
  sharesEndpoint: boolean;
  /** Managed settings allow no other. */
  requiredUrl?: string;
  /** The files' keys. They are in no environment, so that no other endpoint and no child process gets them. */
  keys: string[];
  /** Gives the files' key to a model that is at their endpoint. */
  lendKey(model: Model): void;
}

export function readEnvironment(files: ClaudeFile[], own: SettingsLayer[], loading: Loading): ClaudeEnvironment {
  const { options, ignored } = loading;
  const shell = options.env ?? process.env;
  const env = { ...shell };
  const usable = files.filter(({ source }) => !isProjects(source));
  const managed = managedOnes(files);
  const requiredUrl = urlIn(variablesOf(managed));
  // The strongest file's endpoint gets no key that a weaker file has for another.
  const strongestUrl = urlIn(variablesOf(usable));
  const chosen = usable.filter(({ data }) => (urlIn(data.env) ?? strongestUrl) === strongestUrl);
  const theirs = variablesOf(chosen);
  const credential = findCredential(chosen);
  const url = strongestUrl ?? urlIn(shell) ?? ANTHROPIC_URL;
  const rival = requiredUrl ? undefined : rivalOf(theirs, credential, own, loading);

  // What the environment holds for its own endpoint is not for the administrator's.
  const isDisplaced = requiredUrl && (urlIn(shell) ?? requiredUrl) !== requiredUrl;
  const withheld = isDisplaced ? [...KEY_VARIABLES, "ANTHROPIC_CUSTOM_HEADERS"] : [];
  for (const name of withheld) delete env[name];
  // An endpoint that only the files name, and that has its key there, gets no other.
  const isPair = url !== (urlIn(shell) ?? ANTHROPIC_URL) && !options.baseUrl;
  const outranks = isPair || findCredential(managed) !== undefined;

  for (const file of usable) {
    const { source, data } = file;
    const reason = chosen.includes(file) ? rival : "stronger settings name another endpoint";
    if (reason && data.apiKeyHelper) ignored(source.name, `apiKeyHelper, as ${reason}`);
    for (const [name, value] of Object.entries(data.env ?? {})) {
      const skip = (why: string): void => ignored(source.name, `env.${name}, as ${why}`);
      const losesToShell = source.scope !== "managed" && Boolean(shell[name]) && shell[name] !== value;
      if (TOO_LATE.test(name)) skip("only the environment can set it");
      else if (reason && OF_THE_ENDPOINT.test(name)) skip(reason);
      else if (KEY_VARIABLES.includes(name)) continue;
      else if (losesToShell && !withheld.includes(name)) skip("the environment sets it too");
      // ANTHROPIC_MODEL would win over minicoder's own settings, so it is read as the file's `model`.
      else if (name !== "ANTHROPIC_MODEL") env[name] = value;
      if (NOT_READ_BY_US.test(name) && !OF_THE_ENDPOINT.test(name) && !TOO_LATE.test(name)) {
        skip("minicoder only passes it on to commands");
      }
    }
  }

  const shellKey = KEY_VARIABLES.find((name) => env[name]?.trim() && env[name]?.trim() !== credential?.key);
  if (credential && !rival && shellKey) {
    if (outranks) ignored(shellKey, `not sent to ${url}, which gets ${credential.keySource}`);
    else ignored(credential.keySource, `not used, as the environment has ${shellKey}`);
  }

  return {
    env,
    managedNames: Object.keys(variablesOf(managed)),
    requiredUrl,
    sharesEndpoint: !rival && isAnthropicRoute(options) && (!options.baseUrl || tidyUrl(options.baseUrl) === url),
    keys: [...usable.map(({ data }) => data.env), shell].flatMap((each) =>
      KEY_VARIABLES.flatMap((name) => each?.[name] ?? []),
    ),
    lendKey(model) {
      if (!credential || rival || model.baseUrl !== url || !KEY_VARIABLES.includes(model.keySource)) return;
      if (!model.key || outranks) Object.assign(model, { key: undefined }, credential, { needsKey: false });
    },
  };
}

function variablesOf(files: ClaudeFile[]): Env {
  return Object.assign({}, ...files.map(({ data }) => data.env));
}

function urlIn(env: Env = {}): string | undefined {
  const text = env.ANTHROPIC_BASE_URL?.trim();
  return text ? tidyUrl(text) : undefined;
}

/** A bad address is reported when a model is chosen, and only if it is used. */
function tidyUrl(text: string): string {
  return attempt(() => parseBaseUrl(text, presetFor("anthropic"))) ?? text;
}

type Credential = Pick<Model, "key" | "keyCommand" | "keySource">;

/** That of the strongest file which has one. */
function findCredential(files: ClaudeFile[]): Credential | undefined {
  for (const { source, data } of files.toReversed()) {
    const name = KEY_VARIABLES.find((each) => data.env?.[each]?.trim());
    if (name) return { key: data.env?.[name]?.trim(), keySource: `${name} in ${source.name}` };
    if (data.apiKeyHelper) return { keyCommand: data.apiKeyHelper, keySource: "the output of apiKeyHelper" };
  }
  return undefined;
}

/** Why the files' endpoint cannot be used, if so: the user has named another, or has a key that is meant for another. */
function rivalOf(
  theirs: Env,
  credential: Credential | undefined,
  own: SettingsLayer[],
  { options }: Loading,
): string | undefined {
  const shell = options.env ?? process.env;
  if (usesCloud(theirs)) return "minicoder cannot sign in to Bedrock, Vertex or Foundry";
  const url = urlIn(theirs);
  const named = options.baseUrl ? tidyUrl(options.baseUrl) : urlIn(shell);
  if (!url || url === named) return undefined;
  if (named) return "this run uses another endpoint";
  if (options.apiKey || own.some(({ source, file }) => file.apiKeyHelper && !isProjects(source))) {
    return "minicoder has a key of its own, which is not meant for that endpoint";
  }
  // Where the files have no key, the one in the environment is what Claude Code sends to their endpoint.
  const shellKeys = KEY_VARIABLES.flatMap((name) => shell[name]?.trim() || []);
  const hasAnthropicKey = shellKeys.some((key) => key.startsWith("sk-ant-") && key !== credential?.key);
  return credential && hasAnthropicKey ? "the environment has a key for Anthropic's own endpoint" : undefined;
}

export function usesCloud(env: Env = {}): boolean {
  return Object.entries(env).some(([name, value]) => CLOUD_VARIABLE.test(name) && /^(1|true)$/i.test(value ?? ""));
}

/** A project's variables need trust, and none of them can say where requests go or with which key. */
export function projectVariables(
  { source, data }: ClaudeFile,
  settings: Settings,
  { env, managedNames }: ClaudeEnvironment,
  { options, ignored }: Loading,
): SettingChange[] {
  const shell = options.env ?? process.env;
  const reserved = [
    ...Object.values(PROVIDERS).flatMap((each) => [each.keyVariable, each.urlVariable, each.headersVariable]),
    ...Object.values(settings.models).flatMap(variablesOfModel),
  ];
  if (data.apiKeyHelper) ignored(source.name, "apiKeyHelper, as a project cannot supply a key");
  return Object.entries(data.env ?? {}).flatMap(([name, value]): SettingChange[] => {
    const skip = (why: string): [] => {
      ignored(source.name, `env.${name}, as ${why}`);
      return [];
    };
    if (name === "ANTHROPIC_MODEL" || env[name] === value) return [];
    if (STEERS_REQUESTS.test(name) || reserved.includes(name)) return skip("a project cannot set an endpoint or a key");
    if (TOO_LATE.test(name)) return skip("only the environment can set it");
    if (managedNames.includes(name)) return skip("managed settings set it too");
    if (shell[name]) return skip("the environment sets it too");
    if (NOT_READ_BY_US.test(name)) skip("minicoder only passes it on to commands");
    const shown = credentialsIn({ [name]: value }).length > 0 ? "(hidden)" : value;
    return [{ apply: () => Object.assign(env, { [name]: value }), risks: [`set the variable ${name}=${shown}`] }];
  });
}

function variablesOfModel({ apiKeyEnv, headers = {} }: NamedModel): (string | undefined)[] {
  const inHeaders = Object.values(headers).flatMap((value) => [...value.matchAll(/\$\{(\w+)\}/g)]);
  return [apiKeyEnv, ...inHeaders.map(([, name]) => name)];
}
