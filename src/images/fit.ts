// Makes each image fit what every API takes, as it enters the conversation.
import { messageOf } from "../base/errors.js";
import { count, withCommas } from "../base/text.js";
import { MIB } from "../files/files.js";
import { decode } from "./decode.js";
import {
  type ImageBlock,
  type ImageInfo,
  imageBlock,
  MAX_IMAGE_BYTES,
  MAX_IMAGE_PIXELS,
  MAX_IMAGE_SIDE,
  orientationOf,
  sniffImage,
} from "./image.js";

type Block = ImageBlock | { type: "text"; text: string };

/** For one request. The size is in base64, and leaves room for a full window of text within the API's 32 MB. */
export const MAX_IMAGES = 100;
export const MAX_TOTAL_BYTES = 20 * MIB;

/** Each image is made to fit, or left out. A text after it says which, and `remarks` holds those texts too. */
export async function fitImages(blocks: Block[], signal: AbortSignal): Promise<{ fitted: Block[]; remarks: string[] }> {
  const fitted: Block[] = [];
  const remarks: string[] = [];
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
    if (!remark) continue;
    const text = `[${isSeveral ? `Image ${number}` : "The image"} ${remark}.]`;
    fitted.push({ type: "text", text });
    remarks.push(text);
  }
  return { fitted, remarks };
}

interface Fitted {
  image?: ImageBlock;
  remark?: string;
}

async function fitImage(block: ImageBlock, signal: AbortSignal): Promise<Fitted> {
  // A user's own tool may return anything as an image.
  const bytes = Buffer.from(String(block.source?.data), "base64");
  const info = sniffImage(bytes);
  if (!info) return { remark: "was left out: it is not a complete PNG, JPEG, GIF or WebP" };
  const { width, height, mediaType } = info;
  if (bytes.length <= MAX_IMAGE_BYTES && Math.max(width, height) <= MAX_IMAGE_SIDE) {
    return { image: imageBlock(bytes, mediaType) };
  }
  if (width * height > MAX_IMAGE_PIXELS) {
    return { remark: `was left out: it has over ${withCommas(MAX_IMAGE_PIXELS)} pixels. Make a smaller copy` };
  }
  return shrinkImage(bytes, info, signal).catch((error: unknown) => ({
    remark: `was left out: ${signal.aborted ? "the turn was interrupted" : `${messageOf(error)}. Make a smaller copy`}`,
  }));
}

async function shrinkImage(
  bytes: Buffer,
  { width, height, mediaType }: ImageInfo,
  signal: AbortSignal,
): Promise<Fitted> {
  const isPhoto = mediaType === "image/jpeg";
  const shrunk = await decode("shrinkFile", [bytes, isPhoto, isPhoto ? orientationOf(bytes) : 1], signal);
  const small = shrunk && Buffer.from(shrunk);
  const now = small && sniffImage(small);
  if (!now) return { remark: "was left out: it is damaged, or too large for the memory that is free" };
  const factor = Math.max(width, height) / Math.max(now.width, now.height);
  const scaling = `was scaled from ${width}x${height} to ${now.width}x${now.height}; multiply coordinates by ${factor.toFixed(2)}`;
  const remark = factor > 1 ? scaling : `was compressed from ${count(bytes.length, "byte")}`;
  return { image: imageBlock(small, now.mediaType), remark };
}
