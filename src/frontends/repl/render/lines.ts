// Formats minicoder's own messages. Control characters in their text are made harmless.
import { inert } from "../../../base/terminal-text.js";
import { widthOf, wrap } from "../../../terminal/text.js";

/** Indents a message, to set it apart from the model's words. Items joined by " · " wrap between items. */
export function remark(text: string, width: number, indent = "  "): string {
  const rows = inert(text)
    .split("\n")
    .flatMap((line) => {
      const marker = /^ *(- |\d+\. )?/.exec(line)?.[0] ?? "";
      const hang = indent + " ".repeat(marker.length) + (line.includes(" · ") ? "  " : "");
      const packed: string[] = [];
      for (const item of line.split(" · ")) {
        const joined = `${packed.at(-1)} · ${item}`;
        if (packed.length > 0 && widthOf(joined) <= width) packed[packed.length - 1] = joined;
        else packed.push((packed.length > 0 ? hang : indent) + item);
      }
      return packed.flatMap((row) => wrap(row.trimEnd(), width, hang));
    });
  return rows.join("\n");
}

/** "0.4s", "14s", "2m 05s". */
export function duration(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  if (seconds >= 60) return `${Math.floor(seconds / 60)}m ${String(seconds % 60).padStart(2, "0")}s`;
  return seconds >= 10 ? `${seconds}s` : `${(ms / 1000).toFixed(1)}s`;
}

export function age(time: number): string {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m ago`;
  const hours = Math.floor(minutes / 60);
  return hours < 24 ? `${hours}h ago` : `${Math.floor(hours / 24)}d ago`;
}
