import { applyPatch } from "diff";
import fc from "fast-check";
import iconv from "iconv-lite";
import { expect, test } from "vitest";
import { diffHunks } from "../../src/files/diff.js";
import { decodeText, encodeText } from "../../src/files/encoding.js";
import { findAll, splice, withPlainEndings } from "../../src/files/splice.js";
import { sniffImage } from "../../src/images/image.js";
import { PNG } from "../support/calls.js";

const RUNS = { seed: 1, numRuns: 300 };
const textOf = (units, minLength = 0) => fc.string({ unit: fc.constantFrom(...units), minLength, maxLength: 30 });
const afterOneOf = (...starts) =>
  fc
    .tuple(fc.constantFrom(...starts), fc.uint8Array({ maxLength: 40 }))
    .map(([start, rest]) => Buffer.concat([Buffer.from(start, "latin1"), rest]));

test("any bytes that decode as text encode to the same bytes", () => {
  const padding = "plain text ".repeat(10);
  const bytes = afterOneOf("", "\xff\xfe", "\xfe\xff", "\xef\xbb\xbf", padding, `${"\xc3\xa9".repeat(30)}${padding}`);
  const property = fc.property(bytes, (bytes) => {
    const file = decodeText(bytes);
    fc.pre(file !== undefined);
    expect(encodeText(file)).toEqual(bytes);
  });
  fc.assert(property, RUNS);
});

test.each([
  ["sjis", "設定ファイルを読み込みます。"],
  ["eucjp", "これは日本語のコメントです"],
  ["gbk", "这是一个测试文件的注释"],
  ["big5", "這是一個測試文件"],
  ["euckr", "설정 파일을 읽습니다"],
  ["cp1251", "Эта функция читает настройки из файла"],
  ["koi8-r", "Эта функция читает настройки из файла"],
  ["cp1252", "Prüft die Größe – “schnell” für 5 €"],
  ["cp1253", "Αυτή η συνάρτηση διαβάζει τις ρυθμίσεις από το αρχείο"],
  ["cp1254", "Günaydın, bugün hava çok güzel ve ışıklı"],
  ["cp1250", "Ta funkcja odczytuje ustawienia z pliku, jeśli się da, i zwraca błąd"],
])("one comment in %s among English code is read rightly", (encoding, comment) => {
  const text = `${"return the value of the setting;\n".repeat(400)}// ${comment}\n`;
  expect(decodeText(iconv.encode(text, encoding)).text).toBe(text);
});

test("a splice reads as a plain replacement, and adds no kind of line ending", () => {
  const short = fc.string({ unit: fc.constantFrom(..."ab\n"), minLength: 1, maxLength: 3 });
  const property = fc.property(textOf(["a", "b", "\n", "\r\n"]), short, textOf("abx\n"), (text, from, to) => {
    const plain = withPlainEndings(text);
    const spliced = splice(text, findAll(plain, from), from, to);
    expect(withPlainEndings(spliced)).toBe(plain.split(from).join(to));
    if (!text.includes("\r")) expect(spliced).not.toContain("\r");
    else if (!/(?<!\r)\n/.test(text)) expect(spliced).not.toMatch(/(?<!\r)\n/);
  });
  fc.assert(property, RUNS);
});

test("a diff turns the old text into the new", async () => {
  const text = textOf(["a", "b\n", "\n", "c\nd\ne\nf\n"]);
  const property = fc.asyncProperty(text, text, text, text, async (head, from, to, tail) => {
    const [before, after] = [head + from + tail, head + to + tail];
    fc.pre(before !== after);
    expect(applyPatch(before, `${(await diffHunks(before, after)).diff}\n`)).toBe(after);
  });
  await fc.assert(property, RUNS);
});

test("a broken image header never throws, and a cut image is no image", () => {
  const bytes = afterOneOf("\x89PNG\r\n\x1a\n\0\0\0\rIHDRIEND", "GIF89a", "\xff\xd8\xff", "RIFF\0\0\0\0WEBPVP8X");
  fc.assert(
    fc.property(bytes, (bytes) => (sniffImage(bytes)?.width ?? 1) > 0),
    RUNS,
  );
  for (let end = 0; end < PNG.indexOf("IEND"); end++) expect(sniffImage(PNG.subarray(0, end))).toBeUndefined();
});

test("a long diff is cut, and still counts every line", async () => {
  const { diff, added } = await diffHunks("", "line\n".repeat(5000), 1000);
  expect(added).toBe(5000);
  expect(diff).toMatch(/^@@ -0,0 \+1,5000 @@\n.{900,1000}cut here. In all: 5,000 lines added, 0 removed.$/s);
});

test("a change to thousands of lines gets its true counts, or none", async () => {
  const lines = Array.from({ length: 20_000 }, (_, n) => (n % 5 === 1 ? "}\n" : `old(${n})\n`));
  const renamed = lines.map((line, n) => (n % 80 < 25 && n % 5 === 0 ? line.replace("old", "new") : line));
  expect(await diffHunks(lines.join(""), renamed.join(""))).toMatchObject({ added: 1250, removed: 1250 });

  const { added, removed, diff } = await diffHunks(lines.join(""), lines.toReversed().join(""), 100);
  expect([added, removed, diff.split("\n").at(-1)]).toEqual([undefined, undefined, "\\ The diff is cut here."]);
});
