// General detectors need far more text than the odd comment in a source file, and then answer Latin-1.
import type { Encoding } from "./encoding.js";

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
