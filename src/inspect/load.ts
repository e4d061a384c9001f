import { unicodeEscape } from "../base/text.js";
import type { Env } from "../files/places.js";
import { chainTo, ofType } from "../session/chain.js";
import { readLog } from "../session/log.js";
import { modelRequest } from "../session/request.js";
import { subagentLogs } from "../session/store.js";
import type { PageData } from "./data.js";
import { sentBody } from "./sent.js";

/** It takes no lock, so the session may be open elsewhere. */
export function loadLogs(logPath: string): PageData {
  const read = [logPath, ...subagentLogs(logPath)].map(readLog);
  const [main = [], ...subagents] = read.map(({ records }) => records);
  const started = subagents.filter((records) => ofType(records, "request").length > 0);
  return {
    logs: [main, ...started.sort((a, b) => (a[0]?.time ?? 0) - (b[0]?.time ?? 0))],
    damagedLines: read.reduce((sum, { damagedLines }) => sum + damagedLines, 0),
  };
}

/** Headers are never logged, but a key can be pasted into a request. This hides it in JSON text. */
export function hideKeys(json: string, env: Env): string {
  const keys = Object.entries(env).flatMap(([name, value = ""]) =>
    /(KEY|TOKEN|SECRET|PASSWORD)(_|$)/i.test(name) && /^\w[\w./+=-]{15,}$/.test(value.trim()) ? [value.trim()] : [],
  );
  const hidden = keys.reduce((text, key) => text.replaceAll(key, "[hidden key]"), json);
  return hidden.replace(/sk-ant-[\w-]{20,}/g, "[hidden key]");
}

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
    const json = JSON.stringify(sentBody(modelRequest(request, chainTo(records, request.parent))));
    // JSON allows these control characters as they are, but a terminal would obey them.
    yield `${hideKeys(json, env).replace(/[\x7f-\x9f]/g, unicodeEscape)}\n`;
  }
}
