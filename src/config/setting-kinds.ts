// The kinds of row in the table of settings: a single value, a list, and a group of other rows.
import * as z from "zod";
import { isObject } from "../base/json.js";
import type { NamedModel } from "../model/types.js";
import type { LoadContext, SettingsSource } from "./options.js";

const COMMENT_KEY = /^(\$|\/\/|#|_comment)/;

/** What a row can see while one settings file is merged. */
export interface MergeContext extends Pick<LoadContext, "places" | "options"> {
  source: SettingsSource;
  /** The named models of all files. */
  models: Record<string, NamedModel>;
  /** Whether the file may do what these lines say. A project's file needs trust, and the question shows the lines. */
  isTrusted(...lines: string[]): boolean;
}

/** `Written` is the setting as a file gives it, and `Value` what all files together come to. */
export interface Setting<Written, Value> {
  /** Its description goes into docs/reference.md. */
  schema: z.ZodType<Written>;
  initial: Value;
  /** Must not change `current`: a file is merged twice, without trust and with it. */
  merge(current: Value, written: Written, context: MergeContext): Value;
}

/** The last file to set it wins. A project needs trust for a change for which `trustLine` gives a line. */
export function single<T, Initial extends T | undefined>(
  schema: z.ZodType<T>,
  initial: Initial,
  description: string,
  trustLine?: (value: T, current: T | Initial, context: MergeContext) => string | false | undefined,
): Setting<T, T | Initial> {
  return {
    schema: schema.describe(description),
    initial,
    merge(current, value, context) {
      const line = value !== current && trustLine?.(value, current, context);
      return !line || context.isTrusted(line) ? value : current;
    },
  };
}

/** The items of all files add up. With `trustLine`, a project needs trust for each of its items. */
export function list<Written, Item>(
  schema: z.ZodType<Written>,
  description: string,
  toItems: (written: Written, context: MergeContext) => Item[],
  trustLine?: (item: Item) => string,
): Setting<Written, Item[]> {
  return {
    schema: schema.describe(description),
    initial: [],
    merge(current, written, context) {
      const items = toItems(written, context);
      return !trustLine || context.isTrusted(...items.map(trustLine)) ? [...current, ...items] : current;
    },
  };
}

type Rows = Record<string, Setting<unknown, unknown>>;
type WrittenIn<R extends Rows> = { [Key in keyof R]?: z.infer<R[Key]["schema"]> };
type ValuesOf<R extends Rows> = { [Key in keyof R]: R[Key]["initial"] };

/** An object of settings. Its schema keeps unknown keys, so that they can be reported. */
export function group<R extends Rows>(description: string, rows: R): Setting<WrittenIn<R>, ValuesOf<R>> {
  function mapRows<T>(mapRow: (row: Rows[string], key: string) => T): Record<string, T> {
    return Object.fromEntries(Object.entries(rows).map(([key, row]) => [key, mapRow(row, key)]));
  }
  const shape = mapRows(({ schema }) => schema.optional());
  return {
    schema: z.looseObject(shape).describe(description) as z.ZodType<WrittenIn<R>>,
    initial: mapRows(({ initial }) => initial) as ValuesOf<R>,
    merge: (current, written, context) =>
      mapRows((row, key) =>
        written[key] === undefined ? current[key] : row.merge(current[key], written[key], context),
      ) as ValuesOf<R>,
  };
}

/** The schema of a list of strings. People write a list of one without its brackets. */
export function listOf(item: z.ZodType<string>): z.ZodType<string[]> {
  return z.preprocess((value) => (typeof value === "string" ? [value] : value), z.array(item));
}

/** The keys in parsed data that its schema lacks, or whose value a lenient schema dropped, as in "sandbox.foo". */
export function unknownKeys(data: unknown, schema: z.core.$ZodType, prefix = ""): string[] {
  if (schema instanceof z.ZodOptional) return unknownKeys(data, schema.unwrap(), prefix);
  if (schema instanceof z.ZodUnion) return schema.options.flatMap((option) => unknownKeys(data, option, prefix));
  if (!(schema instanceof z.ZodObject) || !isObject(data)) return [];
  return Object.entries(data).flatMap(([key, value]) => {
    if (COMMENT_KEY.test(key)) return [];
    const isKnown = Object.hasOwn(schema.shape, key) && value !== undefined;
    return isKnown ? unknownKeys(value, schema.shape[key], `${prefix}${key}.`) : prefix + key;
  });
}
