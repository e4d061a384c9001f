// Picks the model and its endpoint from what was asked for, what the conversation has used so far, and the settings.
import { attempt, UserError } from "../base/errors.js";
import type { Secrets } from "../base/secrets.js";
import type { Env } from "../files/places.js";
import {
  type ClaudeCodeKey,
  credentialsIn,
  environmentHeaders,
  hashKey,
  hasOwnEndpoint,
  parseBaseUrl,
  variablesInHeaders,
} from "../model/endpoint.js";
import { isClaude, resolveModel } from "../model/models.js";
import { ANTHROPIC_URL, isAnthropicRoute, presetFor, providerName } from "../model/providers.js";
import type { AskedModel, ChooseModel, HeldModel, Model, ModelOrigin, NamedModel, Route } from "../model/types.js";
import type { RunOptions } from "./options.js";
import type { Settings } from "./settings.js";

interface Setup {
  options: RunOptions;
  settings: Settings;
  env: Env;
  secrets: Secrets;
  claudeCodeKey?: ClaudeCodeKey;
  storedKeys: Record<string, string>;
  warn(text: string): void;
}

export function modelChooser(setup: Setup): ChooseModel {
  const { options, settings, env, secrets } = setup;
  const flags = normaliseModel({ ...options, name: options.model });
  for (const entry of Object.values(settings.models)) maskKeysOf(entry, secrets);
  // Anthropic's headers are secrets wherever requests go, as its keys are. A fault in them is reported when they are used.
  const anthropicHeaders = attempt(() => environmentHeaders(presetFor("anthropic"), env));
  for (const value of credentialsIn(anthropicHeaders)) secrets.add(value);
  const toldOfHeaders = new Set<string>();

  /** Before a conversation has a model, the default stands for it, if that is at an address of its own. */
  function savedDefault(): HeldModel {
    const name = settings.model ?? "";
    if (!settings.models[name]?.baseUrl || env.ANTHROPIC_BASE_URL?.trim()) return {};
    const { apiKeyHelper, models: named } = settings;
    // A fault in the default is reported when that is chosen.
    const { keyCommand, key } = attempt(() => resolveModel({ ...setup, name, named, apiKeyHelper })) ?? {};
    return { name, origin: { named: true, keyPrint: hashKey(keyCommand ?? key) } };
  }

  return (request, held = {}) => {
    const asked = request ? normaliseModel(request) : flags;
    const inUse = held.name || !asked.name || asked.api ? held : savedDefault();
    const kept = keptOrigin(asked, originOf(held, settings) ?? gatewayInUse(asked, inUse, settings), env);
    const given = kept ?? (asked.provider || asked.baseUrl ? asked : { ...flags, api: asked.api ?? flags.api });
    const route = providerInUse(asked.name, given, held, setup) ?? given;
    const name = asked.name || defaultName(asked, route, held, setup);

    // The apiKey option is for the provider that the options name, or for a session that was started with that key.
    const isFlagsPreset = presetFor(route.provider, route.api) === presetFor(flags.provider, flags.api);
    const wasGivenApiKey = kept?.keyPrint !== undefined && kept.keyPrint === hashKey(options.apiKey?.trim());
    const isOnlyInSession = kept?.baseUrl && ![asked.baseUrl, flags.baseUrl].includes(kept.baseUrl);
    const model = resolveModel({
      ...route,
      name,
      named: settings.models,
      env,
      apiKey: isFlagsPreset || wasGivenApiKey ? options.apiKey : undefined,
      apiKeyHelper: settings.apiKeyHelper,
      claudeCodeKey: setup.claudeCodeKey,
      storedKeys: setup.storedKeys,
      resumed: isOnlyInSession ? kept : undefined,
      contextWindow: options.contextWindow,
    });

    if (hasOwnEndpoint(settings.models[model.name])) {
      const differs = (part: keyof Route): boolean => Boolean(asked[part]) && asked[part] !== model[part];
      // The user may have named a local server so that nothing leaves the machine.
      if (differs(asked.baseUrl ? "baseUrl" : "provider")) {
        const advice = `To use that name at another endpoint, remove it from "models" there.`;
        throw new UserError(`Your settings put "${model.name}" at ${model.baseUrl}. ${advice}`);
      }
      if (differs("api")) setup.warn(`"${model.name}" keeps its own format, ${model.api}, as your settings say.`);
      model.origin = { named: true, keyPrint: hashKey(model.keyCommand ?? model.key) };
    } else {
      model.origin = newOrigin(model, route, kept, env);
      if (model.withheldHeaders && !toldOfHeaders.has(model.baseUrl)) {
        toldOfHeaders.add(model.baseUrl);
        const advice = `To send them, put that address in ${presetFor(route.provider, model.api).urlVariable}.`;
        setup.warn(`The headers in ${model.withheldHeaders} are not sent to ${model.baseUrl}. ${advice}`);
      }
    }
    for (const secret of [model.key, ...credentialsIn(model.headers)]) secrets.add(secret);
    return model;
  };
}

function normaliseModel({ name, provider, api, baseUrl }: AskedModel): AskedModel {
  const preset = provider ? providerName(provider) : undefined;
  return {
    name: name?.trim(),
    provider: preset,
    api,
    baseUrl: baseUrl && parseBaseUrl(baseUrl, presetFor(preset, api)),
  };
}

