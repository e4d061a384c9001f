// The user's sign-in at one remote server: making it with /mcp login, putting its token on requests, and refreshing it.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import type { AuthorizationServerMetadata, FetchLike, OAuthClientProvider } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { Agent } from "../../agent/agent.js";
import type { Workspace } from "../../agent/workspace.js";
import { attempt, messageOf, UserError } from "../../base/errors.js";
import { sha256 } from "../../base/hash.js";
import { oneLine } from "../../base/text.js";
import { startDeadline, unlessAborted } from "../../base/time.js";
import type { OAuthConfig } from "../../config/mcp.js";
import { type Lock, waitForLock } from "../../files/lock.js";
import { backupFolder } from "../../files/places.js";
import { writeFileSafely } from "../../files/safe-write.js";
import { createFetch } from "../../net/http.js";

const LOGIN_MINUTES = 5;
const REFRESH_SECONDS = 30;
const NO_CLIENT_ADVICE = 'If the server admits only clients that it knows, set "oauth": {"clientId": ...} in its entry';
/** The OAuth errors that end a sign-in for good. After any other failure the tokens are kept. */
const FINAL_REFUSALS = ["invalid_grant", "invalid_client", "unauthorized_client"];

const credentials = z.object({
  tokens: z.object({ access_token: z.string(), refresh_token: z.string().optional() }),
  client: z.looseObject({ client_id: z.string(), client_secret: z.string().optional() }),
  /** The authorization server that gave the tokens. A refresh goes there, whatever the MCP server names later. */
  authority: z.string(),
  metadata: z.custom<AuthorizationServerMetadata>((value) => typeof value === "object").optional(),
  resource: z.string().optional(),
  /** What the next sign-in asks for: all that was granted, and all that the server has missed since. */
  scope: z.string().optional(),
});
type Credentials = z.infer<typeof credentials>;
type Updated = Credentials | undefined | Promise<Credentials | undefined>;

export class Account {
  /** What the server asked for when it last refused a request. */
  challenge?: { resourceMetadataUrl?: URL; scope?: string };
  readonly #workspace: Workspace;
  readonly #key: string;
  /** A private file in minicoder's home folder, which no tool can read. */
  readonly #path: string;

  constructor(
    name: string,
    readonly url: URL,
    readonly oauth: OAuthConfig,
    workspace: Workspace,
  ) {
    this.#workspace = workspace;
    this.#key = sha256(`${name}\0${url}`).slice(0, 32);
    this.#path = join(workspace.places.home, "mcp-sign-ins", `${this.#key}.json`);
  }

