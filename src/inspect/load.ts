import { readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { credentialsInData } from "../base/credentials.js";
import { attempt } from "../base/errors.js";
import { Secrets } from "../base/secrets.js";
import { unicodeEscape } from "../base/text.js";
import { createCredentialFinder } from "../config/credential-files.js";
import type { Env, Places } from "../files/places.js";
import { chainTo, ofType } from "../session/chain.js";
import { readLog } from "../session/log.js";
import type { LogRecord } from "../session/records.js";
import { modelRequest } from "../session/request.js";
import { subagentLogs } from "../session/store.js";
import { type PageData, sentBody } from "./data.js";

const ANTHROPIC_KEY = /sk-ant-[\w-]{20,}/g;

/** Reads a session's log and those of its subagents. It takes no lock, so the session may be running. */
export function loadLogs(logPath: string): Omit<PageData, "changedFiles"> {
  const session = readLog(logPath);
  const own = subagentLogs(logPath);
  const read = [session, ...[...own, ...inheritedLogs(logPath, session.records, own)].map(readLog)];
  const [main = [], ...subagents] = read.map(({ records }) => records);
  const started = subagents.filter((records) => ofType(records, "request").length > 0);
  return {
    logs: [main, ...started.sort((a, b) => (a[0]?.time ?? 0) - (b[0]?.time ?? 0))],
    damagedLines: read.reduce((sum, { damagedLines }) => sum + damagedLines, 0),
  };
}

/** A fork has its original's record of what each subagent cost, but their logs stay in the original's folder. */
function inheritedLogs(logPath: string, records: LogRecord[], own: string[]): string[] {
  const missing = new Set(ofType(records, "spend").map(({ sessionId }) => `${sessionId}.jsonl`));
  for (const path of own) missing.delete(basename(path));
  if (missing.size === 0) return [];
  const sessions = dirname(logPath);
  return readdirSync(sessions, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .flatMap(({ name }) => attempt(() => subagentLogs(join(sessions, `${name}.jsonl`))) ?? [])
    .filter((path) => missing.delete(basename(path)));
}

/** The secrets to mask. People share this output, and a log may hold secrets that were not masked when written. */
export function secretsIn(logs: LogRecord[][], places: Places, env: Env): Secrets {
  const secrets = new Secrets(env);
  const requests = logs.flatMap((records) => ofType(records, "request"));
  const sent = requests.flatMap(({ dialect }) => credentialsInData(dialect?.extraBody));
  secrets.watch({ find: createCredentialFinder(places, env, sent) });
  secrets.refresh();
  for (const record of logs.flat())
    for (const key of JSON.stringify(record).match(ANTHROPIC_KEY) ?? []) secrets.add(key);
  return secrets;
}

/** One line of JSON for each request that did not fail, subagents' included, in the order sent. */
export function* bodyLines(logPath: string, places: Places, env: Env): Generator<string> {
  const { logs } = loadLogs(logPath);
  const sent = logs.flatMap((records) => {
    const failed = new Set(ofType(records, "failure").map(({ request }) => request));
    let time = 0;
    return ofType(records, "request").flatMap((request) => {
      // A clock that was set back must not reorder one log.
      time = Math.max(time, request.time);
      return failed.has(request.id) ? [] : [{ request, records, time }];
    });
  });
  const secrets = secretsIn(logs, places, env);
  for (const { request, records } of sent.sort((a, b) => a.time - b.time)) {
    const json = JSON.stringify(secrets.hide(sentBody(modelRequest(request, chainTo(records, request.parent)))));
    // JSON allows these control characters as they are, but a terminal would obey them.
    yield `${json.replace(/[\x7f-\x9f]/g, unicodeEscape)}\n`;
  }
}
