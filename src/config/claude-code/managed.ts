// An administrator's settings. They win over every other file, the environment and the flags.
import { UserError } from "../../base/errors.js";
import { parseHostEntry } from "../../policy/hosts.js";
import type { Config } from "../config.js";
import type { Loading } from "../settings.js";
import type { SettingsLayer } from "../settings-file.js";
import { usesCloud } from "./environment.js";
import { type ClaudeFile, fileWith, isLocked } from "./limits.js";
import type { ClaudeSettings } from "./schema.js";
import { isStricter } from "./translate.js";

/** These say who may use the model, or that the policy lies elsewhere. We can check none of them. */
const GUARDS_THE_START = [
  "forceLoginMethod",
  "forceLoginOrgUUID",
  "allowedProviders",
  "policyHelper",
  "forceRemoteSettingsRefresh",
];
/** We know of no marketplace, so with one of these only the administrator's own plugins load. */
const GUARDS_PLUGINS = ["strictKnownMarketplaces", "allowedMarketplaces", "blockedMarketplaces"];

export function refuseUnmet(managed: ClaudeFile[]): void {
  for (const { source, data } of managed) {
    const key = usesCloud(data.env) ? "a cloud provider" : GUARDS_THE_START.find((each) => data[each]);
    if (!key) continue;
    throw new UserError(
      `${source.name} sets ${key}, which minicoder cannot honour, so it does not start. Ask your administrator.`,
    );
  }
}

/** Takes out of a file what only an administrator may set. */
export function restrictLayer({ source, file }: SettingsLayer, managed: ClaudeFile[], { ignored }: Loading): void {
  const locks = (test: (data: ClaudeSettings) => unknown): boolean => fileWith(managed, test) !== undefined;
  function drop<T extends object>(part: T | undefined, key: keyof T & string, isForbidden: boolean): void {
    if (!isForbidden || !part || Object.keys(part[key] ?? {}).length === 0) return;
    delete part[key];
    ignored(source.name, `${key}, as managed settings allow none from here`);
  }
  const noHooks = locks((data) => data.allowManagedHooksOnly) || isLocked(managed, "hooks");
  drop(file, "hooks", noHooks);
  drop(
    file.permissions,
    "allow",
    locks((data) => data.allowManagedPermissionRulesOnly),
  );
  drop(
    file.sandbox,
    "allowRead",
    locks(({ sandbox }) => sandbox?.filesystem?.allowManagedReadPathsOnly),
  );
  drop(
    file.sandbox,
    "excludedCommands",
    locks(({ sandbox }) => sandbox?.allowManagedExcludedCommandsOnly),
  );
}

/** Takes back what the flags loosened, and what the administrator lets nobody else bring. */
export function enforceManaged(
  config: Config,
  managed: ClaudeFile[],
  layers: SettingsLayer[],
  { options }: Loading,
): void {
  const { permissions, sandbox, sources, warn, ignored } = config;
  const locks = (test: (data: ClaudeSettings) => unknown): boolean => fileWith(managed, test) !== undefined;
  for (const { source, file } of layers) {
    const mode = file.permissions?.defaultMode;
    if (mode && mode !== "auto" && !isStricter(permissions.mode, mode)) {
      if (options.permissionMode)
        warn(`${source.name} starts every run in ${mode} mode, so ${permissions.mode} was not taken.`);
      permissions.mode = mode;
    }
    if (file.sandbox?.network === false) sandbox.network = false;
    if (file.sandbox?.enabled && !sandbox.enabled) {
      warn(`${source.name} requires the sandbox, so it stays on.`);
      sandbox.enabled = true;
    }
  }
  if (permissions.hosts && locks(({ sandbox }) => sandbox?.network?.allowManagedDomainsOnly)) {
    const named = managed.flatMap(({ data }) => data.sandbox?.network?.allowedDomains ?? []);
    permissions.hosts.allowed = named.flatMap((host) => parseHostEntry(host) ?? []);
  }

  function keep<T>(list: T[], nameOf: (item: T) => string, stays: (item: T) => boolean = () => false): T[] {
    for (const item of list) if (!stays(item)) ignored(nameOf(item), "all of it, as managed settings forbid it");
    return list.filter(stays);
  }
  const pathOf = ({ path }: { path: string }): string => path;
  if (locks((data) => data.allowManagedPermissionRulesOnly)) {
    const own = layers.flatMap(({ file }) => file.permissions?.allow ?? []);
    permissions.allow = keep(
      permissions.allow,
      ({ rule }) => `the allow rule ${rule}`,
      ({ rule }) => own.includes(rule),
    );
  }
  if (locks((data) => GUARDS_PLUGINS.some((key) => data[key]))) {
    sources.plugins = keep(sources.plugins, pathOf, ({ by }) => by === "managed");
  }
  const noSideloads = locks((data) => data.disableSideloadFlags);
  if (noSideloads) sources.plugins = keep(sources.plugins, pathOf, ({ installed }) => installed !== undefined);
  if (locks((data) => data.allowManagedHooksOnly)) sources.runsHooks = false;
  if (isLocked(managed, "hooks")) sources.onlyPluginHooks = true;
  if (locks((data) => data.disableAllHooks)) {
    sources.hooks = [];
    // The hooks of an administrator's plugin run whatever `runsHooks` says.
    for (const plugin of sources.plugins) if (plugin.by === "managed") plugin.by = "user";
  }
  // An extension can do all that a hook can.
  if (noSideloads || locks((data) => data.allowManagedHooksOnly) || isLocked(managed, "hooks")) {
    sources.extensionFiles = keep(sources.extensionFiles, String);
  }
  if (isLocked(managed, "skills")) {
    sources.skills = keep(sources.skills, pathOf);
    sources.commands = keep(sources.commands, pathOf);
  }
  if (isLocked(managed, "agents")) sources.agents = keep(sources.agents, pathOf);
  if (sources.inlineAgents && (noSideloads || isLocked(managed, "agents"))) {
    ignored("--agents", "all of it, as managed settings forbid it");
    sources.inlineAgents = undefined;
  }
}
