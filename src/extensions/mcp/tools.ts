// Turns the tools that a server lists into ones that the Messages API accepts. One that it refused would fail
// every request.

import { isDeepStrictEqual } from "node:util";
import type { CallToolResult } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { ToolResult } from "../../agent/tool.js";
import { attempt } from "../../base/errors.js";
import { sha256 } from "../../base/hash.js";
import { type JsonObject, lenient } from "../../base/json.js";
import { count, cutMiddle, oneLine } from "../../base/text.js";
import { describeIssues } from "../../files/config-file.js";
import { imageBlock, sniffImage } from "../../images/image.js";
import type { ImageBlock } from "../../model/types.js";
import type { Shell } from "../../shell/shell.js";

const MAX_NAME_LENGTH = 64;
const MAX_DESCRIPTION_CHARACTERS = 4000;
const MAX_SCHEMA_CHARACTERS = 200_000;
/** Parsing a schema and writing JSON both recurse, so deeper data could overflow the stack. */
const MAX_JSON_DEPTH = 100;
const MAX_SKIP_WARNINGS = 10;

const typeName = z.enum(["string", "number", "integer", "boolean", "object", "array", "null"]);
const subschema: z.ZodType<JsonObject> = z.lazy(() => z.looseObject(keywords).catch({}));
const schemaOrBoolean = z.union([z.boolean(), subschema]);
/** The same check for each of the named keywords. */
const each = (names: string, valid: z.ZodType): z.ZodRawShape =>
  Object.fromEntries(names.split(/\s+/).map((name) => [name, lenient(valid)]));
/** A keyword in an older draft's form is dropped. The server still checks the input. */
const keywords: z.ZodRawShape = {
  type: lenient(z.union([typeName, z.array(typeName)])),
  description: lenient(z.string().transform((text) => text.toWellFormed())),
  properties: lenient(z.record(z.string(), subschema)),
  required: lenient(z.array(z.string())),
  items: lenient(subschema),
  ...each("exclusiveMinimum exclusiveMaximum minimum maximum multipleOf", z.number()),
  ...each("oneOf anyOf allOf prefixItems", z.array(subschema).min(1)),
  ...each("$defs definitions patternProperties dependentSchemas", z.record(z.string(), subschema)),
  ...each("additionalProperties additionalItems unevaluatedProperties unevaluatedItems", schemaOrBoolean),
  ...each("not if then else contains propertyNames contentSchema", schemaOrBoolean),
  ...each("minLength maxLength minItems maxItems minProperties maxProperties", z.int().min(0)),
  ...each("title pattern format $ref", z.string()),
  ...each("uniqueItems readOnly writeOnly deprecated", z.boolean()),
  ...each("enum examples", z.array(z.unknown())),
  dependencies: lenient(z.record(z.string(), z.union([z.array(z.string()), subschema]))),
};

const inputSchema = z
  .looseObject({ ...keywords, type: z.literal("object").optional() })
  .transform(({ $schema: _, properties = {}, ...schema }) => ({ ...schema, type: "object", properties }));

const listedTool = z.object({
  name: z.string().min(1),
  description: lenient(z.string().transform((text) => cutMiddle(text, MAX_DESCRIPTION_CHARACTERS).toWellFormed())),
  inputSchema: z
    .unknown()
    .refine((schema) => !isTooDeep(schema), { error: `it is nested over ${MAX_JSON_DEPTH} deep`, abort: true })
    .refine(
      (schema) => JSON.stringify(schema).length <= MAX_SCHEMA_CHARACTERS,
      `it has over ${count(MAX_SCHEMA_CHARACTERS, "character")}`,
    )
    .pipe(inputSchema)
    .prefault({}),
  annotations: lenient(z.object({ readOnlyHint: z.boolean().optional() })),
});
export type ListedTool = z.infer<typeof listedTool>;

function isTooDeep(value: unknown, depth = 1): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth > MAX_JSON_DEPTH || Object.values(value).some((inner) => isTooDeep(inner, depth + 1));
}

/** The usable tools in the order of their names. `skip` hears of the others. */
export function usableTools(listed: unknown[], skip: (why: string) => void): ListedTool[] {
  const byName = new Map<string, ListedTool>();
  const skipped: string[] = [];
  for (const tool of listed) {
    const { data, error } = listedTool.safeParse(tool);
    const name = z.object({ name: z.string() }).safeParse(tool).data?.name ?? "without a name";
    if (data) byName.set(name, data);
    else skipped.push(`the tool ${name} (${describeIssues(error)})`);
  }
  const unnamed = skipped.splice(MAX_SKIP_WARNINGS);
  if (unnamed.length > 0) skipped.push(count(unnamed.length, "more tool"));
  for (const what of skipped) skip(oneLine(`skipped ${what}`, 300));
  return [...byName.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** Of a tool or a prompt. Without `name`, the start that all of the server's have. */
export function fullName(server: string, name = ""): string {
  return `mcp__${server}__${name}`.replace(/[^\w-]/g, "_");
}

/** `mcp__server__tool`, with a hash at its end if it is too long or `taken`. */
export function toolName(server: string, tool: string, taken: Set<string>): string {
  const plain = fullName(server, tool);
  const hash = sha256(`${server}\0${tool}`).slice(0, 6);
  const fits = plain.length <= MAX_NAME_LENGTH && !taken.has(plain);
  const name = fits ? plain : `${plain.slice(0, MAX_NAME_LENGTH - hash.length - 1)}_${hash}`;
  taken.add(name);
  return name;
}

export function adaptResult(result: CallToolResult, maxCharacters: number, shell: Shell): ToolResult {
  const { content = [], structuredContent, isError } = result;
  const images: ImageBlock[] = [];
  const binary = (base64: string, type = "binary"): string => {
    const bytes = Buffer.from(base64, "base64");
    const image = sniffImage(bytes);
    if (!image) return `[${type}, ${count(bytes.length, "byte")}, left out]`;
    images.push(imageBlock(bytes, image.mediaType));
    return `[${image.mediaType}, ${image.width}x${image.height}]`;
  };
  const parts = content.map((block) => {
    if (block.type === "text") return block.text;
    if (block.type === "resource_link") return `[${block.name}](${block.uri})`;
    if (block.type !== "resource") return binary(block.data, block.mimeType);
    const { resource } = block;
    return `${resource.uri}\n${"text" in resource ? resource.text : binary(resource.blob, resource.mimeType)}`;
  });
  if (isTooDeep(structuredContent)) parts.push(`[Its data is left out: it is nested over ${MAX_JSON_DEPTH} deep.]`);
  else if (structuredContent !== undefined && !repeatsContent(result)) parts.push(JSON.stringify(structuredContent));

  const { output, remarks } = shell.cap(parts.join("\n"), maxCharacters);
  return { text: [output, ...remarks].join("\n"), images, isError };
}

/** Most servers send their data twice: as content, and as structured content, where one field may wrap it. */
function repeatsContent({ content = [], structuredContent }: CallToolResult): boolean {
  const texts = content.flatMap((block) => (block.type === "text" ? block.text : []));
  const values = texts.map((text): unknown => attempt(() => JSON.parse(text)) ?? text);
  const fields = Object.values(Object(structuredContent));
  const forms = [structuredContent, ...(fields.length === 1 && content.length > 0 ? fields : [])];
  return [content, texts, values, ...texts, ...values].some((sent) =>
    forms.some((form) => isDeepStrictEqual(form, sent)),
  );
}
