#!/usr/bin/env node
// The installed command. It runs the bundles through V8's code cache, which saves about a third of the start-up time.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Script } from "node:vm";

/** From the build: a hash of all bundles, and for each import that has a bundle of its own, that bundle's name. */
declare const BUILD_HASH: string;
declare const BUNDLES: Record<string, string>;

// The build leaves caches beside the bundles. Any other Node keeps its own where sandboxed commands cannot write.
const home = process.env.MINICODER_HOME || (process.env.HOME && join(process.env.HOME, ".minicoder"));
const ownCacheDir = home && join(home, "code-cache");
const loaded = new Map<string, { exports: unknown }>();

function load(name: string): unknown {
  const known = loaded.get(name);
  if (known) return known.exports;
  const module = { exports: {} };
  loaded.set(name, module);
  compile(name).runInThisContext()(module, requireModule, importModule);
  return module.exports;
}

function compile(name: string): Script {
  const filename = join(__dirname, `${name}.js`);
  const source = readFileSync(filename, "latin1");
  const cacheName = `${BUILD_HASH}-${name}-${process.version}.cache`;
  for (const dir of ownCacheDir ? [__dirname, ownCacheDir] : [__dirname]) {
    try {
      const script = new Script(source, { filename, cachedData: readFileSync(join(dir, cacheName)) });
      if (!script.cachedDataRejected) return script;
    } catch {
      // There is no cache in that folder.
    }
  }
  const script = new Script(source, { filename });
  // At the end the cache also holds the functions that were compiled on their first call.
  if (ownCacheDir) process.once("exit", () => saveCache(ownCacheDir, cacheName, script));
  return script;
}

function saveCache(dir: string, cacheName: string, script: Script): void {
  try {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    for (const name of readdirSync(dir)) if (!name.startsWith(BUILD_HASH)) rmSync(join(dir, name));
    const draft = join(dir, `draft-${process.pid}`);
    writeFileSync(draft, script.createCachedData(), { mode: 0o600 });
    renameSync(draft, join(dir, cacheName));
  } catch {
    // Without a cache the next start is only slower.
  }
}

function requireModule(name: string): unknown {
  return BUNDLES[name] ? load(BUNDLES[name]) : require(name);
}

/** Bundles and Node's own modules come without starting its ES module loader. */
async function importModule(name: string): Promise<unknown> {
  return BUNDLES[name] || name.startsWith("node:") ? requireModule(name) : import(name);
}

load("main");
