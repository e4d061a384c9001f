// Builds the command (a launcher and one bundle) and the library (plain modules with types) into dist/.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { type BuildOptions, buildSync } from "esbuild";
import { warmUp } from "./warm-up.js";

/** Large and rarely needed, so they stay out of the bundle. Source must load them with `await import()`. */
const LOADED_ON_DEMAND = ["@modelcontextprotocol/*", "iconv-lite", "https-proxy-agent", "@mdream/js"];
const common: BuildOptions = { bundle: true, platform: "node", target: "node20", format: "cjs", logLevel: "error" };

/** The inspect page's script or style sheet, as text. */
function viewerAsset(name: string): string {
  const entryPoints = [`src/inspect/viewer/${name}`];
  const { outputFiles } = buildSync({ entryPoints, bundle: true, minify: true, write: false, logLevel: "error" });
  return outputFiles[0]?.text ?? "";
}

function buildCommand(): void {
  const { outputFiles } = buildSync({
    ...common,
    entryPoints: ["src/cli/main.ts"],
    // The `main` of jsonc-parser hides its imports from a bundler.
    alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
    external: LOADED_ON_DEMAND,
    define: { INSPECT_VIEWER: JSON.stringify({ script: viewerAsset("main.ts"), style: viewerAsset("style.css") }) },
    inject: ["src/model/light-globals.ts"],
    minify: true,
    write: false,
  });
  const code = (outputFiles?.[0]?.text ?? "")
    // A script compiled from V8's code cache cannot call import(), so the launcher lends it its own.
    .replace(/(?<![\w$.])import\(/g, "importModule(")
    // The launcher reads it as Latin-1, which is quicker, and esbuild leaves regular expressions unescaped.
    .replace(/[\u0080-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const bundle = `(function(require,importModule){${code}\n})`;
  writeFileSync("dist/bundle.js", bundle);
  buildSync({
    ...common,
    entryPoints: ["src/cli/launcher.ts"],
    outfile: "dist/minicoder.cjs",
    define: { BUNDLE_HASH: JSON.stringify(createHash("sha256").update(bundle).digest("hex").slice(0, 16)) },
  });
  chmodSync("dist/minicoder.cjs", 0o755);
}

rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");
buildCommand();
// `npm run typecheck` checks the types; this only emits.
execFileSync("node_modules/.bin/tsc", ["--noCheck"], { stdio: "inherit" });
await warmUp().catch((error: unknown) => console.warn(`The first start will be slower: ${error}`));
