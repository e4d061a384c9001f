// How a headless run is set up: by the flags of -p, and by a host program's `initialize` request.

import type { Agent } from "../../agent/agent.js";
import type { FrontEnd } from "../../app/open-agent.js";
import type { JsonObject } from "../../base/json.js";
import type { RunOptions } from "../../config/options.js";
export interface PrintOptions {
  prompt?: string;
  inputFormat: "text" | "stream-json";
  outputFormat: "text" | "json" | "stream-json";
  verbose: boolean;
  partialMessages: boolean;
  replayUserMessages: boolean;
  jsonSchema?: string;
  timeoutSeconds?: number;
  /** The host answers questions about tool calls on the control channel. */
  hostApproves: boolean;
  /** The host may switch to bypassPermissions. */
  allowBypass: boolean;
  /** No prompt runs before the host's `initialize` request. */
  awaitInitialize: boolean;
}

/** How to start the agent: with the flags alone, or with what a host program has added to them. */
export interface Setup {
  options: RunOptions;
  jsonSchema?: string | JsonObject;
  host?: Pick<FrontEnd, "approve" | "answersInApproval" | "extensions">;
  /** Whether a control request has come, as from an SDK. It reads each result, and takes a status of 1 for a crash. */
  isSdk?(): boolean;
  onStarted?(agent: Agent): void;
}