  /** Never cached, since another process may refresh or sign out at any time. A damaged file is no sign-in. */
  read(): Credentials | undefined {
    const saved = attempt(() => credentials.parse(JSON.parse(readFileSync(this.#path, "utf8"))));
    const keys = [saved?.tokens.access_token, saved?.tokens.refresh_token, saved?.client.client_secret];
    for (const key of keys) this.#workspace.secrets.add(key);
    return saved;
  }

  /**
   * Replaces the stored credentials under a lock; undefined removes them. It has a deadline of its own, since a refresh
   * that a stopped call cut short would lose the new tokens.
   */
  async update(next: (saved: Credentials | undefined, signal: AbortSignal) => Updated): Promise<void> {
    const { places } = this.#workspace;
    const { signal, cancel } = startDeadline(REFRESH_SECONDS);
    let lock: Lock | undefined;
    try {
      lock = await waitForLock(places.home, `mcp-${this.#key}`, signal);
      const saved = this.read();
      const changed = await next(saved, signal);
      if (!changed) return rmSync(this.#path, { force: true });
      if (changed === saved) return;
      mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
      const bytes = Buffer.from(JSON.stringify(changed));
      await writeFileSafely(this.#path, bytes, { backupDir: backupFolder(places), mode: 0o600 });
    } finally {
      lock?.release();
      cancel();
    }
  }

  /** For the authorization server, which the MCP server's configured headers must not reach. */
  plainFetch(signal: AbortSignal): FetchLike {
    return (url, init) => createFetch(this.#workspace.env)(url, { ...init, signal });
  }

  /** The client's own `authProvider` is not told which token was refused, so with it overlapping calls refresh twice. */
  authorized(fetch: FetchLike): FetchLike {
    return async (url, init) => {
      const send = (token: string | undefined): Promise<Response> => {
        const headers = new Headers(init?.headers);
        if (token && new URL(url).origin === this.url.origin) {
          headers.set("authorization", `Bearer ${token}`);
        }
        return fetch(url, { ...init, headers });
      };
      const token = this.read()?.tokens.access_token;
      let response = await send(token);
      const fresh = response.status === 401 && token && (await this.#tokenAfter(token));
      if (fresh) {
        await response.body?.cancel();
        response = await send(fresh);
      }
      if (response.status === 401 || response.status === 403) await this.#noteRefusal(response);
      return response;
    };
  }

  /** A refresh token may work only once. So the first to get the lock refreshes, and the others find its result. */
  async #tokenAfter(refused: string): Promise<string | undefined> {
    await this.update((saved, signal) =>
      saved?.tokens.access_token === refused ? this.#refreshed(saved, signal) : saved,
    );
    return this.read()?.tokens.access_token;
  }

  async #refreshed(saved: Credentials, signal: AbortSignal): Promise<Credentials | undefined> {
    const { OAuthError, refreshAuthorization } = await import("@modelcontextprotocol/client");
    const refreshToken = saved.tokens.refresh_token;
    if (!refreshToken) return undefined;
    try {
      const tokens = await refreshAuthorization(saved.authority, {
        metadata: saved.metadata,
        clientInformation: saved.client,
        resource: saved.resource,
        refreshToken,
        fetchFn: this.plainFetch(signal),
      });
      return { ...saved, tokens };
    } catch (error) {
      if (error instanceof OAuthError && FINAL_REFUSALS.includes(error.code)) return undefined;
      throw new Error(`its sign-in could not be renewed (${messageOf(error)})`);
    }
  }

  async #noteRefusal(response: Response): Promise<void> {
    const { computeScopeUnion, extractWWWAuthenticateParams } = await import("@modelcontextprotocol/client");
    const challenge = extractWWWAuthenticateParams(response);
    const lacksScope = challenge.error === "insufficient_scope";
    this.challenge = response.status === 401 || lacksScope ? challenge : undefined;
    // The missing scope is stored, since the next sign-in may happen in another process.
    if (lacksScope)
      await this.update((saved) => saved && { ...saved, scope: computeScopeUnion(saved.scope, challenge.scope) });
  }
}

/** The MCP client does the OAuth. This gives it a browser, a place to come back to, and storage. */
export async function login(account: Account, agent: Agent, stop: AbortSignal): Promise<void> {
  const deadline = startDeadline(LOGIN_MINUTES * 60, stop);
  const listener = createServer();
  try {
    await once(listener.listen(account.oauth.callbackPort ?? 0, "127.0.0.1"), "listening");
    const credentials = await authorize(account, agent, listener, deadline.signal);
    await account.update(() => credentials);
  } catch (error) {
    const cause = deadline.expired ? `it took over ${LOGIN_MINUTES} minutes` : oneLine(messageOf(error), 500);
    throw new UserError(`The sign-in failed: ${cause.replace(/\.$/, "")}. Try again.`);
  } finally {
    deadline.cancel();
    listener.close();
    listener.closeIdleConnections();
  }
}

async function authorize(account: Account, agent: Agent, listener: Server, signal: AbortSignal): Promise<Credentials> {
  const { auth, computeScopeUnion } = await import("@modelcontextprotocol/client");
  const { oauth, challenge } = account;
  // A client that was registered by hand, perhaps for another agent, has "localhost" in its redirect address.
  const host = oauth.clientId ? "localhost" : "127.0.0.1";
  const redirectUrl = `http://${host}:${(listener.address() as AddressInfo).port}/callback`;
  const state = randomUUID();
  // Nothing is stored until the end, so a sign-in that fails leaves the earlier one as it was.
  let client: Credentials["client"] | undefined;
  if (oauth.clientId) client = { client_id: oauth.clientId, client_secret: oauth.clientSecret };
  let discovery: Awaited<ReturnType<NonNullable<OAuthClientProvider["discoveryState"]>>>;
  let tokens: Awaited<ReturnType<OAuthClientProvider["tokens"]>>;
  let resource: string | undefined;
  let page: URL | undefined;
  let verifier = "";
  const provider: OAuthClientProvider = {
    redirectUrl,
    clientMetadataUrl: oauth.clientMetadataUrl,
    clientMetadata: {
      client_name: "minicoder",
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      response_types: ["code"],
      token_endpoint_auth_method: "none",
    },
    sdkLogger: {},
    state: () => state,
    clientInformation: () => client,
    saveClientInformation: (value) => {
      client = value;
    },
    discoveryState: () => discovery,
    saveDiscoveryState: (value) => {
      discovery = value;
    },
    codeVerifier: () => verifier,
    saveCodeVerifier: (value) => {
      verifier = value;
    },
    tokens: () => undefined,
    saveTokens: (value) => {
      tokens = value;
    },
    saveResourceUrl: (value) => {
      resource = value;
    },
    redirectToAuthorization: (value) => {
      page = value;
    },
  };
  const scope = computeScopeUnion(oauth.scope, account.read()?.scope, challenge?.scope);
  const options = { ...challenge, serverUrl: account.url, scope, fetchFn: account.plainFetch(signal) };

  await auth(provider, options).catch((error: unknown) => {
    throw discovery && !client ? new Error(`${oneLine(messageOf(error), 300)}. ${NO_CLIENT_ADVICE}`) : error;
  });
  if (!page || !/^https?:$/.test(page.protocol)) throw new Error("its sign-in page is not an HTTP address");
  const answer = await awaitRedirect(page, state, agent, listener, signal);
  const authorizationCode = answer.get("code");
  if (!authorizationCode)
    throw new Error(answer.get("error_description") ?? answer.get("error") ?? "no code came back");
  await auth(provider, { ...options, authorizationCode, iss: answer.get("iss") ?? undefined });
  if (!tokens || !client || !discovery) throw new Error("no token came back");
  return {
    tokens,
    client,
    authority: discovery.authorizationServerUrl,
    metadata: discovery.authorizationServerMetadata,
    resource,
    scope: tokens.scope ?? page.searchParams.get("scope") ?? undefined,
  };
}

/** Sends the user to the page, and gives what their browser brings back: to the listener or, over SSH, by a paste. */
async function awaitRedirect(
  page: URL,
  state: string,
  agent: Agent,
  listener: Server,
  signal: AbortSignal,
): Promise<URLSearchParams> {
  const over = new AbortController();
  const context = agent.context(AbortSignal.any([signal, over.signal]));
  const answer = new Promise<URLSearchParams>((resolve) => {
    /** The client leaves the check of `state` to us. Without it, any web page could sign us in to its own account. */
    function accept(address: string): boolean {
      const query = new URLSearchParams(/\?([^#]*)/.exec(address)?.[1]);
      const isOurs = query.get("state") === state;
      if (isOurs) resolve(query);
      return isOurs;
    }
    listener.on("request", ({ url = "" }, response) => {
      const isOurs = accept(url);
      response.writeHead(isOurs ? 200 : 400, { "content-type": "text/plain", connection: "close" });
      response.end(isOurs ? "You can close this page and go back to minicoder." : "minicoder did not ask for this.");
    });
    async function acceptPaste(): Promise<void> {
      const text = "Waiting for the browser. If it is on another machine, paste the address at which it ends up.";
      for (;;) {
        const pasted = await context.ask({ text });
        if (pasted === undefined) break;
        if (accept(pasted)) return;
        context.notify("That is not this sign-in's address, which holds /callback?code=", "warning");
      }
      if (!context.signal.aborted) context.notify("Still waiting for the browser. Ctrl-C gives up.");
    }
    context.notify(`Sign in at:\n${page}`);
    if (agent.host.attended) acceptPaste().catch(() => {});
  });
  if (agent.host.attended) await openBrowser(page, agent);
  return unlessAborted(answer, signal).finally(() => over.abort());
}

/** Where no browser opens, the user still has the address. */
async function openBrowser(page: URL, { workspace }: Agent): Promise<void> {
  const { execa } = await import("execa");
  const program = workspace.env.BROWSER || (process.platform === "darwin" ? "open" : "xdg-open");
  const env = workspace.secrets.safeEnv;
  execa(program, [page.href], {
    env,
    extendEnv: false,
    stdio: "ignore",
    detached: true,
    reject: false,
  }).unref();
}
