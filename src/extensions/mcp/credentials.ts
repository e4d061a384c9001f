// What a sign-in leaves behind: one private file for each server, in minicoder's home folder, which no tool can read.

import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import type { AuthorizationServerMetadata } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { Workspace } from "../../agent/workspace.js";
import { attempt } from "../../base/errors.js";
import { sha256 } from "../../base/hash.js";
import { waitForLock } from "../../files/lock.js";
import { backupFolder } from "../../files/places.js";
import { writeFileSafely } from "../../files/safe-write.js";

const credentials = z.object({
  tokens: z.object({ access_token: z.string(), refresh_token: z.string().optional() }),
  client: z.looseObject({ client_id: z.string(), client_secret: z.string().optional() }),
  /** A refresh goes to the authority that gave the tokens, whatever the MCP server names later. */
  authority: z.string(),
  metadata: z.custom<AuthorizationServerMetadata>((value) => typeof value === "object").optional(),
  resource: z.string().optional(),
  /** What the next sign-in asks for: all that was granted, and all that the server has missed since. */
  scope: z.string().optional(),
});
export type Credentials = z.infer<typeof credentials>;

export class CredentialFile {
  readonly #key: string;
  readonly #path: string;

  constructor(
    name: string,
    url: URL,
    private readonly workspace: Workspace,
  ) {
    this.#key = sha256(`${name}\0${url}`).slice(0, 32);
    this.#path = join(workspace.places.home, "mcp-sign-ins", `${this.#key}.json`);
  }

  /** Never cached, since another process may refresh or sign out at any time. A damaged file is no sign-in. */
  read(): Credentials | undefined {
    const saved = attempt(() => credentials.parse(JSON.parse(readFileSync(this.#path, "utf8"))));
    const keys = [saved?.tokens.access_token, saved?.tokens.refresh_token, saved?.client.client_secret];
    for (const key of keys) this.workspace.secrets.add(key);
    return saved;
  }

  /** Replaces the content, while no other caller or process can. Undefined removes the file. */
  async change(
    signal: AbortSignal,
    next: (saved: Credentials | undefined) => Promise<Credentials | undefined> | Credentials | undefined,
  ): Promise<void> {
    const { places } = this.workspace;
    const lock = await waitForLock(places.home, `mcp-${this.#key}`, signal);
    try {
      const saved = this.read();
      const changed = await next(saved);
      if (!changed) return rmSync(this.#path, { force: true });
      if (changed === saved) return;
      mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
      const bytes = Buffer.from(JSON.stringify(changed));
      await writeFileSafely(this.#path, bytes, { backupDir: backupFolder(places), mode: 0o600 });
    } finally {
      lock.release();
    }
  }
}
