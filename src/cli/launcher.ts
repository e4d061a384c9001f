#!/usr/bin/env node
// The installed command. It runs the bundles through V8's code cache, which saves about a third of the start-up time.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Script } from "node:vm";

/** From the build: a hash of all bundles, and for each import that leads into another bundle, that bundle's name. */
declare const BUILD_HASH: string;
declare const BUNDLES: Record<string, string>;

/** A library's bundle has the library's exports. One of our source has, by path, a function that runs each module. */
type Exports = Record<string, unknown>;

// The build leaves caches beside the bundles. Any other Node keeps its own where sandboxed commands cannot write.
const home = process.env.MINICODER_HOME || (process.env.HOME && join(process.env.HOME, ".minicoder"));
const ownCacheDir = home && join(home, "code-cache");
const bundles = new Map<string, Exports>();
const sourceModules = new Map<string, unknown>();

function loadBundle(name: string): Exports {
  const known = bundles.get(name);
  if (known) return known;
  const module = { exports: {} };
  compile(name).runInThisContext()(module, module.exports, requireModule, importModule);
  bundles.set(name, module.exports);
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
  const bundle = BUNDLES[name];
  if (!bundle) return require(name);
  if (!name.startsWith("src/")) return loadBundle(bundle);
  if (!sourceModules.has(name)) sourceModules.set(name, (loadBundle(bundle)[name] as () => unknown)());
  return sourceModules.get(name);
}

/** Bundles and Node's own modules come without starting its ES module loader. */
async function importModule(name: string): Promise<unknown> {
  return BUNDLES[name] || name.startsWith("node:") ? requireModule(name) : import(name);
}

requireModule("src/cli/main.ts");
