// The images of a session: they stay in the log's file and not in memory, and old ones are cleared when too many pile up.

import { closeSync, openSync, readSync } from "node:fs";
import { attempt } from "../base/errors.js";
import { MAX_IMAGES, MAX_TOTAL_BYTES } from "../images/fit.js";
import { imageBlock, sniffImage } from "../images/image.js";
import type { ImageBlock } from "../model/types.js";
import { isPrompt, isReply } from "./chain.js";
import { type Sent, sentRecords } from "./omissions.js";
import type { LogRecord } from "./records.js";

/** Each clearing is a cache miss, so it goes down to this share of the limits. */
const SHARE_AFTER_CLEARING = 0.5;

export function imagesOf(record: LogRecord | Sent): ImageBlock[] {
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
  const sent = new Set(sentRecords(chain).flatMap(imagesOf));
  const live = holders.filter((record) => imagesOf(record).some((image) => sent.has(image)));
  // With no log to read them back from, images that are no longer sent can only be let go.
  if (!isOnDisk) holders.filter((record) => !live.includes(record)).forEach(emptyImages);

  const lastReply = chain.findLast(isReply)?.id ?? 0;
  const unseen = live.filter(({ id }) => id > lastReply).reverse();
  // What the user last showed is often the goal of the work, and no tool can fetch it again.
  const mostNeeded = new Set([...unseen, ...live.filter(isPrompt).slice(-1)]);
  const byNeed = new Set([...mostNeeded, ...live.toReversed()]);
  const keptInFull = keepWithin(byNeed, () => 1);
  if (keptInFull.size === live.length) return [];
  const kept = keepWithin(byNeed, (record) => (mostNeeded.has(record) ? 1 : SHARE_AFTER_CLEARING));
  return live.filter((record) => !kept.has(record)).map(({ id }) => id);
}

/** Takes each record in turn, if the log still has its images and all so far stay within its share of the limits. */
function keepWithin(records: Set<LogRecord>, shareOf: (record: LogRecord) => number): Set<LogRecord> {
  const kept = new Set<LogRecord>();
  let total = { images: 0, bytes: 0 };
  for (const record of records) {
    const texts = imagesOf(record).map(({ source }) => source.data);
    const images = total.images + texts.length;
    const bytes = texts.reduce((sum, data) => sum + data.length, total.bytes);
    if (images > MAX_IMAGES * shareOf(record) || bytes > MAX_TOTAL_BYTES * shareOf(record)) {
      continue;
    }
    if (!texts.every((data) => sniffImage(Buffer.from(data, "base64")))) continue;
    kept.add(record);
    total = { images, bytes };
  }
  return kept;
}
