// `minicoder acp`: serves an editor over the Agent Client Protocol, version 1. Each conversation has its own agent.
import { statSync } from "node:fs";
import { isAbsolute } from "node:path";
import { Readable, Writable } from "node:stream";
import type * as acp from "@agentclientprotocol/sdk";
import { attempt, messageOf, UserError } from "../../base/errors.js";
import type { JsonObject } from "../../base/json.js";
import { unlessAborted } from "../../base/time.js";
import { VERSION } from "../../base/version.js";
import type { RunOptions } from "../../config/options.js";
import { findPlaces } from "../../files/places.js";
import { listSessions } from "../../session/store.js";
import { Conversation, TurnFailure } from "./conversation.js";

const SESSIONS_PER_PAGE = 100;
const INVALID_PARAMS = -32602;
const INTERNAL_ERROR = -32603;

const CAPABILITIES: acp.AgentCapabilities = {
  loadSession: true,
  promptCapabilities: { image: true, embeddedContext: true },
  mcpCapabilities: { http: true, sse: true },
  sessionCapabilities: { list: {}, resume: {}, close: {}, additionalDirectories: {} },
};

type Opening = Pick<acp.ResumeSessionRequest, "cwd" | "additionalDirectories" | "mcpServers">;

/** Ends when the editor closes stdin, or the signal fires. No process of any conversation is left then. */
export async function serveAcp(flags: RunOptions, shutdown: AbortSignal): Promise<number> {
  const sdk = await import("@agentclientprotocol/sdk");
  const conversations = new Map<string, Conversation>();
  const { home } = findPlaces(flags.cwd, process.env);
  const leaving = new AbortController();

  /** What goes wrong becomes the protocol's error for this one request. */
  function answering<Params, Result>(handle: (params: Params) => Result | Promise<Result>) {
    return async ({ params }: { params: Params }): Promise<Result> => {
      try {
        return await handle(params);
      } catch (error) {
        const isBadRequest = error instanceof UserError && !(error instanceof TurnFailure);
        throw new sdk.RequestError(isBadRequest ? INVALID_PARAMS : INTERNAL_ERROR, messageOf(error));
      }
    };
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

  async function load(request: acp.LoadSessionRequest): Promise<acp.LoadSessionResponse> {
    const conversation = await open(request, request.sessionId);
    conversation.replay();
    return conversation.introduce();
  }

  async function close({ sessionId }: acp.CloseSessionRequest): Promise<acp.CloseSessionResponse> {
    await find(sessionId).close();
    conversations.delete(sessionId);
    return {};
  }

  const stream = sdk.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin));
  const { initialize, session } = sdk.methods.agent;
  const connection: acp.AgentConnection = sdk
    .agent({ name: "minicoder" })
    .onRequest(initialize, () => ({
      protocolVersion: sdk.PROTOCOL_VERSION,
      agentInfo: { name: "minicoder", version: VERSION },
      agentCapabilities: CAPABILITIES,
      authMethods: [],
    }))
    .onRequest(
      session.new,
      answering(async (request) => {
        const conversation = await open(request);
        return { sessionId: conversation.id, ...conversation.introduce() };
      }),
    )
    .onRequest(session.load, answering(load))
    .onRequest(
      session.resume,
      answering(async (request) => (await open(request, request.sessionId)).introduce()),
    )
    .onRequest(
      session.list,
      answering((request) => savedSessions(home, request)),
    )
    .onRequest(session.close, answering(close))
    .onRequest(
      session.prompt,
      answering(({ sessionId, prompt }) => find(sessionId).prompt(prompt)),
    )
    .onRequest(
      session.setMode,
      answering(async ({ sessionId, modeId }) => {
        await find(sessionId).choose("mode", modeId);
        return {};
      }),
    )
    .onRequest(
      session.setConfigOption,
      answering(({ sessionId, configId, value }) => find(sessionId).choose(configId, String(value))),
    )
    .onNotification(session.cancel, ({ params }) => conversations.get(params.sessionId)?.cancel())
    .connect(stream);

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
    if (isAbsolute(folder) && attempt(() => statSync(folder).isDirectory())) continue;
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

function savedSessions(home: string, { cwd, cursor }: acp.ListSessionsRequest): acp.ListSessionsResponse {
  if (cursor && !/^\d+$/.test(cursor)) throw new UserError("That cursor is not one of ours. List from the start.");
  const all = listSessions(home, cwd ? findPlaces(cwd, process.env).cwd : undefined);
  const start = Number(cursor ?? 0);
  const end = start + SESSIONS_PER_PAGE;
  const sessions = all.slice(start, end).map((session) => ({
    sessionId: session.id,
    cwd: cwd ?? session.cwd,
    title: session.name ?? session.title,
    updatedAt: new Date(session.updatedAt).toISOString(),
  }));
  return { sessions, nextCursor: end < all.length ? String(end) : undefined };
}
