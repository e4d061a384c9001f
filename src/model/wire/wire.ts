// A wire translates between the log, which has the shape of Messages, and the format that an endpoint speaks.
import type { JsonObject } from "../../base/json.js";
import { VERSION } from "../../base/version.js";
import type { Env } from "../../files/places.js";
import { sendRequest } from "../../net/http.js";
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
  /** Resolves once the headers are in, whatever the status. */
  send(body: JsonObject, connection: Connection): Promise<Response>;
  /** A reader for the stream that answers `body`. It gives `emit` the events of a Messages stream, up to `message_stop`. */
  createReader(emit: (event: JsonObject) => void, body: JsonObject): StreamReader;
}

export interface StreamReader {
  /** Takes the data of one event. False when that is not in this format. */
  read(data: JsonObject): boolean;
  /** No more will come. With `isMarked` the server said so, by `[DONE]`. */
  end?(isMarked: boolean): void;
}

/** One POST over node:http, answered with a standard `Response`. The user's own headers override the format's. */
export async function post(
  url: string,
  formatHeaders: Record<string, string>,
  json: string,
  { model, env, signal }: Connection,
): Promise<Response> {
  const sent = { ...formatHeaders, ...model.headers };
  const answer = await sendRequest(new URL(url), {
    env,
    method: "POST",
    headers: sent,
    body: Buffer.from(json),
    signal,
  });
  const headers = Object.entries(answer.headers).map(([name, value]): [string, string] => [name, String(value)]);
  const { statusCode: status = 500 } = answer;
  if (status === 200) return new Response(answer, { status, headers });

  let text = "";
  for await (const piece of answer.setEncoding("utf8")) {
    text += piece;
    if (text.length > MAX_ERROR_CHARACTERS) break;
  }
  // `Response` takes no status over 599, which some gateways make up.
  return new Response(text || null, { status: Math.min(status, 599), headers });
}

/** A request in either of OpenAI's formats. */
export function postWithBearer(path: string, body: JsonObject, connection: Connection): Promise<Response> {
  const { baseUrl, key } = connection.model;
  const headers = {
    accept: "text/event-stream, application/json",
    "content-type": "application/json",
    "user-agent": `minicoder/${VERSION}`,
    ...(key && { authorization: `Bearer ${key}` }),
  };
  return post(baseUrl + path, headers, JSON.stringify(body), connection);
}
