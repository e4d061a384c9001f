import { ToolError } from "../base/errors.js";
import { DecoderStopped, decode } from "../images/decode.js";
import type { ImageBlock } from "../model/types.js";

const HOW_TO_SEE = "To see page N as drawn, run `pdftoppm -png -r 100 -f N -l N FILE $TMPDIR/page` and Read the image.";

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

export async function openPdf(bytes: Buffer, pages: string | undefined, signal: AbortSignal): Promise<Document> {
  const { parts, pagesLeft } = await decode("readPdf", [bytes, pages], signal).catch((error: unknown) => {
    if (!(error instanceof DecoderStopped)) throw error;
    throw new ToolError(`The PDF was not read: ${error.message}. Try fewer pages. ${HOW_TO_SEE}`);
  });
  const document = new Document();
  for (const { text, image } of parts) document.add(text, image);
  document.remarks.push(`Drawings and layout are not shown. ${HOW_TO_SEE}`);
  if (pagesLeft) document.remarks.push(`After these pages, continue with pages="${pagesLeft}".`);
  return document;
}