/** A named model can be chosen at any time, so its keys are secrets from the start. */
function maskKeysOf({ provider, apiKeyEnv, apiKeyHelper, headers = {} }: NamedModel, secrets: Secrets): void {
  // A misspelt provider is reported when its model is chosen.
  const preset = provider && !apiKeyHelper ? attempt(() => presetFor(providerName(provider))) : undefined;
  const variable = apiKeyEnv ?? preset?.keyVariable;
  if (variable) secrets.addVariable(variable);
  for (const value of credentialsIn(headers)) {
    secrets.add(value);
    for (const name of variablesInHeaders({ value })) secrets.addVariable(name);
  }
}

/** A session of the first release says only which address it used. */
function originOf({ name = "", origin, endpoint }: HeldModel, settings: Settings): ModelOrigin | undefined {
  if (origin) return origin.named ? undefined : origin;
  if (!endpoint || endpoint === ANTHROPIC_URL || hasOwnEndpoint(settings.models[name])) return undefined;
  return { baseUrl: endpoint, fromVariable: true };
}

/**
 * The address of the named model in use, for another name that it could serve: a Claude's only if that model is one.
 * It gets no key but the one that it had.
 */
function gatewayInUse({ name }: AskedModel, held: HeldModel, { models }: Settings): ModelOrigin | undefined {
  const { provider, api, baseUrl, model = held.name ?? "" } = models[held.name ?? ""] ?? {};
  if (!name || !baseUrl || models[name] || (isClaude(name) && !isClaude(model))) return undefined;
  return { ...normaliseModel({ provider, api, baseUrl }), keyPrint: held.origin?.keyPrint };
}

/** The endpoint that the conversation has used so far, unless the user now names another. */
function keptOrigin(asked: Route, held: ModelOrigin | undefined, env: Env): ModelOrigin | undefined {
  if (!held || asked.provider || (asked.baseUrl && asked.baseUrl !== held.baseUrl)) return undefined;
  const { provider, baseUrl } = held;
  const api = asked.api ?? held.api;
  const preset = presetFor(provider, api);
  const isMessages = (format: Route["api"]): boolean => (format ?? presetFor(provider).api) === "messages";
  const changesAddress = isMessages(api) !== isMessages(held.api);
  const variableDecides =
    preset.urlVariable && env[preset.urlVariable]?.trim() && (held.fromVariable || changesAddress);
  if (!baseUrl || asked.baseUrl) return { ...held, api };
  if (variableDecides) return { provider, api };
  if (!changesAddress) return { ...held, api };
  return { ...held, api, baseUrl: isMessages(api) ? baseUrl.replace(/\/v1$/, "") : `${baseUrl}/v1` };
}

/** Anthropic serves only Claude, so another name that would go there stays at the provider of the named model in use. */
function providerInUse(name: string | undefined, route: Route, held: HeldModel, setup: Setup): Route | undefined {
  const { settings, env } = setup;
  const isForAnthropic = !(route.provider || route.api || route.baseUrl || env.ANTHROPIC_BASE_URL?.trim());
  if (!name || !isForAnthropic || isClaude(name) || settings.models[name]) return undefined;
  const { provider, api, baseUrl } = settings.models[held.name ?? settings.model ?? ""] ?? {};
  return provider ? normaliseModel({ provider, api, baseUrl }) : undefined;
}

/** The model when none is asked for: ANTHROPIC_MODEL, the conversation's, or the `model` setting. */
function defaultName(asked: Route, route: ModelOrigin, held: HeldModel, { settings, env }: Setup): string | undefined {
  const heldName = asked.provider && asked.provider !== held.origin?.provider ? undefined : held.name;
  if (heldName && held.origin?.named && !asked.baseUrl && !hasOwnEndpoint(settings.models[heldName])) {
    throw new UserError(
      `This session was held with "${heldName}", which is no longer in your settings. Put it back, or name another model.`,
    );
  }
  const isHeldElsewhere = hasOwnEndpoint(settings.models[heldName ?? ""]) || (route.baseUrl && !asked.baseUrl);
  if (heldName && isHeldElsewhere) return heldName;

  // The `model` setting gives way to flags if it has another endpoint, or would ask another vendor for Claude.
  const configured = settings.model;
  const entry = settings.models[configured ?? ""];
  const undoesFlags = hasOwnEndpoint(entry)
    ? route.provider || route.api || (asked.baseUrl && asked.baseUrl !== entry?.baseUrl)
    : !isAnthropicRoute(route) && isClaude(configured ?? "");
  const fromVariable = isAnthropicRoute(route) ? env.ANTHROPIC_MODEL?.trim() : undefined;
  return fromVariable || heldName || (undoesFlags ? undefined : configured);
}

/** What the session stores in order to return to this endpoint. */
function newOrigin(model: Model, route: Route, kept: ModelOrigin | undefined, env: Env): ModelOrigin {
  const { provider, api } = route;
  const { urlVariable } = presetFor(provider, model.api);
  const byVariable = !route.baseUrl && Boolean(urlVariable && env[urlVariable]?.trim());
  const hasOwnAddress = Boolean(route.baseUrl) || byVariable;
  return {
    provider,
    // An address is for one format, which a named model may have chosen.
    api: hasOwnAddress ? model.api : api,
    baseUrl: hasOwnAddress ? model.baseUrl : undefined,
    fromVariable: byVariable || kept?.fromVariable,
    keyPrint: hashKey(model.keyCommand ?? model.key) ?? kept?.keyPrint,
  };
}
