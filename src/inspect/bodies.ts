import { unicodeEscape } from "../base/text.js";
import type { Env } from "../files/places.js";
import { chainTo, ofType } from "../session/chain.js";
import { requestBody } from "../session/request.js";
import { hideKeys, loadLogs } from "./load.js";

/** One line of JSON for each request that did not fail, subagents' included, in the order sent. */
export function* bodyLines(logPath: string, env: Env): Generator<string> {
  const sent = loadLogs(logPath).logs.flatMap((records) => {
    const failed = new Set(ofType(records, "failure").map(({ request }) => request));
    let time = 0;
    return ofType(records, "request").flatMap((request) => {
      // A clock that was set back must not reorder one log.
      time = Math.max(time, request.time);
      return failed.has(request.id) ? [] : [{ request, records, time }];
    });
  });
  for (const { request, records } of sent.sort((a, b) => a.time - b.time)) {
    const json = JSON.stringify(requestBody(request, chainTo(records, request.parent)));
    // JSON allows these control characters as they are, but a terminal would obey them.
    yield `${hideKeys(json, env).replace(/[\x7f-\x9f]/g, unicodeEscape)}\n`;
  }
}
