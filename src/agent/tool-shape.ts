// Checks the tools that users' own code defines. One that the API refuses would fail every request.
import * as z from "zod";

export const callback = z.custom((value) => typeof value === "function", "expected a function");

/** `input` checks a tool's own schema. */
export function toolList(input: z.ZodType): z.ZodType {
  const name = z.string().regex(/^[\w-]{1,64}$/, "expected 1 to 64 letters, digits, _ or -");
  return z.array(z.object({ name, description: z.string(), input, run: callback }));
}

/** An extension's `tools`: that list, a function that makes it later, or nothing. */
export function extensionTools(list: z.ZodType): z.ZodType {
  return z.preprocess((tools) => (typeof tools === "function" ? [] : tools), list.optional()).optional();
}
