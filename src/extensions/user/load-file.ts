import { existsSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import { extensionFault, inLoadingTime } from "../../agent/check-extension.js";
import type { Extension } from "../../agent/extension.js";
import { codeOf, messageOf, UserError } from "../../base/errors.js";
import { importModule } from "../../base/import-module.js";

/** Loads a module, or a folder's `index.mjs`, whose default export is an extension or a function that makes one. */
export async function loadExtensionFile(path: string): Promise<Extension> {
  const isFolder = existsSync(path) && statSync(path).isDirectory();
  const file = isFolder ? join(path, "index.mjs") : path;
  if (!existsSync(file)) throw new UserError(`The extension ${file} does not exist. Check the path.`);

  const extension = await inLoadingTime(instantiate(file)).catch((error: unknown) => {
    throw new UserError(
      `Cannot load the extension ${file}${lineOf(error, file)}: ${messageOf(error)}. ${adviceFor(error)}`,
    );
  });
  const fault = extension === undefined ? "it has no default export" : extensionFault(extension);
  if (!fault) return extension as Extension;
  throw new UserError(`${file} is not a valid extension: ${fault}. See docs/extensions.md for the shape.`);
}

async function instantiate(file: string): Promise<unknown> {
  const { default: exported } = await importModule(pathToFileURL(file).href);
  if (typeof exported !== "function") return exported;
  // The bundle has only the parts of zod that minicoder uses.
  return exported(exported.length > 0 ? { z: await importModule("zod") } : undefined);
}

function lineOf(error: unknown, file: string): string {
  const place = error instanceof Error ? error.stack?.split(`/${basename(file)}:`)[1] : undefined;
  return place ? `:${Number.parseInt(place, 10)}` : "";
}

function adviceFor(error: unknown): string {
  if (error instanceof SyntaxError) return "`node --check` on the file shows the line.";
  if (codeOf(error) === "ERR_UNKNOWN_FILE_EXTENSION") return "Give a JavaScript file, such as a .mjs.";
  if (codeOf(error) !== "ERR_MODULE_NOT_FOUND") return "Fix it, or start without it.";
  return "Install what it imports beside it. Zod needs no install: export default ({ z }) => ({ ... }).";
}
