// Builds the command (a launcher and its bundles) and the library (ES modules with types) into dist/.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { type BuildOptions, build, type Plugin } from "esbuild";
import * as z from "zod";

const SANDBOX_SCRIPTS = readdirSync("src/sandbox/scripts").filter((name) => !name.endsWith(".ts"));

/** Large and rarely needed, so they stay in node_modules. Source must load them with `await import()`. */
const LOADED_ON_DEMAND = ["@agentclientprotocol/sdk", "@modelcontextprotocol/", "https-proxy-agent", "@mdream/js"];
/** Large, and not needed to show the prompt. Each gets a bundle of its own, with the names that the source imports. */
const LIBRARIES: Record<string, Record<string, string>> = {
  sdk: { "@anthropic-ai/sdk/client": "{ BaseAnthropic }" },
  zod: { zod: `{ ${zodNamesInUse().join(", ")} }` },
  execa: { execa: "{ execa }" },
  unbash: { unbash: "*" },
  yaml: { yaml: "{ parse }" },
  diff: { diff: "{ diffArrays, structuredPatch }" },
};
/** The `main` of jsonc-parser hides its imports from a bundler. */
const ALIASES = { "jsonc-parser": "jsonc-parser/lib/esm/main.js" };
/** The folders of the packages that the bundles hold. */
const bundledPackages = new Set<string>();
const common: BuildOptions = { bundle: true, platform: "node", target: "node20", format: "cjs", logLevel: "error" };

/** Sends the imports that need Node's own loader to the launcher, which has it. */
const importThroughLauncher: Plugin = {
  name: "import-through-launcher",
  setup({ onResolve, onLoad }): void {
    onResolve({ filter: /import-module/ }, () => ({ path: "import-module", external: true }));
    onResolve({ filter: /^[@a-z]/ }, ({ path }) => {
      const isOnDemand = LOADED_ON_DEMAND.some((name) => path.startsWith(name));
      return isOnDemand ? { path, namespace: "on-demand" } : undefined;
    });
    // Awaiting a module that has a `then` gives what that resolves to.
    onLoad({ filter: /./, namespace: "on-demand" }, ({ path }) => ({
      contents: `import { importModule } from "import-module";
        export const then = (resolve, reject) => importModule(${JSON.stringify(path)}).then(resolve, reject);`,
    }));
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
  const { outputFiles, metafile } = await build({
    bundle: true,
    logLevel: "error",
    ...options,
    minify: true,
    write: false,
    metafile: true,
  });
  for (const path of Object.keys(metafile.inputs)) {
    const folder = path.match(/.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0];
    if (folder) bundledPackages.add(folder);
  }
  return outputFiles[0].text;
}

/** Writes dist/NAME.js in the form that the launcher runs, and returns its text. */
async function writeBundle(name: string, options: BuildOptions): Promise<string> {
  // A script from V8's code cache cannot call import(), so esbuild turns each into a late require().
  const supported = { "dynamic-import": false };
  const code = await minified({ ...common, supported, ...options });
  const bundle = `(function(module,exports,require){${code}\n})`;
  writeFileSync(`dist/${name}.js`, bundle);
  return bundle;
}

async function buildCommand(): Promise<void> {
  const [script, style] = await Promise.all(
    ["main.ts", "style.css"].map((name) => minified({ entryPoints: [`src/inspect/viewer/${name}`] })),
  );
  const libraries = Object.entries(LIBRARIES);
  const libraryOf = libraries.flatMap(([name, parts]) => Object.keys(parts).map((id) => [id, name]));
  const bundles = await Promise.all([
    writeBundle("main", {
      entryPoints: ["src/cli/main.ts"],
      alias: ALIASES,
      external: libraryOf.map(([id]) => id),
      plugins: [importThroughLauncher],
      define: {
        INSPECT_VIEWER: JSON.stringify({ script, style }),
        SANDBOX_SCRIPTS: JSON.stringify(
          Object.fromEntries(
            SANDBOX_SCRIPTS.map((name) => [name, readFileSync(`src/sandbox/scripts/${name}`, "utf8")]),
          ),
        ),
      },
    }),
    ...libraries.map(([name, parts]) => {
      const lines = Object.entries(parts).map(([id, names]) => `export ${names} from "${id}";`);
      return writeBundle(name, { stdin: { contents: lines.join("\n"), resolveDir: "." } });
    }),
  ]);
  const hash = createHash("sha256").update(bundles.join("")).digest("hex").slice(0, 16);
  await build({
    ...common,
    entryPoints: ["src/cli/launcher.ts"],
    outfile: "dist/minicoder.cjs",
    define: {
      "import.meta.url": "__filename",
      BUILD_HASH: JSON.stringify(hash),
      BUNDLES: JSON.stringify(Object.fromEntries(libraryOf)),
    },
  });
  chmodSync("dist/minicoder.cjs", 0o755);
}

/** The library holds the same packages as the command, so an install needs only those under `dependencies`. */
async function buildLibrary(): Promise<void> {
  await build({
    ...common,
    // The decoders' worker is started by its path, and loads each decoder by its path.
    entryPoints: ["src/index.ts", "src/images/worker.ts", "src/images/pdf.ts", "src/images/shrink.ts"],
    outdir: "dist/lib",
    format: "esm",
    splitting: true,
    alias: ALIASES,
    external: Object.keys(JSON.parse(readFileSync("package.json", "utf8")).dependencies),
    // The CommonJS packages among them call `require`, which an ES module lacks.
    banner: {
      js: 'import * as nodeModule from "node:module"; const require = nodeModule.createRequire(import.meta.url);',
    },
  });
  for (const name of SANDBOX_SCRIPTS) copyFileSync(`src/sandbox/scripts/${name}`, `dist/lib/${name}`);
  // `npm run typecheck` checks the types; this only emits them.
  execFileSync("node_modules/.bin/tsc", ["--noCheck", "--emitDeclarationOnly"], { stdio: "inherit" });
}

/** A bundled package is not installed, so its licence has to travel with the bundles. */
function writeLicences(): void {
  const texts = [...bundledPackages].sort().flatMap((folder) =>
    readdirSync(folder)
      .filter((name) => /^licen[cs]e/i.test(name))
      .map((name) => `# ${folder.split("node_modules/").at(-1)}\n\n${readFileSync(`${folder}/${name}`, "utf8")}`),
  );
  writeFileSync("dist/third-party-licences.txt", texts.join("\n"));
}

rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");
await buildCommand();
await buildLibrary();
writeLicences();
