// Builds the command (a launcher and its bundles) and the library (plain modules with types) into dist/.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { type BuildOptions, build, type Plugin } from "esbuild";
import * as z from "zod";
import { splitSource } from "./split-source.js";
import { warmUp } from "./warm-up.js";

/** Large and rarely needed, so they stay in node_modules. Source must load them with `await import()`. */
const LOADED_ON_DEMAND = ["@modelcontextprotocol/*", "iconv-lite", "https-proxy-agent", "@mdream/js"];
/** Large, and not needed to show the prompt. Each gets a bundle of its own, with the names that the source imports. */
const LIBRARIES: Record<string, Record<string, string>> = {
  sdk: {
    "@anthropic-ai/sdk/client": "{ BaseAnthropic }",
    "@anthropic-ai/sdk/core/error": "{ APIConnectionTimeoutError, APIError }",
    "@anthropic-ai/sdk/resources/messages/messages": "{ Messages }",
    "eventsource-parser": "{ createParser }",
  },
  zod: { zod: `{ ${zodNamesInUse().join(", ")} }` },
  execa: { execa: "{ execa }" },
  unbash: { unbash: "*" },
  yaml: { yaml: "{ parse }" },
  diff: { diff: "{ structuredPatch }" },
};
const common: BuildOptions = { bundle: true, platform: "node", target: "node20", format: "cjs", logLevel: "error" };

/** commander needs it only to start subcommands that are separate programs, and loading it delays the prompt. */
const commanderWithoutChildProcess: Plugin = {
  name: "commander-without-child-process",
  setup({ onResolve, onLoad }): void {
    onResolve({ filter: /^node:child_process$/ }, ({ path, importer }) =>
      importer.includes("/node_modules/commander/") ? { path, namespace: "empty" } : undefined,
    );
    onLoad({ filter: /./, namespace: "empty" }, () => ({ contents: "" }));
  },
};

/** All of zod would be four times the size. */
function zodNamesInUse(): string[] {
  const files = readdirSync("src", { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".ts"));
  const source = files.map((name) => readFileSync(`src/${name}`, "utf8")).join("\n");
  const mentioned = new Set(Array.from(source.matchAll(/\bz\s*\.(\w+)/g), ([, name]) => name));
  return Object.keys(z).filter((name) => mentioned.has(name));
}

async function minified(options: BuildOptions): Promise<string> {
  const { outputFiles } = await build({ bundle: true, logLevel: "error", ...options, minify: true, write: false });
  return outputFiles[0].text;
}

/** Writes dist/NAME.js in the form that the launcher runs, and returns its text. */
async function writeBundle(name: string, options: BuildOptions): Promise<string> {
  const code = (await minified({ ...common, inject: ["src/model/light-globals.ts"], ...options }))
    // A script compiled from V8's code cache cannot call import(), so the launcher lends it its own.
    .replace(/(?<![\w$.])import\(/g, "importModule(")
    // The launcher reads it as Latin-1, which is quicker, and esbuild leaves regular expressions unescaped.
    .replace(/[\u0080-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const bundle = `(function(module,exports,require,importModule){${code}\n})`;
  writeFileSync(`dist/${name}.js`, bundle);
  return bundle;
}

/** Returns the hash that names the code caches. */
async function buildCommand(): Promise<string> {
  const [script, style] = await Promise.all(
    ["main.ts", "style.css"].map((name) => minified({ entryPoints: [`src/inspect/viewer/${name}`] })),
  );
  const [libraries, sources] = [Object.entries(LIBRARIES), await splitSource()];
  const libraryOf = libraries.flatMap(([name, parts]) => Object.keys(parts).map((id) => [id, name]));
  const sourceOf = sources.flatMap(({ name, offers }) => offers.map((path) => [path, name]));
  const bundles = await Promise.all([
    ...sources.map(({ name, offers, plugin }) => {
      const lines = offers.map((path) => `exports["${path}"] = () => require("./${path}");`);
      return writeBundle(name, {
        stdin: { contents: lines.join("\n"), resolveDir: "." },
        // The `main` of jsonc-parser hides its imports from a bundler.
        alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
        external: [...LOADED_ON_DEMAND, ...libraryOf.map(([id]) => id)],
        define: { INSPECT_VIEWER: JSON.stringify({ script, style }) },
        plugins: [plugin, commanderWithoutChildProcess],
      });
    }),
    ...libraries.map(([name, parts]) => {
      const lines = Object.entries(parts).map(([id, names]) => `export ${names} from "${id}";`);
      // The SDK asks whether a body is a web stream. Ours never is, and asking would load them.
      const define = name === "sdk" ? { "globalThis.ReadableStream": "undefined" } : undefined;
      return writeBundle(name, { stdin: { contents: lines.join("\n"), resolveDir: "." }, define });
    }),
  ]);
  const hash = createHash("sha256").update(bundles.join("")).digest("hex").slice(0, 16);
  await build({
    ...common,
    entryPoints: ["src/cli/launcher.ts"],
    outfile: "dist/minicoder.cjs",
    define: {
      BUILD_HASH: JSON.stringify(hash),
      BUNDLES: JSON.stringify(Object.fromEntries([...libraryOf, ...sourceOf])),
    },
  });
  chmodSync("dist/minicoder.cjs", 0o755);
  return hash;
}

rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");
const hash = await buildCommand();
// `npm run typecheck` checks the types; this only emits.
execFileSync("node_modules/.bin/tsc", ["--noCheck"], { stdio: "inherit" });
await warmUp(hash).catch((error: unknown) => console.warn(`The first start will be slower: ${error}`));
