// The user's sign-in at one remote server: puts its token on each request, and refreshes it. login.ts makes one.
import type { FetchLike } from "@modelcontextprotocol/client";
import type { Workspace } from "../../agent/workspace.js";
import { messageOf } from "../../base/errors.js";
import { startDeadline } from "../../base/time.js";
import type { OAuthConfig } from "../../config/mcp.js";
import { CredentialFile, type Credentials } from "./credentials.js";
import { plainFetch } from "./http.js";

const REFRESH_SECONDS = 30;
/** The authority's ways to say that this sign-in is over for good. After any other failure the tokens are kept. */
const FINAL_REFUSALS = ["invalid_grant", "invalid_client", "unauthorized_client"];

export class Account {
  readonly file: CredentialFile;
  /** What the server asked for when it last refused a request. */
  challenge?: { resourceMetadataUrl?: URL; scope?: string };

  constructor(
    name: string,
    readonly url: URL,
    readonly oauth: OAuthConfig,
    private readonly workspace: Workspace,
  ) {
    this.file = new CredentialFile(name, url, workspace);
  }

  /** The client's own `authProvider` is not told which token was refused, so with it overlapping calls refresh twice. */
  authorized(fetch: FetchLike): FetchLike {
    return async (url, init) => {
      const send = (token: string | undefined): Promise<Response> => {
        const headers = new Headers(init?.headers);
        if (token && new URL(url).origin === this.url.origin) headers.set("authorization", `Bearer ${token}`);
        return fetch(url, { ...init, headers });
      };
      const token = this.#token();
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

  #token(): string | undefined {
    return this.file.read()?.tokens.access_token;
  }

  /** A refresh token may work only once. So the first to get the lock refreshes, and the others find its result. */
  async #tokenAfter(refused: string): Promise<string | undefined> {
    await this.#change((saved, signal) =>
      saved?.tokens.access_token === refused ? this.#refreshed(saved, signal) : saved,
    );
    return this.#token();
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
        fetchFn: plainFetch(this.workspace.env, signal),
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
    // The sign-in that asks for it may happen in another process.
    if (lacksScope)
      await this.#change((saved) => saved && { ...saved, scope: computeScopeUnion(saved.scope, challenge.scope) });
  }

  /** It has a deadline of its own: a refresh that a stopped call cut short would lose the new tokens. */
  async #change(
    next: (
      saved: Credentials | undefined,
      signal: AbortSignal,
    ) => Promise<Credentials | undefined> | Credentials | undefined,
  ): Promise<void> {
    const { signal, cancel } = startDeadline(REFRESH_SECONDS);
    await this.file.change(signal, (saved) => next(saved, signal)).finally(cancel);
  }
}
