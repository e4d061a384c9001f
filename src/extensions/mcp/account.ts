// The user's sign-in at one remote server: puts its token on each request, and refreshes it. login.ts makes one.

import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import type { AuthorizationServerMetadata, FetchLike } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { Workspace } from "../../agent/workspace.js";
import { attempt, messageOf } from "../../base/errors.js";
import { sha256 } from "../../base/hash.js";
import { startDeadline } from "../../base/time.js";
import type { OAuthConfig } from "../../config/mcp.js";
import { type Lock, waitForLock } from "../../files/lock.js";
import { backupFolder } from "../../files/places.js";
import { writeFileSafely } from "../../files/safe-write.js";
import { createFetch } from "../../net/http.js";

const REFRESH_SECONDS = 30;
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
export type Credentials = z.infer<typeof credentials>;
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
        if (token && new URL(url).origin === this.url.origin) headers.set("authorization", `Bearer ${token}`);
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
