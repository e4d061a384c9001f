// The shape of `.mcp.json`. It is lenient: an entry that cannot be used fails alone, when it is started.
import type { Transport } from "@modelcontextprotocol/client";
import * as z from "zod";
import { describeIssues } from "../files/config-file.js";

const value = z.union([z.string(), z.number(), z.boolean()]);

export const mcpServerSchema = z.object({
  type: z.string().optional().describe("stdio (the default with a command), http (the default with a URL) or sse"),
  command: z.string().optional().describe("The program to start"),
  args: z.array(value).optional().describe("Its arguments"),
  env: z.record(z.string(), value).optional().describe("Variables to add to its environment"),
  cwd: z.string().optional().describe("The folder to start it in; default: the work dir"),
  url: z.string().optional().describe("The address of an HTTP server"),
  headers: z.record(z.string(), value).optional().describe("Sent with each HTTP request"),
  disabled: z.boolean().optional().describe("Keeps the entry without starting it"),
});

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
  pluginRoot?: string;
}

export type McpServer = ConfiguredServer | { name: string; transport: Transport };

/** All that starting a server would do, for the question whether to trust it. */
export function describeServer(
  name: string,
  { command, args = [], url, env, headers, cwd, fault }: McpServerConfig,
): string {
  const target = [command, ...args, url, fault && "(its entry cannot be read)"]
    .filter((word) => word !== undefined)
    .join(" ");
  const extras = JSON.stringify({ cwd, env, headers });
  return `MCP server ${name}: ${target}${extras === "{}" ? "" : ` ${extras}`}`;
}
