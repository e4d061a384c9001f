// Keeps images within what every API takes: each as it enters the conversation, and all together before a request.
import { setImmediate } from "node:timers/promises";
import { attempt } from "../../base/errors.js";
import { count, withCommas } from "../../base/text.js";
import { MIB } from "../../files/files.js";
import { imageBlock, MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS, MAX_IMAGE_SIDE, sniffImage } from "../../images/image.js";
import { shrinkFile } from "../../images/shrink.js";
import { textOf } from "../../model/content.js";
import type { Block, ImageBlock, InputBlock } from "../../model/types.js";
import { isPrompt, lastOfType } from "../../session/chain.js";
import type { LogRecord } from "../../session/records.js";
import { buildPrompt } from "../../session/request.js";
import type { Session } from "../../session/session.js";
import { emptyImages, imagesOf } from "../../session/stored-images.js";
import type { Context } from "../context.js";
import type { ToolResult } from "../tool.js";

/** For one request. The size is in base64, and leaves room for a full window of text within the API's 32 MB. */
const MAX_IMAGES = 100;
const MAX_TOTAL_BYTES = 20 * MIB;
/** Up to this many, the API also takes the larger images that older sessions hold. */
const MAX_AMONG_LARGE = 20;
/** Each clearing is a cache miss, so it goes down to this share of the limits. */
const RELIEF = 0.5;

/** Each image is made to fit, or left out. A text says which. */
async function fitImages(blocks: InputBlock[], signal: AbortSignal): Promise<InputBlock[]> {
  const fitted: InputBlock[] = [];
  const isSeveral = blocks.filter(({ type }) => type === "image").length > 1;
  let number = 0;
  let room = MAX_TOTAL_BYTES;
  for (const block of blocks) {
    if (block.type !== "image") {
      fitted.push(block);
      continue;
    }
    number++;
    const tooMuch = {
      remark: `was left out: a message holds ${MAX_IMAGES} images, of ${MAX_TOTAL_BYTES / MIB} MiB in all`,
    };
    const made: Fitted = number > MAX_IMAGES || room < 0 ? tooMuch : await fitImage(block, signal);
    room -= made.image?.source.data.length ?? 0;
    const { image, remark }: Fitted = room < 0 ? tooMuch : made;
    if (image) fitted.push(image);
    if (remark) fitted.push({ type: "text", text: `[${isSeveral ? `Image ${number}` : "The image"} ${remark}.]` });
  }
  return fitted;
}

/** The user hears of each image of theirs that the model will not see as it is. */
export async function fitPrompt(prompt: InputBlock[], { notify, signal }: Context): Promise<InputBlock[]> {
  const fitted = await fitImages(prompt, signal);
  const remarks = textOf(fitted.filter((block) => !prompt.includes(block)));
  if (remarks) notify(remarks.replaceAll("\n\n", " "));
  return fitted;
}

export async function withFittedImages(result: ToolResult, signal: AbortSignal): Promise<ToolResult> {
  if (!result.images?.length) return result;
  const blocks = await fitImages(result.images, signal);
  const remarks = result.isError ? "[Its images were left out, since an error can hold none.]" : textOf(blocks);
  const images = blocks.filter((block) => block.type === "image");
  return { ...result, text: remarks ? `${result.text}\n${remarks}` : result.text, images };
}

interface Fitted {
  image?: ImageBlock;
  remark?: string;
}

