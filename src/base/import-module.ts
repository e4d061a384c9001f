/**
 * Node's own `import()`, for a module that is not in a bundle. The command's bundles are compiled from V8's code cache,
 * where `import()` does not work, so there the launcher supplies this module.
 */
export function importModule(specifier: string): Promise<Record<string, unknown>> {
  return import(specifier);
}
