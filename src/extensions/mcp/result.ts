// Turns what a server's tool returns into what the Messages API accepts.

import type { CallToolResult } from "@modelcontextprotocol/client";
import type { ToolResult } from "../../agent/tool.js";
import { count } from "../../base/text.js";
import { MIB } from "../../files/files.js";
import { MAX_IMAGE_BYTES, MAX_IMAGE_SIDE, sniffImage } from "../../files/image.js";
import type { ImageBlock } from "../../model/types.js";
import type { Shell } from "../../shell/types.js";

const MAX_IMAGES = 8;

export function adaptResult(result: CallToolResult, maxCharacters: number, shell: Shell): ToolResult {
  const { content = [], structuredContent, isError } = result;
  const images: ImageBlock[] = [];
  // For all of the images together.
  let room = MAX_IMAGE_BYTES;
  const binary = (base64: string, type = "binary"): string => {
    const bytes = Buffer.from(base64, "base64");
    const leftOut = (why = ""): string => `[${type}, ${count(bytes.length, "byte")}, left out${why && `: ${why}`}]`;
    const image = sniffImage(bytes);
    if (!image) return leftOut();
    if (images.length >= MAX_IMAGES) return leftOut(`a result may have ${MAX_IMAGES} images`);
    if (bytes.length > room) return leftOut(`a result may have ${MAX_IMAGE_BYTES / MIB} MiB of images`);
    if (Math.max(image.width, image.height) > MAX_IMAGE_SIDE)
      return leftOut(`a side may have ${count(MAX_IMAGE_SIDE, "pixel")}`);
    room -= bytes.length;
    const data = bytes.toString("base64");
    images.push({ type: "image", source: { type: "base64", media_type: image.mediaType, data } });
    return `[${image.mediaType}, ${image.width}x${image.height}]`;
  };
  const parts = content.map((block) => {
    if (block.type === "text") return block.text;
    if (block.type === "resource_link") return `[${block.name}](${block.uri})`;
    if (block.type !== "resource") return binary(block.data, block.mimeType);
    const { resource } = block;
    return `${resource.uri}\n${"text" in resource ? resource.text : binary(resource.blob, resource.mimeType)}`;
  });
  const hasText = content.some((block) => block.type === "text");
  if (structuredContent !== undefined && !hasText) parts.push(JSON.stringify(structuredContent));

  const { output, remarks } = shell.cap(parts.join("\n"), maxCharacters);
  return { text: [output, ...remarks].join("\n"), images, isError };
}
