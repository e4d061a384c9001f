// The host allow-list: how hosts and entries are read, and what the list says about a host.
import { isLocalAddress } from "../net/addresses.js";
import type { Answers } from "./answers.js";
import { type Behavior, coversWholeTool, matchesWildcard, namesTool, type Rule } from "./rules.js";

/** A host in its one spelling: lower-case ASCII, no final dot, IPv6 in brackets, and "localhost" for loopback. */
export interface Target {
  host: string;
  port: number;
}

/** Its host may also be `*` or `*.name`. Without a port it covers them all. */
export type HostEntry = Pick<Target, "host"> & Partial<Target>;

export interface HostList {
  allowed: HostEntry[];
  denied: HostEntry[];
  /** The built-in list. It lapses without a sandbox, and does not overrule a permission mode or a rule for WebFetch. */
  isDefault?: boolean;
}

/**
 * "declined" is a host to which the user said no. "local" is an address of this machine or its cloud, other than
 * localhost, that the list does not name exactly; nobody is asked about those.
 */
export type HostVerdict = "allowed" | "denied" | "declined" | "local" | "unlisted";

/** The subject of the answer that lifts the default list for a project. */
export const EVERY_HOST = "*";

export const HTTPS_PORT = 443;
const AUTHORITY = /^(\[[\da-f:.]+\]|[^\s:/\\?#@[\]%]+)(?::(\d{1,5}))?$/i;
const NAME = /^[\w-]+(\.[\w-]+)*$/;
const MAX_NAME_CHARACTERS = 253;
const MAX_PORT = 65_535;
const LOOPBACK_NAMES = ["127.0.0.1", "[::1]"];

/** Reads `host` or `host:port`. The URL parser undoes other spellings, such as 0x7f.1 and full-width letters. */
export function parseAuthority(text: string): HostEntry | undefined {
  const [, written, digits] = AUTHORITY.exec(text) ?? [];
  if (!written || !URL.canParse(`http://${written}`)) return undefined;
  const host = new URL(`http://${written}`).hostname.replace(/\.$/, "");
  const port = digits === undefined ? undefined : Number(digits);
  if (host.length > MAX_NAME_CHARACTERS || !(host.startsWith("[") || NAME.test(host))) return undefined;
  if (port === 0 || Number(port) > MAX_PORT) return undefined;
  return { host: LOOPBACK_NAMES.includes(host) ? "localhost" : host, port };
}

export function targetOf({ protocol, host }: URL): Target | undefined {
  const named = parseAuthority(host);
  return named && { host: named.host, port: named.port ?? (protocol === "https:" ? HTTPS_PORT : 80) };
}

/** People also paste an address, as in `https://example.com/`. One with a path is refused, as no path can be enforced. */
export function parseHostEntry(text: string): HostEntry | undefined {
  const bare = text.trim().replace(/^https?:\/\/|\/$/gi, "");
  if (!bare.startsWith("*")) return parseAuthority(bare);
  // The URL parser refuses a star, so a letter stands in for it.
  const entry = /^\*($|[.:])/.test(bare) ? parseAuthority(`x${bare.slice(1)}`) : undefined;
  return entry && { ...entry, host: `*${entry.host.slice(1)}` };
}

export function withoutBrackets(host: string): string {
  return host.replace(/^\[|\]$/g, "");
}

/** The allow-list entry that would allow the target. */
export function entryFor({ host, port }: Target): string {
  return host === "localhost" ? `${host}:${port}` : host;
}

/** Whether the specifier of a rule such as `WebFetch(domain:*.example.com)` covers `host` or `host:port`. */
export function matchesDomain(specifier: string, authority: string, exact = false): boolean {
  const domain = specifier.toLowerCase().replace(/^domain:\s*/, "");
  if (exact) return domain === authority;
  return [authority, authority.replace(/:\d+$/, "")].some((name) => matchesWildcard(domain, name));
}

/** A denial wins. `WebFetch(domain:…)` rules count as entries of the list, unless answering "always" made them. */
export function judgeHost(
  { allowed, denied }: HostList,
  rules: readonly Rule[],
  { host, port }: Target,
  answers?: Answers,
): HostVerdict {
  const covers = (entry: HostEntry): boolean => (entry.port ?? port) === port && matchesWildcard(entry.host, host);
  const ruled = rules
    .filter((rule) => namesTool(rule, "WebFetch") && !rule.exact && !coversWholeTool(rule))
    .filter(({ specifier = "" }) => matchesDomain(specifier, `${host}:${port}`));
  const hasRule = (wanted: Behavior): boolean => ruled.some(({ behavior }) => behavior === wanted);
  if (denied.some(covers) || hasRule("deny")) return "denied";

  // No wildcard opens a service of this machine.
  const isLocal = host === "localhost" || isLocalAddress(withoutBrackets(host));
  const isListed = isLocal
    ? allowed.some((entry) => entry.host === host && entry.port === port) ||
      ruled.some(({ specifier = "" }) => matchesDomain(specifier, `${host}:${port}`, true))
    : allowed.some(covers) || hasRule("allow");
  if (isListed && !hasRule("ask")) return "allowed";
  if (isLocal && host !== "localhost") return "local";
  const answer = answers?.get("host", entryFor({ host, port }));
  if (answer === undefined) return "unlisted";
  return answer ? "allowed" : "declined";
}
