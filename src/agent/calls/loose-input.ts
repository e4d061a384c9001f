// Mends a model's arguments where the tool's JSON Schema allows only one reading, as "5" for 5 or `path` for `file_path`.
import { attempt } from "../../base/errors.js";
import { isObject, type JsonObject } from "../../base/json.js";

/** A JSON Schema. A server may write anything, so no field is taken on trust. */
type Schema = JsonObject;

/** What other agents call our arguments. Both sides are in `plain` spelling. */
const OTHER_NAMES: Record<string, string[]> = {
  filepath: ["path", "file", "filename", "absolutepath", "targetfile", "notebookpath"],
  path: ["filepath", "dir", "dirpath", "directory", "folder"],
  command: ["cmd", "script"],
  content: ["contents", "text", "filetext", "filecontent"],
  oldstring: ["old", "oldstr", "oldtext", "search"],
  newstring: ["new", "newstr", "newtext", "replace", "replacement"],
  offset: ["startline"],
  pattern: ["regex", "query"],
  timeout: ["timeoutms"],
  runinbackground: ["background", "isbackground"],
  taskid: ["id", "jobid", "shellid", "bashid"],
};
/** A small model may repeat the call's envelope inside it. */
const ENVELOPES = ["arguments", "args", "parameters", "input"];
const MAX_REFERENCES = 8;

export function mendInput(given: JsonObject, root: JsonObject): JsonObject {
  const [first = "", second] = Object.keys(given);
  const isWrapped = ENVELOPES.includes(first) && second === undefined && !takes(root, first);
  const inner = isWrapped ? fromJson(given[first]) : undefined;
  return mendObject(isObject(inner) ? inner : given, root, root);
}

/** The paths of the arguments in `given` that the schema does not know and that `parsed` lacks. */
export function droppedArguments(given: unknown, parsed: unknown, schema: unknown, root = schema): string[][] {
  if (typeof given !== "object" || typeof parsed !== "object" || !given || !parsed) {
    return [];
  }
  const choices = choicesOf(schema, root);
  return Object.entries(given).flatMap(([name, value]) => {
    const fields = choices.map((choice) => (Array.isArray(given) ? choice.items : fieldOf(choice, name)));
    const own = fields.filter(Boolean);
    const isUnknown = own.length === 0 && choices.some(({ properties }) => properties);
    if (isUnknown) {
      return value === null || value === undefined || Object.hasOwn(parsed, name) ? [] : [[name]];
    }
    const inner = droppedArguments(value, Reflect.get(parsed, name), { anyOf: own }, root);
    return inner.map((path) => [name, ...path]);
  });
}

function mendObject(given: JsonObject, schema: Schema, root: JsonObject): JsonObject {
  const mended = new Map<string, unknown>();
  for (const [key, value] of Object.entries(given)) {
    const meant = meantName(key, schema);
    const existing = meant && (given[meant] ?? mended.get(meant));
    const name = meant && (existing === undefined || existing === value) ? meant : key;
    const field = fieldOf(schema, name);
    const reading = field ? mendValue(value, field, root) : value;
    const isBlank = (value === null || value === "") && field && !fits(value, choicesOf(field, root));
    if (!isBlank || isRequired(schema, name)) mended.set(name, reading);
  }
  return Object.fromEntries(mended);
}

/** The one field that `key` can stand for. A schema that takes any name keeps it, unless the field is required. */
function meantName(key: string, schema: Schema): string | undefined {
  if (fieldOf(schema, key)) return undefined;
  const plain = (name: string): string => name.toLowerCase().replace(/(?<=.)[_-]/g, "");
  const ourNames = Object.keys(OTHER_NAMES).filter((ours) => OTHER_NAMES[ours]?.includes(plain(key)));
  const isMeant = (name: string): boolean => [plain(key), ...ourNames].includes(plain(name));
  const [name, another] = Object.keys(Object(schema.properties)).filter(isMeant);
  return name && !another && (!schema.additionalProperties || isRequired(schema, name)) ? name : undefined;
}

function mendValue(given: unknown, schema: unknown, root: JsonObject): unknown {
  const choices = choicesOf(schema, root);
  const value = [given, ...otherReadings(given, choices)].find((reading) => fits(reading, choices)) ?? given;
  const [choice, another] = choices.filter((each) => fits(value, [each]));
  if (!choice || another) return value;
  if (Array.isArray(value)) return value.map((item) => mendValue(item, choice.items, root));
  return isObject(value) ? mendObject(value, choice, root) : value;
}

function otherReadings(value: unknown, choices: Schema[]): unknown[] {
  if (Number.isSafeInteger(value)) return [String(value)];
  if (typeof value !== "string") return [];
  const word = value.trim().toLowerCase();
  const members = choices.flatMap((choice) => listOf(choice.enum)).filter((each) => `${each}`.toLowerCase() === word);
  const parsed = fromJson(word === "true" || word === "false" ? word : value);
  // A long id would lose its last digits as a number.
  const isExact = typeof parsed !== "number" || Math.abs(parsed) <= Number.MAX_SAFE_INTEGER;
  return [...(members.length === 1 ? members : []), ...(isExact ? [parsed] : [])];
}

function fits(value: unknown, choices: Schema[]): boolean {
  const kind = Array.isArray(value) ? "array" : typeof value;
  function isOfType(type: unknown): boolean {
    if (value === null) return type === "null";
    return type === "integer" ? Number.isInteger(value) : type === kind;
  }
  return choices.some((choice) => {
    if (choice.type && ![choice.type].flat().some(isOfType)) return false;
    return !choice.enum || listOf(choice.enum).includes(value);
  });
}

/** The plain schemas of which a value must fit one. What cannot be followed takes anything. */
function choicesOf(schema: unknown, root: unknown, depth = 0): Schema[] {
  if (!isObject(schema) || depth > MAX_REFERENCES) return [{}];
  if (typeof schema.$ref === "string") {
    const steps = schema.$ref.split("/").slice(1);
    const target = steps.reduce<unknown>((at, step) => Object(at)[step], root);
    return choicesOf(target, root, depth + 1);
  }
  const branches = listOf(schema.anyOf ?? schema.oneOf);
  return branches.length > 0 ? branches.flatMap((branch) => choicesOf(branch, root, depth + 1)) : [schema];
}

function fieldOf({ properties }: Schema, name: string): unknown {
  return isObject(properties) && Object.hasOwn(properties, name) ? properties[name] : undefined;
}

function takes(schema: Schema, name: string): boolean {
  return Boolean(fieldOf(schema, name) || schema.additionalProperties || !schema.properties);
}

function isRequired({ required }: Schema, name: string): boolean {
  return listOf(required).includes(name);
}

function fromJson(value: unknown): unknown {
  return typeof value === "string" ? attempt(() => JSON.parse(value)) : value;
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}
