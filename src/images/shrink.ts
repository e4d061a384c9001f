// Makes an image small enough for any request, with a WebAssembly codec. It runs in worker.ts.
import { PhotonImage, resize, SamplingFilter } from "@silvia-odwyer/photon-node";
import { attempt } from "../base/errors.js";
import { MAX_IMAGE_BYTES, MAX_IMAGE_SIDE } from "./image.js";

/** The last keeps even noise of the largest size under the limit. */
const JPEG_QUALITIES = [85, 60, 25];

/** Four bytes a pixel, row by row. */
export interface Pixels {
  rgba: Uint8Array;
  width: number;
  height: number;
}

/** Undefined if the bytes cannot be decoded. */
export function shrinkFile(bytes: Uint8Array, isPhoto: boolean, orientation: number): Uint8Array | undefined {
  const pixels = attempt(() => scaled(PhotonImage.new_from_byteslice(bytes)));
  return pixels && encode(upright(pixels, orientation), isPhoto);
}

/** Gives a JPEG. */
export function shrinkScan({ rgba, width, height }: Pixels, orientation: number): Buffer {
  return encode(upright(scaled(new PhotonImage(rgba, width, height)), orientation), true);
}

function scaled(image: PhotonImage): Pixels {
  return using(image, () => {
    const scale = Math.min(1, MAX_IMAGE_SIDE / Math.max(image.get_width(), image.get_height()));
    const width = Math.max(1, Math.round(image.get_width() * scale));
    const height = Math.max(1, Math.round(image.get_height() * scale));
    if (scale === 1) return { rgba: image.get_raw_pixels(), width, height };
    const rgba = using(resize(image, width, height, SamplingFilter.Triangle), (small) => small.get_raw_pixels());
    return { rgba, width, height };
  });
}

/** A camera stores its picture sideways with a tag that says so, and encoding it anew loses the tag. */
function upright(pixels: Pixels, orientation: number): Pixels {
  if (orientation === 1) return pixels;
  const swapsSides = orientation >= 5;
  const width = swapsSides ? pixels.height : pixels.width;
  const height = swapsSides ? pixels.width : pixels.height;
  const flipsX = [2, 3, 7, 8].includes(orientation);
  const flipsY = [3, 4, 6, 7].includes(orientation);
  const source = new Uint32Array(pixels.rgba.buffer);
  const turned = source.map((_, at) => {
    const column = at % width;
    const row = Math.floor(at / width);
    const x = swapsSides ? row : column;
    const y = swapsSides ? column : row;
    return source[(flipsY ? pixels.height - 1 - y : y) * pixels.width + (flipsX ? pixels.width - 1 - x : x)] ?? 0;
  });
  return { rgba: new Uint8Array(turned.buffer), width, height };
}

/** PNG keeps a screenshot's text sharp, so it is tried first. */
function encode({ rgba, width, height }: Pixels, isPhoto: boolean): Buffer {
  let bytes = isPhoto ? undefined : using(new PhotonImage(rgba, width, height), (image) => image.get_bytes());
  for (const quality of JPEG_QUALITIES) {
    if (bytes && bytes.length <= MAX_IMAGE_BYTES) break;
    bytes = using(new PhotonImage(onWhite(rgba), width, height), (image) => image.get_bytes_jpeg(quality));
  }
  return Buffer.from(bytes ?? []);
}

/** JPEG has no transparency, and would show dark lines on a clear ground as all black. */
function onWhite(rgba: Uint8Array): Uint8Array {
  for (let alphaAt = 3; alphaAt < rgba.length; alphaAt += 4) {
    const opacity = (rgba[alphaAt] ?? 0) / 255;
    if (opacity === 1) continue;
    for (let at = alphaAt - 3; at < alphaAt; at++) rgba[at] = 255 - (255 - (rgba[at] ?? 0)) * opacity;
    rgba[alphaAt] = 255;
  }
  return rgba;
}

/** The codec's memory is not garbage collected. */
function using<T>(image: PhotonImage, action: (image: PhotonImage) => T): T {
  try {
    return action(image);
  } finally {
    image.free();
  }
}
