// The images of a session: they stay in the log's file and not in memory, and old ones are cleared when too many pile up.

import { closeSync, openSync, readSync } from "node:fs";
import { attempt } from "../base/errors.js";
import { MAX_IMAGES, MAX_TOTAL_BYTES } from "../images/fit.js";
import { imageBlock, sniffImage } from "../images/image.js";
import type { Block, ImageBlock } from "../model/types.js";
import { isPrompt } from "./chain.js";
import type { LogRecord } from "./records.js";
import { buildPrompt } from "./request.js";

/** Each clearing is a cache miss, so it goes down to this share of the limits. */
const SHARE_AFTER_CLEARING = 0.5;

export function imagesOf(record: LogRecord): ImageBlock[] {
  if (record.type !== "user" && record.type !== "result") return [];
  return record.content.filter((block) => block.type === "image");
}

/** Makes each image's `data` a getter that reads the log. `line` is the record as `path` holds it, from byte `start`. */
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

/** The ids of the records whose images must go for the next request to fit. Usually there are none. */
export function imagesToClear(chain: readonly LogRecord[], isOnDisk: boolean): number[] {
  const holders = chain.filter((record) => imagesOf(record).length > 0);
  if (holders.length === 0) return [];
  const sent = new Set(buildPrompt(chain).messages.flatMap(({ content }) => content.flatMap(partsOf)));
  const live = holders.filter((record) => imagesOf(record).some((image) => sent.has(image)));
  // With no log to read them back from, images that are no longer sent can only be let go.
  if (!isOnDisk) holders.filter((record) => !live.includes(record)).forEach(emptyImages);

  const lastReply = chain.findLast((record) => record.type === "reply" && !record.aside)?.id ?? 0;
  const unseen = live.filter(({ id }) => id > lastReply).reverse();
  // What the user last showed is often the goal of the work, and no tool can fetch it again.
  const mostNeeded = new Set([...unseen, ...live.filter(isPrompt).slice(-1)]);
  const byNeed = [...new Set([...mostNeeded, ...live.toReversed()])].map(measure);
  const readable = byNeed.filter(({ isLost }) => !isLost);
  if (readable.length === live.length && fits(readable, 1)) return [];
  const kept: Load[] = [];
  for (const load of readable)
    if (fits([...kept, load], mostNeeded.has(load.record) ? 1 : SHARE_AFTER_CLEARING)) kept.push(load);
  return live.filter((record) => !kept.some((load) => load.record === record)).map(({ id }) => id);
}

/** What the images of one record add to a request. */
interface Load {
  record: LogRecord;
  images: number;
  bytes: number;
  /** The log no longer has one of them. */
  isLost: boolean;
}

function measure(record: LogRecord): Load {
  const texts = imagesOf(record).map(({ source }) => source.data);
  return {
    record,
    images: texts.length,
    bytes: texts.reduce((sum, data) => sum + data.length, 0),
    isLost: texts.some((data) => !sniffImage(Buffer.from(data, "base64"))),
  };
}

function fits(loads: Load[], share: number): boolean {
  const images = loads.reduce((sum, load) => sum + load.images, 0);
  const bytes = loads.reduce((sum, load) => sum + load.bytes, 0);
  return images <= MAX_IMAGES * share && bytes <= MAX_TOTAL_BYTES * share;
}

function partsOf(block: Block): Block[] {
  return block.type === "tool_result" && Array.isArray(block.content) ? block.content : [block];
}
