// An image that is in the log's file need not be in memory too. Its `data` is read from there at each use.
import { closeSync, openSync, readSync } from "node:fs";
import { attempt } from "../base/errors.js";
import { imageBlock } from "../images/image.js";
import type { ImageBlock } from "../model/types.js";
import type { LogRecord } from "./records.js";

export function imagesOf(record: LogRecord): ImageBlock[] {
  if (record.type !== "user" && record.type !== "result") return [];
  return record.content.filter((block) => block.type === "image");
}

/** `line` is the record as the file at `path` holds it, from the byte `start`. */
export function leaveImagesOnDisk(record: LogRecord, line: Buffer, path: string, start: number): void {
  if (record.type !== "user" && record.type !== "result") return;
  let at = 0;
  record.content = record.content.map((block) => {
    if (block.type !== "image") return block;
    at = line.indexOf(block.source.data, Math.max(0, at));
    return at < 0 ? block : { ...block, source: storedSource(block.source, path, start + at) };
  });
}

export function emptyImages(record: LogRecord): void {
  if (record.type !== "user" && record.type !== "result") return;
  record.content = record.content.map((block) =>
    block.type === "image" ? imageBlock(Buffer.of(), block.source.media_type) : block,
  );
}

/** The data is empty once the file is gone. */
function storedSource(source: ImageBlock["source"], path: string, position: number): ImageBlock["source"] {
  const length = Buffer.byteLength(source.data);
  const get = (): string => attempt(() => readPart(path, position, length)) ?? "";
  return Object.defineProperty({ ...source }, "data", { get, enumerable: true });
}

function readPart(path: string, position: number, length: number): string {
  const bytes = Buffer.allocUnsafe(length);
  const fd = openSync(path, "r");
  try {
    return bytes.toString("utf8", 0, readSync(fd, bytes, 0, length, position));
  } finally {
    closeSync(fd);
  }
}
