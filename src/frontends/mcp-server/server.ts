// `minicoder mcp`: offers the agent as a tool over stdio.

import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import type { CallToolResult, McpServer, ServerContext } from "@modelcontextprotocol/server";
import * as z from "zod";
import type { AgentEvent } from "../../agent/events.js";
import { loadSettings } from "../../app/resolve-config.js";
import { UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { oneLine } from "../../base/text.js";
import { unlessAborted } from "../../base/time.js";
import { VERSION } from "../../base/version.js";
import type { RunOptions } from "../../config/options.js";
import { isInside, realPath } from "../../files/paths.js";
import { ensureWorkDir, findPlaces, type Places, projectFolders } from "../../files/places.js";
import { escapeGlob, isPathRule } from "../../policy/path-rules.js";
import { Roots } from "../../policy/roots.js";
import { type Behavior, parseRule, ruleTool, sameTool, splitRules } from "../../policy/rules.js";
import { findSession } from "../../session/store.js";
import { failedTask, probeModel, runTask, TASK_DEFAULTS } from "../library/library.js";
import type { InvokeResult } from "../library/types.js";
import { tellTrouble, warn } from "../shared/stderr.js";

/** Hosts commonly give up on a call after a minute without progress. */
const HEARTBEAT_MS = 10_000;
const DEFAULT_TOOLS = ["Read", "Write", "Edit", "Bash", "TaskStop"];
const CONFIG_FILES = [".minicoder", ".claude", ".mcp.json"];

const taskRequest = z.strictObject({
  task: z.string().describe("What to do, with all the context it needs"),
  working_directory: z.string().optional().describe("The server's folder (the default) or one inside it"),
  allowed_tools: z.string().or(z.array(z.string())).optional().describe('Fewer tools, such as "Read,Grep"'),
  max_turns: z.int().positive().optional().describe("A lower limit on the model's replies"),
  system_prompt: z.string().optional().describe("Added to the agent's system prompt"),
  resume: z.string().min(1).optional().describe("The sessionId of an earlier result, to continue it"),
});
type TaskRequest = z.infer<typeof taskRequest>;

export async function serveMcp(options: RunOptions, shutdown: AbortSignal, timeoutSeconds?: number): Promise<number> {
  ensureWorkDir(options.cwd);
  const { McpServer } = await import("@modelcontextprotocol/server");
  const { serveStdio } = await import("@modelcontextprotocol/server/stdio");
  const hostGone = new AbortController();
  const stopping = AbortSignal.any([shutdown, hostGone.signal]);
  const running = new Set<Promise<InvokeResult>>();

  async function run(request: TaskRequest, context: ServerContext): Promise<InvokeResult> {
    const progress = progressReporter(context);
    const heartbeat = setInterval(progress, HEARTBEAT_MS, "working");
    const onEvent = (event: AgentEvent): void => {
      tellTrouble(event);
      if (event.type === "request_started") progress("asking the model");
      if (event.type === "tool_started") progress(oneLine(`${event.call.name} ${event.label}`, 200));
    };
    try {
      const signal = AbortSignal.any([stopping, context.mcpReq.signal]);
      const narrowed = await narrowedOptions(options, request);
      return await runTask(request.task, narrowed, { onEvent, timeoutSeconds, signal });
    } catch (error) {
      return failedTask(error);
    } finally {
      clearInterval(heartbeat);
    }
  }

  function createServer(): McpServer {
    const server = new McpServer({ name: "minicoder", version: VERSION });
    const description = `Has a coding agent do a task in ${options.cwd}: it reads, edits and runs commands, then reports.`;
    server.registerTool("invoke_minicoder", { description, inputSchema: taskRequest }, async (request, context) => {
      const task = run(request, context);
      running.add(task);
      const result = await task.finally(() => running.delete(task));
      return toolResult({ ...result }, result.status === "success");
    });
    server.registerTool("test_connection", { description: "Checks that the agent can reach its model." }, async () => {
      const result = await probeModel(options);
      return toolResult({ ...result }, result.ok);
    });
    return server;
  }

  const connection = serveStdio(createServer, { onerror: (error) => warn(oneLine(error.message, 300)) });
  for (const event of ["end", "close"]) process.stdin.on(event, () => hostGone.abort());
  process.stdout.on("error", () => hostGone.abort());
  await unlessAborted(new Promise(() => {}), stopping).catch(() => {});
  await Promise.all(running);
  await connection.close();
  return 0;
}

function progressReporter({ mcpReq }: ServerContext): (message: string) => void {
  const progressToken = mcpReq._meta?.progressToken;
  let progress = 0;
  return (message) => {
    if (progressToken === undefined) return;
    const params = { progressToken, progress: ++progress, message };
    mcpReq.notify({ method: "notifications/progress", params }).catch(() => {});
  };
}

function toolResult(result: JsonObject, ok: boolean): CallToolResult {
  return {
    content: [{ type: "text", text: JSON.stringify(result) }],
    structuredContent: result,
    isError: !ok,
  };
}

/** The request comes from another model, so it can only narrow the server's options. */
async function narrowedOptions(server: RunOptions, request: TaskRequest): Promise<RunOptions> {
  const places = findPlaces(server.cwd, server.env ?? process.env);
  const session = request.resume === undefined ? undefined : findSession(places, request.resume);
  if (session && !isInside(places.cwd, session.cwd)) {
    throw new UserError(`That session belongs to a folder outside ${places.cwd}. Leave out resume to start anew.`);
  }
  const cwd = folderWithin(places, request.working_directory || session?.cwd || ".");
  if (server.trust) refuseOwnConfig(places, cwd);

  const quiet = (): void => {};
  const { settings } = await loadSettings({
    options: server,
    places,
    trust: async () => false,
    warn: quiet,
    ignored: quiet,
  });
  const allowed = (server.allowedTools ?? []).map(ruleTool);
  const offered = server.tools ?? settings.tools ?? [...TASK_DEFAULTS.tools, ...allowed];
  const wanted = request.allowed_tools === undefined ? undefined : [request.allowed_tools].flat().flatMap(splitRules);
  const maxTurns = server.maxTurns ?? TASK_DEFAULTS.maxTurns;
  const additions = [server.appendSystemPrompt, request.system_prompt].filter(Boolean);
  return {
    ...server,
    cwd,
    // So that the rules and hooks of the server's folder hold in a subfolder, whatever repository that is in.
    projectRoot: places.projectRoot,
    allowedTools: withAbsolutePaths(server.allowedTools, "allow", places.cwd),
    disallowedTools: withAbsolutePaths(server.disallowedTools, "deny", places.cwd),
    resume: session?.id,
    continue: false,
    sessionId: undefined,
    tools: wanted ? toolsAmong(wanted, offered) : offered,
    onlyNamedTools: wanted !== undefined,
    maxTurns: Math.min(request.max_turns ?? maxTurns, maxTurns),
    appendSystemPrompt: additions.join("\n\n") || undefined,
  };
}

/** Resolves the task's work dir. Protected folders such as .git are refused: as a work dir they would be writable. */
function folderWithin(places: Places, path: string): string {
  const folder = realPath(resolve(places.cwd, path));
  const roots = new Roots(places, [], []);
  if (roots.opens([places.cwd], folder) && !roots.protectionAround(folder)) return folder;
  throw new UserError(`Cannot work in ${path}. Name an ordinary folder inside ${places.cwd}.`);
}

/** An earlier task's command could have written a subfolder's settings, and --trust would take them unseen. */
function refuseOwnConfig(places: Places, cwd: string): void {
  const below = projectFolders({ cwd, projectRoot: places.cwd }).slice(1);
  const found = below.flatMap((dir) => CONFIG_FILES.map((name) => join(dir, name))).find(existsSync);
  if (found) throw new UserError(`The server's --trust does not cover ${found}. Work in ${places.cwd} instead.`);
}

function toolsAmong(wanted: string[], offered: string[]): string[] {
  const names = offered.flatMap((name) => (name === "default" ? DEFAULT_TOOLS : name));
  function isOffered(tool: string): boolean {
    if (!/^[\w-]+$/.test(tool)) return false;
    // The server offers the tools of all its own MCP servers.
    return tool.startsWith("mcp__") || names.some((name) => name === "all" || sameTool(name, tool));
  }
  if (wanted.length === 0) throw new UserError("allowed_tools is empty. Name some tools, or leave it out for all.");
  const extra = wanted.find((tool) => !isOffered(tool));
  if (extra) throw new UserError(`"${extra}" is not one of this server's tools. Choose among ${names.join(", ")}.`);
  return wanted;
}

/** The same rules with absolute paths, so that they cover the same files from any work dir. */
function withAbsolutePaths(rules: string[] | undefined, behavior: Behavior, base: string): string[] | undefined {
  return rules?.flatMap((text) => {
    const rule = parseRule({ rule: text, base }, behavior);
    const glob = rule.specifier ?? "";
    if (!isPathRule(rule) || /^(\/\/|~)/.test(glob)) return text;
    const anyDepth = !/\/./.test(glob) && !/^\.\.?\/?$/.test(glob);
    const pattern = resolve(escapeGlob(base), anyDepth ? "**" : ".", `./${glob}`);
    const absolute = `${ruleTool(text)}(/${pattern})`;
    return behavior === "allow" ? absolute : [text, absolute];
  });
}