async function fitImage(block: ImageBlock, signal: AbortSignal): Promise<Fitted> {
  const bytes = attempt(() => Buffer.from(block.source.data, "base64"));
  const info = bytes && sniffImage(bytes);
  if (!info) return { remark: "was left out: it is not a complete PNG, JPEG, GIF or WebP" };
  const { width, height, mediaType } = info;
  if (bytes.length <= MAX_IMAGE_BYTES && Math.max(width, height) <= MAX_IMAGE_SIDE) {
    return { image: imageBlock(bytes, mediaType) };
  }
  if (width * height > MAX_IMAGE_PIXELS) {
    return { remark: `was left out: it has over ${withCommas(MAX_IMAGE_PIXELS)} pixels. Make a smaller copy` };
  }
  // Shrinking holds the thread, so an interrupt gets its chance before each image.
  await setImmediate();
  if (signal.aborted) return { remark: "was left out: the turn was interrupted" };
  const small = await shrinkFile(bytes, mediaType === "image/jpeg");
  const now = small && sniffImage(small);
  if (!now) return { remark: "was left out: it is damaged, and cannot be made smaller" };
  const factor = Math.max(width, height) / Math.max(now.width, now.height);
  const scaling = `was scaled from ${width}x${height} to ${now.width}x${now.height}; multiply coordinates by ${factor.toFixed(2)}`;
  const remark = factor > 1 ? scaling : `was compressed from ${count(bytes.length, "byte")}`;
  return { image: imageBlock(small, now.mediaType), remark };
}

/** Runs before every request. Clearing changes earlier messages, as a new prefix does, so it is recorded as one. */
export function clearOldImages(session: Session, { notify }: Context): void {
  const clearedImages = imagesToClear(session);
  const last = clearedImages.length > 0 && lastOfType(session.chain(), "prefix");
  if (!last) return;
  const { id, parent, time, dropImages, dropThinking, ...prefix } = last;
  session.append({ ...prefix, reason: "old images were cleared", clearedImages });
  notify("Older images were cleared from the conversation, to stay within the API's limits.");
}

/** The ids of the records whose images must go for the next request to fit. Usually there are none. */
function imagesToClear(session: Session): number[] {
  const chain = session.chain();
  const holders = chain.filter((record) => imagesOf(record).length > 0);
  if (holders.length === 0) return [];
  const sent = new Set(buildPrompt(chain).messages.flatMap(({ content }) => content.flatMap(partsOf)));
  const live = holders.filter((record) => imagesOf(record).some((image) => sent.has(image)));
  // With no log to read them back from, images that are no longer sent can only be let go.
  if (!session.persist) holders.filter((record) => !live.includes(record)).forEach(emptyImages);

  const lastReply = chain.findLast((record) => record.type === "reply" && !record.aside)?.id ?? 0;
  const unseen = live.filter(({ id }) => id > lastReply).reverse();
  // What the user last showed is often the goal of the work, and no tool can fetch it again.
  const mostNeeded = new Set([...unseen, ...live.filter(isPrompt).slice(-1)]);
  const byNeed = [...new Set([...mostNeeded, ...live.toReversed()])].map(measure);
  const readable = byNeed.filter(({ isLost }) => !isLost);
  if (readable.length === live.length && fits(readable, 1)) return [];
  const kept: Load[] = [];
  for (const load of readable) if (fits([...kept, load], mostNeeded.has(load.record) ? 1 : RELIEF)) kept.push(load);
  return live.filter((record) => !kept.some((load) => load.record === record)).map(({ id }) => id);
}

/** What the images of one record add to a request. */
interface Load {
  record: LogRecord;
  images: number;
  bytes: number;
  hasLarge: boolean;
  isLost: boolean;
}

function measure(record: LogRecord): Load {
  const texts = imagesOf(record).map(({ source }) => source.data);
  const sizes = texts.flatMap((data) => sniffImage(Buffer.from(data, "base64")) ?? []);
  return {
    record,
    images: texts.length,
    bytes: texts.reduce((sum, data) => sum + data.length, 0),
    hasLarge: sizes.some(({ width, height }) => Math.max(width, height) > MAX_IMAGE_SIDE),
    isLost: sizes.length < texts.length,
  };
}

function fits(loads: Load[], share: number): boolean {
  const maxImages = loads.some(({ hasLarge }) => hasLarge) ? MAX_AMONG_LARGE : MAX_IMAGES;
  const images = loads.reduce((sum, load) => sum + load.images, 0);
  const bytes = loads.reduce((sum, load) => sum + load.bytes, 0);
  return images <= maxImages * share && bytes <= MAX_TOTAL_BYTES * share;
}

function partsOf(block: Block): Block[] {
  return block.type === "tool_result" && Array.isArray(block.content) ? block.content : [block];
}
