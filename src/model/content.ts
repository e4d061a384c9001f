import type { Block } from "./types.js";

export function textOf(content: readonly Block[] = []): string {
  return content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n\n");
}
