// The shape of `.mcp.json`. It is lenient: an entry that cannot be used fails alone, when it is started.
import type { Transport } from "@modelcontextprotocol/client";
import * as z from "zod";
import { describeIssues } from "../files/config-file.js";
import { unknownKeys } from "./setting-kinds.js";

const value = z.union([z.string(), z.number(), z.boolean()]);

const toolNames = z.array(z.string()).optional();

const oauthSchema = z.looseObject({
  clientId: z.string().optional().describe("A client that is registered already"),
  clientSecret: z.string().optional().describe("That client's secret"),
  clientMetadataUrl: z.string().optional().describe("The HTTPS address of a document that describes the client"),
  callbackPort: z.int().min(1).max(65_535).optional().describe("The port for the browser's return; default: any"),
  scope: z.string().optional().describe("Scopes to ask for, with spaces between them"),
});
export type OAuthConfig = z.infer<typeof oauthSchema>;

/** It keeps unknown fields, so that they can be reported. */
export const mcpServerSchema = z.looseObject({
  type: z.string().optional().describe("stdio (the default with a command), http (the default with a URL) or sse"),
  command: z.string().optional().describe("The program to start"),
  args: z.array(value).optional().describe("Its arguments"),
  env: z.record(z.string(), value).optional().describe("Variables to add to its environment"),
  cwd: z.string().optional().describe("The folder to start it in; default: the work dir"),
  url: z.string().optional().describe("The address of an HTTP server"),
  headers: z.record(z.string(), value).optional().describe("Sent with each HTTP request"),
  disabled: z.boolean().optional().describe("Keeps the entry without starting it"),
  oauth: oauthSchema.optional().describe("For /mcp login, where the server does not register clients by itself"),
  alwaysLoad: z.boolean().optional().describe("Never defers the schemas of its tools"),
  includeTools: toolNames.describe("Offers only these of its tools"),
  excludeTools: toolNames.describe("Never offers these of its tools"),
  disabledTools: toolNames.describe("The same as excludeTools"),
});

export function unknownFields({ fault: _, ...config }: McpServerConfig): string[] {
  return unknownKeys(config, mcpServerSchema);
}

/** `fault` says why the entry could not be read. */
export type McpServerConfig = z.infer<typeof mcpServerSchema> & { fault?: string };

export const mcpServersSchema = z.record(
  z.string(),
  z.unknown().transform((entry): McpServerConfig => {
    const { data, error } = mcpServerSchema.safeParse(entry);
    return error ? { fault: describeIssues(error), disabled: Object(entry).disabled === true } : data;
  }),
);

export const mcpConfigSchema = z.object({ mcpServers: mcpServersSchema.default({}) });

export interface ConfiguredServer {
  name: string;
  config: McpServerConfig;
  /** True for a project's own servers. */
  sandboxed: boolean;
  isFromFlag?: boolean;
  pluginRoot?: string;
}

export function listServers(servers: Record<string, McpServerConfig> = {}, sandboxed = false): ConfiguredServer[] {
  return Object.entries(servers).map(([name, config]) => ({ name, config, sandboxed }));
}

export type McpServer = ConfiguredServer | { name: string; transport: Transport };

/** All that starting a server would do, for the question whether to trust it. */
export function describeServer(
  name: string,
  { command, args = [], url, env, headers, cwd, oauth, fault }: McpServerConfig,
): string {
  const target = [command, ...args, url, fault && "(its entry cannot be read)"]
    .filter((word) => word !== undefined)
    .join(" ");
  const extras = JSON.stringify({ cwd, env, headers, oauth });
  return `MCP server ${name}: ${target}${extras === "{}" ? "" : ` ${extras}`}`;
}
