import { writeFileSync } from "node:fs";
import { join } from "node:path";
import iconv from "iconv-lite";
import { expect, test } from "vitest";
import * as z from "zod";
import { readJsonFile } from "../../src/files/config-file.js";
import { tempDir } from "../support/world.js";

function readAs(encoding, text) {
  const path = join(tempDir(), "settings.json");
  writeFileSync(path, iconv.encode(text, encoding));
  return readJsonFile(path, z.unknown());
}

test.each([
  ["sjis", "機密"],
  ["sjis", "テスト"],
  ["gbk", "机密"],
  ["cp1251", "секреты"],
])("a rule in %s on %s is refused rather than misread, and a comment is passed over", async (encoding, name) => {
  await expect(readAs(encoding, `{"deny": ["Read(./${name}/**)"]}`)).rejects.toThrow(/not UTF-8.*Save it as UTF-8/);
  expect(await readAs(encoding, `// ${name}\n{"deny": ["Bash"]}`)).toEqual({ deny: ["Bash"] });
});
