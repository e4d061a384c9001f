// `minicoder mcp`: offers the agent as a tool over stdio.
import type { CallToolResult, McpServer, ServerContext } from "@modelcontextprotocol/server";
import type { AgentEvent } from "../../agent/events.js";
import { messageOf } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { oneLine } from "../../base/text.js";
import { unlessAborted } from "../../base/time.js";
import { VERSION } from "../../base/version.js";
import type { RunOptions } from "../../config/options.js";
import { ensureWorkDir } from "../../files/places.js";
import { failedTask, probeModel, runTask } from "../library/task.js";
import type { InvokeResult } from "../library/types.js";
import { tellTrouble, warn } from "../shared/stderr.js";
import { narrowedOptions, type TaskRequest, taskRequest } from "./request.js";

/** Hosts commonly give up on a call after a minute without progress. */
const HEARTBEAT_MS = 10_000;

export async function serveMcp(options: RunOptions, shutdown: AbortSignal, timeoutSeconds?: number): Promise<number> {
  ensureWorkDir(options.cwd);
  const [{ McpServer }, { serveStdio }] = await Promise.all([
    import("@modelcontextprotocol/server"),
    import("@modelcontextprotocol/server/stdio"),
  ]);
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
      return await runTask(request.task, await narrowedOptions(options, request), onEvent, { timeoutSeconds, signal });
    } catch (error) {
      return failedTask(messageOf(error));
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
  return { content: [{ type: "text", text: JSON.stringify(result) }], structuredContent: result, isError: !ok };
}
