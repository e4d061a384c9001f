import { closeSync, read, readFileSync, readSync } from "node:fs";
import { promisify } from "node:util";
import * as z from "zod";
import type { Context } from "../agent/context.js";
import { defineTool, type Tool, type ToolResult } from "../agent/tool.js";
import type { Workspace } from "../agent/workspace.js";
import { ToolError } from "../base/errors.js";
import { count, countLines, unicodeEscape, withCommas } from "../base/text.js";
import { decodeText, iconv, isUnicode, type TextFile } from "../files/encoding.js";
import { fileError, MIB, type OpenFile, openFile } from "../files/files.js";
import { displayPath } from "../files/paths.js";
import { withPlainEndings } from "../files/splice.js";
import { type ImageInfo, imageBlock, sniffImage, startsAsImage } from "../images/image.js";
import { type Document, openPdf } from "./document.js";
import { createFileTarget, filePathSchema, missingFile } from "./file-target.js";
import { isNotebook, openNotebook } from "./notebook.js";
import { type PageRequest, Pager } from "./pager.js";
import { recordSeen } from "./seen.js";

export const MAX_READ_LINES = 2000;
export const MAX_READ_CHARACTERS = 50_000;
/** A larger file is streamed. It never counts as seen, since that would take reading all of it. */
export const MAX_WHOLE_BYTES = 8 * MIB;
/** For an image, a PDF or a notebook, which cannot be streamed. */
const MAX_DOCUMENT_BYTES = 64 * MIB;
const MAX_IMAGES_A_PAGE = 10;
const CHUNK_BYTES = 64 * 1024;
/** Kept free for the lines under a page, so that the way to continue is never cut off. */
const FOOTER_CHARACTERS = 250;
const ONLY_PDF = "This is no PDF, so pages was ignored. Use offset and limit.";

/** Notes for the model under a page. Empty ones are left out. */
type Remarks = (string | undefined)[];

export function createReadTool(workspace: Workspace): Tool {
  const target = createFileTarget("read", workspace);
  return defineTool({
    name: "Read",
    description: "Read a text file, image, PDF or notebook. Lines come as NUMBER→text, up to 2,000 at a time.",
    input: z.object({
      file_path: filePathSchema,
      offset: z.int().min(0).optional().describe("First line, from 1"),
      limit: z.int().min(1).optional().describe("Number of lines"),
      char_offset: z.int().min(0).optional().describe("Characters to skip in the first line"),
      pages: z.string().max(200).optional().describe("Of a PDF, as in 1-5"),
    }),
    concurrent: true,
    maxCharacters: MAX_READ_CHARACTERS,
    label: (input) => target.label(input),
    access: (input, context) => target.access(input, context),
    async run(input, context) {
      const request: PageRequest = {
        offset: input.offset || 1,
        limit: Math.min(input.limit ?? MAX_READ_LINES, MAX_READ_LINES),
        charOffset: input.char_offset ?? 0,
        pages: input.pages?.trim() || undefined,
        maxCharacters: context.maxCharacters - FOOTER_CHARACTERS,
      };
      const path = await target.permitted(input, context);
      const page = await readPage(path, request, context, workspace);
      if (path === context.resolvePath(input.file_path)) return page;
      const spelled = displayPath(context.cwd, path).replace(/[^ -~]/g, unicodeEscape);
      return { ...page, text: `${page.text}\n[On disk the name is spelled ${spelled}]` };
    },
  });
}

/** `path` is a real path that may be read. */
export async function readPage(
  path: string,
  request: PageRequest,
  context: Context,
  workspace: Workspace,
): Promise<ToolResult> {
  const file = openFile(path);
  if (!file) throw missingFile(path, workspace);
  try {
    // A file under /proc claims to be empty, however much it holds.
    if (path.startsWith("/proc/")) return await readLarge(file, path, request, context);
    const kind = kindOf(file, path);
    if (kind !== "text" && file.size > MAX_DOCUMENT_BYTES) {
      const limit = `${MAX_DOCUMENT_BYTES / MIB} MiB`;
      throw new ToolError(
        `The ${kind} is over the limit of ${limit}. Use a command to make a smaller copy or get a part.`,
      );
    }
    if (kind === "text" && file.size > MAX_WHOLE_BYTES) return await readLarge(file, path, request, context);
    const bytes = readFileSync(file.descriptor);
    if (kind !== "PDF") return readWhole(bytes, path, request, context);
    return documentPage(await openPdf(bytes, request.pages, context.signal), request, path).result;
  } catch (error) {
    throw fileError(error, "read", path);
  } finally {
    closeSync(file.descriptor);
  }
}

function kindOf(file: OpenFile, path: string): "image" | "PDF" | "notebook" | "text" {
  const start = Buffer.alloc(1024);
  const head = start.toString("latin1", 0, readSync(file.descriptor, start, 0, start.length, 0));
  if (startsAsImage(head)) return "image";
  // Some programs write a few bytes ahead of a PDF's mark.
  if (head.startsWith("%PDF-") || (/\.pdf$/i.test(path) && head.includes("%PDF-"))) return "PDF";
  return isNotebook(path) ? "notebook" : "text";
}

