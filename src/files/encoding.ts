// Bytes to text and back. For any file that decodes at all, encoding its text gives exactly its bytes again,
// so a change to the text changes no byte elsewhere.
import { isUtf8 } from "node:buffer";

export interface Encoding {
  /** As iconv knows it. */
  name: string;
  /** What a reader should know about how the file was decoded. */
  remark?: string;
  /** Whether the name is certain enough to write characters that the file does not hold yet. */
  certain: boolean;
  decode(bytes: Buffer): string;
  encode(text: string): Buffer;
}

export interface TextFile {
  /** Without the BOM. */
  text: string;
  bom: Buffer;
  encoding: Encoding;
}

const SAMPLE_BYTES = 8000;
const UTF8_BOM = Buffer.from([0xef, 0xbb, 0xbf]);
const NO_BOM = Buffer.alloc(0);

const UTF8: Encoding = {
  name: "UTF-8",
  certain: true,
  decode: (bytes) => bytes.toString(),
  encode: (text) => Buffer.from(text),
};
const UTF16LE: Encoding = {
  name: "UTF-16LE",
  certain: true,
  decode: (bytes) => bytes.toString("utf16le"),
  encode: (text) => Buffer.from(text, "utf16le"),
};
const UTF16BE: Encoding = {
  name: "UTF-16BE",
  certain: true,
  decode: (bytes) => Buffer.from(bytes).swap16().toString("utf16le"),
  encode: (text) => Buffer.from(text, "utf16le").swap16(),
};

/** In Latin-1 text: a valid UTF-8 sequence, or else one stray byte. */
const SEQUENCE_OR_STRAY =
  /([\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xf0[\x90-\xbf][\x80-\xbf]|\xf4[\x80-\x8f][\x80-\xbf]|[\xf1-\xf3][\x80-\xbf]{2})[\x80-\xbf])|[\x80-\xff]/g;

/** Each stray byte is held as a lone surrogate, which no valid text has. */
const DAMAGED_UTF8: Encoding = {
  name: "UTF-8",
  remark: "Bytes that are not valid UTF-8 show as \uFFFD. Edit keeps them but cannot match them.",
  certain: true,
  decode: (bytes) =>
    bytes
      .toString("latin1")
      .replace(SEQUENCE_OR_STRAY, (found, valid) =>
        valid ? Buffer.from(found, "latin1").toString() : String.fromCharCode(0xdc00 + found.charCodeAt(0)),
      ),
  encode: (text) =>
    Buffer.concat(
      text
        .split(/([\udc80-\udcff])/u)
        .map((part, index) => (index % 2 ? Buffer.of(part.charCodeAt(0) - 0xdc00) : Buffer.from(part))),
    ),
};

export const EMPTY_FILE: TextFile = { text: "", bom: NO_BOM, encoding: UTF8 };

/** Undefined for a binary file. */
export async function decodeText(bytes: Buffer): Promise<TextFile | undefined> {
  const found = await detect(bytes);
  return found && { ...found, text: found.encoding.decode(bytes.subarray(found.bom.length)) };
}

export function encodeText({ text, bom, encoding }: TextFile): Buffer {
  return bom.length > 0 ? Buffer.concat([bom, encoding.encode(text)]) : encoding.encode(text);
}

/** The first character of `added` that cannot safely be written to the file. */
export function firstUnwritable(added: string, { text, encoding }: TextFile): string | undefined {
  if (encoding.name.startsWith("UTF-")) return undefined;
  return [...new Set(added.match(/\P{ASCII}/gu))].find((character) =>
    encoding.certain ? encoding.decode(encoding.encode(character)) !== character : !text.includes(character),
  );
}

async function detect(bytes: Buffer): Promise<Omit<TextFile, "text"> | undefined> {
  const sample = bytes.subarray(0, SAMPLE_BYTES);
  const wide = bytes.length % 2 === 0 ? detectUtf16(sample) : undefined;
  if (wide) return wide;
  if (sample.includes(0) || sample.toString("latin1", 0, 5) === "%PDF-") return undefined;
  const bom = bytes.subarray(0, 3).equals(UTF8_BOM) ? UTF8_BOM : NO_BOM;
  if (isUtf8(bytes)) return { bom, encoding: UTF8 };
  const controls = sample.filter((byte) => byte < 9 || (byte > 13 && byte < 27)).length;
  if (controls > sample.length * 0.03) return undefined;
  if (bom.length > 0 || isMostlyUtf8(bytes)) return { bom, encoding: DAMAGED_UTF8 };
  return { bom, encoding: await guessLegacyEncoding(bytes) };
}

