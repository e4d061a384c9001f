import { existsSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import * as z from "zod";
import type { Extension } from "../agent/extension.js";
import { callback, extensionTools, toolList } from "../agent/tool-shape.js";
import { codeOf, messageOf, UserError } from "../base/errors.js";
import { withDeadline } from "../base/time.js";
import { describeIssues } from "../files/config-file.js";

const LOAD_SECONDS = 30;
const LATE = `it was not ready within ${LOAD_SECONDS} s`;

const optional = callback.optional();
const validTools = toolList(z.custom((value) => value instanceof z.ZodObject, "expected a z.object() of zod 4"));
const command = z.looseObject({
  name: z.string().regex(/^[\w:-]+$/, "expected one word, without the slash"),
  description: z.string(),
  run: callback,
});
// Strict, because a misspelt `beforeTool` would be a guard that silently never runs.
const extensionSchema = z.strictObject({
  name: z.string().min(1),
  tools: extensionTools(validTools),
  commands: z.array(command).optional(),
  onSessionStart: optional,
  onPrompt: optional,
  beforeTool: optional,
  onToolRun: optional,
  afterTool: optional,
  onCompact: optional,
  onStop: optional,
  onTurnEnd: optional,
  onClose: optional,
} satisfies Record<keyof Extension, z.ZodType>);

/** Loads a module, or a folder's `index.mjs`, whose default export is an extension or a function that makes one. */
export async function loadExtensionFile(path: string): Promise<Extension> {
  const isFolder = existsSync(path) && statSync(path).isDirectory();
  const file = isFolder ? join(path, "index.mjs") : path;
  if (!existsSync(file)) throw new UserError(`The extension ${file} does not exist. Check the path.`);

  const extension = await withDeadline(instantiate(file), LOAD_SECONDS * 1000, LATE).catch((error: unknown) => {
    throw new UserError(
      `Cannot load the extension ${file}${lineOf(error, file)}: ${messageOf(error)}. ${adviceFor(error)}`,
    );
  });
  const { error } = extensionSchema.safeParse(extension);
  if (!error) return withCheckedTools(extension as Extension);
  const fault = extension === undefined ? "it has no default export" : describeIssues(error);
  throw new UserError(`${file} is not a valid extension: ${fault}. See docs/extensions.md for the shape.`);
}

/** A list that is made later is checked too. */
function withCheckedTools(extension: Extension): Extension {
  const { tools: makeTools } = extension;
  if (typeof makeTools !== "function") return extension;
  return {
    ...extension,
    async tools() {
      const made = Promise.resolve(makeTools.call(extension));
      const tools = await withDeadline(made, LOAD_SECONDS * 1000, LATE);
      const { error } = validTools.safeParse(tools);
      if (error) throw new Error(describeIssues(error));
      return tools;
    },
  };
}

async function instantiate(file: string): Promise<unknown> {
  const { default: exported }: { default?: unknown } = await import(pathToFileURL(file).href);
  if (typeof exported !== "function") return exported;
  // Named through a variable so that the bundler does not take in the whole of zod.
  const zod = "zod";
  return exported(exported.length > 0 ? { z: await import(`${zod}`) } : undefined);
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
