// /mcp login. The MCP client does the OAuth; this gives it a browser, a place to come back to, and storage.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import type { OAuthClientProvider } from "@modelcontextprotocol/client";
import { execa } from "execa";
import type { Agent } from "../../agent/agent.js";
import { messageOf, UserError } from "../../base/errors.js";
import { oneLine } from "../../base/text.js";
import { startDeadline, unlessAborted } from "../../base/time.js";
import type { Account, Credentials } from "./account.js";

const LOGIN_MINUTES = 5;
const NO_CLIENT_ADVICE = 'If the server admits only clients that it knows, set "oauth": {"clientId": ...} in its entry';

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
      for (let pasted = await context.ask({ text }); pasted !== undefined; pasted = await context.ask({ text })) {
        if (accept(pasted)) return;
        context.notify("That is not this sign-in's address, which holds /callback?code=", "warning");
      }
      if (!context.signal.aborted) context.notify("Still waiting for the browser. Ctrl-C gives up.");
    }
    context.notify(`Sign in at:\n${page}`);
    if (agent.host.attended) acceptPaste().catch(() => {});
  });
  if (agent.host.attended) openBrowser(page, agent);
  return unlessAborted(answer, signal).finally(() => over.abort());
}

/** Where no browser opens, the user still has the address. */
function openBrowser(page: URL, { workspace }: Agent): void {
  const program = workspace.env.BROWSER || (process.platform === "darwin" ? "open" : "xdg-open");
  const env = workspace.secrets.safeEnv;
  execa(program, [page.href], { env, extendEnv: false, stdio: "ignore", detached: true, reject: false }).unref();
}
