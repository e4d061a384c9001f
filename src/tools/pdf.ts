import { ToolError } from "../base/errors.js";
import { DecoderStopped, decode } from "../images/decode.js";
import { Document } from "./document.js";

const HOW_TO_SEE = "To see page N as drawn, run `pdftoppm -png -r 100 -f N -l N FILE $TMPDIR/page` and Read the image.";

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
