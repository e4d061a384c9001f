// A PDF as text, which any model can take. A page without text is a scan, so its pictures stand for it.
// It runs in worker.ts.
import { extractImages, getDocumentProxy } from "unpdf";
import { messageOf, ToolError } from "../base/errors.js";
import { count } from "../base/text.js";
import { type ImageBlock, imageBlock, MAX_IMAGE_PIXELS } from "./image.js";
import { type Pixels, shrinkScan } from "./shrink.js";

type Pdf = Awaited<ReturnType<typeof getDocumentProxy>>;
type Picture = Awaited<ReturnType<typeof extractImages>>[number];

interface Part {
  text: string;
  image?: ImageBlock;
}

interface PdfContent {
  parts: Part[];
  /** The pages that were asked for and did not fit, as in "21-25". */
  pagesLeft?: string;
}

const MAX_PAGES = 20;
const MAX_SCANS = 5;
const MAX_PICTURES_A_PAGE = 10;
/** A scanner's stamp or a page number is no content. */
const MIN_TEXT_CHARACTERS = 40;
const MIN_SCAN_PIXELS = 200_000;
const ORIENTATIONS: Record<number, number> = { 90: 6, 180: 3, 270: 8 };

export async function readPdf(bytes: Uint8Array, pages: string | undefined): Promise<PdfContent> {
  // Looking for pictures builds a page's whole drawing. A picture's header is never compressed, so it can be seen here.
  const hasPictures = /\/Image\b/.test(Buffer.from(bytes).toString("latin1"));
  try {
    const pdf = await getDocumentProxy(bytes, { verbosity: 0, maxImageSize: MAX_IMAGE_PIXELS });
    return await readPages(pdf, pageNumbers(pages, pdf.numPages), hasPictures);
  } catch (error) {
    if (error instanceof ToolError) throw error;
    if (error instanceof Error && error.name === "PasswordException") {
      throw new ToolError("The PDF needs a password. Ask for a copy without one, as `qpdf --decrypt` makes.");
    }
    throw new ToolError(
      `The PDF cannot be read (${messageOf(error)}). It may be damaged or cut short; get a new copy.`,
    );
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

async function readPages(pdf: Pdf, numbers: number[], hasPictures: boolean): Promise<PdfContent> {
  const parts: Part[] = [];
  for (const [index, number] of numbers.entries()) {
    if (index === MAX_PAGES || parts.filter(({ image }) => image).length >= MAX_SCANS) {
      return { parts, pagesLeft: asRanges(numbers.slice(index)) };
    }
    const page = await pdf.getPage(number);
    const { items } = await page.getTextContent();
    const text = items.map((item) => ("str" in item ? item.str + (item.hasEOL ? "\n" : "") : "")).join("");
    const mayBeScan = hasPictures && text.trim().length < MIN_TEXT_CHARACTERS;
    const scans = mayBeScan ? await scansOf(pdf, number, page.rotate) : [];
    parts.push({ text: `[Page ${number} of ${pdf.numPages}]` });
    if (text.trim()) parts.push({ text });
    else if (scans.length === 0) parts.push({ text: "[No text or picture could be taken from this page.]" });
    parts.push(...scans);
    page.cleanup();
  }
  return { parts };
}

function asRanges(numbers: number[]): string {
  const firsts = numbers.filter((number, index) => numbers[index - 1] !== number - 1);
  const lasts = numbers.filter((number, index) => numbers[index + 1] !== number + 1);
  return firsts.map((first, index) => (first === lasts[index] ? first : `${first}-${lasts[index]}`)).join(",");
}

async function scansOf(pdf: Pdf, number: number, rotation: number): Promise<Part[]> {
  const pictures = (await extractImages(pdf, number)).filter(({ width, height }) => width * height >= MIN_SCAN_PIXELS);
  const parts = pictures.slice(0, MAX_PICTURES_A_PAGE).map((picture) => ({
    text: "[A picture on this page, attached]",
    image: imageBlock(shrinkScan(pixelsOf(picture), ORIENTATIONS[rotation] ?? 1), "image/jpeg"),
  }));
  const leftOut = `[This page has ${pictures.length} pictures, and the limit is ${MAX_PICTURES_A_PAGE}.]`;
  return pictures.length > parts.length ? [...parts, { text: leftOut }] : parts;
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
