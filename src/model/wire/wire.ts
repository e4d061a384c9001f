// The seam between the log, which has the shape of Messages, and the format that an endpoint speaks.

import type { JsonObject } from "../../base/json.js";
import type { Api, ModelRequest } from "../types.js";
import type { Connection } from "./transport.js";

export interface Wire {
  /** The body to send. It is pure and needs nothing of Node, because the inspect page runs it in a browser. */
  encode(request: ModelRequest): JsonObject;
  /** Resolves once the headers are in, whatever the status. */
  send(body: JsonObject, connection: Connection): Promise<Response>;
  /** A reader for the stream that answers `body`. It gives `emit` the events of a Messages stream, up to `message_stop`. */
  createReader(emit: (event: JsonObject) => void, body: JsonObject): StreamReader;
}

export interface StreamReader {
  /** Takes the data of one event. False when that is not in this format. */
  read(data: JsonObject): boolean;
  /** No more will come. */
  end?(): void;
}

const WIRES: Record<Api, () => Promise<{ wire: Wire }>> = {
  messages: () => import("./messages/stream.js"),
  chat: () => import("./chat/stream.js"),
  responses: () => import("./responses/stream.js"),
};

export async function loadWire(api: Api): Promise<Wire> {
  return (await WIRES[api]()).wire;
}
