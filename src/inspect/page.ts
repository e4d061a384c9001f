import { createHash } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { CHECK } from "../agent/extension.js";
import { messageOf, UserError } from "../base/errors.js";
import { firstOf } from "../base/text.js";
import { changesIn, groupBy } from "../extensions/undo/changes/changes.js";
import { REWIND } from "../extensions/undo/changes/history.js";
import { MIB } from "../files/files.js";
import { absolutePath, realPath } from "../files/paths.js";
import { backupFolder, type Env, type Places } from "../files/places.js";
import { writeFileSafely } from "../files/safe-write.js";
import { FAILED_RUN } from "../session/chain.js";
import { emptyImages, imagesOf } from "../session/images.js";
import { type LogRecord, loggedRunSchema } from "../session/records.js";
import { subagentFolder } from "../session/store.js";
import type { PageData } from "./data.js";
import { loadLogs, secretsIn } from "./load.js";

const MAX_IMAGE_CHARACTERS = 32 * MIB;
const MAX_CHANGED_FILES = 1000;

/** The build bundles ./viewer and puts it here. */
declare const INSPECT_VIEWER: { script: string; style: string };

/** Gives the page's path. By default it lies beside the session, and is deleted with it. */
export async function writeInspectPage(
  logPath: string,
  places: Places,
  out: string | undefined,
  env: Env,
): Promise<string> {
  if (!existsSync(logPath)) throw new UserError("This session has no saved requests yet. Send one first.");
  const { logs, damagedLines } = loadLogs(logPath);
  keepNewestImages(logs.flat());
  const changedFiles = changedByCalls(places, logs[0] ?? []);
  const data = { logs: logs.map((records) => records.map(withoutUnsent)), damagedLines, changedFiles };
  const html = renderPage(secretsIn(logs, places, env).hide(data));
  const path =
    out === undefined ? join(subagentFolder(logPath), "inspect.html") : absolutePath(out, places.cwd, places.userHome);
  try {
    const old = statSync(path, { throwIfNoEntry: false });
    if (old?.isFile() && old.size > 0 && !/\.html?$/i.test(path)) throw new Error(`${path} exists and is not a page.`);
    await writeFileSafely(realPath(path), Buffer.from(html), { backupDir: backupFolder(places), mode: 0o600 });
  } catch (error) {
    throw new UserError(`${messageOf(error)} Choose another file with: minicoder inspect --out FILE`);
  }
  return path;
}

/** A change belongs to the call whose result is the first after the snapshot before it. */
function changedByCalls(places: Places, records: LogRecord[]): PageData["changedFiles"] {
  const changed = new Map<string, string[]>();
  const results = records.filter((record) => record.type === "result");
  const changes = changesIn(places, records).all.filter(
    ({ command, repository }) => !["", REWIND, CHECK].includes(command) && !repository,
  );
  for (const [start, group] of groupBy(changes, ({ start }) => String(start.id))) {
    const callId = results.find(({ id }) => id > Number(start))?.callId ?? "";
    const paths = new Set([...(changed.get(callId) ?? []), ...group.map(({ path }) => path)]);
    changed.set(callId, firstOf([...paths], MAX_CHANGED_FILES));
  }
  return Object.fromEntries(changed);
}

/** Drops the oldest images past the limit, since the page embeds them and a browser cannot open a huge file. */
function keepNewestImages(records: LogRecord[]): void {
  let room = MAX_IMAGE_CHARACTERS;
  for (const record of records.toSorted((a, b) => b.time - a.time)) {
    if (room >= 0) room -= imagesOf(record).reduce((sum, { source }) => sum + source.data.length, 0);
    if (room < 0) emptyImages(record);
  }
}

/** People share these pages, so what the model was never sent stays out, apart from how each command ended. */
function withoutUnsent(record: LogRecord): LogRecord {
  if (record.type === "extension") {
    return { ...record, data: (record.name === FAILED_RUN && loggedRunSchema.safeParse(record.data).data) || null };
  }
  // A title or a label may end in the middle of a secret, where masking would not know it.
  if (record.type === "status") return { ...record, title: "", origin: undefined };
  if (record.type === "result") {
    const command = record.details?.command;
    return { ...record, label: "", details: { command: command && { ...command, spillPath: undefined } } };
  }
  if (record.type === "prefix") return { ...record, endpoint: record.endpoint.replace(/(?<=\/\/)[^/]*@|\?.*/g, "") };
  return record;
}

function renderPage(data: PageData): string {
  const { script, style } = INSPECT_VIEWER;
  const hash = createHash("sha256").update(script).digest("base64");
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-${hash}'; style-src 'unsafe-inline'; img-src data:">
<title>minicoder inspect</title>
<link rel="icon" href="data:,">
<style>${style}</style>
<body>
<noscript>This page needs JavaScript. Without it, use: minicoder inspect --json</noscript>
<script id="data" type="application/json">${JSON.stringify(data).replaceAll("<", "\\u003c")}</script>
<script>${script}</script>
</html>
`;
}
