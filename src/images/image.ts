/** A larger image is shrunk. The API takes a longer side only while a request has few images. */
export const MAX_IMAGE_SIDE = 2000;
export const MAX_IMAGE_BYTES = 2 * 1024 * 1024;
/** A larger image takes too much memory to decode. */
export const MAX_IMAGE_PIXELS = 64_000_000;

export interface ImageInfo {
  mediaType: string;
  width: number;
  height: number;
}

export type ImageBlock = { type: "image"; source: { type: "base64"; media_type: string; data: string } };

export function imageBlock(bytes: Buffer, mediaType: string): ImageBlock {
  return { type: "image", source: { type: "base64", media_type: mediaType, data: bytes.toString("base64") } };
}

/** Whether a file that starts so may be an image. */
export function startsAsImage(head: string): boolean {
  return /^(\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP)/s.test(head);
}

/** What the bytes are, if they are a complete image of a type that models take. */
export function sniffImage(bytes: Buffer): ImageInfo | undefined {
  const head = bytes.toString("latin1", 0, 16);
  const image = (type: string, [width = 0, height = 0]: number[]): ImageInfo | undefined =>
    width > 0 && height > 0 ? { mediaType: `image/${type}`, width, height } : undefined;
  try {
    if (head.startsWith("\x89PNG\r\n\x1a\n") && head.endsWith("IHDR") && bytes.includes("IEND")) {
      return image("png", [bytes.readUInt32BE(16), bytes.readUInt32BE(20)]);
    }
    if (/^GIF8[79]a/.test(head) && bytes.subarray(-16).includes("\0;")) {
      return image("gif", [bytes.readUInt16LE(6), bytes.readUInt16LE(8)]);
    }
    if (head.startsWith("\xff\xd8\xff")) return image("jpeg", jpegSize(bytes));
    if (/^RIFF.{4}WEBPVP8/s.test(head) && bytes.readUInt32LE(4) + 8 <= bytes.length) {
      return image("webp", webpSize(bytes, head.slice(12)));
    }
  } catch {
    // The header is cut short.
  }
  return undefined;
}

function jpegSize(bytes: Buffer): number[] {
  for (let at = 2; bytes[at] === 0xff; ) {
    const marker = bytes.readUInt8(at + 1);
    const startsFrame = marker >> 4 === 0xc && ![0xc4, 0xc8, 0xcc].includes(marker);
    if (startsFrame && bytes.includes("\xff\xd9", at, "latin1")) {
      return [bytes.readUInt16BE(at + 7), bytes.readUInt16BE(at + 5)];
    }
    at += marker === 0xff ? 1 : 2 + bytes.readUInt16BE(at + 2);
  }
  return [];
}

function webpSize(bytes: Buffer, variant: string): number[] {
  if (variant === "VP8X") return [bytes.readUIntLE(24, 3) + 1, bytes.readUIntLE(27, 3) + 1];
  if (variant === "VP8 ") return [bytes.readUInt16LE(26) & 0x3fff, bytes.readUInt16LE(28) & 0x3fff];
  const bits = bytes.readUInt32LE(21);
  return [(bits & 0x3fff) + 1, ((bits >> 14) & 0x3fff) + 1];
}

/** How a JPEG must be turned to stand upright: Exif's orientation, from 1 (as it is) to 8. */
export function orientationOf(jpeg: Buffer): number {
  const start = jpeg.subarray(0, 0x20000).indexOf("Exif\0\0");
  if (start < 0) return 1;
  const exif = jpeg.subarray(start + 6, start + 0x1000);
  const isLittleEndian = exif.toString("latin1", 0, 2) === "II";
  // The tag 0x0112, the type "short" and a count of 1. The value follows.
  const at = exif.indexOf(isLittleEndian ? "1201030001000000" : "0112000300000001", 0, "hex");
  return (at >= 0 && exif[at + (isLittleEndian ? 8 : 9)]) || 1;
}
