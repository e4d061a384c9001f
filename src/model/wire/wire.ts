// A wire translates between the log, which has the shape of Messages, and the format that an endpoint speaks.
import type { IncomingMessage } from "node:http";
import type { JsonObject } from "../../base/json.js";
import { VERSION } from "../../base/version.js";
import type { Env } from "../../files/places.js";
import { readText, sendRequest } from "../../net/http.js";
import { FailedAttempt, readRefusal } from "../failures.js";
import type { Model, ModelRequest } from "../types.js";

const MAX_ERROR_CHARACTERS = 64 * 1024;

export interface Connection {
  model: Model;
  env: Env;
  signal: AbortSignal;
}

export interface Wire {
  /** The body to send. It is pure and needs nothing of Node, because the inspect page runs it in a browser. */
  encode(request: ModelRequest): JsonObject;
  /** Resolves with the stream once the headers are in. An error status rejects with a `FailedAttempt`. */
  send(body: JsonObject, connection: Connection): Promise<AsyncIterable<Uint8Array>>;
  /** A reader for the stream that answers `body`. It gives `emit` the events of a Messages stream, up to `message_stop`. */
  createReader(emit: (event: JsonObject) => void, body: JsonObject): StreamReader;
}

export interface StreamReader {
  /** Takes the data of one event. False when that is not in this format. */
  read(data: JsonObject): boolean;
  /** No more will come. With `isMarked` the server said so, by `[DONE]`. */
  end?(isMarked: boolean): void;
}

/** One POST. The user's own headers override the format's. */
export async function post(
  path: string,
  formatHeaders: Record<string, string>,
  body: string,
  { model, env, signal }: Connection,
): Promise<IncomingMessage> {
  const headers = { ...formatHeaders, ...model.headers };
  const answer = await sendRequest(new URL(model.baseUrl + path), { env, method: "POST", headers, body, signal });
  if ((answer.statusCode ?? 500) < 300) return answer;
  throw new FailedAttempt(readRefusal(await readText(answer, MAX_ERROR_CHARACTERS), answer));
}

/** A request in either of OpenAI's formats. */
export function postWithBearer(path: string, body: JsonObject, connection: Connection): Promise<IncomingMessage> {
  const { key } = connection.model;
  const headers = {
    accept: "text/event-stream, application/json",
    "content-type": "application/json",
    "user-agent": `minicoder/${VERSION}`,
    ...(key && { authorization: `Bearer ${key}` }),
  };
  return post(path, headers, JSON.stringify(body), connection);
}
