#!/usr/bin/env node
// The installed command. It runs the bundles through V8's code cache, which saves about a third of the start-up time.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Script } from "node:vm";
import { attempt } from "../base/errors.js";
import * as nodeLoader from "../base/import-module.js";

/** From the build: a hash of all bundles, and for each import of a large library, the name of its bundle. */
declare const BUILD_HASH: string;
declare const BUNDLES: Record<string, string>;

// A code cache is executed, so it is kept where sandboxed commands cannot write: by the bundles, else in ~/.minicoder.
const home = process.env.MINICODER_HOME || (process.env.HOME && join(process.env.HOME, ".minicoder"));
const cacheFolders = (home ? [__dirname, home] : [__dirname]).map((folder) => join(folder, "code-cache"));
// A cache holds the code that its first run used, and a terminal uses other code than a script does.
const kindOfRun = process.stdout.isTTY ? "terminal" : "script";
const bundles = new Map<string, object>();

function loadBundle(name: string): object {
  const known = bundles.get(name);
  if (known) return known;
  const module = { exports: {} };
  compile(name).runInThisContext()(module, module.exports, requireModule);
  bundles.set(name, module.exports);
  return module.exports;
}

function compile(name: string): Script {
  const filename = join(__dirname, `${name}.js`);
  const source = readFileSync(filename, "utf8");
  const cacheName = `${BUILD_HASH}-${name}-${kindOfRun}-${process.version}.cache`;
  for (const folder of cacheFolders) {
    const cachedData = attempt(() => readFileSync(join(folder, cacheName)));
    const cached = cachedData && new Script(source, { filename, cachedData });
    if (cached && !cached.cachedDataRejected) return cached;
  }
  const script = new Script(source, { filename });
  // At the end the cache also holds the functions that were compiled on their first call.
  process.once("exit", () => {
    // A run that loaded no library, such as --help, compiled too little to be worth keeping.
    if (bundles.size > 1) cacheFolders.some((folder) => attempt(() => saveCache(folder, cacheName, script)));
  });
  return script;
}

function saveCache(folder: string, cacheName: string, script: Script): true {
  // This may also make the home folder, which is private.
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  for (const name of readdirSync(folder)) if (!name.startsWith(BUILD_HASH)) rmSync(join(folder, name));
  const draft = join(folder, `${cacheName}.${process.pid}`);
  writeFileSync(draft, script.createCachedData(), { mode: 0o600 });
  renameSync(draft, join(folder, cacheName));
  return true;
}

function requireModule(name: string): unknown {
  if (name === "import-module") return nodeLoader;
  const bundle = BUNDLES[name];
  return bundle ? loadBundle(bundle) : require(name);
}

loadBundle("main");
