// Turns what a server lists and returns into what the Messages API accepts.
import { createHash } from "node:crypto";
import type { CallToolResult } from "@modelcontextprotocol/client";
import * as z from "zod";
import type { Tool, ToolResult } from "../../agent/tool.js";
import type { ImageBlock, JsonObject } from "../../model/types.js";
import { describeIssues } from "../../workspace/config-file.js";
import { sniffImage } from "../../workspace/image.js";
import { count, oneLine } from "../../workspace/text.js";
import type { Connection } from "./connection.js";

const MAX_NAME_LENGTH = 64;
const MAX_DESCRIPTION_CHARACTERS = 4000;
const MAX_IMAGES = 8;

const properties = z.record(z.string().regex(/^[\w.-]{1,64}$/), z.unknown(), "the API refuses this name").optional();
const branches = z.array(z.looseObject({ properties })).optional();
const listedTool = z.object({
  name: z.string().min(1),
  description: z.string().nullish(),
  inputSchema: z
    .looseObject({
      type: z.literal("object").optional(),
      properties,
      required: z.array(z.string()).nullish(),
      oneOf: branches,
      anyOf: branches,
      allOf: branches,
    })
    .default({}),
  annotations: z.object({ readOnlyHint: z.boolean().optional() }).nullish(),
});
export type ListedTool = z.infer<typeof listedTool>;

/** The usable tools in the order of their names. `warn` hears of the others. */
export function usableTools({ server, tools }: Connection, warn: (text: string) => void): ListedTool[] {
  const byName = new Map<string, ListedTool>();
  for (const tool of tools) {
    const { data, error } = listedTool.safeParse(tool);
    if (data) byName.set(data.name, data);
    else {
      const name = z.object({ name: z.string() }).safeParse(tool).data?.name ?? "without a name";
      warn(oneLine(`MCP server ${server.name}: skipped the tool ${name} (${describeIssues(error)}).`, 300));
    }
  }
  return [...byName.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** `mcp__server__tool`, with a hash at its end if it is too long or `taken`. */
export function toolName(server: string, tool: string, taken: Set<string>): string {
  const plain = `mcp__${server}__${tool}`.replace(/[^\w-]/g, "_");
  const hash = createHash("sha256").update(`${server}\0${tool}`).digest("hex").slice(0, 6);
  const fits = plain.length <= MAX_NAME_LENGTH && !taken.has(plain);
  const name = fits ? plain : `${plain.slice(0, MAX_NAME_LENGTH - hash.length - 1)}_${hash}`;
  taken.add(name);
  return name;
}

/** The API refuses a union at the top, so its branches' fields are merged. The server still checks the input. */
function flatSchema({ $schema: _, oneOf, anyOf, allOf, required, ...schema }: ListedTool["inputSchema"]): JsonObject {
  const choices = [...(oneOf ?? []), ...(anyOf ?? [])];
  const merged = Object.assign({}, ...[...choices, ...(allOf ?? []), schema].map((part) => part.properties));
  const rules = JSON.stringify({ oneOf, anyOf, allOf });
  return {
    ...schema,
    type: "object",
    properties: merged,
    ...(required && { required }),
    ...(rules !== "{}" && { description: `The input must also satisfy ${rules}` }),
  };
}

export function adaptTool(name: string, listed: ListedTool, connection: () => Connection): Tool {
  return {
    name,
    description: (listed.description || listed.name).slice(0, MAX_DESCRIPTION_CHARACTERS).toWellFormed(),
    input: z.looseObject({}),
    jsonSchema: flatSchema(listed.inputSchema),
    concurrent: listed.annotations?.readOnlyHint,
    label: (input) => (Object.keys(input).length > 0 ? JSON.stringify(input) : ""),
    access: () => [{ kind: "external" }],
    run: async (input, context) => adaptResult(await connection().call(listed.name, input, context)),
  };
}

function adaptResult({ content = [], structuredContent, isError }: CallToolResult): ToolResult {
  const images: ImageBlock[] = [];
  const binary = (data: string, type = "binary"): string => {
    const bytes = Buffer.from(data, "base64");
    const image = images.length < MAX_IMAGES && sniffImage(bytes);
    if (image) images.push({ type: "image", source: { type: "base64", media_type: image.mediaType, data } });
    return `[${type}, ${count(bytes.length, "byte")}${image ? "" : ", left out"}]`;
  };
  const parts = content.map((block) => {
    if (block.type === "text") return block.text;
    if (block.type === "resource_link") return `[${block.name}](${block.uri})`;
    if (block.type !== "resource") return binary(block.data, block.mimeType);
    const { resource } = block;
    return `${resource.uri}\n${"text" in resource ? resource.text : binary(resource.blob, resource.mimeType)}`;
  });
  if (structuredContent !== undefined && !content.some((block) => block.type === "text"))
    parts.push(JSON.stringify(structuredContent));
  return { text: parts.join("\n").trim() || "(no output)", images, isError };
}
