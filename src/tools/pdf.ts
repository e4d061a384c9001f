// A PDF as text, which any model can take. A page without text is a scan, so its pictures stand for it.
import { setImmediate } from "node:timers/promises";
import type * as Unpdf from "unpdf";
import { messageOf, ToolError } from "../base/errors.js";
import { count } from "../base/text.js";
import { imageBlock, MAX_IMAGE_PIXELS } from "../images/image.js";
import { type Pixels, shrinkScan } from "../images/shrink.js";
import type { ImageBlock } from "../model/types.js";
import { Document } from "./document.js";

type Pdf = Awaited<ReturnType<typeof Unpdf.getDocumentProxy>>;
type Picture = Awaited<ReturnType<typeof Unpdf.extractImages>>[number];

const MAX_PAGES = 20;
const MAX_SCANS = 5;
/** A scanner's stamp or a page number is no content. */
const MIN_TEXT_CHARACTERS = 40;
const MIN_SCAN_PIXELS = 200_000;
const ORIENTATIONS: Record<number, number> = { 90: 6, 180: 3, 270: 8 };
const HOW_TO_SEE = "To see page N as drawn, run `pdftoppm -png -r 100 -f N -l N FILE $TMPDIR/page` and Read the image.";

export async function openPdf(bytes: Buffer, pages: string | undefined, signal: AbortSignal): Promise<Document> {
  const { getDocumentProxy } = await import("unpdf");
  let pdf: Pdf | undefined;
  try {
    pdf = await getDocumentProxy(new Uint8Array(bytes), { verbosity: 0, maxImageSize: MAX_IMAGE_PIXELS });
    return await readPages(pdf, pageNumbers(pages, pdf.numPages), signal);
  } catch (error) {
    if (error instanceof ToolError || signal.aborted) throw error;
    if (error instanceof Error && error.name === "PasswordException") {
      throw new ToolError("The PDF needs a password. Ask for a copy without one, as `qpdf --decrypt` makes.");
    }
    throw new ToolError(
      `The PDF cannot be read (${messageOf(error)}). It may be damaged or cut short; get a new copy.`,
    );
  } finally {
    await pdf?.loadingTask.destroy();
  }
}

function pageNumbers(pages = "1-", total: number): number[] {
  const ranges = pages.split(",").map((part) => {
    const [, first, dash, last] = /^\s*(\d+)\s*(?:([-–])\s*(\d*)\s*)?$/.exec(part) ?? [];
    const from = Number(first);
    const to = dash ? Number(last || total) : from;
    if (from > total) throw new ToolError(`The PDF has only ${count(total, "page")}.`);
    if (!(from >= 1 && to >= from)) throw new ToolError('Give pages from 1, as in "3", "1-5" or "2,7-".');
    return { from, to };
  });
  const all = Array.from({ length: total }, (_, index) => index + 1);
  return all.filter((number) => ranges.some(({ from, to }) => number >= from && number <= to));
}

async function readPages(pdf: Pdf, numbers: number[], signal: AbortSignal): Promise<Document> {
  const document = new Document();
  document.remarks.push(`Drawings and layout are not shown. ${HOW_TO_SEE}`);
  for (const [index, number] of numbers.entries()) {
    if (index === MAX_PAGES || document.images.length >= MAX_SCANS) {
      document.remarks.push(`After these pages, continue with pages="${asRanges(numbers.slice(index))}".`);
      break;
    }
    await setImmediate(undefined, { signal });
    const page = await pdf.getPage(number);
    const { items } = await page.getTextContent();
    const text = items.map((item) => ("str" in item ? item.str + (item.hasEOL ? "\n" : "") : "")).join("");
    const scans = text.trim().length < MIN_TEXT_CHARACTERS ? await scansOf(pdf, number, page.rotate) : [];
    document.add(`[Page ${number} of ${pdf.numPages}]`);
    if (text.trim()) document.add(text);
    else if (scans.length === 0) document.add("[No text or picture could be taken from this page.]");
    for (const scan of scans) document.add("[A picture on this page, attached]", scan);
    page.cleanup();
  }
  return document;
}

function asRanges(numbers: number[]): string {
  const firsts = numbers.filter((number, index) => numbers[index - 1] !== number - 1);
  const lasts = numbers.filter((number, index) => numbers[index + 1] !== number + 1);
  return firsts.map((first, index) => (first === lasts[index] ? first : `${first}-${lasts[index]}`)).join(",");
}

async function scansOf(pdf: Pdf, number: number, rotation: number): Promise<ImageBlock[]> {
  const { extractImages } = await import("unpdf");
  const scans: ImageBlock[] = [];
  for (const picture of await extractImages(pdf, number)) {
    if (picture.width * picture.height < MIN_SCAN_PIXELS) continue;
    scans.push(imageBlock(await shrinkScan(pixelsOf(picture), ORIENTATIONS[rotation] ?? 1), "image/jpeg"));
  }
  return scans;
}

/** A picture has one channel for grey, three for colour, or four with its opacity. */
function pixelsOf({ data, width, height, channels }: Picture): Pixels {
  const rgba = new Uint8Array(width * height * 4).fill(255);
  for (let pixel = 0; pixel < width * height; pixel++) {
    for (let channel = 0; channel < Math.max(3, channels); channel++) {
      rgba[pixel * 4 + channel] = data[pixel * channels + (channel % channels)] ?? 0;
    }
  }
  return { rgba, width, height };
}
