import type * as z from "zod";

/** For data whose writer we do not control: a value in an unexpected form counts as absent, and stops nothing. */
export function lenient<T>(schema: z.ZodType<T>): z.ZodType<T | undefined> {
  return schema.optional().catch(undefined);
}
