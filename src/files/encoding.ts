// Bytes to text and back, for every reader. Unless a charset is declared, encoding a file's text gives exactly its
// bytes again, so a change to the text changes no byte elsewhere.
import { isUtf8 } from "node:buffer";
import type Chardet from "chardet";
import type Iconv from "iconv-lite";
import { requirePackage } from "../base/import-module.js";

export interface TextFile {
  /** Without the BOM. */
  text: string;
  hasBom: boolean;
  /** A name that iconv knows. */
  encoding: string;
}

export const EMPTY_FILE: TextFile = { text: "", hasBom: false, encoding: "UTF-8" };
export const WESTERN = "windows-1252";

const BOM = "\uFEFF";
const SAMPLE_BYTES = 8000;
/** chardet gives this much to any encoding that the bytes merely do not rule out. */
const NO_EVIDENCE = 10;
/** In Latin-1 text: a valid UTF-8 sequence, or else one stray byte. */
const SEQUENCE_OR_STRAY =
  /([\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xf0[\x90-\xbf][\x80-\xbf]|\xf4[\x80-\x8f][\x80-\xbf]|[\xf1-\xf3][\x80-\xbf]{2})[\x80-\xbf])|[\x80-\xff]/g;

/** Loaded on first use, so that a run with only UTF-8 files does not wait for it. */
export function iconv(): typeof Iconv {
  return requirePackage("iconv-lite") as typeof Iconv;
}

/** Undefined for binary data. `declared` is a charset, as a web page names one. It counts unless the bytes are Unicode. */
export function decodeText(bytes: Buffer, declared?: string): TextFile | undefined {
  const encoding = detectEncoding(bytes, declared);
  if (!encoding) return undefined;
  const text = decode(bytes, encoding);
  const hasBom = text.startsWith(BOM);
  return { text: hasBom ? text.slice(BOM.length) : text, hasBom, encoding };
}

export function encodeText({ text, hasBom, encoding }: TextFile): Buffer {
  return encode(hasBom ? BOM + text : text, encoding);
}

export function isUnicode(encoding: string): boolean {
  return encoding.startsWith("UTF-");
}

/** The first character of `text` that the encoding cannot hold. */
export function firstUnwritable(text: string, encoding: string): string | undefined {
  if (isUnicode(encoding)) return undefined;
  return [...new Set(text)].find((character) => decode(encode(character, encoding), encoding) !== character);
}

function detectEncoding(bytes: Buffer, declared?: string): string | undefined {
  const start = bytes.subarray(0, SAMPLE_BYTES);
  if (start.toString("latin1", 0, 5) === "%PDF-") return undefined;
  if (!start.includes(0) && isUtf8(bytes)) return "UTF-8";
  const utf16 = bytes.length % 2 === 0 && ["UTF-16LE", "UTF-16BE"].find((name) => isUtf16Text(decode(start, name)));
  if (utf16) return utf16;
  // Source code may hold a NUL or another control character in a string. Binary data is full of them.
  const controls = start.filter((byte) => byte < 9 || (byte > 13 && byte < 27));
  if (controls.length > 1 + start.length * 0.02) return undefined;

  const sample = nonAsciiLines(bytes);
  if (start.toString().startsWith(BOM) || isMostlyUtf8(sample)) return "UTF-8";
  if (declared && iconv().encodingExists(declared)) return withWindowsLetters(declared);
  const chardet = requirePackage("chardet") as typeof Chardet;
  // chardet needs more than ten characters to tell Asian encodings apart, so a short sample is repeated.
  const matches = chardet.analyse(Buffer.concat(Array(Math.ceil(SAMPLE_BYTES / sample.length)).fill(sample)));
  const likely = matches.filter(({ confidence }) => confidence > NO_EVIDENCE).map(({ name }) => name);
  const keepsBytes = (name: string): boolean =>
    iconv().encodingExists(name) && encode(decode(bytes, name), name).equals(bytes);
  return [...likely.map(withWindowsLetters), WESTERN].find(keepsBytes) ?? "UTF-8";
}

/** Without a BOM, UTF-16 is known by being mostly ASCII characters. */
function isUtf16Text(text: string): boolean {
  if (text.includes("\0")) return false;
  return text.startsWith(BOM) || (text.length > 1 && text.replace(/[\t\r\n -~]/g, "").length < text.length / 3);
}

/** The start of the lines that are not ASCII. The others would make chardet take any source code for English. */
function nonAsciiLines(bytes: Buffer): Buffer {
  let sample = "";
  for (const [line] of bytes.toString("latin1").matchAll(/[^\r\n]{1,1000}/g)) {
    if (/[\x80-\xff]/.test(line)) sample += `${line}\n`;
    if (sample.length > SAMPLE_BYTES) break;
  }
  return Buffer.from(sample, "latin1");
}

function isMostlyUtf8(sample: Buffer): boolean {
  const found = [...sample.toString("latin1").matchAll(SEQUENCE_OR_STRAY)];
  return found.filter(([, valid]) => valid).length >= found.length / 2;
}

/** As in browsers, Latin-1 stands for Windows-1252, which adds the euro sign and curly quotes to it. */
function withWindowsLetters(name: string): string {
  return /^(iso-8859-1|latin1|(us-)?ascii)$/i.test(name) ? WESTERN : name;
}

/** A byte that is not valid UTF-8 becomes the lone surrogate U+DCxx, which no valid text has, so it can be put back. */
function decode(bytes: Buffer, encoding: string): string {
  if (encoding !== "UTF-8") return iconv().decode(bytes, encoding, { stripBOM: false });
  if (isUtf8(bytes)) return bytes.toString();
  return bytes
    .toString("latin1")
    .replace(SEQUENCE_OR_STRAY, (found, valid) =>
      valid ? Buffer.from(found, "latin1").toString() : String.fromCharCode(0xdc00 + found.charCodeAt(0)),
    );
}

export function encode(text: string, encoding: string): Buffer {
  if (encoding !== "UTF-8") return iconv().encode(text, encoding);
  const parts = text.split(/([\udc80-\udcff])/u);
  return Buffer.concat(parts.map((part, index) => Buffer.from(part, index % 2 ? "latin1" : "utf8")));
}
