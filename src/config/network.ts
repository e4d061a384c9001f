// The setting `sandbox.network`, and the allow-list of hosts that follows from it.
import * as z from "zod";
import { oneLine } from "../base/text.js";
import type { Env } from "../files/places.js";
import { type HostEntry, type HostList, parseHostEntry } from "../policy/hosts.js";
import type { LoadContext, SettingsSource } from "./options.js";
import { localServices, registryHosts } from "./registries.js";
import { listOf, type Setting } from "./setting-kinds.js";

const HOST_ADVICE = "a host such as example.com, *.example.com, example.com:8443 or localhost:5432";

const hostsSchema = z.looseObject({
  allowedDomains: listOf(z.string())
    .optional()
    .describe("Hosts that may be reached: `example.com`, `*.example.com`, `localhost:5432`"),
  deniedDomains: listOf(z.string().refine(parseHostEntry, `expected ${HOST_ADVICE}`))
    .optional()
    .describe("Hosts that are never reached, nor asked about"),
});
export type WrittenNetwork = boolean | "ask" | z.infer<typeof hostsSchema>;

export interface Network {
  enabled: boolean;
  /** Which allow-list holds: minicoder's default, one written in the settings, or none. */
  list: "default" | "written" | "none";
  /** An administrator wrote the list, so no flag lifts it. */
  isManaged: boolean;
  hasRegistries: boolean;
  allowed: string[];
  denied: string[];
}

/** A project may impose a list, but needs trust for each host on it: that host joins the user's own list. */
export const network: Setting<WrittenNetwork, Network> = {
  schema: z
    .union(
      [z.boolean(), z.literal("ask"), hostsSchema],
      'expected true, false, "ask" or {"allowedDomains": ["example.com"]}',
    )
    .describe(
      'True is --network open, "ask" is --network ask, false is --no-network, and an object is [your own list](safety.md#a-list-of-your-own)',
    ),
  initial: { enabled: true, list: "default", isManaged: false, hasRegistries: false, allowed: [], denied: [] },
  merge(current, written, { source, isTrusted }) {
    if (written === false) return { ...current, enabled: false };
    const merged = { ...current };
    merged.isManaged ||= source.scope === "managed" && typeof written === "object";
    // A list of hosts in Claude Code's files only narrows: it does not give back a network that was cut.
    if (source.claude && !current.enabled) return merged;
    merged.enabled ||= isTrusted("give commands the network");
    if (written !== true) merged.list = "written";
    else if (current.list !== "none" && isTrusted("lift the host allow-list")) merged.list = "none";
    merged.hasRegistries ||= written === "ask" && isTrusted("allow connections to the package registries");
    const { allowedDomains = [], deniedDomains = [] } = typeof written === "object" ? written : {};
    const trustedHosts = allowedDomains.filter((host) => isTrusted(`allow connections to ${host}`));
    merged.allowed = [...current.allowed, ...trustedHosts];
    merged.denied = [...current.denied, ...deniedDomains];
    return merged;
  },
};

/** Undefined when commands may reach every host. */
export function hostList(setting: Network, { options, places }: LoadContext, env: Env): HostList | undefined {
  const flag = options.network;
  const isLifted = flag === "open" ? !setting.isManaged : setting.list === "none" && flag !== "ask";
  if (isLifted) return undefined;
  const isDefault = setting.list === "default" && flag !== "ask";
  const hasUsual = isDefault || setting.hasRegistries || flag === "ask";
  const usual = hasUsual ? [...registryHosts(places.userHome, env), ...localServices(env)] : [];
  return { allowed: parseHosts([...setting.allowed, ...usual]), denied: parseHosts(setting.denied), isDefault };
}

export function parseHosts(texts: string[]): HostEntry[] {
  return texts.flatMap((text) => parseHostEntry(text) ?? []);
}

export function warnOfBadHosts(allowed: string[], source: SettingsSource, { warn }: LoadContext): void {
  for (const text of allowed) {
    const entry = parseHostEntry(text);
    if (entry && (entry.host !== "localhost" || entry.port)) continue;
    warn(`${source.name}: ignored "${oneLine(text, 80)}" in sandbox.network.allowedDomains. Write ${HOST_ADVICE}.`);
  }
}
