#!/usr/bin/env node
// The installed command. It runs the bundle through V8's code cache, which saves about a third of the start-up time.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Script } from "node:vm";

declare const BUNDLE_HASH: string;

// Beside the sessions, where sandboxed commands cannot write.
const home = process.env.MINICODER_HOME || (process.env.HOME && join(process.env.HOME, ".minicoder"));
const cacheDir = home && join(home, "code-cache");
// One cache per front end: each holds the functions that its run compiled.
const cacheName = `${BUNDLE_HASH}-${process.version}-${process.stdout.isTTY ? "terminal" : "pipe"}`;

function readCache(): Buffer | undefined {
  try {
    return cacheDir ? readFileSync(join(cacheDir, cacheName)) : undefined;
  } catch {
    return undefined;
  }
}

function writeCache(dir: string, script: Script): void {
  try {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    for (const name of readdirSync(dir)) if (!name.startsWith(BUNDLE_HASH)) rmSync(join(dir, name));
    const draft = join(dir, `draft-${process.pid}`);
    writeFileSync(draft, script.createCachedData(), { mode: 0o600 });
    renameSync(draft, join(dir, cacheName));
  } catch {
    // Without a cache the next start is only slower.
  }
}

const filename = join(__dirname, "bundle.js");
const cachedData = readCache();
const script = new Script(readFileSync(filename, "latin1"), { filename, cachedData });
if (cacheDir && (!cachedData || script.cachedDataRejected)) process.once("exit", () => writeCache(cacheDir, script));
const bundle = { exports: {} };
// Node's own modules come without starting its ES module loader.
const importModule = async (name: string): Promise<unknown> =>
  name.startsWith("node:") ? require(name) : import(name);
script.runInThisContext()(bundle, bundle.exports, require, importModule);