function detectUtf16(sample: Buffer): Omit<TextFile, "text"> | undefined {
  if (!sample.includes(0) && (sample[0] ?? 0) < 0xfe) return undefined;
  for (const encoding of [UTF16LE, UTF16BE]) {
    const text = encoding.decode(sample);
    if (text.includes("\0")) continue;
    if (text.startsWith("\uFEFF")) return { bom: encoding.encode("\uFEFF"), encoding };
    if (text.length > 1 && text.replace(/[\t\r\n -~]/g, "").length < text.length / 3) return { bom: NO_BOM, encoding };
  }
  return undefined;
}

function isMostlyUtf8(bytes: Buffer): boolean {
  let lead = 0;
  for (const [, valid] of bytes.toString("latin1").matchAll(SEQUENCE_OR_STRAY)) {
    lead += valid ? 1 : -1;
    if (Math.abs(lead) > 1000) break;
  }
  return lead >= 0;
}

const JAPANESE = /[ぁ-ヶー、。日本語表示世界設定名前]/g;

/** For each encoding, what most of the non-ASCII text looks like when that is the right one. Ties go to the first. */
const TYPICAL: [name: string, typical: RegExp][] = [
  ["Shift_JIS", JAPANESE],
  ["EUC-JP", JAPANESE],
  ["GBK", /[，。：的一是不了在人有我他这个们中来上大为和国到以时要可也你对能下用行数文件好世界测试注释字]/g],
  ["Big5", /[，。：的一是不了在人有我他這個們中來上大為和國到以時要可也你對能下用行數文件好世界測試註解字]/g],
  ["EUC-KR", /[이다는의에을를하가고지한로기서은사도리자시어수니합입요안녕세]/g],
  ["Windows-1251", /(?<![a-zА-я])[А-я][а-яё]{2,}(?![a-zА-я])/g],
  ["Windows-1252", /(?<!\P{ASCII})[À-ÿœŒ€£©®°±§«»¿¡µ²³½×–—‘’“”…•™\xa0]{1,2}(?!\P{ASCII})/gu],
];
const SAMPLE_CHARACTERS = 100_000;

/** The likeliest encoding of text that is not Unicode, among those that give the same bytes back. */
export async function guessLegacyEncoding(bytes: Buffer): Promise<Encoding> {
  const { default: iconv } = await import("iconv-lite");
  const codec = (name: string): Pick<Encoding, "name" | "decode" | "encode"> => ({
    name,
    decode: (encoded) => iconv.decode(encoded, name),
    encode: (text) => iconv.encode(text, name),
  });
  const firstHighByte = bytes.findIndex((byte) => byte > 0x7f);
  const sample = bytes.subarray(Math.max(0, firstHighByte - 1), firstHighByte + SAMPLE_CHARACTERS);
  const ranked = TYPICAL.map(([name, typical]) => {
    const text = iconv.decode(sample, name);
    const hits = text.match(typical)?.join("").length ?? 0;
    // A single-byte encoding decodes anything, so it needs more evidence.
    const needed = name.startsWith("Windows") ? 0.7 : 0.15;
    return { name, score: hits / text.replace(/\p{ASCII}+/gu, "").length, needed };
  }).sort((a, b) => b.score / b.needed - a.score / a.needed);

  for (const { name } of ranked.filter(({ score, needed }) => score >= needed)) {
    const { decode, encode } = codec(name);
    if (encode(decode(bytes)).equals(bytes)) return { ...codec(name), certain: true, remark: `Read as ${name}.` };
  }
  const remark = "Its encoding is unknown, so other characters than ASCII may show wrongly. Edit keeps their bytes.";
  return { ...codec("latin1"), certain: false, remark };
}
