// Reads Claude Code's MCP servers, and its lists of those that must not start.
import { readFileSync, statSync } from "node:fs";
import * as z from "zod";
import { attempt, messageOf, UserError } from "../../base/errors.js";
import { describeIssues, readJsonFile } from "../../files/config-file.js";
import { listServers, mcpConfigSchema, mcpServersSchema } from "../mcp.js";
import type { LoadContext } from "../options.js";
import type { Locks } from "../restrictions.js";
import type { ClaudeServers } from "../servers.js";
import { readSource } from "../settings-file.js";
import { type ClaudePaths, projectKeys } from "./files.js";
import { type ClaudeFile, managedFiles, strongestFiles } from "./schema.js";

const MAX_STATE_BYTES = 256 * 1024 * 1024;

const names = z.array(z.string()).default([]);
const projectSchema = z.object({
  mcpServers: mcpServersSchema.default({}),
  disabledMcpServers: names,
  disabledMcpjsonServers: names,
  allowedTools: names,
});
const stateSchema = z.object({
  mcpServers: mcpServersSchema.default({}),
  env: z.record(z.string(), z.unknown()).default({}),
  projects: z.array(projectSchema.prefault({})),
});

export async function readServers(
  paths: ClaudePaths,
  files: ClaudeFile[],
  locks: Locks,
  context: LoadContext,
): Promise<ClaudeServers> {
  const state = await readState(paths.state, context).catch((error: unknown): ClaudeServers => {
    context.warn(
      `No MCP server of Claude Code, .mcp.json or a plugin starts, as the file that turns them off cannot be read: ${messageOf(error)}`,
    );
    return { disabled: "all" };
  });
  const managed = managedFiles(files);
  const exclusiveFile = paths.managedServers;
  const exclusive = exclusiveFile ? await readSource({ name: exclusiveFile }, mcpConfigSchema) : undefined;
  const onlyManagedList = managed.some(({ data }) => data.allowManagedMcpServersOnly);
  const withAllowList = strongestFiles(onlyManagedList ? managed : files, "allowedMcpServers");
  const disabledBySettings = files.flatMap(({ data }) => data.disabledMcpjsonServers ?? []);
  const forbidsFiles = locks.pluginOnly.includes("mcp");
  return {
    ...state,
    managed: [
      ...managed.flatMap(({ data }) => listServers(data.managedMcpServers)),
      ...listServers(exclusive?.mcpServers),
    ],
    disabledInMcpJson: [...(state.disabledInMcpJson ?? []), ...disabledBySettings],
    allowed: withAllowList.length > 0 ? withAllowList.flatMap(({ data }) => data.allowedMcpServers ?? []) : undefined,
    denied: files.flatMap(({ data }) => data.deniedMcpServers ?? []),
    exclusiveFile,
    forbidsFiles,
    forbidsFlags: forbidsFiles || locks.noSideloads,
  };
}

/** Reads ~/.claude.json. That file also keeps Claude Code's history, and can grow to tens of megabytes. */
async function readState(path: string | undefined, { places, ignored }: LoadContext): Promise<ClaudeServers> {
  if (!path) return {};
  if (statSync(path).size > MAX_STATE_BYTES) throw new UserError(`${path} is larger than 256 MiB`);
  // The second reader takes comments and names the line of a fault, but is only for small files.
  const parsed: unknown = attempt(() => JSON.parse(new TextDecoder().decode(readFileSync(path))));
  const whole = Object(parsed ?? (await readJsonFile(path, z.unknown())));
  const projects = projectKeys(places).map((folder): unknown => whole.projects?.[folder]);
  const { data, error } = stateSchema.safeParse({ ...whole, projects });
  if (error) throw new UserError(`${path}: ${describeIssues(error)}`);
  if (Object.keys(data.env).length > 0) ignored(path, "env; move it to settings.json");
  if (data.projects.some(({ allowedTools }) => allowedTools.length > 0)) {
    ignored(path, "allowedTools; move them to permissions.allow in settings");
  }
  return {
    user: listServers(data.mcpServers),
    local: data.projects.flatMap((project) => listServers(project.mcpServers)),
    disabled: data.projects.flatMap((project) => project.disabledMcpServers),
    disabledInMcpJson: data.projects.flatMap((project) => project.disabledMcpjsonServers),
  };
}
