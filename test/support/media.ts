// Images and PDFs, made to order.
import { createCipheriv } from "node:crypto";
import { crc32, deflateSync } from "node:zlib";

/** Noise cannot be compressed, so it makes a large file. `size` pads the file to that many bytes. */
export function drawPng(width, height, { noise = false, size = undefined } = {}) {
  const rowBytes = 1 + width * 3;
  let rows = Buffer.alloc(rowBytes * height, 200);
  if (noise) rows = createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16)).update(rows);
  for (let at = 0; at < rows.length; at += rowBytes) rows[at] = 0;
  const word = (value) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
  const chunk = (type, data) => {
    const body = Buffer.concat([Buffer.from(type), data]);
    return Buffer.concat([word(data.length), body, word(crc32(body))]);
  };
  const header = Buffer.concat([word(width), word(height), Buffer.of(8, 2, 0, 0, 0)]);
  const chunks = [
    chunk("IHDR", header),
    chunk("IDAT", deflateSync(rows, { level: noise ? 0 : 1 })),
    chunk("IEND", Buffer.of()),
  ];
  return Buffer.concat([Buffer.from("\x89PNG\r\n\x1a\n", "latin1"), ...chunks], size);
}

/**
 * A page is its text, `{ scan: true }` for the file's grey pictures, each of which fills it, or `{ drawing }` for
 * its own operators.
 */
export function drawPdf(pages, { pictures = 1, width = 600, height = 800 } = {}) {
  const stream = (fields, data) => `<<${fields}/Length ${data.length}>>\nstream\n${data}\nendstream`;
  const grey = deflateSync(Buffer.alloc(width * height, 128)).toString("latin1");
  const picture = `/Subtype/Image/Width ${width}/Height ${height}/ColorSpace/DeviceGray/BitsPerComponent 8/Filter/FlateDecode`;
  const ids = Array.from({ length: pictures }, (_, at) => 4 + 2 * pages.length + at);
  const named = ids.map((id) => `/I${id} ${id} 0 R`).join("");
  const scan = `600 0 0 800 0 0 cm ${ids.map((id) => `/I${id} Do`).join(" ")}`;
  const objects = [
    "<</Type/Catalog/Pages 2 0 R>>",
    `<</Type/Pages/Count ${pages.length}/Kids[${pages.map((_, at) => `${4 + 2 * at} 0 R`).join(" ")}]>>`,
    "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ...pages.flatMap((page, at) => [
      `<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents ${5 + 2 * at} 0 R/Resources<</Font<</F 3 0 R>>/XObject<<${named}>>>>>>`,
      stream("", page.scan ? scan : (page.drawing ?? `BT /F 12 Tf 72 700 Td (${page}) Tj ET`)),
    ]),
    ...ids.map(() => stream(picture, grey)),
  ];
  let file = "%PDF-1.4\n";
  let table = `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`;
  for (const [at, object] of objects.entries()) {
    table += `${String(file.length).padStart(10, "0")} 00000 n \n`;
    file += `${at + 1} 0 obj\n${object}\nendobj\n`;
  }
  const trailer = `trailer\n<</Size ${objects.length + 1}/Root 1 0 R>>\nstartxref\n${file.length}\n%%EOF\n`;
  return Buffer.from(file + table + trailer, "latin1");
}

/** The bytes of each image in a request, in order. */
export const imagesIn = (body) =>
  body.messages
    .flatMap(({ content }) => content.flatMap((block) => (Array.isArray(block.content) ? block.content : block)))
    .flatMap((block) => (block.type === "image" ? Buffer.from(block.source.data, "base64") : []));
