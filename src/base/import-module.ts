import { createRequire } from "node:module";

/**
 * Node's own `import()`, for a module that is not in a bundle. The command's bundles are compiled from V8's code cache,
 * where `import()` does not work, so there the launcher supplies this module.
 */
export function importModule(specifier: string): Promise<Record<string, unknown>> {
  return import(specifier);
}

/** Loads a CommonJS package from node_modules, for code that cannot wait for `import()`. */
export function requirePackage(name: string): unknown {
  return createRequire(import.meta.url)(name);
}

/** The file that a specifier names. The package's own name works too, wherever it is installed. */
export function resolvePackage(specifier: string): string {
  return createRequire(import.meta.url).resolve(specifier);
}
