// Divides the source among bundles. A start pays to read and decode all of a bundle, however little of it runs.
import { join, relative } from "node:path";
import { build, type Metafile, type Plugin } from "esbuild";

const ENTRY = "src/cli/main.ts";
/** With what they import, these are all that runs before the prompt is up. */
const START = [ENTRY, "src/frontends/repl/start.ts"];

export interface SourceBundle {
  name: string;
  /** The modules that are imported from outside the bundle. */
  offers: string[];
  /** Leaves the modules of the other bundles to the launcher, which knows them by path. */
  plugin: Plugin;
}

export async function splitSource(): Promise<SourceBundle[]> {
  const { metafile } = await build({
    ...{ entryPoints: [ENTRY], bundle: true, platform: "node", packages: "external", logLevel: "error" },
    ...{ metafile: true, write: false },
  });
  const start = staticClosure(metafile, START);
  function bundleOf(path: string): string {
    if (start.has(path)) return "start";
    if (/^src\/(frontends\/repl|inspect|cli)\//.test(path)) return "terminal";
    // Every run has memory and checkpoints.
    return /^src\/extensions\/(?!memory|checkpoints|commands|environment|instructions)/.test(path)
      ? "extensions"
      : "core";
  }
  const crossing = Object.entries(metafile.inputs).flatMap(([importer, { imports }]) =>
    imports.filter(({ path, external }) => !external && bundleOf(path) !== bundleOf(importer)).map(({ path }) => path),
  );
  const offered = [...new Set([ENTRY, ...crossing])].sort();
  return [...new Set(offered.map(bundleOf))].map((name) => ({
    name,
    offers: offered.filter((path) => bundleOf(path) === name),
    plugin: {
      name: "other-bundles",
      setup({ onResolve }): void {
        onResolve({ filter: /^\..*\.js$/ }, ({ path, resolveDir }) => {
          const source = relative(".", join(resolveDir, path)).replace(/\.js$/, ".ts");
          return source in metafile.inputs && bundleOf(source) !== name ? { path: source, external: true } : undefined;
        });
      },
    },
  }));
}

function staticClosure({ inputs }: Metafile, entries: string[]): Set<string> {
  const found = new Set(entries);
  for (const importer of found)
    for (const { path, kind, external } of inputs[importer].imports)
      if (!external && kind !== "dynamic-import") found.add(path);
  return found;
}
