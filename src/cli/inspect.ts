import { createWriteStream } from "node:fs";
import { dirname, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { codeOf, messageOf, UserError } from "../base/errors.js";
import { inert } from "../base/terminal-text.js";
import { isInside, realPath } from "../files/paths.js";
import type { Places } from "../files/places.js";
import { bodyLines } from "../inspect/load.js";
import { writeInspectPage } from "../inspect/page.js";
import { findSession, listSessions } from "../session/store.js";

export interface InspectOptions {
  places: Places;
  /** Default: the latest in this folder. */
  session?: string;
  json?: boolean;
  out?: string;
}

export async function runInspect({ places, session, json, out }: InspectOptions): Promise<number> {
  const { path } = session ? findSession(places, session) : latestSession(places);
  if (out !== undefined && isInside(realPath(dirname(path)), realPath(resolve(out)))) {
    throw new UserError(`${out} lies among the saved sessions. Give --out another file.`);
  }
  if (json) await printBodies(path, places, out);
  else process.stdout.write(`${inert(await writeInspectPage(path, places, out && resolve(out), process.env))}\n`);
  return 0;
}

function latestSession({ home, cwd }: Places): { path: string } {
  const [latest] = listSessions(home, cwd);
  if (latest) return latest;
  throw new UserError(`No session has been saved in ${cwd}. Run this in the project's folder, or give a session's id.`);
}

async function printBodies(logPath: string, places: Places, out: string | undefined): Promise<void> {
  const sink = out === undefined ? process.stdout : createWriteStream(out, { mode: 0o600 });
  try {
    await pipeline(bodyLines(logPath, places, process.env), sink, { end: out !== undefined });
  } catch (error) {
    if (codeOf(error) === "EPIPE") return;
    throw codeOf(error)
      ? new UserError(`Cannot write the requests (${messageOf(error)}). Give --out another file.`)
      : error;
  }
}