function readWhole(bytes: Buffer, path: string, request: PageRequest, context: Context): ToolResult {
  const image = sniffImage(bytes);
  if (image) return imageResult(bytes, image);
  const decoded = decodeText(bytes);
  if (!decoded) return binaryResult(bytes.length);
  const text = withPlainEndings(decoded.text);
  const remarks = [encodingRemark(decoded), request.pages && ONLY_PDF];
  const notebook = isNotebook(path) && openNotebook(text);
  if (notebook) {
    const { result, shares } = documentPage(notebook, request, path, remarks);
    // Whoever has seen all of its cells has seen the notebook.
    recordSeen(context, path, bytes, [Math.floor(shares.from * text.length), Math.floor(shares.to * text.length)]);
    return result;
  }
  if (isNotebook(path)) remarks.push("This is no valid notebook of format 4, so it is shown as text.");
  const pager = new Pager(request);
  pager.take(text);
  const result = pageResult(pager, request, path, remarks, countLines(text));
  const [from, to] = pager.range;
  recordSeen(context, path, bytes, to - from === text.length ? undefined : pager.range);
  return result;
}

/** A page with the images of its lines. `shares` tell which part of the whole it is, from 0 to 1. */
function documentPage(
  document: Document,
  request: PageRequest,
  path: string,
  otherRemarks: Remarks = [],
): { result: ToolResult; shares: { from: number; to: number } } {
  const text = `${document.lines.join("\n")}\n`;
  const ahead = document.images.filter(({ line }) => line >= request.offset);
  const limit = Math.min(request.limit, (ahead[MAX_IMAGES_A_PAGE]?.line ?? Infinity) - request.offset);
  const maxCharacters = request.maxCharacters - document.remarks.join("").length;
  const pager = new Pager({ ...request, limit, maxCharacters });
  pager.take(text);
  const images = ahead.filter(({ line }) => line < request.offset + pager.lines.length).map(({ image }) => image);
  const page = pageResult(pager, request, path, [...otherRemarks, ...document.remarks], document.lines.length);
  const [from, to] = pager.range;
  return { result: { ...page, images }, shares: { from: from / text.length, to: to / text.length } };
}

async function readLarge(file: OpenFile, path: string, request: PageRequest, context: Context): Promise<ToolResult> {
  const chunk = Buffer.alloc(CHUNK_BYTES);
  const sample = decodeSample(chunk.subarray(0, readSync(file.descriptor, chunk, 0, CHUNK_BYTES, 0)));
  if (!sample) return binaryResult(file.size);
  const decoder = iconv().getDecoder(sample.encoding as "utf8");
  const lineEnding = sample.text.includes("\r") && !sample.text.includes("\n") ? "\r" : "\r\n";
  const pager = new Pager(request);
  let held = "";
  while (!pager.next) {
    context.signal.throwIfAborted();
    const { bytesRead } = await promisify(read)(file.descriptor, chunk, 0, CHUNK_BYTES, null);
    const piece = held + (bytesRead > 0 ? decoder.write(chunk.subarray(0, bytesRead)) : (decoder.end() ?? ""));
    // The other half of a CRLF may be in the next chunk.
    held = bytesRead > 0 && piece.endsWith("\r") ? "\r" : "";
    pager.take(piece.slice(0, piece.length - held.length).replaceAll(lineEnding, "\n"));
    if (bytesRead === 0) break;
  }
  const remarks = [encodingRemark(sample), request.pages && ONLY_PDF];
  return pageResult(pager, request, path, remarks, pager.next ? undefined : pager.lineCount);
}

/** The sample must not end inside a character. A byte below 0x40 ends one, and in UTF-16 an even length does. */
function decodeSample(sample: Buffer): TextFile | undefined {
  const end = sample.findLastIndex((byte, index) => byte < 0x40 && index % 2 === 1) + 1;
  return decodeText(end > 0 && sample.length === CHUNK_BYTES ? sample.subarray(0, end) : sample);
}

function encodingRemark({ text, encoding }: TextFile): string | undefined {
  if (!isUnicode(encoding)) return `Read as ${encoding}, which is a guess. Edit keeps the bytes outside its match.`;
  if (!text.isWellFormed()) return `Invalid ${encoding} shows as \uFFFD. Edit keeps those bytes but cannot match them.`;
}

function pageResult(pager: Pager, request: PageRequest, path: string, remarks: Remarks, total?: number): ToolResult {
  const { lines, next } = pager;
  const { offset, charOffset } = request;
  if (total && offset > total) throw new ToolError(`The file has only ${count(total, "line")}. Use a smaller offset.`);
  const span = `${offset}-${offset + lines.length - 1}${total ? ` of ${withCommas(total)}` : ""}`;
  const footer = [
    total === 0 && "The file is empty.",
    charOffset > 0 && lines[0] === "" && `Line ${offset} ends before char_offset.`,
    ...remarks,
    next?.charOffset === 0 && `Lines ${span}. Continue with offset=${next.offset}.`,
    next?.charOffset && `Line ${offset} goes on. Continue with offset=${offset}, char_offset=${next.charOffset}.`,
  ].flatMap((remark) => (remark ? `[${remark}]` : []));
  const content = lines.join("\n").toWellFormed();
  const file = { filePath: path, content, numLines: lines.length, startLine: offset, totalLines: total };
  return {
    text: [pager.numbered(), ...footer].join("\n").trimStart(),
    details: {
      summary: lines.length === total ? count(total, "line") : `lines ${span}`,
      response: { type: "text", file },
    },
  };
}

function imageResult(bytes: Buffer, { mediaType, width, height }: ImageInfo): ToolResult {
  const summary = `${mediaType}, ${width}x${height}`;
  const text = `${summary}, ${count(bytes.length, "byte")}`;
  const image = imageBlock(bytes, mediaType);
  return {
    text,
    images: [image],
    details: {
      summary,
      response: { type: "image", file: { base64: image.source.data, type: mediaType, originalSize: bytes.length } },
    },
  };
}

function binaryResult(size: number): ToolResult {
  const text = `A binary file of ${count(size, "byte")}: not text, nor a complete PNG, JPEG, GIF, WebP or PDF.`;
  return { text, details: { summary: `binary, ${count(size, "byte")}` } };
}
