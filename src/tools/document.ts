import type { ImageBlock } from "../model/types.js";

/** A file that Read shows as a text made from it, with images at some of its lines. */
export class Document {
  readonly lines: string[] = [];
  /** `line` counts from 1. */
  readonly images: { line: number; image: ImageBlock }[] = [];
  /** For the end of each page. */
  readonly remarks: string[] = [];

  add(text: string, image?: ImageBlock): void {
    for (const line of text.replace(/\r?\n$/, "").split(/\r?\n/)) this.lines.push(line);
    if (image) this.images.push({ line: this.lines.length, image });
  }
}
