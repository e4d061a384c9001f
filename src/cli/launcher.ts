#!/usr/bin/env node
// The installed command. It runs the bundle through V8's code cache, which saves about a third of the start-up time.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Script } from "node:vm";

declare const BUNDLE_HASH: string;

const filename = join(__dirname, "bundle.js");
const source = readFileSync(filename, "latin1");
const cacheName = `${BUNDLE_HASH}-${process.version}.cache`;
// The build leaves a cache beside the bundle. Any other Node keeps its own where sandboxed commands cannot write.
const home = process.env.MINICODER_HOME || (process.env.HOME && join(process.env.HOME, ".minicoder"));
const ownCacheDir = home && join(home, "code-cache");

function fromCache(dir: string | undefined): Script | undefined {
  try {
    const script = dir ? new Script(source, { filename, cachedData: readFileSync(join(dir, cacheName)) }) : undefined;
    return script?.cachedDataRejected ? undefined : script;
  } catch {
    return undefined;
  }
}

function fromSource(): Script {
  const script = new Script(source, { filename });
  // At the end the cache also holds the functions that were compiled on their first call.
  if (ownCacheDir) process.once("exit", () => saveCache(ownCacheDir, script));
  return script;
}

function saveCache(dir: string, script: Script): void {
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

/** Node's own modules come without starting its ES module loader. */
async function importModule(name: string): Promise<unknown> {
  return name.startsWith("node:") ? require(name) : import(name);
}

const script = fromCache(__dirname) ?? fromCache(ownCacheDir) ?? fromSource();
script.runInThisContext()(require, importModule);
