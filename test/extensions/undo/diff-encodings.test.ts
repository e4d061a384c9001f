import iconv from "iconv-lite";
import { expect, test } from "vitest";
import { edit } from "../../support/calls.js";
import { createWorld } from "../../support/world.js";

test("/diff shows a file in UTF-16 or Shift_JIS as its text", async () => {
  const files = {
    wide: iconv.encode("\uFEFFGröße\nold\n", "utf16le"),
    sjis: iconv.encode("// 設定を読み込みます\nold\n", "sjis"),
  };
  const calls = Object.keys(files).map((name) => edit(name, "old", "new"));
  const world = await createWorld({ files, replies: [{ calls }, "done"] });
  const { stdout } = await world.repl(["go", "/diff"]);
  expect(stdout).toMatch(/a\/sjis.*設定を読み込みます\n-old\n\+new.*a\/wide.*Größe\n-old\n\+new/s);
});
