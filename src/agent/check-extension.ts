// Checks an extension that users' own code defines, whether a file exports it or the library is given it.
import * as z from "zod";
import { likelyMeant } from "../base/spelling.js";
import { withDeadline } from "../base/time.js";
import { describeIssues } from "../files/config-file.js";
import type { Extension, LoadedExtension } from "./extension.js";
import type { Tool } from "./tool.js";

const LOAD_SECONDS = 30;

export const callback = z.custom((value) => typeof value === "function", "expected a function");

/** A tool that the API refuses would fail every request. */
export const toolList = z.array(
  z.object({
    name: z.string().regex(/^[\w-]{1,64}$/, "expected 1 to 64 letters, digits, _ or -"),
    description: z.string(),
    input: z.custom((value) => value instanceof z.ZodType, "expected a schema of zod 4, such as z.object()"),
    run: callback,
  }),
);

const command = z.looseObject({
  name: z.string().regex(/^[\w:-]+$/, "expected one word, without the slash"),
  description: z.string(),
  run: callback,
});
const optional = callback.optional();
const callbacks = {
  onSessionStart: optional,
  onPrompt: optional,
  beforeTool: optional,
  onToolRun: optional,
  afterTool: optional,
  onCompact: optional,
  onStop: optional,
  onTurnEnd: optional,
  onClose: optional,
} satisfies Record<Exclude<keyof Extension, "name" | "tools" | "commands">, z.ZodType>;

/** An extension that does not fit this is refused, whether it comes from a file or from a program. */
export const extensionSchema = z.object({
  name: z.string().min(1),
  // A function's list is checked once it is made.
  tools: z.preprocess((tools) => (typeof tools === "function" ? [] : tools), toolList.optional()).optional(),
  commands: z.array(command).optional(),
  ...callbacks,
});
const MEMBERS = Object.keys(extensionSchema.shape);

/** What is wrong with the extension, if anything. A plain object may hold nothing unknown: it could be a misspelt guard. */
export function extensionFault(extension: unknown): string | undefined {
  const schema = isPlainObject(extension) ? extensionSchema.strict() : extensionSchema;
  const { error } = schema.safeParse(extension);
  return error && describeIssues(error);
}

/** Gives the agent only the members of `Extension`, each still called on the user's own object. */
export function adoptExtension(extension: Extension, warn: (text: string) => void): LoadedExtension {
  const fault = extensionFault(extension) ?? misspeltMethod(extension);
  if (fault) {
    warn(`Part of the ${extension.name} extension has no effect: ${fault}. See docs/extensions.md.`);
  }

  const forwarded = Object.keys(callbacks).map((name) => [
    name,
    (...args: unknown[]): unknown => Reflect.get(extension, name)?.call(extension, ...args),
  ]);
  async function makeTools(): Promise<Tool[]> {
    const made = typeof extension.tools === "function" ? extension.tools() : [];
    const tools = await inLoadingTime(Promise.resolve(made));
    const { error } = toolList.safeParse(tools);
    if (error) throw new Error(describeIssues(error));
    return tools;
  }
  return {
    ...Object.fromEntries(forwarded),
    name: extension.name,
    fromUser: true,
    get tools() {
      return typeof extension.tools === "function" ? makeTools : extension.tools;
    },
    get commands() {
      return extension.commands;
    },
  };
}

export function inLoadingTime<T>(work: Promise<T>): Promise<T> {
  return withDeadline(work, LOAD_SECONDS * 1000, `it was not ready within ${LOAD_SECONDS} s`);
}

/** A class may have any other methods, so only one whose name is close to a callback's counts as a mistake. */
function misspeltMethod(instance: object): string | undefined {
  for (let owner = instance; owner && owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
    for (const name of Object.getOwnPropertyNames(owner).filter((each) => !MEMBERS.includes(each))) {
      const meant = likelyMeant(name, Object.keys(callbacks));
      if (meant) return `"${name}" is not a callback, but "${meant}" is`;
    }
  }
  return undefined;
}

function isPlainObject(value: unknown): boolean {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
