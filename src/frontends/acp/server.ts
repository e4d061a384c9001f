// `minicoder acp`: serves an editor over the Agent Client Protocol, version 1. Each conversation has its own agent.

import { isAbsolute } from "node:path";
import { Readable, Writable } from "node:stream";
import type * as acp from "@agentclientprotocol/sdk";
import { messageOf, UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { unlessAborted } from "../../base/time.js";
import { VERSION } from "../../base/version.js";
import type { RunOptions } from "../../config/options.js";
import { isFolder } from "../../files/disk.js";
import { findPlaces } from "../../files/places.js";
import { listSessions } from "../../session/store.js";
import { Conversation } from "./conversation.js";

const INVALID_PARAMS = -32602;
const INTERNAL_ERROR = -32603;

const CAPABILITIES: acp.AgentCapabilities = {
  loadSession: true,
  promptCapabilities: { image: true, embeddedContext: true },
  mcpCapabilities: { http: true, sse: true },
  sessionCapabilities: { list: {}, resume: {}, close: {}, additionalDirectories: {} },
};

type Handler<Method extends acp.AgentRequestMethod> = (
  params: acp.AgentRequestParamsByMethod[Method],
) => acp.MaybePromise<acp.AgentRequestResponsesByMethod[Method]>;
type Opening = Pick<acp.ResumeSessionRequest, "cwd" | "additionalDirectories" | "mcpServers">;

/** Ends when the editor closes stdin, or the signal fires. No process of any conversation is left then. */
export async function serveAcp(flags: RunOptions, shutdown: AbortSignal): Promise<number> {
  const sdk = await import("@agentclientprotocol/sdk");
  const conversations = new Map<string, Conversation>();
  const { home } = findPlaces(flags.cwd, process.env);
  const leaving = new AbortController();
  const app = sdk.agent({ name: "minicoder" });

  /** Registers a handler. What it throws becomes the protocol's error for that one request. */
  function on<Method extends acp.AgentRequestMethod>(method: Method, handle: Handler<Method>): void {
    async function answer({ params }: { params: acp.AgentRequestParamsByMethod[Method] }): Promise<unknown> {
      try {
        return await handle(params);
      } catch (error) {
        const code = error instanceof UserError ? INVALID_PARAMS : INTERNAL_ERROR;
        throw new sdk.RequestError(code, messageOf(error));
      }
    }
    // TypeScript cannot match a handler to a generic method. `Handler` has checked it at each call of `on`.
    app.onRequest(method, answer as unknown as acp.AgentRequestHandlersByMethod[Method]);
  }

  function find(sessionId: string): Conversation {
    const conversation = conversations.get(sessionId);
    if (!conversation) throw new UserError(`Session ${sessionId} is not open. Load it, or start a new one.`);
    return conversation;
  }

  async function open(request: Opening, savedId?: string): Promise<Conversation> {
    const options = { ...runOptions(flags, request), resume: savedId };
    if (savedId !== undefined) {
      const isSaved = listSessions(home).some(({ id }) => id === savedId);
      if (!isSaved) throw new UserError(`There is no saved session ${savedId}. Start a new one.`);
      await conversations.get(savedId)?.close();
      conversations.delete(savedId);
    }
    const conversation = await Conversation.open(options, connection.client, leaving.signal);
    conversations.set(conversation.id, conversation);
    return conversation;
  }

  const { initialize, session } = sdk.methods.agent;
  on(initialize, () => ({
    protocolVersion: sdk.PROTOCOL_VERSION,
    agentInfo: { name: "minicoder", version: VERSION },
    agentCapabilities: CAPABILITIES,
    authMethods: [],
  }));
  on(session.new, async (request) => {
    const conversation = await open(request);
    return { sessionId: conversation.id, ...conversation.introduce() };
  });
  on(session.load, async (request) => {
    const conversation = await open(request, request.sessionId);
    conversation.replay();
    return conversation.introduce();
  });
  on(session.resume, async (request) => (await open(request, request.sessionId)).introduce());
  on(session.list, ({ cwd }) => ({ sessions: savedSessions(home, cwd) }));
  on(session.close, async ({ sessionId }) => {
    await find(sessionId).close();
    conversations.delete(sessionId);
    return {};
  });
  on(session.prompt, ({ sessionId, prompt }) => find(sessionId).prompt(prompt));
  on(session.setMode, async ({ sessionId, modeId }) => {
    await find(sessionId).choose("mode", modeId);
    return {};
  });
  on(session.setConfigOption, ({ sessionId, configId, value }) => find(sessionId).choose(configId, String(value)));
  app.onNotification(session.cancel, ({ params }) => conversations.get(params.sessionId)?.cancel());

  const stream = sdk.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin));
  const connection = app.connect(stream);
  await unlessAborted(connection.closed, shutdown).catch(() => {});
  leaving.abort();
  await Promise.all([...conversations.values()].map((conversation) => conversation.close()));
  const { reason } = connection.signal;
  if (reason instanceof sdk.MessageTooLargeError) throw new UserError(`${reason.message}. Attach a smaller file.`);
  return 0;
}

/** The command's flags hold for every conversation. The editor's servers count as those of --mcp-config. */
function runOptions(flags: RunOptions, { cwd, additionalDirectories = [], mcpServers = [] }: Opening): RunOptions {
  for (const folder of [cwd, ...additionalDirectories]) {
    if (isAbsolute(folder) && isFolder(folder)) continue;
    throw new UserError(`${folder} is not the absolute path of a folder. Open the project's folder in the editor.`);
  }
  const servers = Object.fromEntries(mcpServers.map((server) => [server.name, serverEntry(server)]));
  return {
    ...flags,
    cwd,
    continue: false,
    forkSession: false,
    sessionId: undefined,
    addDirs: [...(flags.addDirs ?? []), ...additionalDirectories],
    mcpConfigs: [...(flags.mcpConfigs ?? []), { mcpServers: servers }],
  };
}

function serverEntry(server: acp.McpServer): JsonObject {
  const byName = (pairs: { name: string; value: string }[]): JsonObject =>
    Object.fromEntries(pairs.map(({ name, value }) => [name, value]));
  if ("command" in server) return { command: server.command, args: server.args, env: byName(server.env) };
  return { type: server.type, url: server.url, headers: byName(server.headers) };
}

function savedSessions(home: string, cwd?: string | null): acp.SessionInfo[] {
  return listSessions(home, cwd ? findPlaces(cwd, process.env).cwd : undefined).map((session) => ({
    sessionId: session.id,
    cwd: cwd ?? session.cwd,
    title: session.name ?? session.title,
    updatedAt: new Date(session.updatedAt).toISOString(),
  }));
}
