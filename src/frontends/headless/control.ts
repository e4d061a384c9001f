// Answers the requests of a host program, such as an Agent SDK.

import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import { inventoryOf } from "../../agent/extension.js";
import { UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import type { RunOptions } from "../../config/options.js";
import { describeIssues } from "../../files/config-file.js";
import { parseMode } from "../../policy/modes.js";
import { askHost, hostExtensions } from "./callbacks.js";
import { Channel, parse } from "./channel.js";
import type { Inbox, UserPrompt } from "./inbox.js";
import { type Initialize, initializeRequest, serversInHost, withInitialize } from "./initialize.js";
import { contextUsageResponse, initializeResponse } from "./messages.js";
import { writeJson } from "./output.js";
import type { PrintOptions, Setup } from "./print.js";

const anyRequest = z.object({ subtype: z.string(), model: z.string().nullish(), mode: z.string().optional() });

/** Listens on stdin from now on, and resolves once it is known how to start the agent. */
export function connectHost(options: RunOptions, print: PrintOptions, inbox: Inbox): Promise<Setup> {
  const channel = new Channel(writeJson);
  const setup = deferred<Setup>();
  const started = deferred<Agent>();
  let begun = false;

  async function setMode(name: string): Promise<void> {
    const mode = parseMode(name);
    if (mode === "bypassPermissions" && !print.allowBypass) {
      throw new UserError("bypassPermissions needs a start with --allow-dangerously-skip-permissions.");
    }
    (await started.promise).workspace.policy.setMode(mode);
  }

  function begin(request: Initialize): void {
    if (begun) return;
    begun = true;
    setup.resolve({
      options: withInitialize(options, request),
      jsonSchema: request.jsonSchema ?? undefined,
      host: {
        extensions: (agent) => hostExtensions(channel, request.hooks, serversInHost(options, request), agent),
        approve: print.hostApproves ? askHost(channel, started.promise, setMode) : undefined,
        answersInApproval: print.hostApproves,
      },
      onStarted: started.resolve,
    });
  }

  async function initialize(body: unknown): Promise<JsonObject> {
    if (begun) throw new UserError("The agent has already started. Send initialize once, before any prompt.");
    const request = initializeRequest.safeParse(body);
    if (!request.success) {
      // Going on without the host's hooks or settings could allow what it meant to forbid.
      const fault = new UserError(`Cannot use the initialize request: ${describeIssues(request.error)}.`);
      setup.reject(fault);
      throw fault;
    }
    begin(request.data);
    return initializeResponse(await started.promise);
  }

  async function onRequest(body: unknown): Promise<JsonObject> {
    const { subtype, model, mode = "" } = parse(anyRequest, body);
    if (subtype === "initialize") return initialize(body);
    if (subtype === "interrupt") {
      inbox.interrupt();
      return { still_queued: [] };
    }
    if (!["set_model", "set_permission_mode", "mcp_status", "get_context_usage"].includes(subtype)) {
      throw new UserError(`minicoder does not support the control request "${subtype}".`);
    }
    if (!print.awaitInitialize) begin({});
    if (subtype === "set_permission_mode") return setMode(mode).then(() => ({ mode }));
    const agent = await started.promise;
    if (subtype === "mcp_status") return { mcpServers: inventoryOf(agent.extensions, "mcpServers") };
    if (subtype === "get_context_usage") return contextUsageResponse(agent);
    agent.setModel(model && model !== "default" ? model : undefined);
    return { model: agent.model.id };
  }

  function onPrompt(prompt: UserPrompt, origin?: JsonObject): void {
    inbox.add(prompt, origin);
    if (!print.awaitInitialize) begin({});
  }

  function end(fault?: unknown): void {
    inbox.end(fault);
    if (fault) setup.reject(fault);
    else if (print.awaitInitialize) setup.reject(new UserError("Stdin ended before the initialize request."));
    else begin({});
  }

  if (print.prompt) inbox.add(print.prompt);
  channel.listen(process.stdin, { onPrompt, onRequest }).then(() => end(), end);
  return setup.promise;
}

/** `Promise.withResolvers`, which Node 20 lacks. */
function deferred<T>(): PromiseWithResolvers<T> {
  let settle = { resolve: (_value: T | PromiseLike<T>): void => {}, reject: (_reason?: unknown): void => {} };
  const promise = new Promise<T>((resolve, reject) => {
    settle = { resolve, reject };
  });
  return { promise, ...settle };
}
