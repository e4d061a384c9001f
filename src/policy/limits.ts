// Restrictions from Claude Code's files that no permission rule can express. They hold whatever the flags say.
import { matchesWildcard } from "./rules.js";
import type { PermissionMode } from "./types.js";

/** A string in here is the path of the settings file that sets the limit, so that a denial can name it. */
export interface PolicyLimits {
  forbiddenModes?: Partial<Record<PermissionMode, string>>;
  noReadsOutside?: string;
  noWritesOutside?: string;
  noUnsandboxedCommands?: string;
  requiresSandbox?: string;
  /** A call that would ask the user is denied. */
  noQuestions?: string;
  /** Nothing may add an allow rule, not even a skill. */
  fixedAllowRules?: boolean;
  /** A host that is not on the allow-list is denied, not asked about. */
  onlyListedHosts?: boolean;
  deniedServers?: ServerRule[];
}

/** An entry of `allowedMcpServers` or `deniedMcpServers`. */
export interface ServerRule {
  serverName?: string;
  serverCommand?: string[];
  serverUrl?: string;
}

/** What an MCP server's entry starts or contacts. */
export interface ServerTarget {
  command?: string;
  args?: unknown[];
  url?: string;
}

export function matchesServer(rules: ServerRule[], name: string, { command, args = [], url }: ServerTarget): boolean {
  return rules.some(({ serverName, serverCommand, serverUrl }) => {
    if (serverCommand) return serverCommand.join("\0") === [command, ...args].join("\0");
    if (!serverUrl) return serverName === name;
    if (!url || !URL.canParse(url)) return false;

    // The host is matched by itself, so that a wildcard in it cannot reach into the path.
    const { origin, pathname } = new URL(url);
    const [, wantedOrigin = "", wantedPath = ""] = /^((?:[^/]*\/\/)?[^/]*)([^?]*)/.exec(serverUrl) ?? [];
    const bare = pathname.replace(/\/$/, "");
    const hasPath = [bare, `${bare}/`].some((path) => matchesWildcard(wantedPath || "*", path));
    return matchesWildcard(wantedOrigin.toLowerCase(), origin) && hasPath;
  });
}
