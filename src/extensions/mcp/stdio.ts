// The client's own stdio transport starts the process itself. This one takes a supervised, perhaps sandboxed, child.
import { setTimeout as sleep } from "node:timers/promises";
import type { Transport } from "@modelcontextprotocol/client";
import { oneLine } from "../../base/text.js";
import type { Child } from "../../shell/types.js";

export const MAX_MESSAGE_BYTES = 32 * 1024 * 1024;
const KEPT_STDERR_CHARACTERS = 400;
const EXIT_GRACE_MS = 300;

/** `onEnd` hears why the server is of no more use, and should close the transport. */
export async function stdioTransport(child: Child, onEnd: (reason: string) => void): Promise<Transport> {
  let stderr = "";
  child.stdin.on("error", () => {});
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-KEPT_STDERR_CHARACTERS);
  });
  const { ReadBuffer } = await import("@modelcontextprotocol/client");
  const buffer = new ReadBuffer({ maxBufferSize: MAX_MESSAGE_BYTES });
  const deliver = (): void => {
    for (;;) {
      try {
        const message = buffer.readMessage();
        if (!message) return;
        transport.onmessage?.(message);
      } catch {
        // A log line in JSON. The buffer skips other banners by itself.
      }
    }
  };
  const transport: Transport = {
    async start() {
      child.stdout.on("data", (chunk: Buffer) => {
        try {
          buffer.append(chunk);
        } catch {
          return onEnd("it sent a message of over 32 MiB");
        }
        deliver();
      });
      void child.ended.then(({ exitCode }) => {
        const lastWords = oneLine(stderr, KEPT_STDERR_CHARACTERS);
        const missing = exitCode === 127 && /exec: (.*): not found$/.exec(lastWords)?.[1];
        if (missing) return onEnd(`the program ${missing} was not found. Install it, or give its whole path`);
        onEnd(
          `it ${exitCode === undefined ? "was ended" : `exited with code ${exitCode}`}${lastWords && `: ${lastWords}`}`,
        );
      });
    },
    async send(message) {
      child.stdin.write(`${JSON.stringify(message)}\n`);
    },
    async close() {
      transport.onclose?.();
      child.stdin.end();
      await Promise.race([child.ended, sleep(EXIT_GRACE_MS, undefined, { ref: false })]);
      await child.stop();
    },
  };
  return transport;
}
