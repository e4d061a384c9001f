// `env` and `apiKeyHelper`. A key in Claude Code's files goes only to the endpoint that Claude Code would send it to.
import { attempt } from "../../base/errors.js";
import type { Env } from "../../files/places.js";
import {
  type ApiKey,
  type ClaudeCodeKey,
  ANTHROPIC_KEY_VARIABLES as KEY_VARIABLES,
  parseBaseUrl,
  variablesInHeaders,
} from "../../model/endpoint.js";
import { ANTHROPIC_URL, isAnthropicRoute, PROVIDERS, presetFor } from "../../model/providers.js";
import type { SettingsLayer } from "../layers.js";
import { isProjectFile, type LoadContext } from "../options.js";
import { type ClaudeFile, managedFiles } from "./files.js";

const CLOUDS = ["BEDROCK", "VERTEX", "FOUNDRY"];
/** These variables describe the endpoint, so they are taken together with it or not at all. */
const OF_THE_ENDPOINT = /^ANTHROPIC_(BASE_URL|API_KEY|AUTH_TOKEN|CUSTOM_HEADERS|MODEL|DEFAULT_[A-Z]+_MODEL)$/;
/** These variables say where the settings are, so a settings file comes too late to set them. */
const TOO_LATE = /^(HOME|CLAUDE_CONFIG_DIR|MINICODER_\w+)$/;
const NOT_READ_BY_US =
  /^(CLAUDE_|ANTHROPIC_|DISABLE_|ENABLE_|OTEL_|MAX_|BASH_(MAX|DEFAULT)_|API_TIMEOUT|NODE_EXTRA_CA)/;
const STEERS_REQUESTS = /^(ANTHROPIC_\w+|OPENAI_\w+|(HTTPS?|ALL|NO)_PROXY)$/i;

export interface ClaudeEnvironment {
  /** The process's variables, to which each file's `variables` are added on merging. */
  env: Env;
  variables: Map<ClaudeFile, Env>;
  /** The files' API key. It is kept out of `env`, so that no other endpoint and no child process gets it. */
  key?: ClaudeCodeKey;
  /** Every API key that was seen, used or not, so that all can be masked. */
  allKeys: string[];
  /** False when the run uses another endpoint than Claude Code's, where the files' names for models may mean nothing. */
  sharesEndpoint: boolean;
  /** The only endpoint that managed settings allow. */
  requiredUrl?: string;
}

export function readEnvironment(files: ClaudeFile[], own: SettingsLayer[], context: LoadContext): ClaudeEnvironment {
  const { options, ignored } = context;
  const shell = options.env ?? process.env;
  const usable = files.filter(({ source }) => !isProjectFile(source));
  const managed = managedFiles(files);
  const requiredUrl = urlIn(variablesOf(managed));
  // The strongest file's endpoint gets no key that a weaker file has for another.
  const strongestUrl = urlIn(variablesOf(usable));
  const chosen = usable.filter(({ data }) => (urlIn(data.env) ?? strongestUrl) === strongestUrl);
  const credential = findCredential(chosen);
  const url = strongestUrl ?? urlIn(shell) ?? ANTHROPIC_URL;
  const conflict = requiredUrl ? undefined : findConflict(variablesOf(chosen), credential, own, context);

  // When an administrator's endpoint replaces the environment's, the environment's keys and headers are not meant for it.
  const env = { ...shell };
  if (requiredUrl && (urlIn(shell) ?? requiredUrl) !== requiredUrl) {
    for (const name of [...KEY_VARIABLES, "ANTHROPIC_CUSTOM_HEADERS"]) delete env[name];
  }

  // An endpoint that only the files name gets the files' key, even if the environment has one.
  const isOnlyInFiles = url !== (urlIn(shell) ?? ANTHROPIC_URL) && !options.baseUrl;
  const outranksVariables = isOnlyInFiles || findCredential(managed) !== undefined;
  const key = credential && !conflict ? { ...credential, address: url, outranksVariables } : undefined;

  const shellKey = KEY_VARIABLES.find((name) => env[name]?.trim() && env[name]?.trim() !== key?.key);
  if (key && shellKey && outranksVariables) ignored(shellKey, `not sent to ${url}, which gets ${key.source}`);
  else if (key && shellKey) ignored(key.source, `not used, as the environment has ${shellKey}`);

  function whyNoEndpoint(file: ClaudeFile): string | undefined {
    if (isProjectFile(file.source)) return "a project cannot set an endpoint or a key";
    return chosen.includes(file) ? conflict : "stronger settings name another endpoint";
  }

  function whyRefused(file: ClaudeFile, name: string): string | undefined {
    if (TOO_LATE.test(name)) return "only the environment can set it";
    const isProject = isProjectFile(file.source);
    const isOfEndpoint = isProject ? steersRequests(name, own) : OF_THE_ENDPOINT.test(name);
    if (isOfEndpoint && whyNoEndpoint(file)) return whyNoEndpoint(file);
    if (managed.includes(file) || KEY_VARIABLES.includes(name)) return undefined;
    if (isProject && Object.hasOwn(variablesOf(managed), name)) return "managed settings set it too";
    return env[name] ? "the environment sets it too" : undefined;
  }

  function acceptedVariables(file: ClaudeFile): Env {
    const { source, data } = file;
    const whyNoHelper = data.apiKeyHelper && whyNoEndpoint(file);
    if (whyNoHelper) ignored(source.name, `apiKeyHelper, as ${whyNoHelper}`);
    const accepted = Object.entries(data.env ?? {}).filter(([name, value]) => {
      const refusal = value === undefined ? "its value is not text" : whyRefused(file, name);
      const isSetAlready = value !== undefined && env[name] === value;
      const isPassedOn = NOT_READ_BY_US.test(name) && !OF_THE_ENDPOINT.test(name);
      if (refusal && !isSetAlready) ignored(source.name, `env.${name}, as ${refusal}`);
      else if (isPassedOn) ignored(source.name, `env.${name}, as minicoder only passes it on to commands`);
      // ANTHROPIC_MODEL would win over minicoder's own settings, so it is read as the file's `model`.
      return !refusal && !KEY_VARIABLES.includes(name) && name !== "ANTHROPIC_MODEL";
    });
    return Object.fromEntries(accepted);
  }

  const isSameAddress = !options.baseUrl || tidyUrl(options.baseUrl) === url;
  return {
    env,
    variables: new Map(files.map((file) => [file, acceptedVariables(file)])),
    key,
    requiredUrl,
    sharesEndpoint: !conflict && isAnthropicRoute(options) && isSameAddress,
    allKeys: [...usable.map(({ data }) => data.env), shell].flatMap((each) =>
      KEY_VARIABLES.flatMap((name) => each?.[name] ?? []),
    ),
  };
}

