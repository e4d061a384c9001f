// Reading JSON that an endpoint sent, where no field is taken on trust, and laying one object over another.
import type * as z from "zod";

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function objectOf(value: unknown): JsonObject {
  return isObject(value) ? value : {};
}

export function objectsOf(value: unknown): JsonObject[] {
  return Array.isArray(value) ? value.filter(isObject) : [];
}

export function stringOf(value: unknown): string {
  return typeof value === "string" ? value : "";
}

export function countOf(value: unknown): number {
  return typeof value === "number" && Number.isSafeInteger(value) && value > 0 ? value : 0;
}

/** Objects are merged field by field, null removes a field, and any other value replaces it. */
export function mergePatch(base: object, patch: JsonObject = {}): JsonObject {
  const merged: JsonObject = { ...base };
  for (const [name, value] of Object.entries(patch)) {
    if (value === null) delete merged[name];
    else merged[name] = isObject(value) ? mergePatch(objectOf(merged[name]), value) : value;
  }
  return merged;
}

/** Replaces each lone surrogate, one of which would spoil every later request. */
export function wellFormed(value: JsonObject): JsonObject {
  // JSON.stringify escapes a surrogate only when it is alone.
  const text = JSON.stringify(value);
  if (!text.includes("\\ud")) return value;
  return JSON.parse(text.replace(/\\(ud...|.)/g, (found) => (found.length > 2 ? "\uFFFD" : found)));
}

/** For data whose writer we do not control: a value in an unexpected form counts as absent, and stops nothing. */
export function lenient<T>(schema: z.ZodType<T>): z.ZodType<T | undefined> {
  return schema.optional().catch(undefined);
}