/** Whether the variable could say where requests go, or with which key. */
function steersRequests(name: string, own: SettingsLayer[]): boolean {
  const models = own.flatMap(({ file }) => Object.values(file.models ?? {}));
  const reserved = [
    ...Object.values(PROVIDERS).flatMap((each) => [each.keyVariable, each.urlVariable, each.headersVariable]),
    ...models.flatMap(({ apiKeyEnv, headers }) => [apiKeyEnv, ...variablesInHeaders(headers)]),
  ];
  return name !== "ANTHROPIC_MODEL" && (STEERS_REQUESTS.test(name) || reserved.includes(name));
}

/** A value that is not text is undefined by now, and must not erase another file's. */
function variablesOf(files: ClaudeFile[]): Env {
  const entries = files.flatMap(({ data }) => Object.entries(data.env ?? {}));
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

function urlIn(env: Env = {}): string | undefined {
  const text = env.ANTHROPIC_BASE_URL?.trim();
  return text ? tidyUrl(text) : undefined;
}

/** A bad address is reported when a model is chosen, and only if it is used. */
function tidyUrl(text: string): string {
  return attempt(() => parseBaseUrl(text, presetFor("anthropic"))) ?? text;
}

type Credential = Omit<ApiKey, "address">;

/** The API key or the `apiKeyHelper` of the strongest file that has one. */
function findCredential(files: ClaudeFile[]): Credential | undefined {
  for (const { source, data } of files.toReversed()) {
    const name = KEY_VARIABLES.find((each) => data.env?.[each]?.trim());
    if (name) return { key: data.env?.[name]?.trim(), source: `${name} in ${source.name}` };
    if (data.apiKeyHelper) return { keyCommand: data.apiKeyHelper, source: "the output of apiKeyHelper" };
  }
  return undefined;
}

/** Why the files' endpoint cannot be used, if so: the user has named another, or has a key that is meant for another. */
function findConflict(
  fromFiles: Env,
  credential: Credential | undefined,
  own: SettingsLayer[],
  { options }: LoadContext,
): string | undefined {
  const shell = options.env ?? process.env;
  if (usesCloud(fromFiles)) return "minicoder cannot sign in to Bedrock, Vertex or Foundry";
  const url = urlIn(fromFiles);
  const named = options.baseUrl ? tidyUrl(options.baseUrl) : urlIn(shell);
  if (!url || url === named) return undefined;
  if (named) return "this run uses another endpoint";
  if (options.apiKey || own.some(({ source, file }) => file.apiKeyHelper && !isProjectFile(source))) {
    return "minicoder has a key of its own, which is not meant for that endpoint";
  }
  // Where the files have no key, the one in the environment is what Claude Code sends to their endpoint.
  const shellKeys = KEY_VARIABLES.flatMap((name) => shell[name]?.trim() || []);
  const hasAnthropicKey = shellKeys.some((key) => key.startsWith("sk-ant-") && key !== credential?.key);
  return credential && hasAnthropicKey ? "the environment has a key for Anthropic's own endpoint" : undefined;
}

export function usesCloud(env: Env = {}): boolean {
  return CLOUDS.some((cloud) => /^(1|true)$/i.test(env[`CLAUDE_CODE_USE_${cloud}`] ?? ""));
}
